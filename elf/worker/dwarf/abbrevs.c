#include "elf/worker/dwarf/abbrevs.h"

/* Many units may share a longer table, which is better read once. */
#define SKIMMED_MAX (2 * KIB)

static inline struct op_abbrev read_abbrev(const struct op_unit *unit, struct op_cursor *bytes,
                                           uint64_t code)
{
	struct op_abbrev abbrev = { .code = (uint32_t)code };
	uint64_t size = 0;

	abbrev.tag = (uint16_t)read_code(bytes);
	abbrev.has_children = op_cursor_u8(bytes);
	abbrev.specs = bytes->at;
	for (struct spec spec; next_spec(bytes, &spec);) {
		const int fixed = fixed_size(unit, spec.form);

		if (fixed != SIZE_VARIES) {
			size += (uint64_t)fixed;
		} else {
			abbrev.varying_form = abbrev.varying_form || !spec.form
			                              ? FORMS_VARY
			                              : (uint16_t)MIN(spec.form, FORMS_VARY);
			abbrev.size_before = (uint16_t)size;
		}
		abbrev.is_declaration |= spec.attribute == DW_AT_declaration;
		abbrev.ends_with_sibling =
			spec.attribute == DW_AT_sibling && spec.form == DW_FORM_ref4;
	}
	abbrev.size_after = (uint16_t)(size - abbrev.size_before);
	if (size > UINT16_MAX)
		abbrev.varying_form = FORMS_VARY;
	return abbrev;
}

/* Units share tables after dwz and link-time optimisation, so each is read once. */
const struct op_abbrevs *op_abbrevs_of(const struct op_unit *unit)
{
	struct op_dwarf_pool *pool = unit->dwarf->pool;
	struct op_cursor bytes = op_dwarf_at(unit->dwarf, OP_DEBUG_ABBREV, unit->abbrev_offset);
	const uint64_t key = (uint64_t)(uintptr_t)bytes.at << 3 |
	                     (unit->address_size == 8 ? 4U : 0) |
	                     (unit->offset_size == 8 ? 2U : 0) | (unit->version == 2);

	if (!bytes.left)
		return NULL;
	struct op_abbrevs *abbrevs = op_map_get(&pool->abbrevs, key);

	if (abbrevs || !(abbrevs = op_dwarf_alloc(pool, sizeof(*abbrevs))))
		return abbrevs;
	abbrevs->end = bytes.at + bytes.left;
	pool->scratch.count = 0;
	for (uint64_t code; !pool->failed && (code = read_code(&bytes));) {
		const struct op_abbrev abbrev = read_abbrev(unit, &bytes, code);

		pool->failed |= !bytes.failed && !OP_VECTOR_PUSH(&pool->scratch, abbrev);
	}
	abbrevs->items = op_arena_copy(&pool->arena, pool->scratch.items,
	                               pool->scratch.count * sizeof(*abbrevs->items));
	abbrevs->count = abbrevs->items ? pool->scratch.count : 0;
	pool->failed |= !abbrevs->items;
	pool->failed |= !op_map_put(&pool->abbrevs, key, abbrevs);
	return abbrevs;
}

bool op_abbrevs_of_root(const struct op_unit *unit, struct op_abbrevs *abbrevs,
                        struct op_abbrev *root)
{
	struct op_cursor bytes = op_dwarf_at(unit->dwarf, OP_DEBUG_ABBREV, unit->abbrev_offset);
	struct op_cursor entry = op_dwarf_at(unit->dwarf, OP_DEBUG_INFO, unit->root);
	const uint64_t wanted = read_code(&entry);

	if (!(bytes.left = MIN(bytes.left, SKIMMED_MAX)))
		return false;
	*abbrevs = (struct op_abbrevs){ root, 1, bytes.at + bytes.left };
	for (uint64_t code; (code = read_code(&bytes));) {
		if (code == wanted) {
			*root = read_abbrev(unit, &bytes, code);
			return !bytes.failed;
		}
		read_code(&bytes);
		op_cursor_u8(&bytes);
		for (struct spec spec; next_spec(&bytes, &spec);)
			continue;
	}
	return false;
}
