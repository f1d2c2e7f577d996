/* Walks the frames of one Ruby thread. runtimes/walk.h has the rules that this code follows. */
#pragma once

#include "runtimes/ruby/class.h"
#include "runtimes/walk_text.h"

enum {
	/*
	 * A sequence's ranks tell how many rows start at or before each position. The first are
	 * listed in words, 9 of 7 bits each. Blocks follow: their first rank, a word with 9 bits
	 * for each later word's, and 8 words with a bit set for each start.
	 */
	RUBY_LISTED_RANKS = 54,
	RUBY_LIST_BYTES = 48,
	RUBY_BLOCK_POSITIONS = 512,
	RUBY_BLOCK_BYTES = 80,
};

/* Appends a String, unless this walk has already. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t ruby_text(struct op_walk *walk, uint64_t string)
{
	struct op_walk_object *copy = RUBY_COPY(OTHER);
	const uint16_t known = op_walk_recall(walk, string);

	if (known || !op_walk_load(walk, copy, OP_RUBY_STRING_POINTER + 8, string))
		return known;
	const uint64_t flags = op_walk_u64(copy, 0);
	uint64_t size = op_walk_u64(copy, OP_RUBY_STRING_SIZE);
	uint64_t data = string + RUBY(STRING_EMBEDDED);

	if ((flags & OP_RUBY_TYPE_MASK) != OP_RUBY_IS_STRING)
		return 0;
	if (flags & OP_RUBY_STRING_IN_HEAP)
		data = op_walk_u64(copy, OP_RUBY_STRING_POINTER);
	else if (RUBY(STRING_EMBEDDED) == OP_RUBY_STRING_SIZE)
		size = flags >> OP_RUBY_STRING_SIZE_SHIFT & 31;
	return op_walk_remember(walk, string, op_walk_text(walk, data, size, OP_CAPTURED_BYTES));
}

/* A path is a String, or an Array of the path as given and the real one, which may be nil. */
OP_WALK_INLINE uint64_t ruby_path(struct op_walk *walk, uint64_t path)
{
	const uint64_t flags = op_walk_pointer(walk, path);

	if ((flags & OP_RUBY_TYPE_MASK) != OP_RUBY_IS_ARRAY)
		return path;
	const uint64_t items = flags & OP_RUBY_ARRAY_IS_EMBEDDED
	                               ? path + OP_RUBY_ARRAY_EMBEDDED
	                               : op_walk_pointer(walk, path + OP_RUBY_ARRAY_POINTER);
	const uint64_t real = op_walk_pointer(walk, items + 8);

	return real >= 4096 ? real : op_walk_pointer(walk, items);
}

/* Appends the function of the code that has been copied. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t ruby_function(struct op_walk *walk, uint64_t class)
{
	const struct op_walk_object *code = RUBY_COPY(CODE);
	const uint32_t type = op_walk_u32(code, 0);
	bool singleton = false;
	const uint64_t scope = class ? ruby_class_name(walk, class, &singleton) : 0;
	const uint64_t column =
		type == OP_RUBY_BLOCK_CODE ? op_walk_u32(code, RUBY(CODE_FIRST_COLUMN)) + 1 : 0;
	struct op_captured_function function = {
		.ambiguous = type != OP_RUBY_METHOD_CODE,
		.variant = column << OP_RUBY_COLUMN_SHIFT | (singleton ? OP_RUBY_OF_SINGLETON : 0),
	};

	/* This label is a constant in the library, which a forked worker has not mapped. */
	function.name = type == OP_RUBY_MAIN_CODE
	                        ? OP_WALK_LITERAL(walk, "<main>")
	                        : ruby_text(walk, op_walk_u64(code, RUBY(CODE_LABEL)));
	if (!function.name || (scope && !(function.scope = ruby_text(walk, scope))) ||
	    !(function.file = ruby_text(walk, ruby_path(walk, op_walk_u64(code, RUBY(CODE_PATH))))))
		return 0;
	const int32_t first_line = (int32_t)op_walk_u32(code, RUBY(CODE_FIRST_LINE));

	/* A template may start above line 1. */
	return op_walk_function(
		walk, function,
		first_line > 0 ? (uint32_t)first_line >> (RUBY(FIRST_LINE_SHIFT) & 1) : 0);
}

OP_WALK_INLINE uint64_t ruby_rank(struct op_walk *walk, uint64_t ranks, uint64_t position)
{
	struct op_walk_object *block = RUBY_COPY(OTHER);

	if (position < RUBY_LISTED_RANKS)
		return op_walk_pointer(walk, ranks + position / 9 * 8) >> position % 9 * 7 & 0x7f;
	position -= RUBY_LISTED_RANKS;
	if (!op_walk_load(walk, block, RUBY_BLOCK_BYTES,
	                  ranks + RUBY_LIST_BYTES +
	                          position / RUBY_BLOCK_POSITIONS * RUBY_BLOCK_BYTES))
		return 0;
	const uint32_t word = position % RUBY_BLOCK_POSITIONS / 64;
	const uint64_t starts = op_walk_u64(block, 16 + 8 * word) << (63 - position % 64);

	return op_walk_u32(block, 0) +
	       (word ? op_walk_u64(block, 8) >> (word - 1) * 9 & 0x1ff : 0) +
	       (uint64_t)__builtin_popcountll(starts);
}

/* `pc` is past the start of the running instruction. Returns 0 if it is not in the copied code. */
OP_WALK_INLINE uint32_t ruby_line(struct op_walk *walk, uint64_t pc)
{
	const struct op_walk_object *code = RUBY_COPY(CODE);
	const uint64_t next = (pc - op_walk_u64(code, RUBY(CODE_INSTRUCTIONS))) / 8;
	const uint32_t count = op_walk_u32(code, RUBY(CODE_ROW_COUNT));
	int32_t line;

	if (next > op_walk_u32(code, RUBY(CODE_WORDS)))
		return 0;
	const uint64_t row = count > 1 ? ruby_rank(walk, op_walk_u64(code, RUBY(CODE_RANKS)),
	                                           next - (next > 0)) -
	                                         1
	                               : 0;

	if (row >= count ||
	    !op_walk_read(walk, &line, sizeof(line),
	                  op_walk_u64(code, RUBY(CODE_ROWS)) + row * RUBY(ROW_BYTES)))
		return 0;
	return line > 0 ? (uint32_t)line : 0;
}

/* Appends the copied frame. Returns false if what it runs is not code. */
OP_WALK_INLINE bool ruby_frame(struct op_walk *walk, bool running)
{
	const struct op_walk_object *frame = RUBY_COPY(FRAME);
	const uint64_t sequence = op_walk_u64(frame, RUBY(FRAME_SEQUENCE));
	struct op_walk_object *copy = RUBY_COPY(OTHER);

	if (!op_walk_load(walk, copy, RUBY(SEQUENCE_CODE) + 8U, sequence) ||
	    (op_walk_u64(copy, 0) & OP_RUBY_MEMO_MASK) != OP_RUBY_IS_SEQUENCE ||
	    !op_walk_load(walk, RUBY_COPY(CODE), RUBY(CODE_RANKS) + 8U,
	                  op_walk_u64(copy, RUBY(SEQUENCE_CODE))))
		return false;
	const uint64_t class = ruby_class(walk, op_walk_u64(frame, RUBY(FRAME_ENVIRONMENT)));
	/* Several classes may have the same code. */
	const uint64_t key = op_walk_mix(op_walk_mix(0, class), sequence) >> 16;
	const uint16_t function =
		op_walk_recall(walk, key)
			?: op_walk_remember(walk, key, ruby_function(walk, class));

	/* JIT code stores its position only before a call. */
	op_walk_frame(walk, function,
	              running && op_walk_u64(frame, RUBY(FRAME_JIT_RETURN))
	                      ? 0
	                      : ruby_line(walk, op_walk_u64(frame, RUBY(FRAME_PC))));
	return true;
}

static long ruby_step(uint32_t index, struct op_walk *walk)
{
	const uint64_t address = RUBY_WORD(FRAME);
	struct op_walk_object *frame = RUBY_COPY(FRAME);

	if (address > RUBY_WORD(STACK_END))
		return 1;
	/* The last frame is a dummy, which has code only in the process's first fiber. */
	if (address == RUBY_WORD(STACK_END))
		return op_walk_stop(walk, index && !op_walk_u64(frame, RUBY(FRAME_SEQUENCE))
		                                  ? OP_CAPTURED_BASED
		                                  : OP_CAPTURED_WHOLE);
	if (!op_walk_load(walk, frame, RUBY(FRAME_BYTES), address))
		return 1;
	RUBY_WORD(FRAME) = address + RUBY(FRAME_BYTES);
	if (!op_walk_u64(frame, RUBY(FRAME_SEQUENCE)))
		return 0;
	const uint64_t flags = op_walk_pointer(walk, op_walk_u64(frame, RUBY(FRAME_ENVIRONMENT)));
	const uint64_t kind = flags & OP_RUBY_KIND_MASK;

	/* A frame with no pc lies under the start of an extension. */
	if (flags & OP_RUBY_C_FRAME || kind == OP_RUBY_DUMMY_FRAME ||
	    (kind == OP_RUBY_TOP_FRAME && !op_walk_u64(frame, RUBY(FRAME_PC))))
		return 0;
	if (RUBY_WORD(SEARCH_STEPS) > RUBY_SEARCH_STEPS_MAX)
		return op_walk_stop(walk, OP_CAPTURED_FULL);
	if (!op_walk_has_room(walk))
		return 1;
	/* Only the innermost frame can be half made. */
	if (!(flags & 1) || !ruby_frame(walk, !index))
		return index > 0;
	if (flags & OP_RUBY_FINISH)
		op_walk_entry(walk, ruby_next_entry(walk));
	return 0;
}

/* Returns the size of the output. */
OP_WALK_INLINE uint32_t op_ruby_walk(struct op_walk *walk)
{
	op_walk_begin(walk);
	ruby_find_fiber(walk);
	RUBY_WORD(SEARCH_STEPS) = 0;
	ruby_learn_name_key(walk);
	/* Methods and blocks that are written in C have frames too. */
	OP_WALK_LOOP(6 * walk->target->max_frames + 64, ruby_step, walk);
	return op_walk_finish(walk);
}
