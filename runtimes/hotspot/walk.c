#include "runtimes/hotspot/walk.h"

#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/sites.h"

enum {
	WORD = 8,
	/* Bytes below rbp in an interpreted frame. */
	SENDER_SP_AT = 8,
	METHOD_AT = 24,
	BCP_AT = 64,
	/* And in the call stub's. */
	CALL_WRAPPER_AT = 48,
	SAVED_RBX_AT = 56,
	/* The call stub has its frame this far before and after its call. */
	CALL_STUB_BEFORE = 96,
	CALL_STUB_AFTER = 32,
	MAX_STUB_FRAME = 8192,
	MAX_FRAME = 1 << 20,
	MAX_SEGMENTS = 64,
};

/* How a frame's pc came about. */
enum arrival {
	INTERRUPTED,
	FROM_JAVA,   /* a return address of Java code, which is always at a safepoint */
	FROM_NATIVE, /* one of native code or a stub, which need not be */
	FROM_ANCHOR, /* the JVM noted it as it left Java code */
};

struct frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	enum arrival arrival;
};

struct walk {
	struct op_hotspot *vm;
	const struct op_jit_question *question;
	struct frame frame;
	struct op_jit_segment segment;
	uint32_t max;       /* frames that may still be sent */
	uint32_t count;     /* found in this segment; those past `max` are only checked */
	uint32_t confirmed; /* of those, the ones whose caller was found */
	uint32_t first;     /* and the ones of the innermost machine frame */
	struct op_jit_frame frames[OP_JIT_FRAMES_MAX];
	uint8_t trust[OP_JIT_FRAMES_MAX];
};

/* Ends the segment. Returns false. */
static bool end_with(struct walk *walk, enum op_jit_outcome outcome)
{
	if (outcome != OP_JIT_CALLER && outcome != OP_JIT_COPY_ENDED && walk->vm->memory->exited)
		outcome = OP_JIT_EXITED;
	walk->segment.end = (uint16_t)outcome;
	return false;
}

static bool load(struct walk *walk, uint64_t address, uint64_t *word)
{
	if (op_jit_stack_word(walk->question, address, word))
		return true;
	walk->segment.missed = address;
	return end_with(walk, address - walk->frame.sp < MAX_FRAME ? OP_JIT_COPY_ENDED
	                                                           : OP_JIT_BAD_FRAME);
}

static uint64_t peek(const struct walk *walk, uint64_t address)
{
	uint64_t word = 0;

	op_jit_stack_word(walk->question, address, &word);
	return word;
}

/* Returns 0 for a register that is not known, as all but a few are above the leaf. */
static uint64_t register_of(const struct walk *walk, uint8_t reg)
{
	return walk->frame.arrival == INTERRUPTED && walk->question->known >> reg & 1
	               ? walk->question->regs[reg]
	               : 0;
}

static void add_frame(struct walk *walk, struct op_jit_frame frame, enum op_jit_trust trust)
{
	if (walk->count < walk->max) {
		walk->frames[walk->count] =
			frame.function ? frame : (struct op_jit_frame){ 0, OP_JIT_NO_ROOM };
		walk->trust[walk->count] = (uint8_t)trust;
	}
	walk->count++;
}

static const struct op_site *site_at(const struct walk *walk, uint64_t pc, bool exact)
{
	return op_hotspot_site(walk->vm, pc, exact, walk->question->time);
}

static bool move_to(struct walk *walk, struct frame caller)
{
	/* Only an interrupted frame can have taken its return address off the stack. */
	if (caller.sp + (walk->frame.arrival == INTERRUPTED ? MAX_STUB_FRAME : 0) <=
	            walk->frame.sp ||
	    caller.sp % WORD)
		return end_with(walk, OP_JIT_BAD_FRAME);
	walk->frame = caller;
	return true;
}

static bool step_by_shape(struct walk *walk, struct op_frame_shape shape, enum arrival arrival)
{
	const uint64_t slot = walk->frame.sp + shape.return_at;
	struct frame caller = { .sp = slot + WORD, .fp = walk->frame.fp, .arrival = arrival };

	return load(walk, slot, &caller.pc) &&
	       (!shape.fp_saved || load(walk, slot - WORD, &caller.fp)) && move_to(walk, caller);
}

static bool is_deopt_handler(const struct op_blob *blob, uint64_t pc)
{
	return pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1];
}

static void add_site(struct walk *walk, const struct op_site *site)
{
	const enum op_jit_trust trust = op_blob_trust(site->blob, walk->question->time);

	for (uint32_t i = 0; i < site->count; i++)
		add_frame(walk, site->frames[i], MIN(trust, site->trust));
}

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

/* Only a stub that is running is shown: as a caller it is plumbing. */
static void add_stub(struct walk *walk, struct op_blob *blob, uint64_t entry)
{
	if (walk->frame.arrival == INTERRUPTED)
		add_frame(walk,
		          (struct op_jit_frame){ op_hotspot_stub_function(walk->vm, blob, entry) },
		          op_blob_trust(blob, walk->question->time));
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

/* Whether Java code or the call stub could have left this return address. */
static bool is_java_return(const struct walk *walk, uint64_t pc)
{
	if (pc == walk->vm->call_stub_return)
		return true;
	const struct op_site *site = site_at(walk, pc, false);

	return site && (site->is_safepoint || site->blob->kind == OP_BLOB_INTERPRETER ||
	                (site->blob->kind == OP_BLOB_NATIVE && site->follows_call) ||
	                is_deopt_handler(site->blob, pc));
}

/* On its way into the interpreter, an adapter grows the stack and keeps the old sp in r13. */
static bool step_dispatch(struct walk *walk, struct op_blob *blob)
{
	const struct frame frame = walk->frame;
	struct frame caller = { peek(walk, frame.sp), frame.sp + WORD, frame.fp, FROM_JAVA };

	add_stub(walk, blob, 0);
	if (blob->kind == OP_BLOB_ADAPTERS) {
		uint8_t next = 0;

		/* These put the return address back: push rax, and mov [rsp], rax. */
		op_memory_read(walk->vm->memory, frame.pc, &next, 1);
		if (next == 0x50 || op_memory_number(walk->vm->memory, frame.pc, 4) == 0x24048948)
			caller.pc = register_of(walk, OP_RAX);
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
static bool step_by_call(struct walk *walk, struct op_blob *blob)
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
	add_stub(walk, blob, 0);
	return end_with(walk, OP_JIT_BAD_FRAME);
}

/* Ends the segment at a frame that native code has called, and that keeps rbp. */
static bool leave_java(struct walk *walk, bool is_call_stub)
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

static bool step_stub(struct walk *walk, struct op_blob *blob)
{
	const struct frame frame = walk->frame;

	if (frame.arrival == FROM_JAVA && blob->kind == OP_BLOB_CONTINUATION) {
		walk->confirmed = walk->count;
		return end_with(walk, OP_JIT_IN_HEAP);
	}
	if (frame.arrival != INTERRUPTED && blob->kind == OP_BLOB_UPCALL)
		return leave_java(walk, false);
	if (frame.arrival == FROM_JAVA)
		return end_with(walk, OP_JIT_BAD_FRAME);
	if (frame.arrival == INTERRUPTED &&
	    (blob->kind == OP_BLOB_ADAPTERS || blob->kind == OP_BLOB_DISPATCH))
		return step_dispatch(walk, blob);
	/* A stub that calls the JVM has its whole frame, however it was entered. */
	if (frame.arrival != INTERRUPTED && blob->frame_bytes) {
		uint64_t pc;

		if (!load(walk, frame.sp + blob->frame_bytes - WORD, &pc))
			return false;
		if (is_java_return(walk, pc))
			return step_by_shape(walk, op_whole_frame(blob->frame_bytes), FROM_JAVA);
	}
	return step_by_call(walk, blob);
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
		return leave_java(walk, true);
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
		return leave_java(walk, true);
	}
	return step_stub(walk, site->blob);
}

/*
 * Keeps the names that are proven, or that the walk has borne out. After a frame that made no
 * sense, any caller before it may have been a leftover on the stack.
 */
static bool send_segment(struct walk *walk)
{
	struct op_jit_segment *segment = &walk->segment;

	if (segment->end != OP_JIT_CALLER && segment->end != OP_JIT_COPY_ENDED &&
	    segment->end != OP_JIT_IN_HEAP) {
		walk->count = walk->first;
		walk->confirmed = 0;
	}
	if (walk->count > walk->max)
		segment->end = OP_JIT_TOO_DEEP;
	segment->count = (uint16_t)MIN(walk->count, walk->max);
	for (uint32_t i = 0; i < segment->count; i++)
		if (walk->trust[i] < (i < walk->confirmed ? OP_JIT_TIMELY : OP_JIT_PROVEN))
			walk->frames[i] = (struct op_jit_frame){ 0, walk->vm->memory->exited
				                                            ? OP_JIT_EXITED
				                                            : OP_JIT_UNPROVEN };
	walk->max -= segment->count;
	return op_jit_add_segment(walk->vm->answers, *segment, walk->frames);
}

static bool walk_segment(struct walk *walk)
{
	walk->segment = (struct op_jit_segment){ .first_sp = walk->frame.sp };
	walk->count = walk->confirmed = walk->first = 0;
	/* This ends, since each step but the first leads further up a copy of bounded size. */
	for (bool more = true; more;) {
		more = step(walk);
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
		for (int i = 0;
		     i < MAX_SEGMENTS && walk_segment(&walk) && find_next_segment(&walk);)
			i++;
}
