/* Turns the original driver's words into text, one sample a line, a piece of stream at a time. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/sample.h"
#include "base/text.h"

#define OP_DECODER_HEADER "# cpu\tcounter\tpid\ttid\tmode\taddress\tprogram\timage\n"

/* Start from { .name = ..., .branch_target = ... }. */
struct op_decoder {
	/* Appends the path of a cookie's file, escaped for a stack. */
	void (*name)(struct op_decoder *decoder, uint64_t cookie, struct op_text *out);
	bool branch_target; /* IBS op records have that word */

	uint64_t words; /* decoded so far */
	uint32_t known; /* a bit for the code of each field of `context` that has been stated */
	struct op_decoder_context {
		uint64_t cpu;
		uint64_t pid;
		uint64_t tid;
		uint64_t exe;
		uint64_t cookie;
		uint64_t mode; /* its code */
	} context;
	/* A trace is held back until the next one begins. */
	bool tracing;
	uint32_t depth;
	uint64_t counter;
	struct op_decoder_context leaf_context;
	struct op_decoder_frame {
		uint64_t address;
		uint64_t cookie;
		uint64_t mode;
	} frames[OP_MAX_DEPTH + 1];
};

/* Decodes every whole record, and leaves `bytes` at the start of a last one that is not whole. */
int op_decoder_feed(struct op_decoder *decoder, struct op_cursor *bytes, struct op_text *out,
                    struct op_error *err);

/* Prints what was held back, and fails if the stream ended with `left` bytes unused. */
int op_decoder_finish(struct op_decoder *decoder, size_t left, struct op_text *out,
                      struct op_error *err);
