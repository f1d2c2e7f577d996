/* An ELF file in memory. What is missing or damaged in one reads as absent. */
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/sample.h"

/*
 * The limit on a table's size, so that a sparse file that declares a huge one is refused at once.
 */
#define OP_ELF_TABLE_MAX (256 * MIB)

enum {
	OP_ELF_SEGMENTS_MAX = 64,
	OP_ELF_SECTIONS_MAX = 1 << 17,
};

struct op_elf {
	Elf *handle; /* NULL if it is not open */
	const uint8_t *bytes;
	size_t size;
	GElf_Ehdr header;
	size_t section_names;
	struct op_build_id build_id;
	GElf_Phdr dynamic; /* these two have a p_type of 0 if they are absent */
	GElf_Phdr eh_frame_hdr;
	bool interpreted;
	bool is_mapped; /* so that op_elf_release has an effect */
	uint32_t segment_count;
	GElf_Phdr segments[OP_ELF_SEGMENTS_MAX]; /* those that are loaded */
};

/* Bytes of the file, and the address at which they are loaded. */
struct op_loaded {
	struct op_cursor bytes;
	uint64_t address;
};

/* `bytes` is borrowed. It is either writable or a private mapping. */
int op_elf_open(struct op_elf *elf, const uint8_t *bytes, size_t size, struct op_error *err);
void op_elf_close(struct op_elf *elf);
/*
 * Unmaps the pages of a large file that have been read so far. They come back if they are needed.
 */
void op_elf_release(const struct op_elf *elf);

/* For a pass through a file: releases it now and then. `released` is where it last did, or 0. */
static inline void op_elf_advance(const struct op_elf *elf, uint64_t *released, uint64_t offset)
{
	if (offset - *released < 2 * MIB)
		return;
	op_elf_release(elf);
	*released = offset;
}

/* Returns the section after `section`, or the first if that is NULL; NULL after the last. */
Elf_Scn *op_elf_next(const struct op_elf *elf, Elf_Scn *section, GElf_Shdr *header);
const char *op_elf_section_name(const struct op_elf *elf, const GElf_Shdr *header);
/* Returns the first section of that name that has contents. */
Elf_Scn *op_elf_section(const struct op_elf *elf, const char *name, GElf_Shdr *header);
/* Returns a section's contents, uncompressed; empty if there are none. */
struct op_loaded op_elf_contents(const struct op_elf *elf, const char *name);

/* Returns a cursor over the bytes, which has failed if the file does not hold all of them. */
struct op_cursor op_elf_bytes(const struct op_elf *elf, uint64_t offset, uint64_t size);
/* Returns the segment that an address lies in, bss included, or NULL. */
const GElf_Phdr *op_elf_segment(const struct op_elf *elf, uint64_t address);
/* Returns the bytes from an address to the end of what the file holds of its segment. */
struct op_cursor op_elf_loaded(const struct op_elf *elf, uint64_t address);
/* These two return false for anything but code. */
bool op_elf_code_offset(const struct op_elf *elf, uint64_t address, uint64_t *offset);
bool op_elf_code_address(const struct op_elf *elf, uint64_t offset, uint64_t *address);
/* Returns the value of the first dynamic entry with that DT_ tag, or 0. */
uint64_t op_elf_dynamic(const struct op_elf *elf, int64_t tag);

/* Whether a process can start at its entry address. A library's means nothing. */
static inline bool op_elf_has_entry_point(const struct op_elf *elf)
{
	return elf->header.e_type == ET_EXEC || elf->interpreted || !op_elf_dynamic(elf, DT_NEEDED);
}

static inline uint8_t op_elf_word(const struct op_elf *elf)
{
	return elf->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

static inline uint64_t op_cursor_word(struct op_cursor *cursor, uint8_t word)
{
	return word == 4 ? op_cursor_u32(cursor) : op_cursor_u64(cursor);
}
