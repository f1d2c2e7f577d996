/*
 * Frames are followed forwards from each function's entry. A pass backwards from each return tells
 * where that would go wrong: after a call that does not return, and in code that only a jump table
 * or an exception leads to.
 */
#include "elf/worker/x86_frames.h"

#include <elf.h>

#include "elf/worker/cfi.h"

enum {
	WORD = 8,
	DEPTH_MAX = 1 << 28,
	IN_PLACE = -1, /* a value of `saved` */
	BACKWARD_PASSES = 8,
	VISITS_PER_STEP = 16, /* bounds the time that hostile code can take */
	CALLEE_SAVED = 1 << OP_X86_RBX | 1 << OP_X86_RBP | 1 << OP_X86_RSP | 0xf000,
	SYSCALL_WRITES = 1 << 0 | 1 << 2 | 1 << 11, /* rax, rcx, r11 */
};

static const uint8_t tracked[] = { OP_X86_RBP, OP_X86_RBX };
static const struct op_x86_frame at_entry = { WORD, 0, { IN_PLACE, IN_PLACE } };

/* The exploration of all that one step leads to. */
struct search {
	const struct op_x86_listing *listing;
	struct op_x86_fact *facts;
	OP_VECTOR(uint32_t) visited; /* a step is listed again whenever its frame changes */
	uint64_t visits_left;
	uint32_t owner;
	bool leaves;       /* control may pass to another function */
	bool contradicted; /* so the step did not have the frame that it was thought to */
	bool failed;
};

static int32_t moved(int32_t depth, int64_t by)
{
	return depth && depth + by > 0 && depth + by < DEPTH_MAX ? (int32_t)(depth + by) : 0;
}

static int32_t depth_in(const struct op_x86_frame *frame, uint8_t reg)
{
	return reg == OP_X86_RSP ? frame->depth : reg == frame->copy ? frame->copy_depth : 0;
}

static bool is_framed(const struct op_x86_frame *frame)
{
	return depth_in(frame, OP_X86_RBP) == 2 * WORD && frame->saved[0] == 2 * WORD;
}

static void overwrite(struct op_x86_frame *frame, uint32_t registers)
{
	for (size_t i = 0; i < ARRAY_SIZE(tracked); i++)
		if (registers & 1U << tracked[i] && frame->saved[i] == IN_PLACE)
			frame->saved[i] = 0;
	if (registers & 1U << frame->copy)
		frame->copy_depth = 0;
	if (registers & 1U << OP_X86_RSP)
		frame->depth = 0;
}

static void save(struct op_x86_frame *frame, uint8_t reg, int32_t depth)
{
	for (size_t i = 0; i < ARRAY_SIZE(tracked); i++)
		if (reg == tracked[i] && frame->saved[i] == IN_PLACE && depth > WORD &&
		    depth <= MIN(frame->depth, INT16_MAX))
			frame->saved[i] = (int16_t)depth;
}

/* A function restores a register before it frees its slot. */
static void set_depth(struct op_x86_frame *frame, int32_t depth)
{
	frame->depth = depth;
	for (size_t i = 0; i < ARRAY_SIZE(tracked); i++)
		if (depth && frame->saved[i] > depth)
			frame->saved[i] = IN_PLACE;
}

static void pop(struct op_x86_frame *frame, uint8_t reg)
{
	overwrite(frame, 1U << reg);
	set_depth(frame, moved(frame->depth, -WORD));
}

/* One copy is followed. One in a register that calls preserve is kept for as long as it lasts. */
static void move(struct op_x86_frame *frame, const struct op_x86_effect *effect)
{
	const int32_t depth = moved(depth_in(frame, effect->base), -(int64_t)effect->value);

	overwrite(frame, 1U << effect->reg);
	if (effect->reg == OP_X86_RSP) {
		set_depth(frame, depth);
	} else if (depth && (!frame->copy_depth || effect->reg == OP_X86_RBP ||
	                     (!(CALLEE_SAVED & 1U << frame->copy) && frame->depth))) {
		frame->copy = effect->reg;
		frame->copy_depth = depth;
	}
}

static struct op_x86_frame frame_after(struct op_x86_frame frame,
                                       const struct op_x86_effect *effect)
{
	switch (effect->action) {
	case OP_X86_PUSH:
		frame.depth = moved(frame.depth, WORD);
		save(&frame, effect->reg, frame.depth);
		break;
	case OP_X86_POP:
		pop(&frame, effect->reg);
		break;
	case OP_X86_LEAVE:
		set_depth(&frame, depth_in(&frame, OP_X86_RBP));
		pop(&frame, OP_X86_RBP);
		break;
	case OP_X86_MOVE:
		move(&frame, effect);
		break;
	case OP_X86_STORE:
		save(&frame, effect->reg,
		     moved(depth_in(&frame, effect->base), -(int64_t)effect->value));
		break;
	case OP_X86_ZERO:
		/* The ABI marks a thread's first frame by clearing rbp, without saving it. */
		frame.root |= effect->reg == OP_X86_RBP && frame.after_syscall &&
		              frame.saved[0] == IN_PLACE;
		break;
	case OP_X86_SYSCALL:
		frame.after_syscall = true;
		overwrite(&frame, SYSCALL_WRITES);
		break;
	case OP_X86_CALL:
	case OP_X86_INDIRECT_CALL:
		overwrite(&frame, ~(uint32_t)CALLEE_SAVED);
		break;
	default:
		break;
	}
	overwrite(&frame, effect->written);
	return frame;
}

/* Keeps what is true on both paths. Returns whether that is less than `frame` had. */
static bool meet(struct op_x86_frame *frame, const struct op_x86_frame *other)
{
	bool changed = false;

	if (frame->depth && frame->depth != other->depth) {
		frame->depth = 0;
		changed = true;
	}
	if (frame->copy_depth && frame->copy_depth != depth_in(other, frame->copy)) {
		frame->copy_depth = 0;
		changed = true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(tracked); i++)
		if (frame->saved[i] && frame->saved[i] != other->saved[i]) {
			frame->saved[i] = 0;
			changed = true;
		}
	changed |= frame->root && !other->root;
	frame->root &= other->root;
	return changed;
}

/* Returns the depth that a step needs, from those of the steps after it; 0 if they do not tell. */
static int32_t needed_at(const struct op_x86_frames *frames, size_t index)
{
	const struct op_x86_step *step = &frames->listing.items[index];
	const struct op_x86_effect *effect = &step->effect;
	const int32_t next = op_x86_falls_through(step) ? frames->facts[index + 1].needed : 0;

	switch (effect->action) {
	case OP_X86_RETURN:
		return WORD;
	case OP_X86_BRANCH:
	case OP_X86_JUMP:
		if (next || step->target == OP_X86_ELSEWHERE)
			return next;
		return step->target == OP_X86_FUNCTION ? WORD : frames->facts[step->target].needed;
	case OP_X86_CALL:
	case OP_X86_INDIRECT_CALL:
		/* The stack is aligned at a call. If it is not, another function follows. */
		return next % 16 ? 0 : next;
	case OP_X86_PUSH:
		return moved(next, -WORD);
	case OP_X86_POP:
		return effect->reg == OP_X86_RSP ? 0 : moved(next, WORD);
	case OP_X86_LEAVE:
		return 0;
	case OP_X86_MOVE:
		return effect->reg != OP_X86_RSP    ? next
		       : effect->base == OP_X86_RSP ? moved(next, effect->value)
		                                    : 0;
	default:
		return effect->written & 1U << OP_X86_RSP ? 0 : next;
	}
}

static void spread_needs(struct op_x86_frames *frames)
{
	bool changed = true;

	for (int pass = 0; changed && pass < BACKWARD_PASSES; pass++) {
		changed = false;
		for (size_t i = frames->listing.count; i--;)
			if (!frames->facts[i].needed)
				changed |= (frames->facts[i].needed = needed_at(frames, i)) != 0;
	}
}

static bool is_entry(const struct search *search, size_t index, uint8_t marks)
{
	const int32_t needed = search->facts[index].needed;

	return search->listing->items[index].marks & marks && (!needed || needed == WORD);
}

/* Nothing in a call tells that it does not return, but the code after it often does. */
static bool call_returns(const struct search *search, size_t call, const struct op_x86_frame *frame)
{
	const struct op_x86_step *steps = search->listing->items;
	const size_t next = op_x86_skip_padding(search->listing, call + 1);
	const int32_t needed = search->facts[next].needed;

	if (is_entry(search, next, OP_X86_ENTRY | OP_X86_LIKELY))
		return false;
	if (needed)
		return frame->root ? false : frame->depth ? needed == frame->depth : needed != WORD;
	return next == call + 1 || steps[next].offset % 16 || is_framed(frame);
}

static void reach(struct search *search, uint32_t index, const struct op_x86_frame *frame)
{
	if (index >= search->listing->count ||
	    (index + 1 != search->owner && is_entry(search, index, OP_X86_ENTRY))) {
		search->leaves = true;
		return;
	}
	struct op_x86_fact *fact = &search->facts[index];

	if (fact->owner && fact->owner != search->owner) {
		search->leaves = true;
		search->contradicted |=
			frame->depth && fact->frame.depth && frame->depth != fact->frame.depth;
		return;
	}
	if (!fact->owner)
		fact->frame = *frame;
	else if (!meet(&fact->frame, frame))
		return;
	if (OP_VECTOR_PUSH(&search->visited, index))
		fact->owner = search->owner;
	else
		search->failed = true;
}

static void visit(struct search *search, uint32_t index)
{
	const struct op_x86_step *step = &search->listing->items[index];
	const enum op_x86_action action = step->effect.action;
	const struct op_x86_frame *before = &search->facts[index].frame;
	const struct op_x86_frame after = frame_after(*before, &step->effect);

	if (!before->root)
		search->contradicted |=
			action == OP_X86_RETURN
				? before->depth && before->depth != WORD
				: action == OP_X86_LEAVE && before->saved[0] == IN_PLACE;
	/* A jump through the GOT is longer than any return. */
	search->leaves |= action == OP_X86_INDIRECT_JUMP ||
	                  (action == OP_X86_RETURN && step->effect.length > 3) ||
	                  (action < OP_X86_JUMP && step->marks & OP_X86_LAST);
	if (action == OP_X86_BRANCH || action == OP_X86_JUMP)
		reach(search, step->target, &after);
	if (op_x86_falls_through(step) &&
	    (!op_x86_is_call(step) || call_returns(search, index, &after)))
		reach(search, index + 1, &after);
}

/* Gives a frame to all that a step leads to, unless that code contradicts the step's. */
static bool explore(struct search *search, uint32_t start, struct op_x86_frame frame)
{
	uint32_t first = UINT32_MAX;
	uint32_t end = 0;

	search->owner = start + 1;
	search->visited.count = 0;
	search->leaves = search->contradicted = false;
	reach(search, start, &frame);
	for (size_t i = 0; i < search->visited.count && !search->contradicted; i++) {
		search->contradicted = !search->visits_left;
		search->visits_left -= !search->contradicted;
		visit(search, search->visited.items[i]);
	}
	for (size_t i = 0; i < search->visited.count; i++) {
		const struct op_x86_step *step = &search->listing->items[search->visited.items[i]];

		first = MIN(first, step->offset);
		end = MAX(end, step->offset + step->effect.length);
		if (search->contradicted)
			search->facts[search->visited.items[i]].owner = 0;
	}
	if (!search->contradicted && !search->leaves) {
		search->facts[start].first = first;
		search->facts[start].end = end;
	}
	return !search->contradicted;
}

static void explore_entries(struct search *search, uint8_t marks)
{
	for (uint32_t i = 0; i < search->listing->count; i++) {
		struct op_x86_frame frame = at_entry;

		frame.root = search->listing->items[i].marks & OP_X86_START;
		if (!search->facts[i].owner && (frame.root || is_entry(search, i, marks)))
			explore(search, i, frame);
	}
}

/*
 * What is left are functions that nothing names, the cases of switches, and exceptions' handlers.
 */
static void explore_rest(struct search *search)
{
	const struct op_x86_frame *at_switch = NULL;

	for (uint32_t i = 0; i < search->listing->count; i++) {
		const struct op_x86_step *step = &search->listing->items[i];
		const struct op_x86_fact *fact = &search->facts[i];

		if (is_entry(search, i, OP_X86_ENTRY) ||
		    (fact->owner && is_entry(search, i, OP_X86_LIKELY)))
			at_switch = NULL;
		if (!fact->owner && step->effect.action != OP_X86_PADDING &&
		    op_x86_starts_block(search->listing, i)) {
			if (fact->needed == WORD)
				explore(search, i, at_entry);
			else if (at_switch && (fact->needed ? fact->needed == at_switch->depth
			                                    : is_framed(at_switch)))
				explore(search, i, *at_switch);
			else if (fact->needed)
				explore(search, i, (struct op_x86_frame){ fact->needed });
		}
		if (fact->owner && step->effect.action == OP_X86_INDIRECT_JUMP &&
		    fact->frame.depth != WORD)
			at_switch = &fact->frame;
	}
}

bool op_x86_frames_derive(struct op_x86_frames *frames)
{
	const size_t count = frames->listing.count;

	if (!count)
		return true;
	frames->facts = calloc(count, sizeof(*frames->facts));
	if (!frames->facts)
		return false;
	struct search search = { &frames->listing, frames->facts,
		                 .visits_left = (uint64_t)count * VISITS_PER_STEP };

	spread_needs(frames);
	explore_entries(&search, OP_X86_ENTRY);
	explore_entries(&search, OP_X86_LIKELY);
	for (size_t i = 0; i < count; i++)
		if (frames->facts[i].owner && frames->facts[i].frame.depth)
			frames->facts[i].needed =
				frames->facts[i].frame.root ? 0 : frames->facts[i].frame.depth;
	spread_needs(frames);
	explore_rest(&search);
	free(search.visited.items);
	return !search.failed;
}

void op_x86_frames_free(struct op_x86_frames *frames)
{
	free(frames->listing.items);
	free(frames->facts);
}

static struct op_reg_rule saved_rule(int16_t saved, struct op_reg_rule in_place)
{
	return saved == IN_PLACE ? in_place
	       : saved           ? (struct op_reg_rule){ -saved, OP_REG_RULE_AT_CFA }
	                         : (struct op_reg_rule){ 0 };
}

struct op_unwind_rule op_x86_frames_rule(const struct op_x86_frames *frames, size_t index)
{
	const struct op_x86_fact *fact = &frames->facts[index];
	const struct op_x86_frame *frame = &fact->frame;
	struct op_unwind_rule rule = op_cfi_entry_rule(op_arch_find(EM_X86_64));
	const bool by_copy = is_framed(frame) || (!frame->depth && frame->copy_depth);

	if (fact->owner && frame->root)
		return (struct op_unwind_rule){ .flags = OP_UNWIND_RULE_ROOT };
	rule.cfa.reg = by_copy ? frame->copy : OP_X86_RSP;
	rule.cfa.offset = by_copy ? frame->copy_depth : frame->depth ?: fact->needed;
	if (!fact->owner || rule.cfa.offset < WORD)
		return (struct op_unwind_rule){ .flags = OP_UNWIND_RULE_DERIVED };
	rule.fp = saved_rule(frame->saved[0], rule.fp);
	rule.spare = saved_rule(frame->saved[1], rule.spare);
	rule.flags = OP_UNWIND_RULE_DERIVED | (is_framed(frame) ? OP_UNWIND_RULE_FRAMED : 0);
	return rule;
}
