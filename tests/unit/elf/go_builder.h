/* Builds a Go program's table and moduledata in memory, for tests and as a fuzzer's seed. */
#pragma once

#include "elf/worker/go_table.h"
#include "tests/unit/elf/elf_builder.h"

/* main.outer has a frame of 24 bytes. In it, main.middle and in that main.inner are inlined. */
enum {
	GO_TABLE_AT = 0x400,
	GO_OUTER = 0x800, /* by file offset; each has 32 bytes */
	GO_ROOT = 0x820,
	GO_MODULE_AT = 0xc00,
	GO_FILE_SIZE = 0x1000,
};

static inline void add_go_function(struct op_text *file, bool since_1_20, uint32_t entry,
                                   uint32_t name, uint8_t flags)
{
	/* Its entry, name, arguments, deferreturn, three value tables, pcdata count and unit. */
	const uint32_t fields[] = { entry, name, 0, 0, 1, 12, 19, 3, 0 };
	const uint32_t data[] = { 0, 0, entry ? 0 : 28, UINT32_MAX, UINT32_MAX, UINT32_MAX, 0 };

	op_text_bytes(file, fields, sizeof(fields));
	if (since_1_20)
		add_u32(file, 1);
	op_text_bytes(file, BYTES(0, flags, 0, 4));
	op_text_bytes(file, data, sizeof(data));
}

static inline void add_go_call(struct op_text *file, bool since_1_20, uint32_t name, uint32_t at)
{
	for (int i = since_1_20 ? 1 : 3; i; i--)
		add_u32(file, 0);
	add_u32(file, name);
	add_u32(file, at);
	if (since_1_20)
		add_u32(file, 1);
}

/* Returns the address of the inlined calls. */
static inline uint64_t add_go_table(struct op_text *file, bool since_1_20)
{
	static const char names[48] = "main.outer\0main.middle\0main.inner\0main.root";
	static const char files[16] = "a.go\0b.go";
	/* Pairs of a change in zigzag form and a length. */
	static const uint8_t values[40] = {
		0,  2,  1,  16, 7,  32, 16, 31, 1, 15, 1, 0, /* frame: 0, 8, 24 from byte 8, 8, 0 */
		2,  16, 2,  4,  1,  12, 0,                   /* b.go in bytes 16 to 19 */
		22, 12, 20, 4,  20, 4,  39, 12, 0,           /* lines 10, 20, 30, 10 */
		0,  12, 2,  4,  2,  4,  3,  12, 0,           /* inlined calls: none, 0, 1, none */
	};
	const uint64_t header[] = { 2, 2, 0, 72, 120, 128, 144, 184 };
	const uint32_t functions[] = { 0, 20, 32, since_1_20 ? 92 : 88, 64 };

	add_u32(file, since_1_20 ? 0xfffffff1 : 0xfffffff0);
	op_text_bytes(file, BYTES(0, 0, 1, 8));
	op_text_bytes(file, header, sizeof(header));
	op_text_bytes(file, names, sizeof(names));
	op_text_bytes(file, (uint32_t[]){ 0, 5 }, 8);
	op_text_bytes(file, files, sizeof(files));
	op_text_bytes(file, values, sizeof(values));
	op_text_bytes(file, functions, sizeof(functions));
	add_go_function(file, since_1_20, 0, 0, 0);
	add_go_function(file, since_1_20, 32, 34, OP_GO_TOPFRAME);
	const uint64_t calls = file->size + CODE_BIAS;

	add_go_call(file, since_1_20, 11, 9);
	add_go_call(file, since_1_20, 23, 13);
	return calls;
}

/* All of the file is one segment, loaded at CODE_BIAS. */
static inline void write_go_elf(struct op_text *file, bool since_1_20)
{
	static const char section_names[] = "\0.gopclntab";
	const struct {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
		Elf64_Shdr sections[3];
	} start = {
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_EXEC,
		  EM_X86_64,
		  EV_CURRENT,
		  0,
		  sizeof(Elf64_Ehdr),
		  sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
		  0,
		  sizeof(Elf64_Ehdr),
		  sizeof(Elf64_Phdr),
		  1,
		  sizeof(Elf64_Shdr),
		  3,
		  2 },
		{ PT_LOAD, PF_R | PF_W | PF_X, 0, CODE_BIAS, 0, GO_FILE_SIZE, GO_FILE_SIZE },
		{ { 0 },
		  { 1, SHT_PROGBITS, SHF_ALLOC, GO_TABLE_AT + CODE_BIAS, GO_TABLE_AT, 0x400 },
		  { 0, SHT_STRTAB, 0, 0, sizeof(start), sizeof(section_names) } },
	};
	uint64_t module[41] = { GO_TABLE_AT + CODE_BIAS,
		                GO_TABLE_AT + CODE_BIAS + 72, [22] = GO_OUTER + CODE_BIAS };

	op_text_bytes(file, &start, sizeof(start));
	op_text_bytes(file, section_names, sizeof(section_names));
	pad_to(file, GO_TABLE_AT);
	module[since_1_20 ? 40 : 38] = add_go_table(file, since_1_20);
	pad_to(file, GO_OUTER);
	/* push %rbp; mov %rsp, %rbp; sub $16, %rsp */
	op_text_bytes(file, BYTES(0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10));
	pad_to(file, GO_MODULE_AT);
	op_text_bytes(file, module, sizeof(module));
	pad_to(file, GO_FILE_SIZE);
}
