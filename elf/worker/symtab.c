#include "elf/worker/symtab.h"

#define VERSION_HIDDEN 0x8000

/* Compared by address, since reading each name would miss the CPU cache for each symbol. */
static const char no_name[] = "";

static size_t entry_size(const struct op_elf *elf)
{
	return op_elf_word(elf) == 4 ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

/* The table has no stated length: it ends with the hash table's last chain. */
static uint64_t count_dynamic_symbols(const struct op_elf *elf)
{
	const uint64_t plain = op_elf_dynamic(elf, DT_HASH);
	struct op_cursor hash =
		op_elf_loaded(elf, plain ? plain : op_elf_dynamic(elf, DT_GNU_HASH));
	const uint32_t bucket_count = op_cursor_u32(&hash);
	const uint32_t unhashed = op_cursor_u32(&hash);
	uint64_t last = 0;

	if (plain)
		return unhashed;
	hash.left = MIN(hash.left, OP_ELF_TABLE_MAX);
	const uint32_t filter_words = op_cursor_u32(&hash);

	op_cursor_u32(&hash);
	op_cursor_take_array(&hash, filter_words, op_elf_word(elf));
	for (uint32_t i = 0; i < bucket_count && !hash.failed; i++) {
		const uint32_t first = op_cursor_u32(&hash);

		last = MAX(last, first);
	}
	if (last < unhashed)
		return unhashed;
	op_cursor_take_array(&hash, last - unhashed, sizeof(uint32_t));
	while (!(op_cursor_u32(&hash) & 1) && !hash.failed)
		last++;
	return last + 1;
}

static void find_by_segment(struct op_symtab *table)
{
	const struct op_elf *elf = table->elf;
	const uint64_t address = op_elf_dynamic(elf, DT_SYMTAB);
	const uint64_t versions = op_elf_dynamic(elf, DT_VERSYM);
	struct op_cursor entries = op_elf_loaded(elf, address);
	struct op_cursor strings = op_elf_loaded(elf, op_elf_dynamic(elf, DT_STRTAB));

	if (!address)
		return;
	table->entries = op_cursor_split(&entries, count_dynamic_symbols(elf) * entry_size(elf));
	table->strings = op_cursor_split(&strings, op_elf_dynamic(elf, DT_STRSZ));
	if (versions)
		table->versions = op_elf_loaded(elf, versions);
}

struct op_symtab op_symtab_find(const struct op_elf *elf, bool dynamic)
{
	struct op_symtab table = { .elf = elf, .dynamic = dynamic };
	GElf_Shdr header, strings;

	for (Elf_Scn *section = NULL; (section = op_elf_next(elf, section, &header));) {
		if (header.sh_type == (dynamic ? SHT_DYNSYM : SHT_SYMTAB) &&
		    gelf_getshdr(elf_getscn(elf->handle, header.sh_link), &strings)) {
			table.entries = op_elf_bytes(elf, header.sh_offset, header.sh_size);
			table.strings = op_elf_bytes(elf, strings.sh_offset, strings.sh_size);
		} else if (dynamic && header.sh_type == SHT_GNU_versym) {
			table.versions = op_elf_bytes(elf, header.sh_offset, header.sh_size);
		}
	}
	if (dynamic && !table.entries.left)
		find_by_segment(&table);
	if (!table.strings.left || table.strings.at[table.strings.left - 1])
		table.entries = table.strings = (struct op_cursor){ 0 };
	return table;
}

bool op_symtab_get(const struct op_symtab *table, uint64_t index, struct op_symbol *symbol)
{
	struct op_cursor entries = table->entries;
	struct op_cursor versions = table->versions;
	Elf64_Sym wide;

	op_cursor_take_array(&entries, index, entry_size(table->elf));
	if (op_elf_word(table->elf) == 4) {
		Elf32_Sym narrow;

		op_cursor_copy(&entries, &narrow, sizeof(narrow));
		wide = (Elf64_Sym){ narrow.st_name,  narrow.st_info,  narrow.st_other,
			            narrow.st_shndx, narrow.st_value, narrow.st_size };
	} else {
		op_cursor_copy(&entries, &wide, sizeof(wide));
	}
	op_cursor_take_array(&versions, index, sizeof(Elf64_Versym));
	*symbol = (struct op_symbol){
		.name = wide.st_name && wide.st_name < table->strings.left
		                ? (const char *)table->strings.at + wide.st_name
		                : no_name,
		.address = wide.st_value,
		.size = wide.st_size,
		.section = wide.st_shndx,
		.type = ELF64_ST_TYPE(wide.st_info),
		.binding = ELF64_ST_BIND(wide.st_info),
		.other = wide.st_other,
		.superseded = op_cursor_u16(&versions) & VERSION_HIDDEN,
	};
	if (table->elf->header.e_machine == EM_ARM && op_symbol_is_function(symbol))
		symbol->address &= ~UINT64_C(1); /* marks Thumb code */
	return !entries.failed;
}

int op_symbol_walk_begin(struct op_symbol_walk *walk, const struct op_input *input,
                         struct op_error *err)
{
	const struct op_elf *const files[] = { &input->image, &input->debug, &input->mini };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const struct op_symtab table = op_symtab_find(files[i], false);

		if (table.entries.left) {
			walk->tables[walk->table_count++] = table;
			walk->has_symtab = true;
		}
	}
	walk->tables[walk->table_count++] = op_symtab_find(&input->image, true);
	for (uint32_t i = 0; i < walk->table_count; i++)
		if (walk->tables[i].entries.left > OP_ELF_TABLE_MAX)
			return op_fail(err, EFBIG, "its symbol table is over the limit of %zu MiB",
			               OP_ELF_TABLE_MAX / MIB);
	return 0;
}

bool op_symbol_walk_next(struct op_symbol_walk *walk, struct op_symbol *symbol)
{
	for (; walk->table < walk->table_count;
	     walk->table++, walk->next = 0, walk->source = NULL) {
		while (op_symtab_get(&walk->tables[walk->table], walk->next++, symbol)) {
			if (symbol->type == STT_FILE) {
				walk->source = *symbol->name ? symbol->name : NULL;
				walk->source_number++;
			}
			if (symbol->section == SHN_UNDEF || symbol->section == SHN_ABS ||
			    symbol->name == no_name)
				continue;
			/* Linkers make hidden symbols local too, and put them after any file. */
			if (walk->source && symbol->binding == STB_LOCAL &&
			    ELF64_ST_VISIBILITY(symbol->other) == STV_DEFAULT) {
				symbol->source = walk->source;
				symbol->source_number = walk->source_number;
			}
			return true;
		}
	}
	return false;
}

size_t op_symbol_walk_count(const struct op_symbol_walk *walk)
{
	size_t count = 0;

	for (uint32_t i = 0; i < walk->table_count; i++)
		count += walk->tables[i].entries.left / entry_size(walk->tables[i].elf);
	return count;
}

size_t op_symbol_name_length(const char *name)
{
	return *name ? (size_t)(strchrnul(name + 1, '@') - name) : 0;
}
