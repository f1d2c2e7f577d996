/* Walks the frames of one CPython thread. runtimes/walk.h has the rules that this code follows. */
#pragma once

#include "runtimes/python/offsets.h"
#include "runtimes/walk_thread.h"
#ifndef __bpf__
#include "runtimes/python/lines.h"
#endif

_Static_assert((int)OP_PY_OFFSETS <= (int)OP_WALK_OFFSETS, "a target must hold every offset");

/* The words of the op_walk_state. */
enum {
	PY_NEWEST,    /* interpreter, if there are several */
	PY_FIRST_TOP, /* the frame or _PyCFrame of the state that was found first */
	PY_INTERPRETER,
	PY_THREAD,
	PY_FRAME,
	PY_BASE_FRAME,
	PY_CFRAME,
	PY_OUTER_CFRAME,
	PY_RETRY_CFRAME,
	PY_CODE_TYPE,
	PY_LAST_ENTRY,
	PY_IN_CALL, /* frames have come since the last entry */
	PY_PASSED,  /* py_is_passed, of the last frame */
	PY_LINES,
	PY_LINES_SIZE,
	PY_HASH,
};

/* Its objects. */
enum {
	PY_FRAME_COPY,
	PY_CODE_COPY,
	PY_OTHER_COPY,
};

enum {
	PY_THREADS_MAX = 8192,
	PY_SPECIFIC_KEYS = 16,
	PY_NEAR_BYTES = 32768, /* the least stack that Python gives a thread */
	PY_PROLOGUE_BYTES = 320,
	PY_BLOCK_BYTES = 64, /* of a line table */
	PY_PIECE_BYTES = OP_CAPTURED_TEXT_MAX / PY_BLOCK_BYTES * PY_BLOCK_BYTES,
};

#define PY(field) (walk->target->offsets[OP_PY_##field])
#define PY_WORD(name) (walk->state->words[PY_##name])
#define PY_COPY(name) (&walk->state->objects[PY_##name##_COPY])

OP_WALK_INLINE bool py_has_cframes(const struct op_walk *walk)
{
	return PY(CFRAME_PREVIOUS);
}

/* Returns the innermost frame of a _PyCFrame, which becomes the current one. */
OP_WALK_INLINE uint64_t py_enter_cframe(struct op_walk *walk, uint64_t cframe)
{
	struct op_walk_object *copy = PY_COPY(OTHER);

	if (!op_walk_load(walk, copy, PY(CFRAME_PREVIOUS) + 8U, cframe))
		return 0;
	PY_WORD(CFRAME) = cframe;
	PY_WORD(OUTER_CFRAME) = op_walk_u64(copy, PY(CFRAME_PREVIOUS));
	return op_walk_u64(copy, PY(CFRAME_FRAME));
}

OP_WALK_INLINE uint64_t py_unless_base(const struct op_walk *walk, uint64_t frame)
{
	return frame == PY_WORD(BASE_FRAME) ? 0 : frame;
}

/* The evaluator's prologue publishes its _PyCFrame before it links the new frames. */
OP_WALK_INLINE void py_plan_retry(struct op_walk *walk)
{
	const uint64_t evaluator = walk->target->addresses[OP_PY_EVALUATOR];
	const bool starts = evaluator && walk->pc - evaluator < PY_PROLOGUE_BYTES;

	PY_WORD(RETRY_CFRAME) =
		starts && PY_WORD(OUTER_CFRAME) > PY_WORD(CFRAME) ? PY_WORD(OUTER_CFRAME) : 0;
}

/*
 * For the copied PyThreadState. Up to 3.12 a subinterpreter's may run on another thread than that
 * of its id, which the address of a _PyCFrame shows.
 */
OP_WALK_INLINE bool py_is_own(struct op_walk *walk, uint64_t top)
{
	if (py_has_cframes(walk) && PY_WORD(FIRST_TOP))
		return top - PY_WORD(FIRST_TOP) + PY_NEAR_BYTES < 2 * (uint64_t)PY_NEAR_BYTES;
	return op_walk_is_own_thread(walk, op_walk_u64(PY_COPY(FRAME), PY(THREAD_ID)));
}

/*
 * Takes a PyThreadState if it is this thread's and runs Python code. A thread has one for each
 * interpreter, and until a new thread starts, its state has the id of its maker.
 */
OP_WALK_INLINE bool py_take_thread(struct op_walk *walk, uint64_t thread)
{
	struct op_walk_object *copy = PY_COPY(FRAME);

	PY_WORD(THREAD) = 0;
	if (!thread || !op_walk_load(walk, copy, PY(THREAD_ID) + 8U, thread))
		return false;
	const uint64_t top = op_walk_u64(copy, PY(THREAD_FRAME));

	PY_WORD(THREAD) = op_walk_u64(copy, PY(THREAD_NEXT));
	if (!py_is_own(walk, top))
		return false;
	PY_WORD(BASE_FRAME) = PY(THREAD_BASE_FRAME) ? op_walk_u64(copy, PY(THREAD_BASE_FRAME)) : 0;
	PY_WORD(FRAME) =
		py_has_cframes(walk) ? py_enter_cframe(walk, top) : py_unless_base(walk, top);
	if (!walk->state->frames)
		py_plan_retry(walk);
	if (PY_WORD(FRAME) && !PY_WORD(FIRST_TOP)) {
		PY_WORD(FIRST_TOP) = top;
		walk->cache->threads[walk->tid % OP_WALK_THREADS] = thread;
	}
	return PY_WORD(FRAME);
}

static long py_try_specific(uint32_t index, struct op_walk *walk)
{
	return py_take_thread(walk, op_walk_u64(PY_COPY(CODE), 16 * index + 8));
}

/*
 * The first way needs no address, so it serves a process whose file has not been read yet. If both
 * fail, or there are several interpreters, the walk goes through the lists of all states.
 */
OP_WALK_INLINE void py_find_innermost_frame(struct op_walk *walk)
{
	const uint64_t runtime = walk->target->addresses[OP_PY_RUNTIME];
#ifdef __bpf__
	const uint64_t pthread = OP_WALK_X86 ? walk->thread_pointer : 0;
#else
	const uint64_t pthread = op_walk_likely_pthread(walk);
#endif

	PY_WORD(FRAME) = PY_WORD(FIRST_TOP) = 0;
	if (pthread &&
	    op_walk_load(walk, PY_COPY(CODE), 16 * PY_SPECIFIC_KEYS, pthread + OP_GLIBC_SPECIFIC))
		OP_WALK_LOOP(PY_SPECIFIC_KEYS, py_try_specific, walk);
	if (!PY_WORD(FRAME) && runtime)
		py_take_thread(walk, walk->cache->threads[walk->tid % OP_WALK_THREADS]);

	const uint64_t newest =
		runtime ? op_walk_pointer(walk, runtime + PY(RUNTIME_INTERPRETERS)) : 0;

	PY_WORD(NEWEST) =
		newest && op_walk_pointer(walk, newest + PY(INTERPRETER_NEXT)) ? newest : 0;
	if (PY_WORD(NEWEST))
		PY_WORD(FRAME) = 0;
	PY_WORD(THREAD) = 0;
	PY_WORD(INTERPRETER) = PY_WORD(FRAME) ? 0 : newest;
}

/* Appends a str, unless this walk has already. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t py_text(struct op_walk *walk, uint64_t string)
{
	struct op_walk_object *copy = PY_COPY(OTHER);
	const uint16_t known = op_walk_recall(walk, string);

	if (known || !op_walk_load(walk, copy, PY(STRING_STATE) + 4U, string))
		return known;
	const uint32_t state = op_walk_u32(copy, PY(STRING_STATE)) >> (PY(STRING_KIND_SHIFT) & 31);
	const uint32_t width = state & 7;
	const uint64_t length = op_walk_u64(copy, PY(OBJECT_SIZE));

	if (!(state & 8) || !width || width == 3 || width > 4 || length > UINT32_MAX)
		return 0;
	const uint64_t data = string + (state & 16 ? PY(STRING_ASCII_DATA) : PY(STRING_OTHER_DATA));

	return op_walk_remember(
		walk, string,
		op_walk_text(walk, data, length * width, OP_CAPTURED_LATIN1 + width / 2));
}

/* Before 3.11 a name lacks its class and its outer function. */
OP_WALK_INLINE bool py_is_ambiguous(struct op_walk *walk)
{
	const struct op_walk_object *code = PY_COPY(CODE);
	const uint64_t self = 's' | 'e' << 8 | 'l' << 16 | 'f' << 24;
	const uint64_t cls = 'c' | 'l' << 8 | 's' << 16;

	if (!PY(CODE_VARIABLES))
		return false;
	if (op_walk_u32(code, PY(CODE_FLAGS)) & OP_PY_CO_NESTED)
		return true;
	const uint64_t variables = op_walk_u64(code, PY(CODE_VARIABLES));

	if (!op_walk_load(walk, PY_COPY(OTHER), PY(TUPLE_ITEMS) + 8U, variables) ||
	    !op_walk_u64(PY_COPY(OTHER), PY(OBJECT_SIZE)))
		return false;
	const uint64_t first = op_walk_pointer(walk, op_walk_u64(PY_COPY(OTHER), PY(TUPLE_ITEMS)) +
	                                                     PY(STRING_ASCII_DATA));

	return (first & UINT64_C(0xffffffffff)) == self || (uint32_t)first == cls;
}

/* A read costs more than its bytes, so blocks come in pieces, to the room kept for a third text. */
static long py_hash_block(uint32_t index, struct op_walk *walk)
{
	typedef uint64_t __attribute__((may_alias)) word;
	const uint32_t room = walk->state->used;
	const uint32_t at = index * PY_BLOCK_BYTES;

	if (at % PY_PIECE_BYTES == 0) {
		const uint64_t left = PY_WORD(LINES_SIZE) - at;
		const uint64_t size = left < PY_PIECE_BYTES ? left : PY_PIECE_BYTES;

		__builtin_memset((word *)op_walk_record_at(walk, room + size), 0, PY_BLOCK_BYTES);
		if (!op_walk_read_text(walk, op_walk_record_at(walk, room), size,
		                       PY_WORD(LINES) + at))
			return 1;
	}
	const word *block = (word *)op_walk_record_at(walk, room + at % PY_PIECE_BYTES);
	uint64_t hash = 0;

#pragma GCC unroll 8
	for (uint32_t i = 0; i < PY_BLOCK_BYTES / 8; i++)
		hash = op_walk_mix(hash, block[i]);
	PY_WORD(HASH) = op_walk_mix(PY_WORD(HASH), hash);
	return 0;
}

/* Only its bytes tell a line table from another that had the same address before. */
OP_WALK_INLINE uint64_t py_hash_lines(struct op_walk *walk, uint64_t address, uint64_t size)
{
	PY_WORD(LINES) = address;
	PY_WORD(LINES_SIZE) = size;
	PY_WORD(HASH) = op_walk_mix(op_walk_mix(0, address), size);
	OP_WALK_LOOP((uint32_t)(size + PY_BLOCK_BYTES - 1) / PY_BLOCK_BYTES, py_hash_block, walk);
	return PY_WORD(HASH);
}

/* Appends the function of the code object that has been copied. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t py_function(struct op_walk *walk, uint64_t code_address)
{
	const struct op_walk_object *code = PY_COPY(CODE);
	const uint64_t lines = op_walk_u64(code, PY(CODE_LINES));
	const uint32_t first_line = op_walk_u32(code, PY(CODE_FIRST_LINE));
	const uint64_t size =
		op_walk_table_size(walk, op_walk_pointer(walk, lines + PY(OBJECT_SIZE)));
	struct op_captured_function function = { 0 };

	if (!(function.name = py_text(walk, op_walk_u64(code, PY(CODE_NAME)))) ||
	    !(function.file = py_text(walk, op_walk_u64(code, PY(CODE_FILE)))))
		return 0;
	function.ambiguous = py_is_ambiguous(walk);
	function.variant =
		op_walk_mix(py_hash_lines(walk, lines + PY(BYTES_DATA), size), first_line);
	function.variant = op_walk_mix_text(walk, function.variant, function.name);
	function.variant = op_walk_mix_text(walk, function.variant, function.file);

	const uint16_t offset = op_walk_function(walk, function, first_line);

	op_walk_lines(walk, offset, function.variant, lines + PY(BYTES_DATA), size);
	return op_walk_remember(walk, code_address, offset);
}

/* Returns the copied frame's offset in its bytecode, in bytes. */
OP_WALK_INLINE uint32_t py_position(struct op_walk *walk, uint64_t code)
{
	const struct op_walk_object *frame = PY_COPY(FRAME);
	const uint32_t copy = PY(FRAME_TLBC_INDEX) ? op_walk_u32(frame, PY(FRAME_TLBC_INDEX)) : 0;
	uint64_t bytecode = code + PY(CODE_BYTECODE);
	int64_t position;

	if (copy)
		bytecode = op_walk_pointer(walk, op_walk_pointer(walk, code + PY(CODE_TLBC)) +
		                                         PY(TLBC_ENTRIES) + UINT64_C(8) * copy);
	if (PY(CODE_BYTECODE))
		position = (int64_t)(op_walk_u64(frame, PY(FRAME_INSTRUCTION)) - bytecode);
	else
		position = (int64_t)(int32_t)op_walk_u32(frame, PY(FRAME_INSTRUCTION)) *
		           (PY(MINOR) == 10 ? 2 : 1);
	/* A frame that has not started points just before its code. */
	if (position < -2 || position > INT32_MAX)
		return UINT32_MAX;
	return position < 0 ? 0 : (uint32_t)position;
}

/*
 * The type's address may not be known yet, or a program that embeds the interpreter may have its
 * own copy of it. Then its name tells, which follows its size.
 */
OP_WALK_INLINE bool py_is_code_type(struct op_walk *walk, uint64_t type)
{
	const uint64_t code = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24;

	if (type != PY_WORD(CODE_TYPE) &&
	    (op_walk_pointer(walk, op_walk_pointer(walk, type + PY(OBJECT_SIZE) + 8)) &
	     UINT64_C(0xffffffffff)) == code)
		PY_WORD(CODE_TYPE) = type;
	return type && type == PY_WORD(CODE_TYPE);
}

/* Appends the copied frame. Returns false if what it runs is not code. */
OP_WALK_INLINE bool py_frame(struct op_walk *walk)
{
	/* From 3.14 the low bits tell how the reference is counted. */
	const uint64_t address = op_walk_u64(PY_COPY(FRAME), PY(FRAME_CODE)) & ~UINT64_C(3);
	struct op_walk_object *code = PY_COPY(CODE);
	uint16_t function = op_walk_recall(walk, address);

	if (!function) {
		if (!op_walk_load(walk, code, PY(CODE_BYTES), address))
			return false;
		if (!py_is_code_type(walk, op_walk_u64(code, PY(OBJECT_TYPE))))
			return false;
		/* From 3.13 a frame of the interpreter's own lies under an inlined __init__. */
		if (!op_walk_u32(code, PY(CODE_FIRST_LINE)) &&
		    op_walk_u64(code, PY(CODE_NAME)) == op_walk_u64(code, PY(CODE_FILE)))
			return true;
		function = py_function(walk, address);
	}
	op_walk_frame(walk, function, py_position(walk, address));
#ifndef __bpf__
	if (walk->decode_budget)
		op_python_decode_long_table(walk, address);
#endif
	PY_WORD(IN_CALL) = true;
	return true;
}

/* Returns false unless a new entry lies above the last, as those of a live stack do. */
OP_WALK_INLINE bool py_entry(struct op_walk *walk, uint64_t stack_address)
{
	if (stack_address && stack_address <= PY_WORD(LAST_ENTRY) && !PY_WORD(PASSED))
		return false;
	op_walk_entry(walk, stack_address);
	PY_WORD(LAST_ENTRY) = stack_address;
	PY_WORD(IN_CALL) = false;
	return true;
}

/* In 3.11 a flag marks the first frame of each call, whose _PyCFrame lies on the C stack. */
OP_WALK_INLINE bool py_flagged_entry(struct op_walk *walk, uint64_t previous)
{
	const uint64_t cframe = PY_WORD(CFRAME);

	return py_enter_cframe(walk, PY_WORD(OUTER_CFRAME)) == previous && py_entry(walk, cframe);
}

/* Whether the copied frame is that of a generator which throw() has linked without resuming it. */
OP_WALK_INLINE bool py_is_passed(struct op_walk *walk, uint64_t address)
{
	const struct op_walk_object *frame = PY_COPY(FRAME);

	if (PY_WORD(IN_CALL))
		return false;
	if (PY(FRAME_GENERATOR)) {
		const uint64_t generator = op_walk_u64(frame, PY(FRAME_GENERATOR));

		return generator && !op_walk_pointer(walk, generator + PY(GENERATOR_RESUMER));
	}
	/* In 3.11 the owner follows the flag. */
	const uint32_t owner = PY(FRAME_ENTRY) + (PY(MINOR) == 11 ? 1U : 0);

	return op_walk_u8(frame, owner) == OP_PY_OWNED_BY_GENERATOR &&
	       !op_walk_pointer(walk, address - OP_PY_RESUMER_BEFORE_FRAME);
}

/* Returns true at the end of the walk. */
OP_WALK_INLINE bool py_try_listed(struct op_walk *walk)
{
	const uint64_t first = PY_WORD(FIRST_TOP);

	if (!py_take_thread(walk, PY_WORD(THREAD)))
		return false;
	if (first)
		return PY(MINOR) <= 10 && PY_WORD(FRAME) != first &&
		       op_walk_stop(walk, OP_CAPTURED_UNORDERED);
	/* With several interpreters, states before this one may prove to be the thread's now. */
	PY_WORD(THREAD) = 0;
	PY_WORD(INTERPRETER) = PY_WORD(NEWEST);
	if (PY_WORD(NEWEST))
		PY_WORD(FRAME) = 0;
	return false;
}

/*
 * For the end of a thread state's frames. Returns true at the end of the walk. The newest
 * interpreter is listed first, and is most likely the innermost; only the entries' addresses can
 * confirm that.
 */
OP_WALK_INLINE bool py_next_thread(struct op_walk *walk)
{
	const uint64_t interpreter = PY_WORD(INTERPRETER);

	if (PY_WORD(IN_CALL))
		return true;
	/* In 3.9 throw() does not link a generator to its caller. */
	if (PY_WORD(PASSED) && PY(MINOR) <= 10)
		return op_walk_stop(walk, OP_CAPTURED_UNLINKED);
	if (PY_WORD(THREAD))
		return py_try_listed(walk);
	if (!interpreter)
		return op_walk_stop(walk, OP_CAPTURED_WHOLE);
	PY_WORD(THREAD) = op_walk_pointer(walk, interpreter + PY(INTERPRETER_THREADS));
	PY_WORD(INTERPRETER) = op_walk_pointer(walk, interpreter + PY(INTERPRETER_NEXT));
	return false;
}

/* Returns true at the end. */
OP_WALK_INLINE bool py_step(struct op_walk *walk)
{
	const uint64_t address = PY_WORD(FRAME);
	struct op_walk_object *frame = PY_COPY(FRAME);

	if (!address)
		return py_next_thread(walk);
	if (op_walk_is_cycle(walk, walk->state->frames, address) ||
	    !op_walk_load(walk, frame, PY(FRAME_BYTES), address))
		return true;
	const uint8_t mark = op_walk_u8(frame, PY(FRAME_ENTRY));
	const uint64_t previous = py_unless_base(walk, op_walk_u64(frame, PY(FRAME_PREVIOUS)));

	PY_WORD(FRAME) = previous;
	if (PY(MINOR) >= 12 && mark >= OP_PY_OWNED_BY_ENTRY)
		return mark > OP_PY_OWNED_BY_ENTRY + 1 ||
		       (mark == OP_PY_OWNED_BY_ENTRY && PY_WORD(IN_CALL) &&
		        !py_entry(walk, address));
	/* Such a frame has no call of the evaluator. It joins the one that it leads to, if any. */
	const bool passed = py_is_passed(walk, address);

	PY_WORD(PASSED) = passed;
	if (passed && !walk->state->frames)
		return false;
	if (!op_walk_has_room(walk))
		return true;
	if (passed)
		op_walk_retract_entry(walk);
	if (!py_frame(walk))
		return true;
	if (passed || PY(MINOR) <= 10)
		return !py_entry(walk, PY_WORD(LAST_ENTRY));
	return PY(MINOR) == 11 && mark && !py_flagged_entry(walk, previous);
}

OP_WALK_INLINE void py_begin(struct op_walk *walk)
{
	op_walk_begin(walk);
	PY_WORD(LAST_ENTRY) = PY_WORD(IN_CALL) = PY_WORD(PASSED) = 0;
}

/* In one loop with the first try, so that the verifier goes through py_step once. */
static long py_step_or_retry(uint32_t index, struct op_walk *walk)
{
	const uint64_t cframe = PY_WORD(RETRY_CFRAME);

	(void)index;
	if (!py_step(walk))
		return 0;
	if (walk->state->end != OP_CAPTURED_TORN || !cframe)
		return 1;
	PY_WORD(RETRY_CFRAME) = 0;
	py_begin(walk);
	return !(PY_WORD(FRAME) = py_enter_cframe(walk, cframe));
}

/* Returns the size of the output. */
OP_WALK_INLINE uint32_t op_python_walk(struct op_walk *walk)
{
	/* A frame may have an entry and a frame of the interpreter's own with it. */
	const uint32_t steps = 3 * walk->target->max_frames + 16;

	PY_WORD(CFRAME) = PY_WORD(OUTER_CFRAME) = PY_WORD(RETRY_CFRAME) = 0;
	PY_WORD(CODE_TYPE) = walk->target->cookie;
	py_begin(walk);
	py_find_innermost_frame(walk);
	OP_WALK_LOOP(steps + (PY_WORD(INTERPRETER) ? PY_THREADS_MAX : 0), py_step_or_retry, walk);
	if (PY_WORD(NEWEST) && PY(MINOR) <= 12)
		op_walk_append(walk, (struct op_captured_record){ .kind = OP_CAPTURED_GAPS }, 0);
	return op_walk_finish(walk);
}
