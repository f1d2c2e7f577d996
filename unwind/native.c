#include "unwind/native.h"

#include <elf.h>
#include <linux/perf_event.h>

#include "unwind/rule_cache.h"
#include "unwind/walk.h"

/* Returns false if the capture has no user part. */
static bool begin(struct walk *walk)
{
	const struct op_unwinder *unwinder = walk->unwinder;
	const struct op_arch *machine = unwinder->machine;
	const struct op_capture *capture = walk->capture;
	uint32_t at = 0;

	while (at < capture->chain_count && capture->chain[at++] != (uint64_t)PERF_CONTEXT_USER)
		;
	walk->chain = at < capture->chain_count ? capture->chain + at : NULL;
	walk->chain_count = capture->chain_count - at;
	walk->exact = true;
	if (machine && capture->regs_abi && capture->reg_count == unwinder->reg_count) {
		for (uint32_t reg = 0; reg <= machine->pc; reg++)
			walk->regs[reg] = capture->regs[unwinder->position[reg]];
		walk->known = unwinder->sampled;
		walk->pc = walk->regs[machine->pc];
		walk->stack_base = walk->regs[machine->sp];
		walk->first_link = 1;
		walk->first_fp = walk->regs[machine->fp];
		if (capture->regs_abi != PERF_SAMPLE_REGS_ABI_64 ||
		    (!capture->stack_size && unwinder->use_chain))
			walk->link = 1;
	} else {
		walk->pc = walk->chain ? walk->chain[0] : 0;
		walk->link = 1;
	}
	/*
	 * The kernel's workers for a process, such as io_uring's, have 0 for both. A call of a null
	 * pointer has a stack.
	 */
	return walk->pc || walk->stack_base;
}

static void list_mapping(struct op_stack_trace *trace, const struct op_mapping *mapping)
{
	if (mapping->offset == mapping->start || trace->mapping_count == OP_STACK_TRACE_MAPPINGS)
		return;
	for (uint32_t i = 0; i < trace->mapping_count; i++)
		if (trace->mappings[i].start == mapping->start)
			return;
	trace->mappings[trace->mapping_count++] = *mapping;
}

/* `rule` and `code` are those of the last frame. */
static NOINLINE enum op_cause why_cut(struct walk *walk, const struct op_unwind_rule *rule,
                                      const struct op_unwind_target *code)
{
	struct op_cut_evidence *seen = &walk->seen;

	if (walk->capture == &walk->goroutine && seen->missed && !walk->link)
		return rule->flags & OP_UNWIND_RULE_SWITCH ? OP_CAUSE_GO_STACK_SWITCH
		                                           : OP_CAUSE_GO_COPY_MAX;
	seen->stack_base = walk->stack_base;
	seen->on_chain = walk->link && (walk->chain || !seen->missed);
	seen->chain_ended = walk->link >= walk->chain_count && !seen->stray;
	return op_cut_cause(seen, walk->capture, walk->unwinder->limits, rule->flags, code);
}

/* Has a runtime walk its own frames. After OP_RUNTIME_STEPPED, the walk is at their caller. */
static NOINLINE enum op_runtime_step step_by_runtime(struct walk *walk,
                                                     struct op_unwind_space *space, uint32_t max,
                                                     struct op_stack_trace *trace)
{
	const struct op_unwind_target code = { 0 };
	struct op_unwind_position at = { .pc = walk->pc,
		                         .exact = walk->exact,
		                         .known = walk->link ? 0 : walk->known,
		                         .regs = walk->regs,
		                         .stack_base = walk->stack_base };
	const uint64_t sp = at.known ? walk->regs[walk->unwinder->machine->sp] : 0;
	enum op_runtime_step result = space->step_runtime(space, &at, max, trace);

	if (result == OP_RUNTIME_STEPPED && walk->link) {
		if (!step_by_chain(walk)) {
			trace->cut = OP_CAUSE_JIT_FRAME;
			return OP_RUNTIME_CUT;
		}
	} else if (result == OP_RUNTIME_STEPPED) {
		walk->pc = at.pc;
		walk->known = at.known;
	} else if (result == OP_RUNTIME_CUT && at.missed) {
		walk->seen.missed = at.missed;
		walk->seen.sp = sp;
		trace->cut = why_cut(walk, &(struct op_unwind_rule){ 0 }, &code);
	}
	walk->exact &= result != OP_RUNTIME_STEPPED;
	return result;
}

/*
 * Adds the caller that the last step passed over. It is known only if the frame before last is a
 * closure whose rule names it.
 */
static NOINLINE void add_skipped(struct walk *walk, struct op_stack_trace *trace)
{
	const struct op_frame *last = &trace->frames[trace->count - 1];

	trace->frames[trace->count++] =
		walk->outer
			? (struct op_frame){ last->image, walk->outer, OP_FRAME_RETURN, last->type }
			: (struct op_frame){ .role = OP_FRAME_UNKNOWN,
		                             .cause = OP_CAUSE_NO_FRAME_POINTER };
	walk->skipped = false;
}

/*
 * A return address at the start of a function, after no known code, is one that makecontext made.
 */
static bool is_planted(const struct op_index *index, const struct op_unwind_rule *rule,
                       const struct op_frame *frame)
{
	if (!index || !(rule->flags & OP_UNWIND_RULE_GUESS) || frame->offset > UINT32_MAX)
		return false;
	const struct op_unwind_rule *next =
		op_unwind_table_find(&index->rows, (uint32_t)frame->offset);

	return next && !(next->flags & OP_UNWIND_RULE_GUESS);
}

/* Sets the walk's `calls`. Returns why the file's call sites are not to be had, if they are not. */
static NOINLINE enum op_cause find_calls(struct walk *walk, struct op_unwind_space *space,
                                         const struct op_unwind_target *code)
{
	walk->calls = code->index;
	if (!code->index || !code->index->info.defers_calls || !space->find_calls)
		return OP_CAUSE_NONE;
	const struct op_unwind_target found = space->find_calls(space, code->mapping);

	walk->calls = found.index;
	return found.cause;
}

/* Takes the last frame back unless it could have called the one before, and returns why. */
static NOINLINE enum op_cause check_caller(struct walk *walk, struct op_unwind_space *space,
                                           const struct op_unwind_target *code,
                                           const struct op_unwind_rule *rule,
                                           struct op_stack_trace *trace)
{
	const struct op_frame *caller = &trace->frames[trace->count - 1];

	walk->unchecked = false;
	/* A goroutine starts with a return address that no call has pushed. */
	if (caller->role != OP_FRAME_RETURN ||
	    (rule->flags & OP_UNWIND_RULE_ROOT && code->index->info.is_go))
		return OP_CAUSE_NONE;
	enum op_cause cause = is_planted(code->index, rule, caller) ? OP_CAUSE_BAD_CALLER
	                                                            : find_calls(walk, space, code);

	if (!cause && !op_unwind_could_call(walk->calls, caller, caller - 1))
		cause = OP_CAUSE_BAD_CALLER;
	trace->count -= cause != OP_CAUSE_NONE;
	return cause;
}

/* Returns why the walk cannot go on from a frame that no table vouches for, or that has none. */
static NOINLINE enum op_cause doubt(struct walk *walk, struct op_unwind_space *space,
                                    const struct op_unwind_target *code,
                                    const struct op_unwind_rule *rule, struct op_stack_trace *trace)
{
	if (walk->unchecked || !walk->exact)
		return check_caller(walk, space, code, rule, trace);
	return op_unwind_needs_calls(walk, code) ? find_calls(walk, space, code) : OP_CAUSE_NONE;
}

/* Returns the rule for code that is decoded only once a stack has it, or NULL if none is known. */
static NOINLINE const struct op_unwind_rule *deferred_rule(const struct walk *walk,
                                                           struct op_unwind_space *space,
                                                           struct op_unwind_target *code,
                                                           const struct op_frame *frame)
{
	const uint64_t offset = frame->offset - !walk->exact;

	if (walk->link || !space->find_calls || offset > UINT32_MAX)
		return NULL;
	const struct op_unwind_target found = space->find_calls(space, code->mapping);
	const struct op_unwind_rule *rule =
		found.index ? op_unwind_table_find(&found.index->rows, (uint32_t)offset) : NULL;

	code->pending |= found.pending;
	return rule && rule->cfa.kind != OP_REG_RULE_LOST ? rule : NULL;
}

/* A thread in a system call is past that instruction. x86 then has its pc in rcx too. */
static bool may_be_past_its_code(const struct walk *walk, const struct op_unwind_rule *rule)
{
	const uint32_t rcx = 2;

	return walk->known & BIT(rcx) && walk->unwinder->machine->id == EM_X86_64
	               ? walk->regs[rcx] == walk->pc
	               : rule->flags & OP_UNWIND_RULE_GUESS;
}

/*
 * In x86's clone, whether the system call has returned 0. Registers that /proc does not tell are 0
 * too, but rcx is then not the address that the call returned to.
 */
static bool is_new_thread(const struct walk *walk)
{
	const uint32_t rax = 0, rcx = 2, tail_max = 16;
	const uint64_t both = BIT(rax) | BIT(rcx);

	return walk->exact && (walk->known & both) == both && !walk->regs[rax] &&
	       walk->pc - walk->regs[rcx] < tail_max;
}

/* The call of rt_sigreturn ends its code. If the frame is in that call, moves it back there. */
static NOINLINE const struct op_unwind_rule *rule_in_sigreturn(struct op_unwind_space *space,
                                                               const struct op_index *index,
                                                               struct op_frame *frame)
{
	const uint64_t call = frame->offset - (index->rows.machine == EM_AARCH64 ? 4 : 2);
	const struct op_unwind_rule *rule =
		call <= UINT32_MAX ? op_unwind_table_find(&index->rows, (uint32_t)call) : NULL;

	if (!rule || !(rule->flags & OP_UNWIND_RULE_SIGNAL))
		return NULL;
	frame->offset = call;
	space->in_sigreturn = frame;
	return rule;
}

/* Whether the step is from an interrupted frame that has no rule, and no link register. */
static bool guesses_at_leaf(const struct walk *walk, const struct op_unwind_rule *rule,
                            const struct op_unwind_target *code)
{
	return walk->exact && !walk->link && rule->flags & OP_UNWIND_RULE_GUESS && code->index &&
	       !walk->unwinder->machine->link_register;
}

enum op_unwind_end op_unwind_from(struct op_unwinder *unwinder, const struct op_capture *capture,
                                  uint64_t pc, struct op_unwind_space *space, uint32_t max,
                                  struct op_stack_trace *trace)
{
	struct walk walk = { unwinder, capture, .sections = space->sections };
	struct op_unwind_target code = { 0 };
	const struct op_unwind_rule *rule = &no_rule;

	if (!begin(&walk))
		return OP_UNWIND_NONE;
	walk.pc = pc ? pc : walk.pc;
	for (;;) {
		/* A call may be the last instruction of its function, or of its mapping. */
		const uint64_t address = walk.pc - !walk.exact;
		const bool moved = !code.mapping || walk.searched ||
		                   address < code.mapping->start || address >= code.mapping->end;

		if (!walk.link)
			fetch_ahead(&walk, walk.regs[unwinder->machine->sp]);
		if (moved) {
			const struct op_unwind_target next = space->find(space, address, true);

			if (!next.mapping && !walk.exact) {
				walk.seen.stray = true;
				walk.seen.unmapped = next.cause;
				break;
			}
			code = next;
			walk.searched = false;
		}
		if (walk.skipped && trace->count < max)
			add_skipped(&walk, trace);
		if (trace->count >= max) {
			trace->cut = OP_CAUSE_DEPTH;
			return OP_UNWIND_CUT;
		}
		const enum op_runtime_step stepped =
			code.has_runtime ? step_by_runtime(&walk, space, max, trace)
					 : OP_RUNTIME_DECLINED;

		if (stepped == OP_RUNTIME_CUT)
			return OP_UNWIND_CUT;
		if (stepped == OP_RUNTIME_STEPPED) {
			rule = &no_rule;
			walk.unchecked = false;
			continue;
		}
		if (space->stack_pointers && !walk.link && walk.known & BIT(unwinder->machine->sp))
			space->stack_pointers[trace->count] = walk.regs[unwinder->machine->sp];
		struct op_frame *frame = &trace->frames[trace->count++];
		const struct op_unwind_rule *inner = rule;
		bool usual = false;

		*frame = (struct op_frame){ .role = OP_FRAME_UNKNOWN };
		rule = &no_rule;
		if (code.mapping) {
			if (moved)
				list_mapping(trace, code.mapping);
			frame->image = code.mapping->image;
			frame->type = code.type;
			frame->offset = walk.pc - code.mapping->start + code.mapping->offset;
			rule = find_rule(unwinder, code.index, frame->offset - !walk.exact, &usual);
			if (rule->flags & OP_UNWIND_RULE_GUESS && code.index &&
			    code.index->info.defers_rules)
				rule = deferred_rule(&walk, space, &code, frame) ?: rule;
			if (walk.exact && code.index && may_be_past_its_code(&walk, rule))
				rule = rule_in_sigreturn(space, code.index, frame) ?: rule;
			frame->role = walk.exact || rule->flags & OP_UNWIND_RULE_SIGNAL
			                      ? OP_FRAME_EXACT
			                      : OP_FRAME_RETURN;
		} else {
			frame->cause = code.cause;
		}
		if (code.pending) {
			trace->cut = OP_CAUSE_RULES_LATE;
			return OP_UNWIND_PENDING;
		}
		/* An address in code that has no rule is as doubtful as a step without one. */
		if (walk.unchecked || rule->flags & OP_UNWIND_RULE_GUESS) {
			const enum op_cause cause = doubt(&walk, space, &code, rule, trace);

			if (cause) {
				trace->cut = cause;
				return cause == OP_CAUSE_RULES_LATE ? OP_UNWIND_PENDING
				                                    : OP_UNWIND_CUT;
			}
		}
		if (usual && !walk.exact && !walk.link &&
		    op_unwind_step_while_usual(unwinder, &walk, &code, &rule, space->stack_pointers,
		                               max, trace))
			continue;
		if (rule->flags & OP_UNWIND_RULE_ROOT ||
		    (rule->flags & OP_UNWIND_RULE_MORESTACK && walk.descheduled) ||
		    (rule->flags & OP_UNWIND_RULE_CLONE && is_new_thread(&walk)))
			return OP_UNWIND_ROOT;
		if (rule->flags & OP_UNWIND_RULE_LANDING ||
		    (rule->flags & OP_UNWIND_RULE_IN_LANDING && walk.link)) {
			trace->cut = OP_CAUSE_LANDING;
			return OP_UNWIND_CUT;
		}
		if (!walk.link && code.index && code.index->rows.machine != unwinder->machine->id)
			rule = &no_rule;
		if (space->jit_caller && code.type == OP_FRAME_TYPE_JIT &&
		    op_unwind_step_over_pushes(&walk, space))
			continue;
		if (code.type == OP_FRAME_TYPE_JIT && !code.has_runtime &&
		    op_unwind_may_pass_caller(&walk, space, frame))
			walk.known &= ~BIT(unwinder->machine->fp);
		const bool may_pass = guesses_at_leaf(&walk, rule, &code) &&
		                      op_unwind_may_pass_caller(&walk, space, frame);

		if (!op_unwind_step(&walk, rule, &code))
			break;
		walk.skipped |= may_pass;
		walk.outer = rule->flags & OP_UNWIND_RULE_HIDES_CALLER ? inner->outer : 0;
		walk.exact = rule->flags & OP_UNWIND_RULE_INJECTED ||
		             (rule->flags & OP_UNWIND_RULE_SIGNAL && !walk.link);
	}
	if (rule->flags & OP_UNWIND_RULE_START)
		return OP_UNWIND_ROOT;
	trace->cut = why_cut(&walk, rule, &code);
	return OP_UNWIND_CUT;
}

bool op_unwind_chain_differs(const struct op_unwinder *unwinder, const struct op_capture *capture)
{
	struct walk walk = { unwinder, capture };
	uint64_t ra;

	return begin(&walk) && !walk.link && walk.chain_count > 1 &&
	       read_word(&walk, walk.first_fp + WORD, &ra) &&
	       strip_signature(&walk, ra) != walk.chain[1];
}
