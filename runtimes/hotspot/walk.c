#include "runtimes/hotspot/walk.h"

#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/stubs.h"

enum {
	/* Bytes below rbp in an interpreted frame. */
	SENDER_SP_AT = 8,
	METHOD_AT = 24,
	BCP_AT = 64,
	/* And in the call stub's. */
	CALL_WRAPPER_AT = 48,
	/* The call stub has its frame this far before and after its call. */
	CALL_STUB_BEFORE = 96,
	CALL_STUB_AFTER = 32,
	MAX_STEPS = 1 << 15, /* more frames than the largest copy holds */
};

static bool step_compiled(struct walk *walk, const struct op_site *site)
{
	const struct op_blob *blob = site->blob;
	const enum arrival arrival = walk->frame.arrival;

	if (arrival != INTERRUPTED && is_deopt_handler(blob, walk->frame.pc)) {
		uint64_t original;

		if (!load(walk, walk->frame.sp + blob->original_pc_at, &original))
			return false;
		site = site_at(walk, original, false);
		if (!site || site->blob != blob)
			return end_with(walk, OP_JIT_BAD_FRAME);
	}
	const bool is_wrapper = blob->kind == OP_BLOB_NATIVE;

	if (arrival != INTERRUPTED && !site->is_safepoint &&
	    !(site->follows_call && (arrival != FROM_JAVA || is_wrapper)) &&
	    !(arrival == FROM_ANCHOR && is_wrapper))
		return end_with(walk, OP_JIT_BAD_FRAME);
	walk->confirmed = walk->count;
	add_site(walk, site);
	return step_by_shape(walk, site->shape, FROM_JAVA);
}

/* With `in_frame`, the frame's bytecode pointer must lie in the method, which checks both. */
static bool add_interpreted(struct walk *walk, uint64_t address, bool in_frame, uint64_t bcp)
{
	enum op_jit_trust trust = OP_JIT_PROVEN;
	const struct op_java_method *method =
		op_hotspot_method(walk->vm, address, walk->question->time, &trust);

	if (!method || (in_frame && !method->is_native && bcp - method->code > method->code_size))
		return end_with(walk, OP_JIT_UNPROVEN);
	const uint64_t running = register_of(walk, OP_R13) - method->code;
	const uint64_t bci = !in_frame                     ? 0
	                     : running < method->code_size ? running
	                                                   : bcp - method->code;

	walk->confirmed = walk->count;
	add_frame(walk,
	          (struct op_jit_frame){ method->function, op_java_line_of(method, (uint32_t)bci) },
	          trust);
	return true;
}

static bool step_interpreted_frame(struct walk *walk, bool may_be_partial)
{
	const uint64_t fp = walk->frame.fp;
	const uint64_t built = fp - walk->frame.sp;
	const bool whole = !may_be_partial || built >= BCP_AT;
	struct frame caller = { .sp = register_of(walk, OP_R13), .arrival = FROM_JAVA };
	uint64_t method = register_of(walk, OP_RBX);
	uint64_t bcp = 0;

	if (built >= MAX_FRAME || (whole && built < BCP_AT))
		return end_with(walk, OP_JIT_BAD_FRAME);
	return (!whole || load(walk, fp - BCP_AT, &bcp)) &&
	       (built < METHOD_AT || load(walk, fp - METHOD_AT, &method)) &&
	       add_interpreted(walk, method, whole, bcp) &&
	       (built < SENDER_SP_AT || load(walk, fp - SENDER_SP_AT, &caller.sp)) &&
	       load(walk, fp + WORD, &caller.pc) && load(walk, fp, &caller.fp) &&
	       move_to(walk, caller);
}

static bool step_interpreted(struct walk *walk)
{
	const struct op_interpreter *interpreter = &walk->vm->interpreter;
	const struct frame frame = walk->frame;
	const bool exact = frame.arrival == INTERRUPTED;
	const struct op_interpreter_position at =
		op_interpreter_locate(interpreter, frame.pc, exact);
	struct frame caller = { peek(walk, frame.sp), register_of(walk, OP_R13), frame.fp,
		                FROM_JAVA };

	if (at.stage <= OP_INTERPRETER_BUILDING)
		return step_interpreted_frame(walk, exact && at.stage == OP_INTERPRETER_BUILDING);
	if (at.stage == OP_INTERPRETER_LEFT || at.stage == OP_INTERPRETER_INTRINSIC) {
		const struct op_site *site = site_at(walk, frame.pc, exact);

		if (site)
			add_stub(walk, site->blob, 0);
	} else if (!exact || !add_interpreted(walk, register_of(walk, OP_RBX), false, 0)) {
		return end_with(walk, OP_JIT_BAD_FRAME);
	}
	if (at.stage == OP_INTERPRETER_POPPED) {
		caller.pc = register_of(walk, OP_RAX);
	} else if (at.stage == OP_INTERPRETER_PUSHED_FP) {
		caller.pc = peek(walk, frame.sp + WORD);
	} else if (at.stage == OP_INTERPRETER_LEFT) {
		caller.pc = at.return_in == OP_RSP ? caller.pc : register_of(walk, at.return_in);
		caller.sp = register_of(walk, at.sp_in);
	} else if (!exact && op_interpreter_has(interpreter, caller.pc)) {
		caller.sp = frame.sp + WORD; /* an interpreted caller needs only rbp */
	}
	return move_to(walk, caller);
}

/* Returns false once the segment has ended. */
static bool step(struct walk *walk)
{
	struct op_hotspot *vm = walk->vm;
	const uint64_t pc = walk->frame.pc;
	const bool exact = walk->frame.arrival == INTERRUPTED;

	if (op_interpreter_has(&vm->interpreter, pc))
		return step_interpreted(walk);
	if (pc == vm->call_stub_return && !exact)
		return op_hotspot_leave_java(walk, true);
	const struct op_site *site = site_at(walk, pc, exact);

	if (!site)
		return end_with(walk,
		                op_hotspot_heap_of(vm, pc) ? OP_JIT_UNPROVEN : OP_JIT_BAD_FRAME);
	if (op_blob_is_method(site->blob))
		return step_compiled(walk, site);
	if (site->blob->kind == OP_BLOB_INTERPRETER)
		return op_interpreter_load(vm) && op_interpreter_has(&vm->interpreter, pc)
		               ? step_interpreted(walk)
		               : end_with(walk, OP_JIT_BAD_FRAME);
	if (exact &&
	    pc + CALL_STUB_BEFORE - vm->call_stub_return < CALL_STUB_BEFORE + CALL_STUB_AFTER) {
		add_stub(walk, site->blob, 0);
		return op_hotspot_leave_java(walk, true);
	}
	return op_hotspot_step_stub(walk, site);
}

/*
 * Keeps the names that are proven, or that the walk has borne out. After a frame that made no
 * sense, any caller before it may have been a leftover on the stack.
 */
static bool send_segment(struct walk *walk)
{
	struct op_jit_segment *segment = &walk->segment;
	/* Just before the exit, a twin may have taken a known class's place unseen. */
	const enum op_jit_trust least = walk->vm->memory->exited ? OP_JIT_PROVEN : OP_JIT_TIMELY;

	if (segment->end != OP_JIT_CALLER && segment->end != OP_JIT_COPY_ENDED &&
	    segment->end != OP_JIT_IN_HEAP) {
		walk->count = walk->first;
		walk->confirmed = 0;
	}
	if (walk->count > walk->max)
		segment->end = OP_JIT_TOO_DEEP;
	segment->count = (uint16_t)MIN(walk->count, walk->max);
	for (uint32_t i = 0; i < segment->count; i++)
		if (walk->trust[i] < (i < walk->confirmed ? least : OP_JIT_PROVEN))
			walk->frames[i] = (struct op_jit_frame){ 0, walk->vm->memory->exited
				                                            ? OP_JIT_EXITED
				                                            : OP_JIT_UNPROVEN };
	walk->max -= segment->count;
	return op_jit_add_segment(walk->vm->answers, *segment, walk->frames);
}

static bool walk_segment(struct walk *walk)
{
	walk->segment = (struct op_jit_segment){ .first_sp = walk->frame.sp };
	walk->start = walk->frame;
	walk->count = walk->confirmed = walk->first = 0;
	for (bool more = true; more;) {
		more = ++walk->steps < MAX_STEPS ? step(walk) : end_with(walk, OP_JIT_BAD_FRAME);
		walk->first = walk->first ?: walk->count;
	}
	return send_segment(walk);
}

/* The call stub's JavaCallWrapper, further up the stack, tells where Java code was left before. */
static bool find_next_segment(struct walk *walk)
{
	const uint64_t *at = walk->vm->layout.at;
	const uint64_t anchor =
		peek(walk, walk->frame.fp - CALL_WRAPPER_AT) + at[OP_WRAPPER_ANCHOR];
	const uint64_t sp = peek(walk, anchor + at[OP_ANCHOR_SP]);

	if (walk->segment.end != OP_JIT_CALLER || walk->frame.pc != walk->vm->call_stub_return ||
	    sp <= walk->segment.sp)
		return false;
	walk->frame =
		(struct frame){ peek(walk, anchor + at[OP_ANCHOR_PC]) ?: peek(walk, sp - WORD), sp,
		                peek(walk, anchor + at[OP_ANCHOR_FP]), FROM_ANCHOR };
	return walk->frame.pc;
}

/* Without a stack, the interpreter cannot say which method it runs. */
static void name_pc(struct walk *walk)
{
	const struct op_site *site = site_at(walk, walk->frame.pc, walk->question->exact);

	walk->frame.arrival = INTERRUPTED;
	if (site && op_blob_is_method(site->blob))
		add_site(walk, site);
	else if (site)
		add_stub(walk, site->blob, 0);
	walk->first = walk->count;
	end_with(walk, !site                  ? OP_JIT_UNPROVEN
	               : site->blob->keeps_fp ? OP_JIT_CALLER
	                                      : OP_JIT_NO_FRAME_POINTER);
	send_segment(walk);
}

void op_hotspot_walk(struct op_hotspot *vm, const struct op_jit_question *question)
{
	struct walk walk;

	/* The arrays are too large to clear for each sample. */
	memset(&walk, 0, offsetof(struct walk, frames));
	vm->has_stack = question->known;
	walk.vm = vm;
	walk.question = question;
	walk.max = MIN(question->max_frames, OP_JIT_FRAMES_MAX);
	walk.frame = (struct frame){ question->pc, question->regs[OP_RSP],
		                     question->known >> OP_RBP & 1 ? question->regs[OP_RBP] : 0,
		                     question->exact ? INTERRUPTED : FROM_NATIVE };
	if (!op_hotspot_heap_of(vm, question->pc))
		op_jit_add_segment(vm->answers, (struct op_jit_segment){ .end = OP_JIT_DECLINED },
		                   NULL);
	else if (!question->known)
		name_pc(&walk);
	else
		while (walk_segment(&walk) && walk.max && find_next_segment(&walk))
			continue;
}
