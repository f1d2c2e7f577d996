#include "runtimes/python/lines.h"

#include "runtimes/python/offsets.h"

enum {
	NO_LINE_3_10 = 0x80,
	ENTRY_START = 0x80,
	/* The kinds of entry in a location table. Those below the first are on the same line. */
	ONE_LINE = 10,
	NO_COLUMNS = 13,
	LONG = 14,
	NO_LOCATION = 15,
};

/* Gives the next `bytes` of bytecode a line. */
static bool extend(struct op_line_rows *lines, uint32_t bytes, uint32_t line)
{
	const size_t count = lines->rows.count;
	const uint32_t end = count ? lines->rows.items[count - 1].end : 0;
	const struct op_line_row row = { end + MIN(bytes, UINT32_MAX - end),
		                         line <= INT32_MAX ? line : 0 };

	if (!bytes)
		return true;
	if (!count || lines->rows.items[count - 1].line != row.line)
		return OP_VECTOR_PUSH(&lines->rows, row);
	lines->rows.items[count - 1] = row;
	return true;
}

/* The step is a signed byte. */
static uint32_t step_line(uint32_t line, uint8_t step)
{
	return line + step - (step & 0x80 ? 0x100U : 0);
}

/* co_lnotab: pairs of steps, in the bytecode and then in the source. The last line has no end. */
static bool decode_3_8(struct op_cursor table, uint32_t line, struct op_line_rows *lines)
{
	const bool whole = !table.left || table.left % OP_CAPTURED_PART_BYTES;

	while (table.left >= 2) {
		if (!extend(lines, op_cursor_u8(&table), line))
			return false;
		line = step_line(line, op_cursor_u8(&table));
	}
	return !whole || extend(lines, UINT32_MAX, line);
}

/* Pairs of a length of bytecode, and the step to its line. */
static bool decode_3_10(struct op_cursor table, uint32_t line, struct op_line_rows *lines)
{
	while (table.left >= 2) {
		const uint8_t bytes = op_cursor_u8(&table);
		const uint8_t step = op_cursor_u8(&table);

		line = step == NO_LINE_3_10 ? line : step_line(line, step);
		if (!extend(lines, bytes, step == NO_LINE_3_10 ? 0 : line))
			return false;
	}
	return true;
}

/* Six bits a byte, lowest first. The lowest bit of all is the sign. */
static uint32_t signed_varint(struct op_cursor *table)
{
	uint32_t value = 0;
	uint8_t byte = 0x40;

	for (uint32_t shift = 0; shift < 32 && byte & 0x40; shift += 6) {
		byte = op_cursor_u8(table);
		value |= (byte & 0x3fU) << shift;
	}
	return value & 1 ? 0 - (value >> 1) : value >> 1;
}

/* An entry's first byte has its kind and its length in instructions. Columns follow. */
static bool decode_3_11(struct op_cursor table, uint32_t line, struct op_line_rows *lines)
{
	while (table.left) {
		const uint8_t first = op_cursor_u8(&table);
		const uint32_t kind = first >> 3 & 15;

		if (!(first & ENTRY_START))
			continue;
		if (kind == NO_COLUMNS || kind == LONG)
			line += signed_varint(&table);
		else if (kind >= ONE_LINE && kind != NO_LOCATION)
			line += kind - ONE_LINE;
		if (!table.failed &&
		    !extend(lines, 2 * ((first & 7U) + 1), kind == NO_LOCATION ? 0 : line))
			return false;
	}
	return true;
}

bool op_python_decode_lines(uint32_t minor, struct op_cursor table, uint32_t first_line,
                            struct op_line_rows *rows)
{
	if (minor < 10)
		return decode_3_8(table, first_line, rows);
	return (minor == 10 ? decode_3_10 : decode_3_11)(table, first_line, rows);
}

void op_python_decode_long_table(struct op_walk *walk, uint64_t code)
{
	const uint16_t *offsets = walk->target->offsets;
	const uint64_t table = op_walk_pointer(walk, code + offsets[OP_PY_CODE_LINES]);
	const uint64_t size = op_walk_pointer(walk, table + offsets[OP_PY_OBJECT_SIZE]);
	struct op_captured_record *frame =
		op_walk_record_at(walk, walk->state->used - sizeof(*frame));
	struct op_line_rows lines = { 0 };
	uint32_t first_line;

	if (size <= OP_CAPTURED_PART_BYTES || size > walk->decode_budget)
		return;
	AUTO_FREE uint8_t *bytes = malloc(size);

	walk->decode_budget -= (uint32_t)size;
	if (bytes && op_walk_read(walk, bytes, (uint32_t)size, table + offsets[OP_PY_BYTES_DATA]) &&
	    op_walk_read(walk, &first_line, sizeof(first_line),
	                 code + offsets[OP_PY_CODE_FIRST_LINE]) &&
	    op_python_decode_lines(offsets[OP_PY_MINOR], op_cursor_over(bytes, size), first_line,
	                           &lines)) {
		frame->value = op_line_at(&lines, frame->value);
		frame->flags = 1;
	}
	free(lines.rows.items);
}
