#include "elf/worker/dwarf/supplements.h"

#include <dwarf.h>

#include "elf/worker_protocol.h"

/* Returns the path in either form of the link, or NULL, and the id that the file must have. */
static const char *read_link(const struct op_elf *elf, struct op_cursor *id, bool *is_target)
{
	struct op_cursor link = op_elf_contents(elf, ".gnu_debugaltlink").bytes;

	*is_target = false;
	if (link.left) {
		const char *path = op_cursor_string(&link);

		*id = link;
		return link.left ? path : NULL;
	}
	link = op_elf_contents(elf, ".debug_sup").bytes;
	op_cursor_u16(&link);
	*is_target = op_cursor_u8(&link);
	const char *path = op_cursor_string(&link);

	*id = op_cursor_split(&link, op_cursor_leb(&link, false));
	return id->left ? path : NULL;
}

static void add_path(struct op_text *paths, const char *path)
{
	if (*path)
		op_text_bytes(paths, path, strlen(path) + 1);
}

bool op_want_alt(const struct op_elf *elf, struct op_text *paths)
{
	struct op_cursor id;
	bool is_target;
	const char *path = read_link(elf, &id, &is_target);

	if (!path)
		return false;
	op_text_char(paths, OP_WANT_BUILD_ID);
	for (size_t i = 0; i < MIN(id.left, OP_BUILD_ID_MAX); i++)
		op_text_printf(paths, "%02x", id.at[i]);
	op_text_char(paths, '\0');
	add_path(paths, path);
	if (strchr(path, '/'))
		add_path(paths, basename(path));
	return true;
}

void op_want_package(struct op_text *paths)
{
	op_text_char(paths, OP_WANT_SUFFIX);
	add_path(paths, ".dwp");
}

void op_want_split(const struct op_unit *skeleton, struct op_text *paths)
{
	const char *name = skeleton->split_name;

	if (*name && *name != '/' && skeleton->folder && *skeleton->folder == '/') {
		op_text_printf(paths, "%s/", skeleton->folder);
		add_path(paths, name);
	}
	add_path(paths, name);
	if (strchr(name, '/'))
		add_path(paths, basename(name));
}

static bool is_alt(const struct op_elf *elf, struct op_cursor id)
{
	struct op_cursor own = op_cursor_over(elf->build_id.bytes, elf->build_id.size);
	bool is_target = false;

	if (!own.left && (!read_link(elf, &own, &is_target) || !is_target))
		return false;
	return own.left == id.left && memcmp(own.at, id.at, id.left) == 0;
}

struct op_dwarf *op_load_alt(struct op_dwarf_pool *pool, const struct op_elf *elf,
                             const struct op_input *input)
{
	struct op_cursor id;
	bool is_target;

	if (!read_link(elf, &id, &is_target))
		return NULL;
	for (size_t i = 0; i < input->supplement_count; i++) {
		CLEANUP(op_elf_close) struct op_elf file = { 0 };
		const struct op_cursor bytes = input->supplements[i];

		if (op_elf_open(&file, bytes.at, bytes.left, NULL) < 0 || !is_alt(&file, id))
			continue;
		struct op_dwarf *alt = op_dwarf_load(pool, &file, false);

		if (alt)
			op_dwarf_list_units(alt);
		return alt;
	}
	return NULL;
}

static void attach_units(struct op_dwarf *split, const struct op_map *skeletons)
{
	op_dwarf_list_units(split);
	for (struct op_unit *unit = split->units; unit && unit < split->units + split->unit_count;
	     unit++) {
		struct op_unit *skeleton =
			op_unit_open(unit, NULL) ? op_map_get(skeletons, unit->split_id) : NULL;

		if (skeleton && !skeleton->split) {
			skeleton->split = unit;
			unit->skeleton = skeleton;
		}
	}
}

/* Narrows a package's sections to one unit's parts, by a row of each of the index's tables. */
static void narrow(struct op_dwarf *part, struct op_cursor kinds, struct op_cursor offsets,
                   struct op_cursor sizes, bool is_standard)
{
	while (kinds.left) {
		const uint32_t kind = op_cursor_u32(&kinds);
		const uint32_t offset = op_cursor_u32(&offsets);
		const uint32_t size = op_cursor_u32(&sizes);
		enum op_dwarf_section section;

		if (kind == DW_SECT_INFO)
			section = OP_DEBUG_INFO;
		else if (kind == DW_SECT_ABBREV)
			section = OP_DEBUG_ABBREV;
		else if (kind == DW_SECT_STR_OFFSETS)
			section = OP_DEBUG_STR_OFFSETS;
		else if (kind == DW_SECT_RNGLISTS && is_standard)
			section = OP_DEBUG_RNGLISTS;
		else
			continue;
		struct op_cursor rest = op_dwarf_at(part, section, offset);

		part->sections[section] = op_cursor_split(&rest, size);
	}
}

static void attach_package(const struct op_dwarf *package, const struct op_map *skeletons)
{
	struct op_cursor index = package->sections[OP_DEBUG_CU_INDEX];
	const bool is_standard = op_cursor_u32(&index) != 2;
	const uint64_t row_size = op_cursor_u32(&index) * sizeof(uint32_t);
	const uint32_t unit_count = op_cursor_u32(&index);
	const uint64_t slot_count = op_cursor_u32(&index);
	struct op_cursor ids = op_cursor_split(&index, slot_count * sizeof(uint64_t));
	struct op_cursor rows = op_cursor_split(&index, slot_count * sizeof(uint32_t));
	const struct op_cursor kinds = op_cursor_split(&index, row_size);

	while (ids.left && !index.failed) {
		const struct op_unit *skeleton = op_map_get(skeletons, op_cursor_u64(&ids));
		const uint64_t row = op_cursor_u32(&rows);
		struct op_cursor offsets = index;
		struct op_cursor sizes = index;

		if (!row || !skeleton || skeleton->split)
			continue;
		struct op_dwarf *part = op_dwarf_alloc(package->pool, sizeof(*part));

		if (!part)
			return;
		*part = *package;
		op_cursor_take_array(&offsets, row - 1, row_size);
		op_cursor_take_array(&sizes, unit_count + row - 1, row_size);
		narrow(part, kinds, offsets, sizes, is_standard);
		attach_units(part, skeletons);
	}
}

void op_attach_splits(struct op_dwarf *dwarf, const struct op_input *input)
{
	CLEANUP(op_map_free) struct op_map skeletons = { 0 };

	for (size_t i = 0; i < dwarf->unit_count; i++)
		if (dwarf->units[i].split_name &&
		    !op_map_put(&skeletons, dwarf->units[i].split_id, &dwarf->units[i]))
			dwarf->pool->failed = true;
	for (size_t i = 0; skeletons.count && i < input->supplement_count; i++) {
		CLEANUP(op_elf_close) struct op_elf file = { 0 };
		const struct op_cursor bytes = input->supplements[i];
		struct op_dwarf *split = op_elf_open(&file, bytes.at, bytes.left, NULL) == 0
		                                 ? op_dwarf_load(dwarf->pool, &file, true)
		                                 : NULL;

		if (split && split->sections[OP_DEBUG_CU_INDEX].left)
			attach_package(split, &skeletons);
		else if (split)
			attach_units(split, &skeletons);
	}
}
