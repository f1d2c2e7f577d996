/* The addresses that entries cover. */
#include <dwarf.h>

#include "elf/worker/dwarf/unit.h"

/* Returns 0, which is no code, for an index that is out of range. */
static uint64_t indexed_address(const struct op_unit *unit, uint64_t index)
{
	const struct op_unit *owner = unit->skeleton ?: unit;
	struct op_cursor table = op_dwarf_at(owner->dwarf, OP_DEBUG_ADDR, owner->addr_base);

	op_cursor_take_array(&table, index, unit->address_size);
	return op_cursor_word(&table, unit->address_size);
}

static bool is_address_index(uint32_t form)
{
	return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
	       (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

uint64_t op_value_address(const struct op_unit *unit, struct op_value value)
{
	return is_address_index(value.form) ? indexed_address(unit, value.number) : value.number;
}

struct range_sink {
	const struct op_elf *image;
	op_range_visitor *visit;
	void *context;
};

static void add_range(const struct range_sink *sink, uint64_t start, uint64_t end)
{
	if (start < end && op_is_live_code(sink->image, start))
		sink->visit(sink->context, start, end);
}

static void read_old_ranges(const struct op_unit *unit, uint64_t offset,
                            const struct range_sink *sink)
{
	const struct op_unit *owner = unit->skeleton ?: unit;
	const uint64_t selects_base = unit->address_size == 4 ? UINT32_MAX : UINT64_MAX;
	struct op_cursor list =
		op_dwarf_at(owner->dwarf, OP_DEBUG_RANGES,
	                    offset + (unit->skeleton ? owner->split_ranges_base : 0));

	for (uint64_t base = owner->base_address;;) {
		const uint64_t start = op_cursor_word(&list, unit->address_size);
		const uint64_t end = op_cursor_word(&list, unit->address_size);

		if (list.failed || (!start && !end))
			return;
		if (start == selects_base)
			base = end;
		else
			add_range(sink, base + start, base + end);
	}
}

static void read_range_list(const struct op_unit *unit, struct op_value value,
                            const struct range_sink *sink)
{
	uint64_t base = (unit->skeleton ?: unit)->base_address;
	bool discarded = false;

	if (value.form == DW_FORM_rnglistx) {
		struct op_cursor table =
			op_dwarf_at(unit->dwarf, OP_DEBUG_RNGLISTS, unit->rnglists_base);

		op_cursor_take_array(&table, value.number, unit->offset_size);
		value.number = unit->rnglists_base + op_cursor_word(&table, unit->offset_size);
		if (table.failed)
			return;
	}
	struct op_cursor list = op_dwarf_at(unit->dwarf, OP_DEBUG_RNGLISTS, value.number);

	for (uint8_t kind; (kind = op_cursor_u8(&list)) && kind <= DW_RLE_start_length;) {
		uint64_t start = kind >= DW_RLE_base_address
		                         ? op_cursor_word(&list, unit->address_size)
		                         : op_cursor_leb(&list, false);

		if (kind < DW_RLE_offset_pair)
			start = indexed_address(unit, start);
		if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx) {
			base = start;
			discarded = !op_is_live_code(sink->image, base);
			continue;
		}
		const uint64_t end = kind == DW_RLE_start_end
		                             ? op_cursor_word(&list, unit->address_size)
		                             : op_cursor_leb(&list, false);

		if (kind == DW_RLE_startx_endx)
			add_range(sink, start, indexed_address(unit, end));
		else if (kind != DW_RLE_offset_pair)
			add_range(sink, start, kind == DW_RLE_start_end ? end : start + end);
		else if (!discarded)
			add_range(sink, base + start, base + end);
	}
}

void op_die_ranges(const struct op_die *die, const struct op_elf *image, op_range_visitor *visit,
                   void *context)
{
	const struct range_sink sink = { image, visit, context };
	const struct op_value high = die->values[OP_AT_HIGH_PC];

	if (op_die_has(die, OP_AT_RANGES) && die->unit->version >= 5) {
		read_range_list(die->unit, die->values[OP_AT_RANGES], &sink);
	} else if (op_die_has(die, OP_AT_RANGES)) {
		read_old_ranges(die->unit, die->values[OP_AT_RANGES].number, &sink);
	} else if (high.form) {
		const uint64_t start = op_value_address(die->unit, die->values[OP_AT_LOW_PC]);

		add_range(&sink, start,
		          high.form == DW_FORM_addr || is_address_index(high.form)
		                  ? op_value_address(die->unit, high)
		                  : start + high.number);
	}
}
