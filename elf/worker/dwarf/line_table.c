#include "elf/worker/dwarf/line_table.h"

#include <dwarf.h>
#include <limits.h>

struct file {
	const char *name;
	uint64_t folder;
	const char *path; /* once it has been asked for */
};

struct files {
	struct file *items;
	size_t count;
	size_t capacity;
};

struct op_line_table {
	struct files folders;
	struct files files;
	struct op_cursor program;
	const uint8_t *operand_counts;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
};

/* Before version 5. Entry 0 is left out of the table, and stands for the unit's own. */
static bool read_old_entries(struct op_cursor *header, struct files *list, bool are_files)
{
	if (!OP_VECTOR_PUSH(list, (struct file){ are_files ? NULL : "" }))
		return false;
	for (struct file file = { 0 }; *(file.name = op_cursor_string(header));) {
		if (are_files) {
			file.folder = op_cursor_leb(header, false);
			op_cursor_leb(header, false);
			op_cursor_leb(header, false);
		}
		if (!OP_VECTOR_PUSH(list, file))
			return false;
	}
	return true;
}

static bool read_entries(const struct op_unit *unit, struct op_cursor *header, struct files *list)
{
	const uint8_t field_count = op_cursor_u8(header);
	const struct op_cursor format = *header;

	for (int i = 0; i < 2 * field_count; i++)
		op_cursor_leb(header, false);
	uint64_t left = op_cursor_leb(header, false);

	if (left <= header->left && !OP_VECTOR_RESERVE(list, left))
		return false;
	for (; left && left <= header->left; left--) {
		struct op_cursor fields = format;
		struct file file = { 0 };

		for (int i = 0; i < field_count; i++) {
			const uint64_t content = op_cursor_leb(&fields, false);
			const struct op_value value =
				op_value_read(unit, header, op_cursor_leb(&fields, false));

			if (content == DW_LNCT_path)
				file.name = op_value_string(unit, value);
			else if (content == DW_LNCT_directory_index)
				file.folder = value.number;
		}
		if (!OP_VECTOR_PUSH(list, file))
			return false;
	}
	return true;
}

static void adopt_files(struct op_dwarf_pool *pool, struct files *list)
{
	list->items = op_dwarf_adopt(pool, list->items);
	list->count = list->items ? list->count : 0;
}

static void read_header(const struct op_unit *unit, struct op_line_table *table)
{
	struct op_dwarf_pool *pool = unit->dwarf->pool;
	struct op_cursor section = op_dwarf_at(unit->dwarf, OP_DEBUG_LINE, unit->line_offset);
	struct op_unit sizes = *unit;
	struct op_cursor bytes = op_cursor_dwarf_block(&section, &sizes.offset_size);
	const uint16_t version = op_cursor_u16(&bytes);

	if (version < 2 || version > 5)
		return;
	op_cursor_take(&bytes, version == 5 ? 2 : 0);
	struct op_cursor header =
		op_cursor_split(&bytes, op_cursor_word(&bytes, sizes.offset_size));

	table->instruction_size = op_cursor_u8(&header);
	op_cursor_take(&header, version >= 4 ? 2 : 1);
	table->line_base = (int8_t)op_cursor_u8(&header);
	table->line_range = op_cursor_u8(&header);
	table->opcode_base = op_cursor_u8(&header);
	table->operand_counts = op_cursor_take(&header, table->opcode_base - UINT64_C(1));
	if (version == 5)
		pool->failed |= !read_entries(&sizes, &header, &table->folders) ||
		                !read_entries(&sizes, &header, &table->files);
	else
		pool->failed |= !read_old_entries(&header, &table->folders, false) ||
		                !read_old_entries(&header, &table->files, true);
	adopt_files(pool, &table->folders);
	adopt_files(pool, &table->files);
	if (!header.failed && table->line_range)
		table->program = bytes;
}

static struct op_line_table *table_of(struct op_unit *unit)
{
	if (!unit->lines && unit->has_lines &&
	    (unit->lines = op_dwarf_alloc(unit->dwarf->pool, sizeof(*unit->lines))))
		read_header(unit, unit->lines);
	return unit->lines;
}

/* Appends the parts of `more`, or starts over if it is absolute. Returns the path's new length. */
static size_t join(char *path, size_t length, const char *more)
{
	if (*more == '/') {
		path[0] = '/';
		length = 1;
	}
	for (size_t size; *(more += strspn(more, "/")); more += size) {
		const char *slash = memrchr(path, '/', length);
		const size_t last = slash ? (size_t)(slash - path) + 1 : 0;

		size = strcspn(more, "/");
		if (size == 1 && *more == '.')
			continue;
		if (size == 2 && op_starts_with(more, "..") && length > last &&
		    (length - last != 2 || memcmp(path + last, "..", 2) != 0)) {
			length = last > 1 ? last - 1 : last;
			continue;
		}
		if (length > last)
			path[length++] = '/';
		memcpy(path + length, more, size);
		length += size;
	}
	return length;
}

const char *op_unit_file(struct op_unit *unit, uint64_t number)
{
	unit = unit->skeleton ?: unit;
	const struct op_line_table *table = table_of(unit);

	if (!table || number >= table->files.count || !table->files.items[number].name)
		return NULL;
	struct file *file = &table->files.items[number];

	if (file->path)
		return file->path;
	const struct files *folders = &table->folders;
	/* From version 5, folder 0 is that of the compilation. */
	const char *first = folders->count ? folders->items[0].name : NULL;
	const char *base = first && *first ? first : unit->folder ?: "";
	const char *folder = file->folder && file->folder < folders->count
	                             ? folders->items[file->folder].name ?: ""
	                             : "";
	const size_t size = strlen(base) + strlen(folder) + strlen(file->name) + sizeof("//");
	char *path = size <= PATH_MAX ? op_dwarf_alloc(unit->dwarf->pool, size) : NULL;

	if (path)
		path[join(path, join(path, join(path, 0, base), folder), file->name)] = '\0';
	return file->path = path;
}

struct row {
	uint64_t address;
	uint64_t file;
	uint32_t line;
};

/* The state machine that a line program drives. */
struct machine {
	const struct op_line_table *table;
	struct op_cursor program;
	struct row row;
	bool ends_sequence;
};

static bool run_extended(struct machine *machine)
{
	struct op_cursor operands =
		op_cursor_split(&machine->program, op_cursor_leb(&machine->program, false));
	const uint8_t opcode = op_cursor_u8(&operands);

	if (opcode == DW_LNE_set_address)
		machine->row.address = op_cursor_word(&operands, operands.left == 4 ? 4 : 8);
	return machine->ends_sequence = opcode == DW_LNE_end_sequence;
}

/* Runs one instruction. Returns whether it adds a row. */
static bool step(struct machine *machine)
{
	const struct op_line_table *table = machine->table;
	struct op_cursor *program = &machine->program;
	struct row *row = &machine->row;
	const uint8_t opcode = op_cursor_u8(program);

	if (opcode >= table->opcode_base) {
		const int special = opcode - table->opcode_base;

		row->address += (uint64_t)(special / table->line_range) * table->instruction_size;
		row->line += (uint32_t)(table->line_base + special % table->line_range);
		return true;
	}
	switch (opcode) {
	case 0:
		return run_extended(machine);
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		row->address += op_cursor_leb(program, false) * table->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)op_cursor_leb(program, true);
		break;
	case DW_LNS_set_file:
		row->file = op_cursor_leb(program, false);
		break;
	case DW_LNS_const_add_pc:
		row->address += (uint64_t)((UINT8_MAX - table->opcode_base) / table->line_range) *
		                table->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += op_cursor_u16(program);
		break;
	default:
		for (int i = 0; i < table->operand_counts[opcode - 1]; i++)
			op_cursor_leb(program, false);
	}
	return false;
}

void op_unit_rows(struct op_unit *unit, const struct op_elf *image, op_row_visitor *visit,
                  void *context)
{
	static const struct row start = { .file = 1, .line = 1 };
	const struct op_line_table *table = table_of(unit->skeleton ?: unit);

	if (!table)
		return;
	struct machine machine = { table, table->program, start };
	struct row last = start;
	bool in_sequence = false;
	bool live = false;

	while (machine.program.left) {
		if (!step(&machine))
			continue;
		if (!in_sequence)
			live = op_is_live_code(image, machine.row.address);
		else if (live && last.address < machine.row.address)
			visit(context, last.address, machine.row.address, last.file, last.line);
		last = machine.row;
		in_sequence = !machine.ends_sequence;
		if (machine.ends_sequence)
			machine.row = start;
		machine.ends_sequence = false;
	}
}
