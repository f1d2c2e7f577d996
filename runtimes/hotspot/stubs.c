#include "runtimes/hotspot/stubs.h"

#include "runtimes/hotspot/frozen.h"

enum {
	SAVED_RBX_AT = 56, /* below rbp, in the call stub's frame */
};

/* Whether Java code or the call stub could have left this return address. */
static bool is_java_return(const struct walk *walk, uint64_t pc)
{
	if (pc == walk->vm->call_stub_return)
		return true;
	const struct op_site *site = site_at(walk, pc, false);

	return site && (site->is_safepoint || site->blob->kind == OP_BLOB_INTERPRETER ||
	                site->blob->kind == OP_BLOB_CONTINUATION ||
	                (site->blob->kind == OP_BLOB_NATIVE && site->follows_call) ||
	                is_deopt_handler(site->blob, pc));
}

/* On its way into the interpreter, an adapter grows the stack and keeps the old sp in r13. */
static bool step_dispatch(struct walk *walk, const struct op_site *own)
{
	struct op_blob *blob = own->blob;
	const struct frame frame = walk->frame;
	struct frame caller = { peek(walk, frame.sp), frame.sp + WORD, frame.fp, FROM_JAVA };

	add_stub(walk, blob, 0);
	if (own->return_in_rax)
		caller.pc = register_of(walk, OP_RAX);
	if (blob->kind == OP_BLOB_ADAPTERS) {
		const struct op_site *site = site_at(walk, caller.pc, false);

		if (site && site->is_safepoint &&
		    !is_java_return(walk, peek(walk, caller.sp + site->shape.return_at)))
			caller.sp = register_of(walk, OP_R13);
	}
	return move_to(walk, caller);
}

/*
 * A stub's frame has no description, so its return address is looked for in the few places where
 * stubs keep it. It is taken only if the instruction before it calls this very stub.
 */
static bool step_by_call(struct walk *walk, struct op_blob *blob, uint64_t entry)
{
	const struct frame frame = walk->frame;
	const bool has_fp = frame.fp - frame.sp < MAX_STUB_FRAME;
	const uint64_t top = frame.sp + blob->frame_bytes;
	const struct {
		uint64_t slot;
		uint64_t fp;
	} places[] = {
		{ has_fp ? frame.fp + WORD : 0, peek(walk, frame.fp) },
		{ frame.sp, frame.fp },
		{ blob->frame_bytes ? top - WORD : 0, peek(walk, top - WORD - WORD) },
		{ has_fp ? frame.fp + WORD + WORD : 0,
		  peek(walk, frame.fp) }, /* the entry barrier's */
		{ frame.sp + WORD, frame.fp },
	};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		const uint64_t pc = peek(walk, places[i].slot);
		const struct op_site *site = site_at(walk, pc, false);

		if (site && site->call_target >= blob->start && site->call_target < blob->end) {
			add_stub(walk, blob, site->call_target);
			return move_to(walk, (struct frame){ pc, places[i].slot + WORD,
			                                     places[i].fp, FROM_NATIVE });
		}
	}
	add_stub(walk, blob, entry);
	return end_with(walk, OP_JIT_BAD_FRAME);
}

/*
 * The JVM's C++ jumps to or calls this routine through a pointer, so no call names it. But all
 * that it does to the stack is `push rbp; mov rbp, rsp` at its start, and `leave` before its `ret`.
 */
static bool step_fmod(struct walk *walk, const struct op_site *site, uint64_t start)
{
	const struct frame frame = walk->frame;
	const bool has_frame = frame.pc != start && !site->at_return;

	add_stub(walk, site->blob, start);
	if (!step_by_shape(walk, (struct op_frame_shape){ has_frame ? WORD : 0, has_frame },
	                   FROM_NATIVE))
		return false;
	if (op_hotspot_heap_of(walk->vm, walk->frame.pc))
		return true;
	walk->confirmed = walk->count;
	walk->segment.pc = walk->frame.pc;
	walk->segment.sp = walk->frame.sp;
	walk->segment.fp = walk->frame.fp;
	return end_with(walk, OP_JIT_CALLER);
}

bool op_hotspot_leave_java(struct walk *walk, bool is_call_stub)
{
	struct op_jit_segment *segment = &walk->segment;
	const uint64_t fp = walk->frame.fp;

	if (fp - walk->frame.sp >= MAX_STUB_FRAME)
		return end_with(walk, OP_JIT_BAD_FRAME);
	walk->confirmed = walk->count;
	segment->sp = fp + WORD + WORD;
	segment->spare = is_call_stub ? peek(walk, fp - SAVED_RBX_AT) : 0;
	return load(walk, fp + WORD, &segment->pc) && load(walk, fp, &segment->fp) &&
	       end_with(walk, OP_JIT_CALLER);
}

bool op_hotspot_step_stub(struct walk *walk, const struct op_site *site)
{
	struct op_blob *blob = site->blob;
	const struct frame frame = walk->frame;

	if (frame.arrival == FROM_JAVA && blob->kind == OP_BLOB_CONTINUATION)
		return op_hotspot_step_frozen(walk);
	if (blob->kind == OP_BLOB_CONTINUATION && walk->question->frozen_size)
		return op_hotspot_step_thaw(walk, blob);
	if (frame.arrival != INTERRUPTED && blob->kind == OP_BLOB_UPCALL)
		return op_hotspot_leave_java(walk, false);
	if (frame.arrival == FROM_JAVA)
		return end_with(walk, OP_JIT_BAD_FRAME);
	if (frame.arrival == INTERRUPTED &&
	    (blob->kind == OP_BLOB_ADAPTERS || blob->kind == OP_BLOB_DISPATCH))
		return step_dispatch(walk, site);
	if (frame.arrival == INTERRUPTED && blob->kind == OP_BLOB_FLUSH) {
		add_stub(walk, blob, 0);
		walk->confirmed = walk->count;
		walk->segment.sp = frame.sp + WORD;
		walk->segment.fp = frame.fp;
		return load(walk, frame.sp, &walk->segment.pc) && end_with(walk, OP_JIT_CALLER);
	}
	/* A stub that calls the JVM has its whole frame, however it was entered. */
	if (frame.arrival != INTERRUPTED && blob->frame_bytes) {
		uint64_t pc;

		if (!load(walk, frame.sp + blob->frame_bytes - WORD, &pc))
			return false;
		if (is_java_return(walk, pc))
			return step_by_shape(walk, op_whole_frame(blob->frame_bytes), FROM_JAVA);
	}
	const struct op_routine *routine =
		frame.arrival == INTERRUPTED ? op_hotspot_routine(walk->vm, blob, frame.pc) : NULL;

	return routine && routine->is_fmod ? step_fmod(walk, site, routine->start)
	                                   : step_by_call(walk, blob, routine ? routine->start : 0);
}
