/* What a pc in the code cache stands for: its blob, its frame's shape and its inlined methods. */
#pragma once

#include "runtimes/hotspot/code_cache.h"

struct op_site {
	struct op_blob *blob;
	enum op_jit_trust trust; /* in its methods */
	struct op_frame_shape shape;
	bool is_safepoint; /* a PcDesc has this very pc, as for every call of Java code */
	bool follows_call;
	bool at_return;
	bool return_in_rax;   /* in an adapter */
	uint64_t call_target; /* of that call; 0 if it is not known */
	uint32_t count;
	const struct op_jit_frame *frames; /* innermost first; none for a stub or the interpreter */
};

/* Returns NULL if no code is found. The result lasts for the batch. */
const struct op_site *op_hotspot_site(struct op_hotspot *vm, uint64_t pc, bool exact,
                                      uint64_t time);
