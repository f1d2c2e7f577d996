/* V8's tables from offsets in code to positions in source. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"

struct op_v8_position {
	int32_t source;   /* in the script's UTF-16 units; -1 if it is unknown */
	int32_t inlining; /* the inlined call that it is in; -1 for none */
};

struct op_v8_positions {
	const struct op_v8_position_row {
		int32_t offset;
		struct op_v8_position position;
	} * rows;
	uint32_t count;
};

/* The sizes of bytecodes with their operands: plain, and after each of the two prefixes. */
struct op_v8_bytecode_sizes {
	uint8_t of[3][256];
};

/* Seven bits a byte, the lowest first. */
uint64_t op_v8_take_number(struct op_cursor *cursor);
struct op_v8_position op_v8_unpack_position(uint64_t packed);

/* `flags` is the layout's position_flags. A table that makes no sense is empty. */
struct op_v8_positions op_v8_decode_positions(struct op_arena *arena, struct op_cursor table,
                                              unsigned flags);
struct op_v8_position op_v8_position_at(struct op_v8_positions positions, int32_t offset);

/*
 * Returns the offset of the bytecode that baseline code has at `offset`, or -1. `table` has the
 * length of the prologue and then that of each bytecode's instructions.
 */
int32_t op_v8_baseline_offset(struct op_cursor table, struct op_cursor bytecode,
                              const struct op_v8_bytecode_sizes *sizes, uint64_t offset);
