#include "unwind/native.h"

#include <linux/perf_event.h>

#include "unwind/cut.h"
#include "unwind/rule_cache.h"

enum {
	WORD = 8,
	LINE_BYTES = 64,
	FETCHED_AHEAD = 1024,
};

/* The state of one unwind, at its current frame. */
struct walk {
	const struct op_unwinder *unwinder;
	const struct op_capture *capture;
	uint64_t pc;
	bool exact; /* pc is not a return address */
	/* The user entries of the kernel's call chain. Once `link` is not 0, only they are used. */
	const uint64_t *chain;
	uint32_t chain_count;
	uint32_t link;       /* the entry that the frame pointer leads to */
	uint64_t stack_base; /* the address of the copy */
	uint64_t fetched;    /* how many of its bytes have been prefetched */
	uint64_t missed;     /* the last address to be read that was outside the copy */
	uint64_t first_fp;
	uint64_t known; /* a bit for each of `regs` */
	struct op_cut_evidence seen;
	uint64_t regs[OP_REGISTERS];
};

static inline bool read_word(struct walk *walk, uint64_t address, uint64_t *word)
{
	const uint64_t at = address - walk->stack_base;

	if (at >= walk->capture->stack_size || walk->capture->stack_size - at < WORD) {
		walk->missed = address;
		return false;
	}
	memcpy(word, walk->capture->stack + at, WORD);
	return true;
}

/* On arm64 a saved return address may be signed, in the bits that no address uses. */
static inline uint64_t strip_signature(const struct walk *walk, uint64_t address)
{
	if (!walk->unwinder->machine->link_register)
		return address;
#ifdef __aarch64__
	register uint64_t lr __asm__("x30") = address;

	__asm__("hint #7" : "+r"(lr)); /* xpaclri, which knows how wide addresses are */
	address = lr;
#endif
	return address & (BIT(48) - 1);
}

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

static bool find_cfa(struct walk *walk, const struct op_unwind_rule *rule, uint64_t *cfa)
{
	const struct op_arch *machine = walk->unwinder->machine;

	if (locate(walk, rule->cfa, 0, cfa)) {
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
	/* Callers lie higher, and only a function that has called nothing can have no frame. */
	if (cfa < walk->regs[machine->sp] + !walk->exact) {
		walk->seen.stray = true;
		return false;
	}
	walk->known = BIT(machine->sp) | restore(walk, machine->fp, rule->fp, cfa, &fp) |
	              restore(walk, machine->spare, rule->spare, cfa, &spare);
	walk->regs[machine->sp] = cfa;
	walk->regs[machine->fp] = fp;
	walk->regs[machine->spare] = spare;
	walk->pc = strip_signature(walk, ra);
	return true;
}

static inline bool pop(struct walk *walk, struct op_reg_rule saved, uint64_t cfa, uint64_t *value)
{
	return saved.kind != OP_REG_RULE_AT_CFA ||
	       read_word(walk, cfa + (uint64_t)(int64_t)saved.offset, value);
}

/* The fast path of step_by_rule, for a usual rule above the leaf. On failure it changes nothing. */
static inline bool step_as_usual(struct walk *walk, const struct op_unwind_rule *rule)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t all = BIT(machine->sp) | BIT(machine->fp) | BIT(machine->spare);
	const uint64_t cfa = walk->regs[rule->cfa.reg] + (uint64_t)(int64_t)rule->cfa.offset;
	uint64_t fp = walk->regs[machine->fp];
	uint64_t spare = walk->regs[machine->spare];
	uint64_t ra = 0;

	if (walk->known != all || !(all & BIT(rule->cfa.reg)) || cfa <= walk->regs[machine->sp] ||
	    !pop(walk, rule->ra, cfa, &ra) || !pop(walk, rule->fp, cfa, &fp) ||
	    !pop(walk, rule->spare, cfa, &spare))
		return false;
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

/*
 * For a leaf without rows, as in arm64's vDSO. A link register that was left by the leaf's own call
 * points into its own file, and one that it has saved is in its record; any other is its caller.
 */
static bool step_by_link_register(struct walk *walk, const struct op_mapping *own)
{
	const struct op_arch *machine = walk->unwinder->machine;
	uint64_t saved;

	if (!machine->link_register || !walk->exact || !(walk->known & BIT(OP_ARM64_LR)))
		return false;
	const uint64_t lr = strip_signature(walk, walk->regs[OP_ARM64_LR]);

	if (!lr || (lr >= own->start && lr < own->end) ||
	    (read_word(walk, walk->regs[machine->fp] + WORD, &saved) &&
	     strip_signature(walk, saved) == lr))
		return false;
	walk->known &= BIT(machine->fp);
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
 * Returns the entry of the kernel's chain that was read from this frame's record, or 0. The
 * kernel's walk is repeated on the copy: it must find the same entries, and arrive at this very
 * frame pointer.
 */
static uint32_t find_link(struct walk *walk)
{
	const struct op_arch *machine = walk->unwinder->machine;
	uint64_t record = walk->first_fp;
	uint32_t link = 1;
	uint64_t ra;

	if (!(walk->known & walk->unwinder->sampled & BIT(machine->fp)))
		return 0;
	for (; link < walk->chain_count && record != walk->regs[machine->fp]; link++)
		if (!read_word(walk, record + WORD, &ra) ||
		    strip_signature(walk, ra) != walk->chain[link] ||
		    !read_word(walk, record, &record))
			return 0;
	/* At a uprobe, newer kernels put the top of the stack first, which shifts the rest. */
	if (link == 1 && walk->chain_count > 1 && read_word(walk, walk->stack_base, &ra) &&
	    ra == walk->chain[1])
		return 0;
	return link;
}

static bool step_by_chain(struct walk *walk)
{
	if (!walk->link || walk->link >= walk->chain_count)
		return false;
	walk->pc = walk->chain[walk->link++];
	return true;
}

/* A leaf often has no frame. The chain then lacks its caller, but is right from there on. */
static bool step_from_chain_leaf(struct walk *walk, const struct op_unwind_rule *rule)
{
	walk->link += !!(rule->flags & OP_UNWIND_RULE_STALE_FIRST);
	const bool stepped = !(rule->flags & OP_UNWIND_RULE_SIGNAL) && step_by_chain(walk);

	walk->link += !!(rule->flags & OP_UNWIND_RULE_STALE_SECOND);
	return stepped;
}

static bool step_by_copy(struct walk *walk, const struct op_unwind_rule *rule)
{
	if (rule->flags & OP_UNWIND_RULE_SIGNAL)
		return step_over_signal(walk);
	return rule->flags & OP_UNWIND_RULE_GUESS ? step_by_frame_pointer(walk)
	                                          : step_by_rule(walk, rule);
}

static NOINLINE bool step(struct walk *walk, const struct op_unwind_rule *rule,
                          const struct op_unwind_target *code)
{
	const bool framed = rule->flags & OP_UNWIND_RULE_FRAMED;

	walk->seen.switched |= !!(rule->flags & OP_UNWIND_RULE_SWITCH);
	if (walk->link)
		return walk->exact ? step_from_chain_leaf(walk, rule)
		                   : framed && step_by_chain(walk);
	if (rule->flags & OP_UNWIND_RULE_GUESS && code->index && code->mapping &&
	    step_by_link_register(walk, code->mapping))
		return true;
	walk->missed = 0;
	walk->seen.sp = walk->regs[walk->unwinder->machine->sp];
	if (step_by_copy(walk, rule))
		return true;
	walk->seen.missed = walk->missed;
	if (framed && !(rule->flags & OP_UNWIND_RULE_SIGNAL) && walk->unwinder->use_chain)
		walk->link = find_link(walk);
	return step_by_chain(walk);
}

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
		walk->first_fp = walk->regs[machine->fp];
		if (capture->regs_abi != PERF_SAMPLE_REGS_ABI_64 ||
		    (!capture->stack_size && unwinder->use_chain))
			walk->link = 1;
	} else {
		walk->pc = walk->chain ? walk->chain[0] : 0;
		walk->link = 1;
	}
	/* The kernel's workers for a process, such as io_uring's, have registers that are all 0. */
	return walk->pc != 0;
}

/*
 * Prefetches the stack copy. Another CPU wrote it, and each frame's address comes from the one
 * before, so cache misses would not overlap.
 */
static inline void fetch_ahead(struct walk *walk)
{
	const uint64_t at = walk->regs[walk->unwinder->machine->sp] - walk->stack_base;
	const uint64_t end = MIN(at + FETCHED_AHEAD, walk->capture->stack_size);

	for (walk->fetched = MAX(walk->fetched, at); walk->fetched < end;
	     walk->fetched += LINE_BYTES)
		__builtin_prefetch(walk->capture->stack + walk->fetched);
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

enum op_unwind_end op_unwind_from(struct op_unwinder *unwinder, const struct op_capture *capture,
                                  uint64_t pc, struct op_unwind_space *space, uint32_t max,
                                  struct op_stack_trace *trace)
{
	struct walk walk = { unwinder, capture };
	struct op_unwind_target code = { 0 };
	const struct op_unwind_rule *rule = &no_rule;

	if (!begin(&walk))
		return OP_UNWIND_NONE;
	walk.pc = pc ? pc : walk.pc;
	for (;;) {
		/* A call may be the last instruction of its function, or of its mapping. */
		const uint64_t address = walk.pc - !walk.exact;
		const bool moved = !code.mapping || address < code.mapping->start ||
		                   address >= code.mapping->end;

		if (!walk.link)
			fetch_ahead(&walk);
		if (moved) {
			const struct op_unwind_target next = space->find(space, address, true);

			if (!next.mapping && !walk.exact) {
				walk.seen.stray = true;
				walk.seen.unmapped = next.cause;
				break;
			}
			code = next;
		}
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
			continue;
		}
		struct op_frame *frame = &trace->frames[trace->count++];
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
			frame->role = walk.exact || rule->flags & OP_UNWIND_RULE_SIGNAL
			                      ? OP_FRAME_EXACT
			                      : OP_FRAME_RETURN;
		}
		if (code.pending) {
			trace->cut = OP_CAUSE_RULES_LATE;
			return OP_UNWIND_PENDING;
		}
		if (usual && !walk.exact && !walk.link && step_as_usual(&walk, rule))
			continue;
		if (rule->flags & OP_UNWIND_RULE_ROOT)
			return OP_UNWIND_ROOT;
		if (!walk.link && code.index && code.index->rows.machine != unwinder->machine->id)
			rule = &no_rule;
		if (!step(&walk, rule, &code))
			break;
		walk.exact = rule->flags & OP_UNWIND_RULE_SIGNAL && !walk.link;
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
