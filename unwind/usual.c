/* Follows the rules that nearly every caller has, with the few registers that those need. */
#include "unwind/rule_cache.h"
#include "unwind/walk.h"

struct position {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	uint64_t spare;
};

/* The copy of the stack. */
struct words {
	const uint8_t *bytes;
	uint64_t base;
	uint64_t last; /* the offset of the last whole one */
};

static inline bool pop(struct words stack, struct op_reg_rule saved, uint64_t cfa, uint64_t *value)
{
	const uint64_t at = cfa + (uint64_t)(int64_t)saved.offset - stack.base;

	if (saved.kind != OP_REG_RULE_AT_CFA)
		return true;
	if (at > stack.last)
		return false;
	memcpy(value, stack.bytes + at, WORD);
	return true;
}

static ALWAYS_INLINE bool step(const struct walk *walk, struct words stack,
                               const struct op_unwind_rule *rule, struct position *at)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t from = rule->cfa.reg == machine->sp ? at->sp : at->fp;
	struct position caller = *at;

	caller.sp = from + (uint64_t)(int64_t)rule->cfa.offset;
	if (caller.sp <= at->sp || !pop(stack, rule->ra, caller.sp, &caller.pc) ||
	    !pop(stack, rule->fp, caller.sp, &caller.fp) ||
	    !pop(stack, rule->spare, caller.sp, &caller.spare))
		return false;
	caller.pc = strip_signature(walk, caller.pc);
	*at = caller;
	return true;
}

bool op_unwind_step_while_usual(struct op_unwinder *unwinder, struct walk *walk,
                                const struct op_unwind_target *code,
                                const struct op_unwind_rule **rule, uint64_t *stack_pointers,
                                uint32_t max, struct op_stack_trace *trace)
{
	const struct op_arch *machine = unwinder->machine;
	const struct op_mapping mapping = *code->mapping;
	const struct words stack = { walk->capture->stack, walk->stack_base,
		                     walk->capture->stack_size - WORD };
	const uint64_t all = BIT(machine->sp) | BIT(machine->fp) | BIT(machine->spare);
	struct position at = { walk->pc, walk->regs[machine->sp], walk->regs[machine->fp],
		               walk->regs[machine->spare] };
	uint32_t count = trace->count;

	if ((walk->known & all) != all || walk->capture->stack_size < WORD ||
	    !step(walk, stack, *rule, &at))
		return false;
	for (; count < max && !code->has_runtime &&
	       at.pc - 1 - mapping.start < mapping.end - mapping.start;
	     count++) {
		const uint64_t offset = at.pc - mapping.start + mapping.offset;
		const uint64_t sp = at.sp;
		bool usual = false;
		const struct op_unwind_rule *next =
			find_rule(unwinder, code->index, offset - 1, &usual);

		fetch_ahead(walk, sp);
		if (!usual || !step(walk, stack, next, &at))
			break;
		if (stack_pointers)
			stack_pointers[count] = sp;
		trace->frames[count] =
			(struct op_frame){ mapping.image, offset, OP_FRAME_RETURN, code->type };
		*rule = next;
	}
	trace->count = count;
	walk->known = all;
	walk->pc = at.pc;
	walk->regs[machine->sp] = at.sp;
	walk->regs[machine->fp] = at.fp;
	walk->regs[machine->spare] = at.spare;
	return true;
}
