/* Source lines. Only the line tables of units that hold an address asked for are read. */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/vector.h"
#include "elf/worker/jobs.h"
#include "elf/worker/sort.h"

struct unit_range {
	uint64_t start;
	uint64_t end;
	Dwarf_Off unit;
};

struct unit_ranges {
	struct unit_range *items;
	size_t count;
	size_t capacity;
};

/* Reads the ranges from the compilation units, since clang writes no .debug_aranges. */
static bool list_units(Dwarf *dwarf, const struct op_elf *image, struct unit_ranges *ranges)
{
	Dwarf_Die unit;
	Dwarf_Addr base, start, end;
	uint64_t offset;

	for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
			if (start && start < end && op_elf_code_offset(image, start, &offset) &&
			    !OP_VECTOR_PUSH(ranges, (struct unit_range){ start, end,
			                                                 dwarf_dieoffset(&unit) }))
				return false;
	return op_sort_by_key(ranges->items, ranges->count, sizeof(*ranges->items));
}

static int compare_range(const void *key, const void *item)
{
	const uint64_t address = *(const uint64_t *)key;
	const struct unit_range *range = item;

	return (address >= range->end) - (address < range->start);
}

/* Takes "x/../" out of the absolute path at the end of the text, as builds out of tree leave it. */
static void fold_parents(struct op_text *text, size_t start)
{
	op_text_string(text);
	if (text->failed || text->data[start] != '/')
		return;
	char *path = text->data + start;

	for (char *idle; (idle = strstr(path, "/./")) || (idle = strstr(path, "//"));)
		memmove(idle, strchr(idle + 1, '/'), strlen(strchr(idle + 1, '/')) + 1);
	for (char *up; (up = strstr(path, "/../")) && up > path;)
		memmove(memrchr(path, '/', (size_t)(up - path)), up + 3, strlen(up + 3) + 1);
	text->size = start + strlen(path);
}

/* Returns false if the address has no line. */
static bool add_line(Dwarf *dwarf, const struct unit_ranges *ranges, uint64_t address,
                     struct op_text *answer)
{
	const struct unit_range *range = ranges->count
	                                         ? bsearch(&address, ranges->items, ranges->count,
	                                                   sizeof(*range), compare_range)
	                                         : NULL;
	Dwarf_Attribute attribute;
	Dwarf_Die unit;
	int number;

	if (!range || !dwarf_offdie(dwarf, range->unit, &unit))
		return false;
	Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
	const char *file = dwarf_linesrc(line, NULL, NULL);
	const char *folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));

	if (!file || dwarf_lineno(line, &number) < 0 || number <= 0)
		return false;
	op_text_bytes(answer, &(uint32_t){ (uint32_t)number }, sizeof(uint32_t));
	const size_t start = answer->size;

	if (file[0] != '/' && folder && folder[0] == '/')
		op_text_printf(answer, "%s/", folder);
	op_text_add(answer, file);
	fold_parents(answer, start);
	op_text_char(answer, '\0');
	return true;
}

void op_worker_lines(const struct op_input *input, struct op_cursor args, struct op_text *answer)
{
	static const uint8_t unknown[sizeof(uint32_t) + 1];
	const struct op_elf *elf = input->debug.handle ? &input->debug : &input->image;
	Dwarf *dwarf = dwarf_begin_elf(elf->handle, DWARF_C_READ, NULL);
	struct unit_ranges ranges = { 0 };
	uint64_t address;

	if (dwarf && !list_units(dwarf, &input->image, &ranges))
		answer->failed = true;
	while (args.left && !answer->failed)
		if (!op_elf_code_address(&input->image, op_cursor_u64(&args), &address) ||
		    !add_line(dwarf, &ranges, address, answer))
			op_text_bytes(answer, unknown, sizeof(unknown));
	free(ranges.items);
	dwarf_end(dwarf);
}
