/* Builds small ELF files and call frame sections, for tests and as fuzzers' seeds. */
#pragma once

#include <dwarf.h>
#include <elf.h>

#include "base/text.h"

/* Code and data are loaded this far from their file offsets, so that the two are never confused. */
enum {
	CODE_AT = 0x1000,
	CODE_SIZE = 0x1000,
	CODE_BIAS = 0x400000,
	DATA_AT = CODE_AT + CODE_SIZE,
	DATA_SIZE = 0x100,
	BSS_SIZE = 0x10000,
	DATA_BIAS = 0x600000,
};

#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })

static inline void add_u32(struct op_text *text, uint64_t value)
{
	op_text_bytes(text, &(uint32_t){ (uint32_t)value }, sizeof(uint32_t));
}

/* Starts a .eh_frame with the CIE that compilers for the machine write, less its augmentation. */
static inline void add_cie(struct op_text *section, uint32_t machine)
{
	static const uint8_t x86_64[] = {
		1, 0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 1
	};
	static const uint8_t arm64[] = { 1, 0, 4, 0x78, 30, DW_CFA_def_cfa, 31, 0, 0, 0 };

	add_u32(section, 4 + sizeof(x86_64));
	add_u32(section, 0);
	op_text_bytes(section, machine == EM_AARCH64 ? arm64 : x86_64, sizeof(x86_64));
}

static inline void add_fde(struct op_text *section, uint64_t offset, uint64_t size,
                           const uint8_t *program, size_t program_size)
{
	const uint64_t range[] = { offset + CODE_BIAS, size };

	add_u32(section, 4 + sizeof(range) + program_size);
	add_u32(section, section->size);
	op_text_bytes(section, range, sizeof(range));
	op_text_bytes(section, program, program_size);
}

struct test_symbol {
	const char *name; /* NULL ends a list */
	uint64_t offset;
	uint64_t size;
	uint8_t type;
	uint8_t binding;
};

struct test_elf {
	uint16_t machine;
	const struct test_symbol *symbols; /* or NULL */
	const struct op_text *eh_frame;    /* or NULL */
	const uint8_t *code;               /* goes at CODE_AT */
	size_t code_size;
	uint8_t build_id; /* each of its bytes; 0 for none */
	const char *debug_link;
	uint32_t checksum;
	const struct op_text *debug_data; /* or NULL */
};

struct elf_writer {
	struct op_text *file;
	struct op_text names;
	Elf64_Shdr sections[10];
	uint16_t count;
};

static inline void pad_to(struct op_text *text, size_t alignment)
{
	while (text->size % alignment)
		op_text_char(text, 0);
}

static inline Elf64_Shdr *add_section(struct elf_writer *writer, const char *name, uint32_t type,
                                      const struct op_text *contents)
{
	Elf64_Shdr *section = &writer->sections[writer->count++];

	pad_to(writer->file, 8);
	*section =
		(Elf64_Shdr){ (uint32_t)writer->names.size, type, .sh_offset = writer->file->size };
	op_text_bytes(&writer->names, name, strlen(name) + 1);
	op_text_bytes(writer->file, contents->data, contents->size);
	section->sh_size = contents->size;
	return section;
}

static inline void add_symbols(struct elf_writer *writer, const struct test_symbol *symbol)
{
	AUTO_TEXT struct op_text table = { 0 };
	AUTO_TEXT struct op_text strings = { 0 };

	op_text_bytes(&table, &(Elf64_Sym){ 0 }, sizeof(Elf64_Sym));
	op_text_char(&strings, 0);
	for (; symbol->name; symbol++) {
		const Elf64_Sym entry = {
			.st_name = (uint32_t)strings.size,
			.st_info = (uint8_t)ELF64_ST_INFO(symbol->binding, symbol->type),
			.st_shndx = 1,
			.st_value =
				symbol->offset + (symbol->offset < DATA_AT ? CODE_BIAS : DATA_BIAS),
			.st_size = symbol->size,
		};

		op_text_bytes(&table, &entry, sizeof(entry));
		op_text_bytes(&strings, symbol->name, strlen(symbol->name) + 1);
	}
	add_section(writer, ".strtab", SHT_STRTAB, &strings);
	const uint32_t link = writer->count - 1U;

	add_section(writer, ".symtab", SHT_SYMTAB, &table)->sh_link = link;
}

static inline void add_identity(struct elf_writer *writer, const struct test_elf *elf)
{
	AUTO_TEXT struct op_text text = { 0 };

	if (elf->build_id) {
		op_text_bytes(&text, &(Elf64_Nhdr){ 4, 20, NT_GNU_BUILD_ID }, sizeof(Elf64_Nhdr));
		op_text_bytes(&text, "GNU", 4);
		for (int i = 0; i < 20; i++)
			op_text_char(&text, (char)elf->build_id);
		add_section(writer, ".note.gnu.build-id", SHT_NOTE, &text);
	}
	if (elf->debug_link) {
		text.size = 0;
		op_text_bytes(&text, elf->debug_link, strlen(elf->debug_link) + 1);
		pad_to(&text, 4);
		add_u32(&text, elf->checksum);
		add_section(writer, ".gnu_debuglink", SHT_PROGBITS, &text);
	}
}

/* The symbol table, if there is one, is section 3. */
static inline void write_elf(struct op_text *file, const struct test_elf *elf)
{
	struct elf_writer writer = { file, .count = 2 };
	const Elf64_Phdr segments[] = {
		{ PT_LOAD, PF_R | PF_X, CODE_AT, CODE_AT + CODE_BIAS, 0, CODE_SIZE, CODE_SIZE },
		{ PT_LOAD, PF_R | PF_W, DATA_AT, DATA_AT + DATA_BIAS, 0, DATA_SIZE,
		  DATA_SIZE + BSS_SIZE },
	};

	while (file->size < DATA_AT + DATA_SIZE)
		op_text_char(file, 0);
	op_text_bytes(&writer.names, "\0.text", sizeof("\0.text"));
	writer.sections[1] =
		(Elf64_Shdr){ 1,       SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, CODE_AT + CODE_BIAS,
		              CODE_AT, CODE_SIZE };
	if (elf->symbols)
		add_symbols(&writer, elf->symbols);
	if (elf->eh_frame)
		add_section(&writer, ".eh_frame", SHT_PROGBITS, elf->eh_frame);
	if (elf->debug_data)
		add_section(&writer, ".gnu_debugdata", SHT_PROGBITS, elf->debug_data);
	add_identity(&writer, elf);
	add_section(&writer, ".shstrtab", SHT_STRTAB, &writer.names);
	pad_to(file, 8);
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
		             EV_CURRENT },
		.e_type = ET_EXEC,
		.e_machine = elf->machine ? elf->machine : EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_shoff = file->size,
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(*segments),
		.e_phnum = ARRAY_SIZE(segments),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = writer.count,
		.e_shstrndx = (uint16_t)(writer.count - 1),
	};

	op_text_bytes(file, writer.sections, writer.count * sizeof(Elf64_Shdr));
	memcpy(file->data, &header, sizeof(header));
	memcpy(file->data + sizeof(header), segments, sizeof(segments));
	if (elf->code)
		memcpy(file->data + CODE_AT, elf->code, elf->code_size);
	op_text_free(&writer.names);
}
