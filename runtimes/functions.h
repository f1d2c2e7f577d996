/* Turns a captured stack into frames with names and lines. For the run's thread. */
#pragma once

#include "base/sample.h"
#include "runtimes/language.h"
#include "runtimes/methods.h"

/* The captured functions that a run has met, with their line tables. Start from zeroes. */
struct op_functions {
	struct op_map by_hash;
	size_t bytes;
	uint32_t epoch; /* of the op_methods that their frames borrow from */
};

/* An interpreter's frames, innermost first, and the native calls that they run in. */
struct op_interpreted_stack {
	enum op_cause cut; /* why the outermost frames are missing, if they are */
	bool based;        /* see OP_CAPTURED_BASED */
	bool gaps;         /* see OP_CAPTURED_GAPS */
	uint32_t count;
	uint32_t entry_count;
	uint32_t absent_count;
	uint64_t absent[8]; /* addresses of names that could not be read */
	struct op_frame frames[OP_MAX_DEPTH + 1];
	struct op_interpreter_entry {
		uint64_t stack_address; /* 0 if it is not known */
		uint32_t end;           /* of its frames, which follow those of the entry before */
	} entries[OP_MAX_DEPTH + 1];
};

/*
 * `captured` is an OP_SECTION_INTERPRETED of this language. `origin` tells whose it is; with NULL,
 * no source is read. Every frame of the result is in an entry. One that is torn or malformed gives
 * no frames, and the cause.
 */
void op_functions_resolve(struct op_functions *functions, struct op_methods *methods,
                          const struct op_language *language, struct op_section captured,
                          const struct op_source_origin *origin,
                          struct op_interpreted_stack *stack);
void op_functions_free(struct op_functions *functions);
