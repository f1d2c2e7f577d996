#include "runtimes/v8/positions.h"

enum {
	SOURCE_BITS = 30,
	INLINING_BITS = 16,
	LAST_PREFIX = 1, /* Wide and ExtraWide are the first bytecodes */
};

static const struct op_v8_position nowhere = { -1, -1 };

uint64_t op_v8_take_number(struct op_cursor *cursor)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		const uint8_t byte = op_cursor_u8(cursor);

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return number;
	}
	cursor->failed = true;
	return 0;
}

/* The lowest bit marks a line in V8's own sources. Both fields are stored plus 1. */
struct op_v8_position op_v8_unpack_position(uint64_t packed)
{
	return (struct op_v8_position){
		packed & 1 ? -1 : (int32_t)(packed >> 1 & ((1U << SOURCE_BITS) - 1)) - 1,
		(int32_t)(packed >> (1 + SOURCE_BITS) & ((1U << INLINING_BITS) - 1)) - 1,
	};
}

struct op_v8_positions op_v8_decode_positions(struct op_arena *arena, struct op_cursor table,
                                              unsigned flags)
{
	size_t numbers = 0;
	uint64_t offset = UINT64_MAX; /* a function's entry is at -1 */
	uint64_t packed = 0;

	for (size_t i = 0; i < table.left; i++)
		numbers += !(table.at[i] & 0x80);
	struct op_v8_position_row *rows =
		numbers > 1 ? op_arena_alloc(arena, numbers / 2 * sizeof(*rows)) : NULL;

	for (size_t i = 0; rows && i < numbers / 2; i++) {
		offset += op_v8_take_number(&table) >> flags;
		const uint64_t zigzag = op_v8_take_number(&table);

		packed += zigzag >> 1 ^ -(zigzag & 1);
		rows[i] = (struct op_v8_position_row){ (int32_t)offset,
			                               op_v8_unpack_position(packed) };
	}
	return (struct op_v8_positions){ rows, rows && !table.failed && !table.left
		                                       ? (uint32_t)(numbers / 2)
		                                       : 0 };
}

struct op_v8_position op_v8_position_at(struct op_v8_positions positions, int32_t offset)
{
	uint32_t low = 0;

	for (uint32_t high = positions.count; low < high;) {
		const uint32_t middle = low + (high - low) / 2;

		if (positions.rows[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? positions.rows[low - 1].position : nowhere;
}

int32_t op_v8_baseline_offset(struct op_cursor table, struct op_cursor bytecode,
                              const struct op_v8_bytecode_sizes *sizes, uint64_t offset)
{
	const size_t length = bytecode.left;
	uint64_t end = op_v8_take_number(&table);
	int32_t found = -1;

	while (table.left && !table.failed && !bytecode.failed) {
		const uint8_t first = bytecode.left ? *bytecode.at : 0;

		if (end <= offset)
			found = (int32_t)(length - bytecode.left);
		end += op_v8_take_number(&table);
		op_cursor_u8(&bytecode);
		op_cursor_take(&bytecode,
		               (first > LAST_PREFIX
		                        ? sizes->of[0][first]
		                        : sizes->of[first + 1][op_cursor_u8(&bytecode)]) -
		                       UINT64_C(1));
	}
	/* That both end together shows that the sizes are this version's. */
	return table.failed || bytecode.failed || bytecode.left ? -1 : found;
}
