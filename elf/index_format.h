/*
 * An index as the worker writes it and the daemon maps it: rules, rows, callees, call sites,
 * strings, functions and objects, and then the trailer. An op_offset_table is its two arrays, and
 * each array is padded to OP_INDEX_ALIGNMENT. All code is known by file offset, so that the daemon
 * needs to know nothing of ELF.
 */
#pragma once

#include "base/sample.h"
#include "elf/offset_table.h"

enum {
	OP_INDEX_MAGIC = 0x3578706f, /* changes with the layout */
	OP_INDEX_ALIGNMENT = 8,
	OP_INDEX_NAME_MAX = 16384, /* longer names are cut */
	OP_INDEX_RULES_MAX = UINT16_MAX + 1,
	OP_REGISTERS = 33, /* by DWARF number; enough for x86-64 and arm64 */
};

enum op_index_flag {
	OP_INDEX_HAS_SYMTAB = 1 << 0,
	OP_INDEX_DEBUG_MATCHED = 1 << 1,
	OP_INDEX_GO = 1 << 2,
	OP_INDEX_LACKS_RULES = 1 << 3,
	OP_INDEX_HAS_SOURCE = 1 << 4,
	OP_INDEX_DEFERS_CALLS = 1 << 5,
	OP_INDEX_DEFERS_RULES = 1 << 6,
};

/* Of an op_offset_table. */
struct op_offset_counts {
	uint32_t entries;
	uint32_t stretches;
};

struct op_index_trailer {
	uint32_t magic;
	uint32_t machine; /* EM_ */
	uint64_t data_end;
	uint32_t flags;
	uint32_t debug_link; /* in the strings, which start and end with a NUL; 0 if none */
	uint32_t function_count;
	uint32_t object_count;
	uint32_t rule_count;
	struct op_offset_counts rows;
	uint32_t callee_count;
	struct op_offset_counts calls;
	uint32_t string_bytes;
	struct op_build_id build_id;
	uint8_t padding[7];
};

/*
 * A range's name lists its symbols, still mangled, each with what tells it from its namesakes:
 * `_Z6encodei() | step (a.c)`. The mark asks the demangler for parameters.
 */
#define OP_ALIAS_SEPARATOR " | "
#define OP_PARAMETERS_MARK "()"

/* Sorted, and none overlaps the next. Objects in bss lie where they would if the file held them. */
struct op_named_range {
	uint64_t offset;
	uint32_t size;
	uint32_t name; /* 0: a function known only from its unwind entry */
};

enum op_reg_rule_kind {
	OP_REG_RULE_LOST,        /* not saved, or in a way that no rule can express */
	OP_REG_RULE_REGISTER,    /* reg + offset */
	OP_REG_RULE_AT_REGISTER, /* in memory at reg + offset */
	OP_REG_RULE_AT_CFA,      /* in memory at the frame's address + offset */
	OP_REG_RULE_PLT,         /* sp + offset, and a word more from byte `reg` of each 16 on */
	OP_REG_RULE_KINDS,
};

/* A DWARF register rule: where to find a register's value in the caller. */
struct op_reg_rule {
	int32_t offset;
	uint16_t kind;
	uint16_t reg;
};

enum op_unwind_rule_flag {
	OP_UNWIND_RULE_GUESS = 1 << 0,  /* nothing is known: try the frame pointer */
	OP_UNWIND_RULE_FRAMED = 1 << 1, /* the frame pointer leads to the caller */
	OP_UNWIND_RULE_ROOT = 1 << 2,   /* there is no caller */
	OP_UNWIND_RULE_START =
		1 << 3, /* the C library's start of a thread: only more of that is above */
	OP_UNWIND_RULE_SIGNAL =
		1 << 4, /* the return from a handler: the kernel saved every register */
	/*
	 * On POWER the call chain's first two callers are the link register and the stack slot
	 * where the leaf saves it. Once the leaf has a frame, only one of them is its caller.
	 */
	OP_UNWIND_RULE_STALE_FIRST = 1 << 5,
	OP_UNWIND_RULE_STALE_SECOND = 1 << 6,
	OP_UNWIND_RULE_SWITCH = 1 << 7, /* a function of Go's runtime that moves to another stack */
	/* It does so with no frame of its own: the frame pointer leads past its caller. */
	OP_UNWIND_RULE_HIDES_CALLER = 1 << 8,
	OP_UNWIND_RULE_INJECTED = 1 << 9, /* its return address is an interrupted instruction */
	/* Go's morestack is a root once the scheduler above it has let go of the goroutine. */
	OP_UNWIND_RULE_MORESTACK = 1 << 10,
	OP_UNWIND_RULE_SCHEDULER = 1 << 11,
	OP_UNWIND_RULE_DERIVED = 1 << 12, /* from instructions, so its result is checked */
	OP_UNWIND_RULE_PARKS = 1 << 13,   /* a SWITCH that saves the goroutine's stack pointer */
	/* The registers of a frame further out are taking the place of the callers'. */
	OP_UNWIND_RULE_LANDING = 1 << 14,
	OP_UNWIND_RULE_CLONE = 1 << 15, /* a new thread runs here too, and has no caller */
	/* Only landings call it, and frame pointers would lead past them. */
	OP_UNWIND_RULE_IN_LANDING = 1 << 16,
	OP_UNWIND_RULE_CALLBACK = 1 << 17,    /* the SWITCH from C to Go, on x86-64 */
	OP_UNWIND_RULE_TWO_RECORDS = 1 << 18, /* the first of its entries in a chain is no caller */
};

/* How to get from an instruction to its caller. It has no padding, so it compares as bytes. */
struct op_unwind_rule {
	struct op_reg_rule cfa; /* the caller's stack pointer, once `cfa_bias` is added */
	struct op_reg_rule ra;
	struct op_reg_rule fp;
	struct op_reg_rule spare; /* one more register that frames are found by: rbx or x19 */
	int32_t cfa_bias;
	uint32_t flags;
	/*
	 * Of a closure that Go runs through a frameless systemstack: a return address in its
	 * caller. Of a CALLBACK: where systemstack_switch starts.
	 */
	uint32_t outer;
};

/* All the code that a call can lead to without another call; both are 0 if that is not known. */
struct op_callee {
	uint32_t first;
	uint32_t end;
};

struct op_unwind_table {
	const struct op_unwind_rule *rules;
	uint32_t rule_count;
	uint32_t machine;
	uint64_t serial; /* no two indexes have the same, unlike their addresses; never 0 */
	/* Indexes into `rules`. A row holds from its offset up to the next row's. */
	struct op_offset_table rule_at;
};

/* Every call in the file, or none. */
struct op_call_table {
	struct op_offset_table sites; /* by return address: indexes into `callees` */
	const struct op_callee *callees;
	uint32_t callee_count;
};
