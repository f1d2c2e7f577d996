/*
 * An interpreter's stack as a walker captures it: the data of OP_SECTION_INTERPRETED. It holds the
 * names themselves, since an address may mean another function a millisecond later. A header is
 * followed by records, innermost frame first, which refer to earlier ones by their byte offsets.
 * BPF programs include this file too.
 */
#pragma once

#include <stdint.h>

enum {
	OP_CAPTURED_MAX_BYTES = 16384,
	OP_CAPTURED_TEXT_MAX = 1000, /* bytes; a longer name or path is cut */
	/* A line table comes in parts. One whose last part is full may have been cut. */
	OP_CAPTURED_PART_BYTES = 8000,
	OP_CAPTURED_PARTS = 8, /* later code has no line */
};

enum op_captured_end {
	OP_CAPTURED_WHOLE,
	OP_CAPTURED_BASED,     /* whole, in a thread or fiber that the interpreter has started */
	OP_CAPTURED_DEPTH,     /* there are more than the frames that were asked for */
	OP_CAPTURED_FULL,      /* there was no room for more */
	OP_CAPTURED_UNLINKED,  /* the last frame does not tell its caller */
	OP_CAPTURED_TORN,      /* there are no records, as with those below */
	OP_CAPTURED_REFUSED,   /* the process's memory may not be read */
	OP_CAPTURED_UNORDERED, /* nothing tells which of its interpreters is the inner one */
};

struct op_captured_stack {
	/* These two are the op_walk_target's. They tell a walk with a stale target. */
	uint64_t cookie;
	uint32_t layout;
	uint32_t end; /* enum op_captured_end */
};

enum op_captured_kind {
	/* `flags` is an op_captured_encoding, and `size` bytes follow. */
	OP_CAPTURED_TEXT = 1,
	/* `value` is its first line, and an op_captured_function follows. */
	OP_CAPTURED_FUNCTION,
	/*
	 * `function` is 0 if its name could not be read. `value` is a line, or a bytecode offset
	 * where the language has line tables and `flags` is 0.
	 */
	OP_CAPTURED_FRAME,
	/*
	 * The frames since the last entry run in one call of the native evaluation function. An
	 * address in that call's part of the C stack follows, or 0 if none is known.
	 */
	OP_CAPTURED_ENTRY,
	/* `size` bytes follow: part `flags` of the line table of the function at offset `value`. */
	OP_CAPTURED_LINES,
	/* The address of a name that could not be read follows. */
	OP_CAPTURED_ABSENT,
	/* A call of the evaluator that has no entry may run frames that were not found. */
	OP_CAPTURED_GAPS,
};

enum op_captured_encoding {
	OP_CAPTURED_BYTES, /* UTF-8, if it is text at all */
	OP_CAPTURED_LATIN1,
	OP_CAPTURED_UCS2,
	OP_CAPTURED_UCS4,
};

/* What follows a record is padded to 8 bytes. */
struct op_captured_record {
	uint8_t kind;
	uint8_t flags;
	union {
		uint16_t size;
		uint16_t function;
	};
	uint32_t value;
};

struct op_captured_function {
	/* Offsets of OP_CAPTURED_TEXT records. Only `scope` may be 0. */
	uint16_t name;
	uint16_t scope; /* a class or a package */
	uint16_t file;
	uint16_t ambiguous; /* another function of the file may well have the same name */
	uint64_t variant;   /* tells apart functions, or line tables, that are otherwise equal */
};
