#include "unwind/cut.h"

#include <linux/perf_event.h>

#include "elf/index_internal.h"

/* A register that points further above the stack pointer than this is taken for data. */
#define MAX_GUESSED_FRAME (64 * KIB)
/* And an unwind rule that does so, for a wrong one. */
#define MAX_FRAME (64 * MIB)
#define RED_ZONE 128

static bool chain_is_full(const struct op_capture *capture, uint32_t max_stack)
{
	uint32_t entries = 0;

	for (uint32_t i = 0; i < capture->chain_count; i++)
		entries += capture->chain[i] < PERF_CONTEXT_MAX;
	return entries == max_stack;
}

static bool copy_is_short(const struct op_capture *capture, struct op_capture_limits limits)
{
	if (capture->copy_end != OP_COPY_FIXED)
		return capture->copy_end == OP_COPY_UNREADABLE;
	return capture->stack_size < limits.stack_bytes;
}

static bool is_go(const struct op_unwind_target *code)
{
	return code->index && code->index->info.is_go;
}

/* For a step that needed an address outside the copy. */
static enum op_cause why_not_copied(const struct op_cut_evidence *seen,
                                    const struct op_capture *capture,
                                    struct op_capture_limits limits,
                                    const struct op_unwind_target *code)
{
	if (seen->interrupted_sp &&
	    seen->interrupted_sp - seen->stack_base >= MAX(capture->stack_size, OP_MAX_STACK_BYTES))
		return OP_CAUSE_SIGNAL_STACK;
	if (seen->stack_base - seen->missed - 1 < RED_ZONE)
		return OP_CAUSE_RED_ZONE;
	if (seen->missed - seen->sp >= MAX_FRAME || capture->copy_end == OP_COPY_TOP)
		return OP_CAUSE_BAD_CALLER;
	if (capture->copy_end == OP_COPY_NO_ROOM)
		return OP_CAUSE_COPY_NO_ROOM;
	if (copy_is_short(capture, limits))
		return OP_CAUSE_COPY_SHORT;
	if (capture->copy_end != OP_COPY_LIMIT &&
	    seen->missed - seen->stack_base < OP_MAX_STACK_BYTES)
		return OP_CAUSE_COPY_ENDED;
	return is_go(code) ? OP_CAUSE_GO_COPY_MAX : OP_CAUSE_COPY_MAX;
}

/* For a frame that has unwind rules, on a chain that was all there was from the start. */
static enum op_cause why_chain_broke(const struct op_cut_evidence *seen,
                                     const struct op_capture *capture, uint32_t rule_flags)
{
	if (capture->regs_abi == PERF_SAMPLE_REGS_ABI_32 || !op_unwind_regs_mask())
		return OP_CAUSE_NO_UNWINDER;
	if (seen->stack_base)
		return OP_CAUSE_COPY_SHORT;
	return rule_flags & OP_UNWIND_RULE_SIGNAL ? OP_CAUSE_SIGNAL_IN_CHAIN
	                                          : OP_CAUSE_NO_FRAME_POINTER;
}

/* The frame pointer led nowhere, unless it led to a likely place just past a full copy. */
static enum op_cause why_guess_failed(const struct op_cut_evidence *seen,
                                      const struct op_capture *capture,
                                      struct op_capture_limits limits,
                                      const struct op_unwind_target *code)
{
	if (!seen->on_chain && seen->missed && seen->missed - seen->sp < MAX_GUESSED_FRAME &&
	    !copy_is_short(capture, limits) && capture->copy_end != OP_COPY_TOP)
		return why_not_copied(seen, capture, limits, code);
	if (capture->regs_abi == PERF_SAMPLE_REGS_ABI_32 && code->index)
		return OP_CAUSE_NO_UNWINDER;
	return code->cause ?: code->index ? OP_CAUSE_NOT_DECODED : OP_CAUSE_NO_RULES;
}

enum op_cause op_cut_cause(const struct op_cut_evidence *seen, const struct op_capture *capture,
                           struct op_capture_limits limits, uint32_t rule_flags,
                           const struct op_unwind_target *code)
{
	const bool framed = rule_flags & OP_UNWIND_RULE_FRAMED;

	if (seen->on_chain && seen->chain_ended && framed &&
	    chain_is_full(capture, limits.max_stack))
		return OP_CAUSE_MAX_STACK;
	if (seen->switched)
		return OP_CAUSE_GO_STACK_SWITCH;
	if (rule_flags & OP_UNWIND_RULE_GUESS)
		return why_guess_failed(seen, capture, limits, code);
	if (seen->unmapped && seen->unmapped != OP_CAUSE_UNMAPPED)
		return seen->unmapped;
	if (seen->missed)
		return why_not_copied(seen, capture, limits, code);
	if (seen->on_chain && !framed)
		return why_chain_broke(seen, capture, rule_flags);
	if (seen->stray || seen->on_chain)
		return OP_CAUSE_BAD_CALLER;
	return rule_flags & OP_UNWIND_RULE_DERIVED ? OP_CAUSE_NO_RULES : OP_CAUSE_RULE_UNSUPPORTED;
}
