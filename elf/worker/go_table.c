#include "elf/worker/go_table.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)
#define NONE UINT32_MAX

enum {
	PCDATA_INLINE_INDEX = 2,
	FUNCDATA_INLINE_TREE = 3,
	HEADER_TRIES = 16, /* each costs a search of the file's data */
};

/* The words of runtime.moduledata. */
enum {
	MODULE_HEADER = 0,
	MODULE_NAMES = 1,
	MODULE_TEXT = 22,
	MODULE_FUNCDATA_1_18 = 38,
	MODULE_FUNCDATA_1_20 = 40,
	MODULE_FUNCDATA_1_27 = 43,
	MODULE_WORDS,
};

static struct op_cursor from(struct op_cursor bytes, uint64_t offset)
{
	op_cursor_take(&bytes, offset);
	return bytes;
}

static uint32_t u32_at(struct op_cursor bytes, uint64_t offset)
{
	bytes = from(bytes, offset);
	const uint32_t value = op_cursor_u32(&bytes);

	return bytes.failed ? NONE : value;
}

/* Returns NULL unless a string that is not empty starts there. */
static const char *string_at(struct op_cursor strings, uint32_t offset)
{
	struct op_cursor rest = from(strings, offset);

	rest.left = MIN(rest.left, 64 * KIB);
	const char *string = op_cursor_string(&rest);

	return *string && (!offset || !string[-1]) ? string : NULL;
}

/* In a PIE a pointer's place may hold 0, and only its relocation the address. */
static struct op_cursor relocations(const struct op_elf *image)
{
	struct op_cursor all = op_elf_loaded(image, op_elf_dynamic(image, DT_RELA));

	all.left = op_elf_word(image) == 8
	                   ? MIN(all.left, MIN(op_elf_dynamic(image, DT_RELASZ), OP_ELF_TABLE_MAX))
	                   : 0;
	return all;
}

static bool next_relative(struct op_cursor *rest, Elf64_Rela *entry)
{
	do
		op_cursor_copy(rest, entry, sizeof(*entry));
	while (ELF64_R_SYM(entry->r_info));
	return !rest->failed;
}

static void read_module(const struct op_elf *image, uint64_t address, uint64_t *words)
{
	const uint8_t word = op_elf_word(image);
	struct op_cursor bytes = op_elf_loaded(image, address);
	struct op_cursor rest = relocations(image);

	for (uint32_t i = 0; i < MODULE_WORDS; i++)
		words[i] = op_cursor_word(&bytes, word);
	for (Elf64_Rela entry; next_relative(&rest, &entry);)
		if (entry.r_offset - address < (uint64_t)MODULE_WORDS * word)
			words[(entry.r_offset - address) / word] = (uint64_t)entry.r_addend;
}

/* The moduledata starts with pointers to the table's header and to its names. Returns 0 if none. */
static uint64_t find_module(const struct op_elf *image, uint64_t header, uint64_t names)
{
	const uint8_t word = op_elf_word(image);
	struct op_cursor rest = relocations(image);

	for (Elf64_Rela entry; next_relative(&rest, &entry);)
		if ((uint64_t)entry.r_addend == names && names != header)
			return entry.r_offset - word;
	for (uint32_t i = 0; i < image->segment_count; i++) {
		const GElf_Phdr *segment = &image->segments[i];
		struct op_cursor data = op_elf_bytes(image, segment->p_offset,
		                                     MIN(segment->p_filesz, OP_ELF_TABLE_MAX));
		const uint8_t *start = data.at;

		op_cursor_take(&data, -segment->p_vaddr % word);
		for (uint64_t last = 0; segment->p_flags & PF_W && data.left;) {
			const uint64_t next = op_cursor_word(&data, word);

			if (last == header && next == names)
				return segment->p_vaddr + (uint64_t)(data.at - start) - word - word;
			last = next;
		}
	}
	return 0;
}

static bool is_header(const struct op_elf *image, struct op_cursor bytes)
{
	const uint32_t magic = op_cursor_u32(&bytes);
	const uint16_t padding = op_cursor_u16(&bytes);
	const uint8_t quantum = op_cursor_u8(&bytes);

	return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && !padding &&
	       (quantum == 1 || quantum == 2 || quantum == 4) &&
	       op_cursor_u8(&bytes) == op_elf_word(image);
}

/* Go 1.27 kept the magic number. It points into the table where others count text sections. */
static uint64_t funcdata_of(const struct op_go_table *table, const uint64_t *module)
{
	if (!table->since_1_20)
		return module[MODULE_FUNCDATA_1_18];
	return module[module[MODULE_FUNCDATA_1_27] > module[MODULE_HEADER] ? MODULE_FUNCDATA_1_27
	                                                                   : MODULE_FUNCDATA_1_20];
}

static bool read_table(struct op_go_table *table, const struct op_elf *image, uint64_t address)
{
	const uint8_t word = op_elf_word(image);
	const struct op_cursor all = op_elf_loaded(image, address);
	struct op_cursor header = all;
	uint64_t module[MODULE_WORDS];

	if (!is_header(image, header))
		return false;
	table->since_1_20 = op_cursor_u32(&header) == MAGIC_1_20;
	op_cursor_u16(&header);
	table->quantum = op_cursor_u8(&header);
	op_cursor_u8(&header);
	const uint64_t count = op_cursor_word(&header, word);

	/* The number of files, and the text's address, which Go 1.26 no longer gives here. */
	op_cursor_take_array(&header, 2, word);
	const uint64_t names = op_cursor_word(&header, word);

	table->names = from(all, names);
	table->units = from(all, op_cursor_word(&header, word));
	table->files = from(all, op_cursor_word(&header, word));
	table->values = from(all, op_cursor_word(&header, word));
	table->functions = from(all, op_cursor_word(&header, word));
	if (header.failed || count >= MIN(table->functions.left, OP_ELF_TABLE_MAX) / 8)
		return false;
	read_module(image, find_module(image, address, address + names), module);
	if (module[MODULE_HEADER] != address || module[MODULE_NAMES] != address + names)
		return false;
	table->text = module[MODULE_TEXT];
	table->funcdata = op_elf_loaded(image, funcdata_of(table, module));
	table->count = (uint32_t)count;
	return true;
}

/* An external linker merges a PIE's table into this section. */
static bool search_table(struct op_go_table *table, const struct op_elf *image)
{
	GElf_Shdr section;
	uint32_t tries = 0;

	if (!op_elf_section(image, ".go.buildinfo", &section) ||
	    !op_elf_section(image, ".data.rel.ro", &section))
		return false;
	struct op_cursor rest =
		op_elf_bytes(image, section.sh_offset, MIN(section.sh_size, OP_ELF_TABLE_MAX));

	for (uint64_t at = section.sh_addr; rest.left && tries < HEADER_TRIES; at += 4) {
		if (is_header(image, rest) && ++tries && read_table(table, image, at))
			return true;
		op_cursor_take(&rest, 4);
	}
	return false;
}

struct op_go_table op_go_table_find(const struct op_elf *image)
{
	struct op_go_table table = { 0 };
	GElf_Shdr section;
	const bool found = op_elf_section(image, ".gopclntab", &section) ||
	                                   op_elf_section(image, ".data.rel.ro.gopclntab", &section)
	                           ? read_table(&table, image, section.sh_addr)
	                           : search_table(&table, image);

	return found ? table : (struct op_go_table){ 0 };
}

static uint32_t entry_of(const struct op_go_table *table, uint32_t index)
{
	return u32_at(table->functions, UINT64_C(8) * index);
}

bool op_go_function_get(const struct op_go_table *table, uint32_t index,
                        struct op_go_function *function)
{
	const uint32_t entry = entry_of(table, index);
	const uint32_t end = entry_of(table, index + 1);
	struct op_cursor fields =
		from(table->functions, u32_at(table->functions, UINT64_C(8) * index + 4));

	if (index >= table->count || op_cursor_u32(&fields) != entry || end <= entry ||
	    end - entry > INT32_MAX)
		return false;
	*function = (struct op_go_function){ string_at(table->names, op_cursor_u32(&fields)),
		                             table->text + entry, end - entry };
	op_cursor_take(&fields, 8); /* the size of its arguments, and deferreturn */
	function->pcsp = op_cursor_u32(&fields);
	function->pcfile = op_cursor_u32(&fields);
	function->pcline = op_cursor_u32(&fields);
	const uint32_t pcdata_count = op_cursor_u32(&fields);

	function->unit = op_cursor_u32(&fields);
	op_cursor_take(&fields, table->since_1_20 ? 5 : 1); /* its first line, and its FuncID */
	function->flags = op_cursor_u8(&fields);
	op_cursor_u8(&fields);
	const uint8_t funcdata_count = op_cursor_u8(&fields);

	if (pcdata_count > PCDATA_INLINE_INDEX && funcdata_count > FUNCDATA_INLINE_TREE) {
		function->pcinline = u32_at(fields, UINT64_C(4) * PCDATA_INLINE_INDEX);
		function->inline_tree =
			u32_at(fields, 4 * ((uint64_t)pcdata_count + FUNCDATA_INLINE_TREE));
	}
	return !fields.failed && function->name && function->pcsp;
}

bool op_go_function_find(const struct op_go_table *table, uint64_t address,
                         struct op_go_function *function)
{
	uint32_t index = 0;

	for (uint32_t left = table->count; left > 1; left -= left / 2)
		index += entry_of(table, index + left / 2) <= address - table->text ? left / 2 : 0;
	return op_go_function_get(table, index, function) &&
	       address - function->address < function->size;
}

struct op_go_values op_go_values_begin(const struct op_go_table *table, uint32_t start)
{
	return (struct op_go_values){ from(table->values, start ?: UINT64_MAX), table->quantum,
		                      -1 };
}

static uint32_t read_varint(struct op_cursor *bytes)
{
	uint32_t value = 0;

	for (uint32_t shift = 0; shift < 32; shift += 7) {
		const uint8_t byte = op_cursor_u8(bytes);

		value |= (uint32_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	op_cursor_take(bytes, UINT64_MAX);
	return 0;
}

bool op_go_values_next(struct op_go_values *values)
{
	const uint32_t zigzag = read_varint(&values->rest);

	/* Only the first stretch can leave the value as it was. */
	if (!zigzag && values->end)
		return false;
	const uint64_t size = (uint64_t)read_varint(&values->rest) * values->quantum;

	if (values->rest.failed || size > UINT32_MAX - values->end || (!size && !zigzag))
		return false;
	values->value = (int32_t)((uint32_t)values->value + (zigzag >> 1 ^ -(zigzag & 1)));
	values->start = values->end;
	values->end += (uint32_t)size;
	return true;
}

/* Returns -1 where the table says nothing. */
static int32_t value_at(const struct op_go_table *table, uint32_t start, uint32_t offset)
{
	for (struct op_go_values values = op_go_values_begin(table, start);
	     op_go_values_next(&values);)
		if (offset < values.end)
			return values.value;
	return -1;
}

static struct op_location locate(const struct op_go_table *table,
                                 const struct op_go_function *function, uint32_t offset)
{
	const int32_t index = value_at(table, function->pcfile, offset);
	const int32_t line = value_at(table, function->pcline, offset);
	const char *file =
		string_at(table->files,
	                  u32_at(table->units, 4 * ((uint64_t)function->unit + (uint32_t)index)));

	return index >= 0 && line > 0 && file
	               ? (struct op_location){ function->name, file, (uint32_t)line }
	               : (struct op_location){ function->name };
}

uint32_t op_go_locate(const struct op_go_table *table, uint64_t address,
                      struct op_location *locations, uint32_t max)
{
	const uint64_t call_size = table->since_1_20 ? 16 : 20;
	const uint64_t name_at = table->since_1_20 ? 4 : 12;
	struct op_go_function function;

	if (!max || !op_go_function_find(table, address, &function))
		return 0;
	uint32_t offset = (uint32_t)(address - function.address);

	/* Each inlined call names an instruction that has the position of the call itself. */
	for (uint32_t count = 0; count < max && offset < function.size; count++) {
		const int32_t index = value_at(table, function.pcinline, offset);

		locations[count] = locate(table, &function, offset);
		if (index < 0)
			return count + 1;
		const uint64_t call = function.inline_tree + call_size * (uint32_t)index;

		locations[count].function =
			string_at(table->names, u32_at(table->funcdata, call + name_at));
		if (!locations[count].function)
			break;
		offset = u32_at(table->funcdata, call + name_at + 4);
	}
	locations[0] = (struct op_location){ function.name };
	return 1;
}
