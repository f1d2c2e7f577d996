/* Lets the unwinder step over a JIT runtime's frames, by its reader's answers. */
#pragma once

#include "runtimes/jit/readers.h"
#include "unwind/native.h"

/* The state of one unwind. Start from zeroes. */
struct op_jit_walk {
	const struct op_jit_exchange *exchange;
	uint32_t next; /* the segments that may still follow */
	uint32_t end;
	/* Set by the caller: the sample is not due yet, and is only to be asked about. */
	bool ahead;
	bool in_file; /* set by the caller: the code that is stepped over is not anonymous */
	bool asked;   /* about some frame, which therefore depends on the time */
	bool waiting; /* an answer is on its way */
	bool at_leaf; /* the first frame is the runtime's */
};

/* Whether the runtime has mapped the code that it walks in its file once more, as V8 does. */
bool op_jit_is_copy(const struct op_jit_reader *reader, const struct op_mapping *mapping);
/* Whether the runtime may have frames in the mapping. `reader` may be NULL. */
bool op_jit_has_code(const struct op_jit_reader *reader, const struct op_mapping *mapping);

/* As op_unwind_space's step_runtime. Without an answer yet, it asks, and cuts the stack. */
enum op_runtime_step op_jit_step(struct op_jit_reader *reader, struct op_jit_walk *walk,
                                 const struct op_sample *sample,
                                 struct op_unwind_position *position, uint32_t max,
                                 struct op_stack_trace *trace);
