/* Abbreviations, which give the attributes and forms of entries. Private to unit.c. */
#pragma once

#include <dwarf.h>

#include "elf/worker/dwarf/unit.h"

enum {
	SIZE_VARIES = -1,
	FORMS_VARY = UINT16_MAX,
};

struct op_abbrevs {
	const struct op_abbrev *items;
	size_t count;
	const uint8_t *end; /* no abbreviation goes past it */
};

static inline int fixed_size(const struct op_unit *unit, uint64_t form)
{
	/* One more than each, so that 0 is left for the rest. */
	static const uint8_t sizes[] = {
		[DW_FORM_flag_present] = 1 + 0, [DW_FORM_implicit_const] = 1 + 0,
		[DW_FORM_data1] = 1 + 1,        [DW_FORM_ref1] = 1 + 1,
		[DW_FORM_flag] = 1 + 1,         [DW_FORM_strx1] = 1 + 1,
		[DW_FORM_addrx1] = 1 + 1,       [DW_FORM_data2] = 1 + 2,
		[DW_FORM_ref2] = 1 + 2,         [DW_FORM_strx2] = 1 + 2,
		[DW_FORM_addrx2] = 1 + 2,       [DW_FORM_strx3] = 1 + 3,
		[DW_FORM_addrx3] = 1 + 3,       [DW_FORM_data4] = 1 + 4,
		[DW_FORM_ref4] = 1 + 4,         [DW_FORM_ref_sup4] = 1 + 4,
		[DW_FORM_strx4] = 1 + 4,        [DW_FORM_addrx4] = 1 + 4,
		[DW_FORM_data8] = 1 + 8,        [DW_FORM_ref8] = 1 + 8,
		[DW_FORM_ref_sup8] = 1 + 8,     [DW_FORM_ref_sig8] = 1 + 8,
		[DW_FORM_data16] = 1 + 16,
	};

	if (form < ARRAY_SIZE(sizes) && sizes[form])
		return sizes[form] - 1;
	switch (form) {
	case DW_FORM_addr:
		return unit->address_size;
	case DW_FORM_ref_addr:
		return unit->version == 2 ? unit->address_size : unit->offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return unit->offset_size;
	default:
		return SIZE_VARIES;
	}
}

/* Most codes, attributes and forms take one byte. */
static inline uint64_t read_code(struct op_cursor *bytes)
{
	if (!bytes->left || *bytes->at & 0x80)
		return op_cursor_leb(bytes, false);
	bytes->left--;
	return *bytes->at++;
}

struct spec {
	uint64_t attribute;
	uint64_t form;
	uint64_t constant;
};

static inline bool next_spec(struct op_cursor *specs, struct spec *spec)
{
	spec->attribute = read_code(specs);
	spec->form = read_code(specs);
	spec->constant = spec->form == DW_FORM_implicit_const ? op_cursor_leb(specs, true) : 0;
	return spec->attribute;
}

/* Compilers number them from 1, in order. */
static inline const struct op_abbrev *find_abbrev(const struct op_abbrevs *abbrevs, uint64_t code)
{
	if (code - 1 < abbrevs->count && abbrevs->items[code - 1].code == code)
		return &abbrevs->items[code - 1];
	for (size_t i = 0; i < abbrevs->count; i++)
		if (abbrevs->items[i].code == code)
			return &abbrevs->items[i];
	return NULL;
}

/* Returns a unit's table, or NULL. */
const struct op_abbrevs *op_abbrevs_of(const struct op_unit *unit);
/* Makes a table of the root's alone. Returns false unless that lies early in the unit's table. */
bool op_abbrevs_of_root(const struct op_unit *unit, struct op_abbrevs *abbrevs,
                        struct op_abbrev *root);
