#include "cli/legacy/kernel.h"

#include <link.h>

/* Our own ELF header, which the linker provides. */
extern const ElfW(Ehdr) __ehdr_start;

enum section {
	SECTION_TEXT = 1,
	SECTION_SYMBOLS,
	SECTION_STRINGS,
	SECTIONS,
};

/* ADDRESS TYPE NAME; in a module, a tab and the module's name follow. */
static bool parse_line(char *line, struct op_kernel_symbol *symbol)
{
	char *rest;

	symbol->address = strtoull(line, &rest, 16);
	if (rest == line || strlen(rest) < 4 || rest[0] != ' ' || rest[2] != ' ' ||
	    strchr(rest, '\t'))
		return false;
	symbol->name = rest + 3;
	symbol->global = rest[1] == 'T' || rest[1] == 'W';
	/* Some linkers make _etext the first symbol of the data. */
	return strchr("TtWw", rest[1]) || strcmp(symbol->name, "_etext") == 0;
}

int op_kernel_parse(struct op_legacy_kernel *kernel, char *kallsyms, struct op_error *err)
{
	for (char *line; (line = strsep(&kallsyms, "\n"));) {
		struct op_kernel_symbol symbol;

		if (!parse_line(line, &symbol))
			continue;
		if (strcmp(symbol.name, "_text") == 0)
			kernel->text = symbol.address;
		else if (strcmp(symbol.name, "_stext") == 0)
			kernel->stext = symbol.address;
		else if (strcmp(symbol.name, "_etext") == 0)
			kernel->etext = symbol.address;
		if (!OP_VECTOR_PUSH(&kernel->symbols, symbol))
			return op_fail_memory(err);
	}
	if (!kernel->text)
		kernel->text = kernel->stext;
	if (!kernel->stext || kernel->etext <= kernel->stext || kernel->text > kernel->stext)
		return op_fail(err, EPERM,
		               "/proc/kallsyms does not say where the kernel lies; be root, with "
		               "kernel.kptr_restrict below 2");
	return 0;
}

void op_kernel_free(struct op_legacy_kernel *kernel)
{
	free(kernel->symbols.items);
	*kernel = (struct op_legacy_kernel){ 0 };
}

static uint32_t add_string(struct op_text *strings, const char *string)
{
	const size_t at = strings->size;

	op_text_bytes(strings, string, strlen(string) + 1);
	return (uint32_t)at;
}

static void add_symbols(const struct op_legacy_kernel *kernel, bool global, struct op_text *table,
                        struct op_text *strings)
{
	for (size_t i = 0; i < kernel->symbols.count; i++) {
		const struct op_kernel_symbol *symbol = &kernel->symbols.items[i];

		if (symbol->global != global || symbol->address < kernel->text ||
		    symbol->address > kernel->etext)
			continue;
		const ElfW(Sym) entry = {
			.st_name = add_string(strings, symbol->name),
			.st_info = global ? ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)
			                  : ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
			.st_shndx = SECTION_TEXT,
			.st_value = symbol->address,
		};

		op_text_bytes(table, &entry, sizeof(entry));
	}
}

int op_kernel_image(const struct op_legacy_kernel *kernel, struct op_text *image,
                    struct op_error *err)
{
	AUTO_TEXT struct op_text table = { 0 };
	AUTO_TEXT struct op_text strings = { 0 };
	ElfW(Shdr) sections[SECTIONS] = { 0 };
	ElfW(Ehdr) header = {
		.e_type = ET_EXEC,
		.e_machine = __ehdr_start.e_machine,
		.e_flags = __ehdr_start.e_flags,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(header),
		.e_shoff = sizeof(header),
		.e_shentsize = sizeof(sections[0]),
		.e_shnum = SECTIONS,
		.e_shstrndx = SECTION_STRINGS,
	};
	const size_t table_at = sizeof(header) + sizeof(sections);

	memcpy(header.e_ident, __ehdr_start.e_ident, EI_NIDENT);
	/* Both tables start with an empty entry, and local symbols come first. */
	add_string(&strings, "");
	op_text_bytes(&table, &(ElfW(Sym)){ 0 }, sizeof(ElfW(Sym)));
	add_symbols(kernel, false, &table, &strings);
	const size_t locals = table.size / sizeof(ElfW(Sym));

	add_symbols(kernel, true, &table, &strings);
	sections[SECTION_TEXT] = (ElfW(Shdr)){
		.sh_name = add_string(&strings, ".text"),
		.sh_type = SHT_NOBITS,
		.sh_flags = SHF_ALLOC | SHF_EXECINSTR,
		.sh_addr = kernel->text,
		.sh_offset = table_at,
		.sh_size = kernel->etext - kernel->text,
	};
	sections[SECTION_SYMBOLS] = (ElfW(Shdr)){
		.sh_name = add_string(&strings, ".symtab"),
		.sh_type = SHT_SYMTAB,
		.sh_offset = table_at,
		.sh_size = table.size,
		.sh_link = SECTION_STRINGS,
		.sh_info = (uint32_t)locals,
		.sh_entsize = sizeof(ElfW(Sym)),
	};
	sections[SECTION_STRINGS] = (ElfW(Shdr)){
		.sh_name = add_string(&strings, ".strtab"),
		.sh_type = SHT_STRTAB,
		.sh_offset = table_at + table.size,
	};
	sections[SECTION_STRINGS].sh_size = strings.size;
	op_text_bytes(image, &header, sizeof(header));
	op_text_bytes(image, sections, sizeof(sections));
	op_text_bytes(image, table.data, table.size);
	op_text_bytes(image, strings.data, strings.size);
	return table.failed || strings.failed || image->failed ? op_fail_memory(err) : 0;
}

bool op_kernel_relocate(const struct op_legacy_kernel *kernel, uint64_t *start, uint64_t *end)
{
	const uint64_t running = kernel->etext - (*end - *start);

	/* Which of the two starts .text depends on the architecture. */
	if (running != kernel->text && running != kernel->stext)
		return false;
	*start = running;
	*end = kernel->etext;
	return true;
}
