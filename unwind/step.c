/* The ways from a frame to its caller: by a rule, a frame pointer, a signal frame or the chain. */
#include "unwind/walk.h"

enum {
	SECOND_RECORD_MAX = 4096, /* bytes above the stack pointer */
	ARM64_SWITCH_FRAME = 16,  /* bytes, of Go's systemstack and asmcgocall */
};

static bool locate(struct walk *walk, struct op_reg_rule saved, uint64_t cfa, uint64_t *value)
{
	const uint64_t offset = (uint64_t)(int64_t)saved.offset;

	if (saved.kind == OP_REG_RULE_AT_CFA)
		return read_word(walk, cfa + offset, value);
	if (saved.kind == OP_REG_RULE_PLT) {
		const uint8_t sp = walk->unwinder->machine->sp;

		*value = walk->regs[sp] + offset + (walk->pc % 16 >= saved.reg ? WORD : 0);
		return walk->known & BIT(sp);
	}
	if (saved.kind == OP_REG_RULE_LOST || !(walk->known & BIT(saved.reg)))
		return false;
	*value = walk->regs[saved.reg] + offset;
	return saved.kind == OP_REG_RULE_REGISTER || read_word(walk, *value, value);
}

/* Finds the caller's value of a callee-saved register. Returns its bit if it is known. */
static uint64_t restore(struct walk *walk, uint8_t reg, struct op_reg_rule saved, uint64_t cfa,
                        uint64_t *value)
{
	const bool by_itself = saved.kind == OP_REG_RULE_AT_REGISTER && saved.reg == reg;
	const uint64_t slot = (by_itself ? walk->regs[reg] : cfa) + (uint64_t)(int64_t)saved.offset;

	/*
	 * CFI does not record that an epilogue has popped a register, but its stack slot is then
	 * outside the frame.
	 */
	if (walk->exact && (by_itself || saved.kind == OP_REG_RULE_AT_CFA) &&
	    (slot < walk->regs[walk->unwinder->machine->sp] || slot >= cfa))
		saved = (struct op_reg_rule){ .kind = OP_REG_RULE_REGISTER, .reg = reg };
	return locate(walk, saved, cfa, value) ? BIT(reg) : 0;
}

/* For a read that has just missed the copy. */
static bool read_below_sp(const struct walk *walk, uint64_t *word)
{
	*word = walk->capture->below_sp;
	return *word && walk->missed == walk->stack_base - WORD &&
	       walk->capture != &walk->goroutine;
}

static bool find_cfa(struct walk *walk, const struct op_unwind_rule *rule, uint64_t *cfa)
{
	const struct op_arch *machine = walk->unwinder->machine;

	if (locate(walk, rule->cfa, 0, cfa) || read_below_sp(walk, cfa)) {
		*cfa += (uint64_t)(int64_t)rule->cfa_bias;
		return true;
	}
	/* Above code without rows, arm64's sp is unknown, but fp tells where the frame is. */
	*cfa = walk->regs[machine->fp] - (uint64_t)(int64_t)rule->fp.offset;
	return rule->flags & OP_UNWIND_RULE_FRAMED && rule->fp.kind == OP_REG_RULE_AT_CFA &&
	       walk->known & BIT(machine->fp);
}

static bool step_by_rule(struct walk *walk, const struct op_unwind_rule *rule)
{
	const struct op_arch *machine = walk->unwinder->machine;
	uint64_t cfa, ra;
	uint64_t fp = 0;
	uint64_t spare = 0;

	if (!find_cfa(walk, rule, &cfa) || !locate(walk, rule->ra, cfa, &ra))
		return false;
	/*
	 * Callers lie higher. Only a function that still has its link register can have no frame.
	 */
	if (cfa <
	    walk->regs[machine->sp] + (!walk->exact && rule->ra.kind != OP_REG_RULE_REGISTER)) {
		walk->seen.stray = true;
		return false;
	}
	/*
	 * A caller whose rule uses a scratch register has made sure that its callee leaves it
	 * alone.
	 */
	walk->known = (walk->exact ? walk->known & machine->scratch : 0) | BIT(machine->sp) |
	              restore(walk, machine->fp, rule->fp, cfa, &fp) |
	              restore(walk, machine->spare, rule->spare, cfa, &spare);
	walk->regs[machine->sp] = cfa;
	walk->regs[machine->fp] = fp;
	walk->regs[machine->spare] = spare;
	walk->pc = strip_signature(walk, ra);
	return true;
}

static bool step_by_frame_pointer(struct walk *walk)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t record = walk->regs[machine->fp];
	uint64_t fp, ra;

	if (!(walk->known & BIT(machine->fp)) || record < walk->regs[machine->sp] ||
	    record % WORD || !read_word(walk, record, &fp) || !read_word(walk, record + WORD, &ra))
		return false;
	/* On arm64 the record may lie anywhere in its frame, so this sp is only a lower bound. */
	walk->known = BIT(machine->fp) | (machine->link_register ? 0 : BIT(machine->sp));
	walk->regs[machine->sp] = record + WORD + WORD;
	walk->regs[machine->fp] = fp;
	walk->pc = strip_signature(walk, ra);
	return true;
}

static const struct op_callee *find_call(const struct op_index *index, uint64_t after)
{
	return index ? op_call_table_find(&index->calls, after) : NULL;
}

static bool leads_to(const struct op_callee *call, uint64_t offset)
{
	return offset >= call->first && offset < call->end;
}

/* Returns a leaf's link register, or 0 if it has none, or has saved it in its record. */
static uint64_t unsaved_link(struct walk *walk)
{
	const struct op_arch *machine = walk->unwinder->machine;
	uint64_t saved;

	if (walk->link || !machine->link_register || !walk->exact ||
	    !(walk->known & BIT(OP_ARM64_LR)))
		return 0;
	const uint64_t lr = strip_signature(walk, walk->regs[OP_ARM64_LR]);

	return read_word(walk, walk->regs[machine->fp] + WORD, &saved) &&
	                       strip_signature(walk, saved) == lr
	               ? 0
	               : lr;
}

/* Whether an address is in the leaf's file, and has no rules either. */
static bool may_be_own(const struct op_unwind_target *code, uint64_t lr)
{
	const struct op_mapping *own = code->mapping;
	const uint64_t offset = lr - own->start + own->offset - 1;

	if (lr <= own->start || lr > own->end)
		return false;
	const struct op_unwind_rule *rule =
		offset <= UINT32_MAX ? op_unwind_table_find(&code->index->rows, (uint32_t)offset)
				     : NULL;

	return !rule || rule->flags & OP_UNWIND_RULE_GUESS;
}

bool op_unwind_needs_calls(struct walk *walk, const struct op_unwind_target *code)
{
	return code->index && code->mapping && may_be_own(code, unsaved_link(walk));
}

/*
 * For a leaf without rows, as in arm64's vDSO. Its link register is its caller, unless its own call
 * has left it there. Where that may be so, the call must lead to the leaf, from outside it.
 */
static bool step_by_link_register(struct walk *walk, const struct op_unwind_target *code)
{
	const uint64_t lr = unsaved_link(walk);
	const uint64_t bias = code->mapping->start - code->mapping->offset;

	if (!lr)
		return false;
	if (may_be_own(code, lr)) {
		const struct op_callee *call = find_call(walk->calls, lr - bias);

		if (!call || !leads_to(call, walk->pc - bias) || leads_to(call, lr - bias - 1))
			return false;
	}
	walk->known &= BIT(walk->unwinder->machine->fp);
	walk->pc = lr;
	return true;
}

static bool step_over_signal(struct walk *walk)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t context = walk->regs[machine->sp] + machine->context_at;

	if (!(walk->known & BIT(machine->sp)))
		return false;
	for (uint64_t i = 0; i <= machine->pc; i++)
		if (!read_word(walk, context + i * WORD, &walk->regs[machine->context[i]]))
			return false;
	walk->known = BIT(machine->pc + 1) - 1;
	walk->pc = walk->regs[machine->pc];
	walk->seen.interrupted_sp = walk->regs[machine->sp];
	return true;
}

/*
 * Repeats the kernel's walk on the copy, from the record that gave entry `link`. It must find the
 * same entries, and arrive at this very frame pointer. Returns the entry that that gave, or 0.
 */
static uint32_t retrace(struct walk *walk, uint64_t record, uint32_t link)
{
	uint64_t ra;

	for (; link < walk->chain_count && record != walk->regs[walk->unwinder->machine->fp];
	     link++)
		if (!read_word(walk, record + WORD, &ra) ||
		    strip_signature(walk, ra) != walk->chain[link] ||
		    !read_word(walk, record, &record))
			return 0;
	return link;
}

/*
 * Go keeps a record just below the stack pointer, where the copy does not reach: always on arm64,
 * and around a call of duffcopy. The next record is then known by its return address.
 */
static uint32_t retrace_from_second(struct walk *walk)
{
	uint32_t link = 0;
	uint64_t ra;

	for (uint64_t at = walk->stack_base;
	     !link && walk->chain_count > 2 && at - walk->stack_base < SECOND_RECORD_MAX &&
	     read_word(walk, at + WORD, &ra);
	     at += WORD)
		if (ra == walk->chain[2])
			link = retrace(walk, at, 2);
	return link;
}

/* Returns the entry of the kernel's chain that was read from this frame's record, or 0. */
static uint32_t find_link(struct walk *walk)
{
	const uint8_t fp = walk->unwinder->machine->fp;
	uint64_t top;

	if (!(walk->known & walk->unwinder->sampled & BIT(fp)) || !walk->first_link)
		return 0;
	if (walk->capture == &walk->goroutine)
		return retrace(walk, walk->first_fp, walk->first_link);
	if (walk->first_fp != walk->regs[fp] &&
	    walk->stack_base - walk->first_fp - 1 < UINT64_C(2) * WORD)
		return retrace_from_second(walk);
	const uint32_t link = retrace(walk, walk->first_fp, 1);

	/* At a uprobe, newer kernels put the top of the stack first, which shifts the rest. */
	if (link == 1 && walk->chain_count > 1 && read_word(walk, walk->stack_base, &top) &&
	    top == walk->chain[1])
		return 0;
	return link;
}

/* A leaf often has no frame. The chain then lacks its caller, but is right from there on. */
static bool step_from_chain_leaf(struct walk *walk, const struct op_unwind_rule *rule)
{
	walk->link += !!(rule->flags & OP_UNWIND_RULE_STALE_FIRST);
	walk->skipped = !(rule->flags & OP_UNWIND_RULE_FRAMED) || !walk->pc;
	/* Such a leaf may also hold data in the frame pointer. */
	walk->unchecked |= walk->skipped;
	const bool stepped = !(rule->flags & OP_UNWIND_RULE_SIGNAL) && step_by_chain(walk);

	walk->link += !!(rule->flags & OP_UNWIND_RULE_STALE_SECOND);
	return stepped;
}

/* No instruction has run after a call of a null pointer, so the frame is as a call leaves it. */
static bool step_from_null(struct walk *walk)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const struct op_unwind_rule entry = {
		.cfa = { machine->link_register ? 0 : WORD, OP_REG_RULE_REGISTER, machine->sp },
		.ra = machine->link_register
		              ? (struct op_reg_rule){ 0, OP_REG_RULE_REGISTER, OP_ARM64_LR }
		              : (struct op_reg_rule){ -WORD, OP_REG_RULE_AT_CFA },
		.fp = { 0, OP_REG_RULE_REGISTER, machine->fp },
		.spare = { 0, OP_REG_RULE_REGISTER, machine->spare },
	};

	return step_by_rule(walk, &entry);
}

static bool follow_to_other_copy(struct walk *walk, uint64_t address)
{
	const struct op_unwinder *unwinder = walk->unwinder;

	if (!op_unwind_other_copy_has(walk, address))
		return false;
	op_unwind_swap_copies(walk, unwinder->use_chain && !unwinder->machine->link_register
	                                    ? find_link(walk)
	                                    : 0);
	return true;
}

static bool step_by_copy(struct walk *walk, const struct op_unwind_rule *rule)
{
	if (rule->flags & OP_UNWIND_RULE_SIGNAL) {
		if (!step_over_signal(walk))
			return false;
		follow_to_other_copy(walk, walk->seen.interrupted_sp);
		return true;
	}
	return rule->flags & (OP_UNWIND_RULE_GUESS | OP_UNWIND_RULE_HIDES_CALLER)
	               ? step_by_frame_pointer(walk)
	               : step_by_rule(walk, rule);
}

/* A leaf without rules that has an address of its own code on top of the stack has no frame. */
static bool seems_frameless(struct walk *walk, const struct op_unwind_target *code)
{
	uint64_t top;

	return walk->exact && !walk->unwinder->machine->link_register &&
	       read_word(walk, walk->regs[walk->unwinder->machine->sp], &top) &&
	       top > code->mapping->start && top <= code->mapping->end;
}

/*
 * A switch function that was called on the system stack has not left the goroutine. On x86-64 its
 * frame pointer shows that; on arm64, where older versions replace that too, its stack pointer.
 */
static bool has_left(const struct walk *walk, const struct op_goroutine *parked, bool framed)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t fp = walk->regs[machine->fp];

	if (machine->link_register)
		return walk->known & BIT(machine->sp) &&
		       parked->system_sp - walk->regs[machine->sp] <= ARM64_SWITCH_FRAME;
	return walk->known & BIT(machine->fp) &&
	       (framed ? fp == parked->sp : fp > parked->sp && fp < parked->top);
}

/* For a function that has borrowed another stack: its frame is still on the one that it left. */
static void return_to_borrower(struct walk *walk)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t fp = walk->regs[machine->fp];

	if (walk->known & BIT(machine->fp) && follow_to_other_copy(walk, fp))
		walk->regs[machine->sp] = fp;
}

/* Moves from the system stack to the caller of the function that has parked the goroutine. */
static bool step_to_goroutine(struct walk *walk, uint32_t flags)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const struct op_goroutine *parked = op_unwind_goroutine(walk);
	const uint64_t fp = walk->regs[machine->fp];
	const bool framed = flags & OP_UNWIND_RULE_FRAMED;
	const bool grows = flags & OP_UNWIND_RULE_MORESTACK;
	uint64_t words[2];

	if (!parked || !parked->pc || (!grows && !has_left(walk, parked, framed)) ||
	    !follow_to_other_copy(walk, parked->sp))
		return false;
	memcpy(words, parked + 1, sizeof(words));
	walk->first_link = grows ? 0 : walk->first_link;
	walk->skipped = false;
	walk->known = BIT(machine->sp) | BIT(machine->spare);
	/* morestack has saved its caller's frame; the others their own. */
	if (grows) {
		walk->pc = parked->pc;
		walk->regs[machine->sp] = parked->sp;
		walk->regs[OP_ARM64_LR] = parked->lr;
		walk->known |= machine->link_register ? BIT(OP_ARM64_LR) : 0;
	} else if (machine->link_register) {
		walk->pc = words[0];
		walk->regs[machine->sp] = parked->sp + ARM64_SWITCH_FRAME;
	} else {
		walk->pc = words[framed];
		walk->regs[machine->sp] = parked->sp + (framed ? 2 * WORD : WORD);
		walk->regs[machine->fp] = framed ? words[0] : fp;
		walk->known |= BIT(machine->fp);
	}
	return true;
}

static bool step_by_chain_or_out_of_c(struct walk *walk)
{
	return step_by_chain(walk) || (walk->c_caller && op_unwind_step_out_of_c(walk, true));
}

bool op_unwind_step(struct walk *walk, const struct op_unwind_rule *rule,
                    const struct op_unwind_target *code)
{
	const uint32_t flags = rule->flags;
	/* Go's functions that have no frame leave the frame pointer at their caller's. */
	const bool frameless = code->index && code->index->info.is_go && !flags &&
	                       rule->fp.kind == OP_REG_RULE_REGISTER;
	const bool by_pointer =
		flags & (OP_UNWIND_RULE_FRAMED | OP_UNWIND_RULE_HIDES_CALLER) || frameless;
	/* Above a callback, the chain ends up where the goroutine's stack was as it called C. */
	const bool trusts_chain = walk->c_caller ? flags & OP_UNWIND_RULE_FRAMED : by_pointer;

	walk->seen.switched |= !!(flags & OP_UNWIND_RULE_SWITCH);
	walk->descheduled |= !!(flags & OP_UNWIND_RULE_SCHEDULER);
	walk->unchecked = flags & (OP_UNWIND_RULE_GUESS | OP_UNWIND_RULE_DERIVED);
	walk->skipped = flags & OP_UNWIND_RULE_HIDES_CALLER;
	if (walk->c_caller && (flags & OP_UNWIND_RULE_PARKS || (walk->link && !trusts_chain)))
		return !(flags & OP_UNWIND_RULE_SIGNAL) &&
		       op_unwind_step_out_of_c(walk, !(flags & OP_UNWIND_RULE_PARKS));
	if (flags & OP_UNWIND_RULE_CALLBACK)
		op_unwind_note_callback(walk, rule, code);
	if (flags & OP_UNWIND_RULE_SWITCH && !walk->link) {
		if (!(flags & (OP_UNWIND_RULE_PARKS | OP_UNWIND_RULE_MORESTACK)))
			return_to_borrower(walk);
		else if (step_to_goroutine(walk, flags))
			return true;
	}
	if (flags & OP_UNWIND_RULE_SWITCH && !by_pointer)
		return false;
	if (walk->link) {
		walk->skipped |= frameless;
		walk->link += !!(flags & OP_UNWIND_RULE_TWO_RECORDS);
		if (walk->exact)
			return step_from_chain_leaf(walk, rule);
		return by_pointer && step_by_chain_or_out_of_c(walk);
	}
	if (!walk->pc && walk->exact)
		return step_from_null(walk);
	if (flags & OP_UNWIND_RULE_GUESS && code->mapping) {
		if (code->index && step_by_link_register(walk, code))
			return true;
		walk->skipped = seems_frameless(walk, code);
	}
	walk->missed = 0;
	walk->seen.sp = walk->regs[walk->unwinder->machine->sp];
	if (step_by_copy(walk, rule))
		return true;
	walk->seen.missed = walk->missed;
	walk->skipped |= frameless;
	if (trusts_chain && !(flags & OP_UNWIND_RULE_SIGNAL) && walk->unwinder->use_chain)
		walk->link = find_link(walk);
	walk->link += walk->link && flags & OP_UNWIND_RULE_TWO_RECORDS;
	return !(flags & OP_UNWIND_RULE_SIGNAL) && step_by_chain_or_out_of_c(walk);
}

bool op_unwind_could_call(const struct op_index *index, const struct op_frame *caller,
                          const struct op_frame *callee)
{
	if (!index || !index->calls.sites.count)
		return true;
	const struct op_callee *call = find_call(index, caller->offset);
	const uint64_t inside = callee->offset - (callee->role == OP_FRAME_RETURN);

	if (!call || !call->end || callee->role == OP_FRAME_UNKNOWN)
		return call;
	return callee->image == caller->image && leads_to(call, inside);
}
