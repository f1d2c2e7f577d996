/* Tells why the unwinder could go no further, from what it saw on the way. */
#pragma once

#include "unwind/native.h"

struct op_cut_evidence {
	uint64_t stack_base;     /* the address of the copy; 0 if the sample has no registers */
	uint64_t missed;         /* the address outside the copy that a step needed, or 0 */
	uint64_t sp;             /* at that step */
	uint64_t interrupted_sp; /* that of the last signal frame, or 0 */
	enum op_cause unmapped;  /* why the next return address had no mapping, if it had none */
	bool stray;              /* the next frame was not in code, or not above this one */
	bool switched;           /* a frame had OP_UNWIND_RULE_SWITCH */
	bool on_chain;           /* the last step went by the kernel's chain */
	bool chain_ended;        /* and that has no more entries */
};

/* `rule_flags` and `code` are those of the last frame. Never returns OP_CAUSE_NONE. */
enum op_cause op_cut_cause(const struct op_cut_evidence *seen, const struct op_capture *capture,
                           struct op_capture_limits limits, uint32_t rule_flags,
                           const struct op_unwind_target *code);
