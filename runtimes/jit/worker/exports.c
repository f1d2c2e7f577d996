#include "runtimes/jit/worker/exports.h"

#include <elf.h>

enum {
	PAGE_BYTES = 4096,
	/* A linker may load code this much further from the header than it lies in the file. */
	MAX_PADDING = 4 << 20,
	MAX_HEADERS = 64,
	MAX_DYNAMIC = 256,
	MAX_CHAIN = 256,
	SYMBOL_NAME_MAX = 160,
};

static uint64_t find_header(struct op_memory *memory, uint64_t image, Elf64_Ehdr *header)
{
	for (uint64_t below = 0; below <= MAX_PADDING && below < image; below += PAGE_BYTES)
		if (op_memory_read(memory, image - below, header, sizeof(*header)) &&
		    !memcmp(header->e_ident, ELFMAG, SELFMAG))
			return image - below;
	return 0;
}

static void read_dynamic(struct op_exports *exports, uint64_t base, uint64_t dynamic)
{
	Elf64_Dyn entry;

	for (uint64_t i = 0; i < MAX_DYNAMIC; i++) {
		if (!op_memory_read(exports->memory, dynamic + i * sizeof(entry), &entry,
		                    sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			return;
		/* glibc relocates these entries, and musl does not. */
		const uint64_t address =
			entry.d_un.d_ptr + (entry.d_un.d_ptr < base ? exports->bias : 0);

		if (entry.d_tag == DT_SYMTAB)
			exports->symbols = address;
		else if (entry.d_tag == DT_STRTAB)
			exports->strings = address;
		else if (entry.d_tag == DT_GNU_HASH)
			exports->gnu_hash = address;
		else if (entry.d_tag == DT_HASH)
			exports->sysv_hash = address;
	}
}

bool op_exports_open(struct op_exports *exports, struct op_memory *memory, uint64_t image)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	const uint64_t base = find_header(memory, image, &header);
	uint64_t dynamic = 0;

	*exports = (struct op_exports){ memory, base };
	if (!base || header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	for (uint64_t i = 0; i < MIN(header.e_phnum, MAX_HEADERS); i++) {
		if (!op_memory_read(memory, base + header.e_phoff + i * sizeof(segment), &segment,
		                    sizeof(segment)))
			return false;
		if (segment.p_type == PT_LOAD && !segment.p_offset)
			exports->bias = base - segment.p_vaddr;
		else if (segment.p_type == PT_DYNAMIC)
			dynamic = segment.p_vaddr;
	}
	if (dynamic)
		read_dynamic(exports, base, dynamic + exports->bias);
	return exports->symbols && exports->strings && (exports->gnu_hash || exports->sysv_hash);
}

static uint64_t address_if_named(const struct op_exports *exports, uint64_t index, const char *name)
{
	char found[SYMBOL_NAME_MAX];
	Elf64_Sym symbol;

	return op_memory_read(exports->memory, exports->symbols + index * sizeof(symbol), &symbol,
	                      sizeof(symbol)) &&
	                       symbol.st_shndx != SHN_UNDEF &&
	                       op_memory_string(exports->memory, exports->strings + symbol.st_name,
	                                        found, sizeof(found)) &&
	                       !strcmp(found, name)
	               ? symbol.st_value + exports->bias
	               : 0;
}

static uint32_t entry_at(const struct op_exports *exports, uint64_t table, uint64_t index)
{
	return (uint32_t)op_memory_number(exports->memory, table + index * sizeof(uint32_t),
	                                  sizeof(uint32_t));
}

static uint64_t find_by_gnu_hash(const struct op_exports *exports, const char *name)
{
	const uint64_t table = exports->gnu_hash;
	const uint64_t bucket_count = entry_at(exports, table, 0);
	const uint64_t first_hashed = entry_at(exports, table, 1);
	const uint64_t buckets = 4 + 2 * (uint64_t)entry_at(exports, table, 2);
	uint32_t hash = 5381;

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	const uint64_t first =
		bucket_count ? entry_at(exports, table, buckets + hash % bucket_count) : 0;

	for (uint64_t index = first; first && index < first + MAX_CHAIN; index++) {
		const uint32_t link =
			entry_at(exports, table, buckets + bucket_count + index - first_hashed);
		const uint64_t address =
			(link | 1) == (hash | 1) ? address_if_named(exports, index, name) : 0;

		if (address || link & 1)
			return address;
	}
	return 0;
}

static uint64_t find_by_sysv_hash(const struct op_exports *exports, const char *name)
{
	const uint64_t table = exports->sysv_hash;
	const uint64_t bucket_count = entry_at(exports, table, 0);
	uint64_t address = 0;
	uint32_t hash = 0;

	for (const char *at = name; *at; at++) {
		hash = (hash << 4) + (uint8_t)*at;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	uint32_t index = bucket_count ? entry_at(exports, table, 2 + hash % bucket_count) : 0;

	for (int i = 0; index && !address && i < MAX_CHAIN; i++) {
		address = address_if_named(exports, index, name);
		index = entry_at(exports, table, 2 + bucket_count + index);
	}
	return address;
}

uint64_t op_exports_find(const struct op_exports *exports, const char *name)
{
	return exports->gnu_hash ? find_by_gnu_hash(exports, name)
	                         : find_by_sysv_hash(exports, name);
}
