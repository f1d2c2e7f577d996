/* What the arrays of an op_walk_target hold for Perl. Its cookie is &PL_curinterp. */
#pragma once

#include <stdint.h>

enum op_perl_address {
	OP_PERL_THREAD_KEY, /* PL_thr_key */
};

/* Each is the offset of a field, unless it says otherwise. A cop is a statement. */
enum op_perl_offset {
	OP_PERL_INTERPRETER_COP,
	OP_PERL_INTERPRETER_STACK,
	OP_PERL_STACK_BYTES, /* how many to read */
	OP_PERL_STACK_CONTEXTS,
	OP_PERL_STACK_PREVIOUS,
	OP_PERL_STACK_TOP,
	OP_PERL_STACK_TOP_CALL,
	OP_PERL_STACK_TYPE,
	OP_PERL_CONTEXT_BYTES, /* its size */
	OP_PERL_CONTEXT_COP,
	OP_PERL_CONTEXT_RETURN,
	OP_PERL_CONTEXT_OUTER_CALL,
	OP_PERL_CONTEXT_SUB,
	OP_PERL_CONTEXT_EVAL_SUB,
	OP_PERL_OP_TYPE,
	OP_PERL_NEXTSTATE, /* the type of a cop */
	OP_PERL_COP_LINE,
	OP_PERL_COP_FILE,
	OP_PERL_SUB_BYTES, /* how many to read */
	OP_PERL_SUB_STASH,
	OP_PERL_SUB_START,
	OP_PERL_SUB_NAME, /* a glob, or with OP_PERL_NAMED a key */
	OP_PERL_SUB_FILE,
	OP_PERL_SUB_FLAGS,
	OP_PERL_GLOB_NAME,
	OP_PERL_GLOB_STASH,
	OP_PERL_HASH_MAX,
	OP_PERL_HASH_AUX, /* 0 where it follows the buckets */
	OP_PERL_AUX_NAME_COUNT,
	OP_PERL_OFFSETS,
};

/* What all known versions agree on. */
enum {
	OP_PERL_INTERPRETER_OP = 8,
	OP_PERL_OP_SIBLING_OR_PARENT = 8,
	OP_PERL_OP_WAS = 24,        /* the type that an op had before it was optimised away */
	OP_PERL_TO_LEAVELOOP = 9,   /* from a cop's type; those between begin or end a block */
	OP_PERL_VALUE_FLAGS = 12,   /* an SV starts with the address of its body */
	OP_PERL_VALUE_BUCKETS = 16, /* or a glob's slots */
	OP_PERL_SLOTS_SUB = 16,
	OP_PERL_VALUE_BYTES = 24,
	OP_PERL_KEY_SIZE = 4,
	OP_PERL_KEY_DATA = 8, /* then a NUL, and a byte of flags */
	OP_PERL_KEY_UTF8 = 1,
	OP_PERL_IS_GLOB = 9,
	OP_PERL_IS_HASH = 12,
	OP_PERL_IS_SUB = 13,
	OP_PERL_HAS_AUX = 0x02000000,
	OP_PERL_NAMED = 0x8000,
	OP_PERL_LEXICAL = 0x10000,
	OP_PERL_IN_SORT_BLOCK = 0, /* the types of context */
	OP_PERL_IN_BLOCK = 2,
	OP_PERL_IN_WHILE = 8,
	OP_PERL_IN_SUB = 9,
	OP_PERL_IN_FORMAT = 10,
	OP_PERL_IN_EVAL = 11,
	OP_PERL_IN_OWN_PATTERN = 0x80, /* with OP_PERL_IN_SUB: in (?{ }) of the calling sub */
	OP_PERL_MAIN_STACK = 1,
	OP_PERL_SORT_STACK = 3,
};

/* Returns the offsets for Perl 5.`minor` with threads on a 64-bit machine, or NULL. */
const uint16_t *op_perl_layout(uint32_t minor);
