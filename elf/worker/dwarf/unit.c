#include "elf/worker/dwarf/unit.h"

#include "elf/worker/dwarf/abbrevs.h"

static uint64_t read_fixed(struct op_cursor *bytes, int size)
{
	uint8_t three[3];

	switch (size) {
	case 1:
		return op_cursor_u8(bytes);
	case 2:
		return op_cursor_u16(bytes);
	case 3:
		op_cursor_copy(bytes, three, sizeof(three));
		return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
		               ? (uint64_t)(three[2] << 16 | three[1] << 8 | three[0])
		               : (uint64_t)(three[0] << 16 | three[1] << 8 | three[2]);
	case 4:
		return op_cursor_u32(bytes);
	case 8:
		return op_cursor_u64(bytes);
	default:
		op_cursor_take(bytes, (uint64_t)size);
		return 1; /* a flag that is present */
	}
}

static uint64_t read_varying(struct op_cursor *bytes, uint64_t form)
{
	switch (form) {
	case DW_FORM_string:
		return (uintptr_t)op_cursor_string(bytes);
	case DW_FORM_sdata:
		return op_cursor_leb(bytes, true);
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		return op_cursor_leb(bytes, false);
	case DW_FORM_block:
	case DW_FORM_exprloc:
		op_cursor_take(bytes, op_cursor_leb(bytes, false));
		return 0;
	case DW_FORM_block1:
		op_cursor_take(bytes, op_cursor_u8(bytes));
		return 0;
	case DW_FORM_block2:
		op_cursor_take(bytes, op_cursor_u16(bytes));
		return 0;
	case DW_FORM_block4:
		op_cursor_take(bytes, op_cursor_u32(bytes));
		return 0;
	default:
		op_cursor_take(bytes, UINT64_MAX);
		return 0;
	}
}

struct op_value op_value_read(const struct op_unit *unit, struct op_cursor *bytes, uint64_t form)
{
	if (form == DW_FORM_indirect)
		form = op_cursor_leb(bytes, false);
	const int size = fixed_size(unit, form);
	const uint64_t number =
		size == SIZE_VARIES ? read_varying(bytes, form) : read_fixed(bytes, size);

	return bytes->failed ? (struct op_value){ 0 } : (struct op_value){ number, (uint32_t)form };
}

static const char *string_at(const struct op_dwarf *dwarf, enum op_dwarf_section section,
                             uint64_t offset)
{
	if (!dwarf)
		return NULL;
	const struct op_cursor strings = dwarf->sections[section];

	return offset < strings.left && !strings.at[strings.left - 1]
	               ? (const char *)strings.at + offset
	               : NULL;
}

const char *op_value_string(const struct op_unit *unit, struct op_value value)
{
	const struct op_dwarf *dwarf = unit->dwarf;
	struct op_cursor offsets;

	switch (value.form) {
	case DW_FORM_string:
		return (const char *)(uintptr_t)value.number;
	case DW_FORM_strp:
		return string_at(dwarf, OP_DEBUG_STR, value.number);
	case DW_FORM_line_strp:
		return string_at(dwarf, OP_DEBUG_LINE_STR, value.number);
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		return string_at(dwarf->alt, OP_DEBUG_STR, value.number);
	case DW_FORM_strx:
	case DW_FORM_strx1:
	case DW_FORM_strx2:
	case DW_FORM_strx3:
	case DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		offsets = op_dwarf_at(dwarf, OP_DEBUG_STR_OFFSETS, unit->str_offsets_base);
		op_cursor_take_array(&offsets, value.number, unit->offset_size);
		value.number = op_cursor_word(&offsets, unit->offset_size);
		return offsets.failed ? NULL : string_at(dwarf, OP_DEBUG_STR, value.number);
	default:
		return NULL;
	}
}

static enum op_attribute attribute_of(uint64_t code)
{
	/* One more than each, so that 0 is left for those that are not read. */
	static const uint8_t standard[] = {
		[DW_AT_name] = 1 + OP_AT_NAME,
		[DW_AT_linkage_name] = 1 + OP_AT_LINKAGE_NAME,
		[DW_AT_abstract_origin] = 1 + OP_AT_ORIGIN,
		[DW_AT_specification] = 1 + OP_AT_ORIGIN,
		[DW_AT_external] = 1 + OP_AT_EXTERNAL,
		[DW_AT_inline] = 1 + OP_AT_INLINE,
		[DW_AT_artificial] = 1 + OP_AT_ARTIFICIAL,
		[DW_AT_low_pc] = 1 + OP_AT_LOW_PC,
		[DW_AT_high_pc] = 1 + OP_AT_HIGH_PC,
		[DW_AT_ranges] = 1 + OP_AT_RANGES,
		[DW_AT_decl_file] = 1 + OP_AT_DECL_FILE,
		[DW_AT_decl_line] = 1 + OP_AT_DECL_LINE,
		[DW_AT_decl_column] = 1 + OP_AT_DECL_COLUMN,
		[DW_AT_call_file] = 1 + OP_AT_CALL_FILE,
		[DW_AT_call_line] = 1 + OP_AT_CALL_LINE,
		[DW_AT_stmt_list] = 1 + OP_AT_STMT_LIST,
		[DW_AT_comp_dir] = 1 + OP_AT_COMP_DIR,
		[DW_AT_language] = 1 + OP_AT_LANGUAGE,
		[DW_AT_dwo_name] = 1 + OP_AT_DWO_NAME,
		[DW_AT_str_offsets_base] = 1 + OP_AT_STR_OFFSETS_BASE,
		[DW_AT_addr_base] = 1 + OP_AT_ADDR_BASE,
		[DW_AT_rnglists_base] = 1 + OP_AT_RNGLISTS_BASE,
	};

	switch (code) {
	case DW_AT_MIPS_linkage_name:
		return OP_AT_LINKAGE_NAME;
	case DW_AT_GNU_dwo_name:
		return OP_AT_DWO_NAME;
	case DW_AT_GNU_dwo_id:
		return OP_AT_DWO_ID;
	case DW_AT_GNU_addr_base:
		return OP_AT_ADDR_BASE;
	case DW_AT_GNU_ranges_base:
		return OP_AT_GNU_RANGES_BASE;
	default:
		return code < ARRAY_SIZE(standard) && standard[code]
		               ? (enum op_attribute)(standard[code] - 1)
		               : OP_ATTRIBUTES;
	}
}

/* Steps over the current entry's attributes, and keeps them if `values` is not NULL. */
static void read_attributes(struct op_die_walk *walk, struct op_value *values)
{
	struct op_cursor specs = op_cursor_over(
		walk->abbrev->specs, (size_t)(walk->unit->abbrevs->end - walk->abbrev->specs));

	for (struct spec spec; !walk->bytes.failed && next_spec(&specs, &spec);) {
		const struct op_value value =
			spec.form == DW_FORM_implicit_const
				? (struct op_value){ spec.constant, DW_FORM_implicit_const }
				: op_value_read(walk->unit, &walk->bytes, spec.form);

		if (values && attribute_of(spec.attribute) != OP_ATTRIBUTES)
			values[attribute_of(spec.attribute)] = value;
	}
	walk->unread = false;
}

static struct op_die_walk walk_from(struct op_unit *unit, uint64_t offset)
{
	struct op_cursor rest = op_dwarf_at(unit->dwarf, OP_DEBUG_INFO, offset);

	unit->abbrevs = unit->abbrevs ?: op_abbrevs_of(unit);
	if (!unit->abbrevs || offset < unit->root || offset >= unit->end)
		return (struct op_die_walk){ unit };
	return (struct op_die_walk){ unit, op_cursor_split(&rest, unit->end - offset) };
}

struct op_die_walk op_die_walk_begin(struct op_unit *unit)
{
	return walk_from(unit, unit->root);
}

static inline void skip_attributes(struct op_die_walk *walk)
{
	const struct op_abbrev *abbrev = walk->abbrev;

	if (abbrev->varying_form == FORMS_VARY) {
		read_attributes(walk, NULL);
		return;
	}
	if (abbrev->varying_form) {
		op_cursor_take(&walk->bytes, abbrev->size_before);
		op_value_read(walk->unit, &walk->bytes, abbrev->varying_form);
	}
	op_cursor_take(&walk->bytes, abbrev->size_after);
}

static bool may_hold_functions(const struct op_die_walk *walk)
{
	switch (walk->abbrev->tag) {
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		return !walk->unit->is_c;
	case DW_TAG_subprogram:
		return !walk->unit->is_c || !walk->abbrev->is_declaration;
	case DW_TAG_array_type:
	case DW_TAG_subroutine_type:
	case DW_TAG_call_site:
	case DW_TAG_GNU_call_site:
		return false;
	default:
		return true;
	}
}

/* From the end of an entry's attributes. Returns false if its children are to be walked. */
static bool skip_children(struct op_die_walk *walk)
{
	uint32_t sibling;

	if (!walk->abbrev->ends_with_sibling || walk->bytes.failed || may_hold_functions(walk))
		return false;
	memcpy(&sibling, walk->bytes.at - sizeof(sibling), sizeof(sibling));
	const uint64_t distance =
		walk->unit->offset + sibling - (walk->unit->end - walk->bytes.left);

	return distance && distance <= walk->bytes.left && op_cursor_take(&walk->bytes, distance);
}

bool op_die_walk_next(struct op_die_walk *walk)
{
	if (walk->unread)
		skip_attributes(walk);
	walk->depth += walk->abbrev && walk->abbrev->has_children && !skip_children(walk);
	while (walk->bytes.left) {
		walk->offset = walk->unit->end - walk->bytes.left;
		const uint64_t code = read_code(&walk->bytes);

		if (code) {
			walk->abbrev = find_abbrev(walk->unit->abbrevs, code);
			walk->unread = walk->abbrev != NULL;
			return walk->unread;
		}
		if (walk->depth <= 1)
			break;
		walk->depth--;
	}
	return false;
}

void op_die_walk_read(struct op_die_walk *walk, struct op_die *die)
{
	*die = (struct op_die){ walk->unit, walk->offset, walk->abbrev->tag };
	read_attributes(walk, die->values);
}

bool op_die_at(struct op_unit *unit, uint64_t offset, struct op_die *die)
{
	struct op_die_walk walk = walk_from(unit, offset);

	if (!op_die_walk_next(&walk))
		return false;
	op_die_walk_read(&walk, die);
	return !walk.bytes.failed;
}

static int compare_unit(const void *key, const void *item)
{
	const uint64_t offset = *(const uint64_t *)key;
	const struct op_unit *unit = item;

	return (offset >= unit->end) - (offset < unit->offset);
}

static bool die_in_file(struct op_dwarf *dwarf, uint64_t offset, struct op_die *die)
{
	struct op_unit *unit = dwarf && dwarf->unit_count
	                               ? bsearch(&offset, dwarf->units, dwarf->unit_count,
	                                         sizeof(*unit), compare_unit)
	                               : NULL;

	return unit && op_unit_open(unit, NULL) && op_die_at(unit, offset, die);
}

bool op_die_follow(struct op_die *die)
{
	const struct op_value origin = die->values[OP_AT_ORIGIN];
	struct op_unit *unit = die->unit;

	switch (origin.form) {
	case DW_FORM_ref1:
	case DW_FORM_ref2:
	case DW_FORM_ref4:
	case DW_FORM_ref8:
	case DW_FORM_ref_udata:
		return op_die_at(unit, unit->offset + origin.number, die);
	case DW_FORM_ref_addr:
		return die_in_file(unit->dwarf, origin.number, die);
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
	case DW_FORM_GNU_ref_alt:
		return die_in_file(unit->dwarf->alt, origin.number, die);
	default:
		return false;
	}
}

/* Of most units only the root is needed, which is not worth a table of abbreviations. */
static bool read_root(struct op_unit *unit, struct op_die *root)
{
	struct op_abbrevs alone;
	struct op_abbrev abbrev;

	if (unit->abbrevs || !op_abbrevs_of_root(unit, &alone, &abbrev))
		return op_die_at(unit, unit->root, root);
	unit->abbrevs = &alone;
	const bool found = op_die_at(unit, unit->root, root);

	unit->abbrevs = NULL;
	return found;
}

bool op_unit_open(struct op_unit *unit, struct op_die *root)
{
	struct op_die own;

	if (unit->is_open && !root)
		return true;
	root = root ?: &own;
	if (!read_root(unit, root))
		return false;
	if (unit->is_open)
		return true;
	const struct op_value *values = root->values;
	const uint64_t language = values[OP_AT_LANGUAGE].number;
	/* A split unit names no bases: its tables start after their headers. */
	const uint64_t length_size = unit->offset_size == 8 ? 12 : 4;

	unit->str_offsets_base = values[OP_AT_STR_OFFSETS_BASE].number
	                                 ?: unit->version >= 5 ? length_size + 4
	                                                       : 0;
	unit->rnglists_base = values[OP_AT_RNGLISTS_BASE].number ?: length_size + 8;
	unit->addr_base = values[OP_AT_ADDR_BASE].number;
	unit->split_ranges_base = values[OP_AT_GNU_RANGES_BASE].number;
	unit->base_address = op_value_address(unit, values[OP_AT_LOW_PC]);
	unit->has_lines = op_die_has(root, OP_AT_STMT_LIST);
	unit->is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	             language == DW_LANG_C11;
	unit->has_whole_names =
		unit->is_c || language == DW_LANG_Ada83 || language == DW_LANG_Ada95;
	unit->line_offset = values[OP_AT_STMT_LIST].number;
	unit->folder = op_die_string(root, OP_AT_COMP_DIR);
	unit->split_name = op_die_string(root, OP_AT_DWO_NAME);
	unit->split_id = unit->split_id ?: values[OP_AT_DWO_ID].number;
	unit->is_open = true;
	return true;
}
