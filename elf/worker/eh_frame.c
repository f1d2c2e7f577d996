#include "elf/worker/eh_frame.h"

#include <dwarf.h>

#include "base/sort.h"

enum {
	FORMAT_MASK = 0x0f,
	BASE_MASK = 0x70,
	FDE_BYTES = 40, /* rather fewer than the mean */
	FDES_RESERVED = 1 << 18,
};

/* One section being read. */
struct reading {
	struct op_eh_frame *frames;
	const struct op_elf *image;
	struct op_loaded section;
	bool debug_frame;
	struct op_table cies; /* by offset in the section, which serves as its own hash */
};

struct entry {
	struct op_cursor body;
	bool is_cie;
	uint64_t cie_at;
};

uint64_t op_cursor_address(struct op_cursor *cursor, const struct op_cie *cie, uint8_t encoding)
{
	uint64_t base = 0;

	if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
		base = cie->section_address + ((uintptr_t)cursor->at - (uintptr_t)cie->section);
	else if (encoding & BASE_MASK)
		op_cursor_take(cursor, UINT64_MAX);
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_absptr:
		return base + op_cursor_word(cursor, cie->word);
	case DW_EH_PE_uleb128:
		return base + op_cursor_leb(cursor, false);
	case DW_EH_PE_sleb128:
		return base + op_cursor_leb(cursor, true);
	case DW_EH_PE_udata2:
		return base + op_cursor_u16(cursor);
	case DW_EH_PE_sdata2:
		return base + (uint64_t)(int16_t)op_cursor_u16(cursor);
	case DW_EH_PE_udata4:
		return base + op_cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return base + (uint64_t)(int32_t)op_cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + op_cursor_u64(cursor);
	default:
		op_cursor_take(cursor, UINT64_MAX);
		return 0;
	}
}

/* Returns false at the end of the section. */
static inline bool next_entry(const struct reading *reading, struct op_cursor *rest,
                              struct entry *entry)
{
	uint64_t length = op_cursor_u32(rest);

	/* A terminator need not be the end: BOLT puts the original entries after its own. */
	while (!length && !rest->failed && rest->left)
		length = op_cursor_u32(rest);
	const bool wide = length == UINT32_MAX;

	if (wide)
		length = op_cursor_u64(rest);
	const uint64_t id_at = reading->section.bytes.left - rest->left;

	entry->body = op_cursor_split(rest, length);
	if (reading->debug_frame) {
		entry->cie_at = op_cursor_word(&entry->body, wide ? 8 : 4);
		entry->is_cie = entry->cie_at == (wide ? UINT64_MAX : UINT32_MAX);
	} else {
		const uint32_t back = op_cursor_u32(&entry->body);

		entry->cie_at = id_at - back;
		entry->is_cie = !back;
	}
	return !entry->body.failed;
}

static bool read_augmentation(struct op_cie *cie, const char *letters, struct op_cursor data)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			cie->encoding = op_cursor_u8(&data);
		else if (*letters == 'L')
			op_cursor_u8(&data);
		else if (*letters == 'P')
			op_cursor_address(&data, cie, op_cursor_u8(&data) & FORMAT_MASK);
		else if (*letters == 'S')
			cie->signal = true;
		else if (*letters != 'B' && *letters != 'G') /* arm64's keys and memory tags */
			return false;
	}
	return !data.failed;
}

static bool read_cie(const struct reading *reading, uint64_t at, struct op_cie *cie)
{
	struct op_cursor rest = reading->section.bytes;
	struct entry entry;

	op_cursor_take(&rest, at);
	if (!next_entry(reading, &rest, &entry) || !entry.is_cie)
		return false;
	struct op_cursor *body = &entry.body;
	const uint8_t version = op_cursor_u8(body);
	const char *letters = op_cursor_string(body);

	*cie = (struct op_cie){
		.section = reading->section.bytes.at,
		.section_address = reading->section.address,
		.word = version == 4 ? op_cursor_u8(body) : op_elf_word(reading->image),
		.augmented = *letters == 'z',
	};
	if ((version != 1 && version != 3 && version != 4) || (version == 4 && op_cursor_u8(body)))
		return false;
	cie->code_factor = op_cursor_leb(body, false);
	cie->data_factor = (int64_t)op_cursor_leb(body, true);
	cie->ra_column = version == 1 ? op_cursor_u8(body) : op_cursor_leb(body, false);
	const struct op_cursor data =
		op_cursor_split(body, cie->augmented ? op_cursor_leb(body, false) : 0);

	cie->program = *body;
	return read_augmentation(cie, letters + cie->augmented, data) && !body->failed;
}

/* Returns the CIE's index plus one, 0 if it is damaged, or -ENOMEM. */
static int64_t find_cie(struct reading *reading, uint64_t at)
{
	struct op_probe probe = op_table_probe(&reading->cies, at);
	const uint32_t known = op_table_next(&reading->cies, &probe);
	struct op_cie cie;

	if (at > UINT32_MAX)
		return 0;
	if (known)
		return known;
	if (!read_cie(reading, at, &cie))
		return 0;
	if (!OP_VECTOR_PUSH(&reading->frames->cies, cie) ||
	    !op_table_add(&reading->cies, at, (uint32_t)reading->frames->cies.count))
		return -ENOMEM;
	return (int64_t)reading->frames->cies.count;
}

static bool add_fde(struct reading *reading, struct entry *entry)
{
	const int64_t id = find_cie(reading, entry->cie_at);
	struct op_cursor *body = &entry->body;

	if (id <= 0)
		return id == 0;
	const struct op_cie *cie = &reading->frames->cies.items[id - 1];
	const uint64_t address = op_cursor_address(body, cie, cie->encoding);
	const uint64_t size = op_cursor_address(body, cie, cie->encoding & FORMAT_MASK);
	struct op_fde fde = { .size = (uint32_t)size, .cie = (uint32_t)(id - 1) };

	if (cie->augmented)
		op_cursor_take(body, op_cursor_leb(body, false));
	/* Linkers leave entries at address 0 for code that they have discarded. */
	if (body->failed || !address || !size || size > INT32_MAX ||
	    !op_elf_code_offset(reading->image, address, &fde.offset))
		return true;
	fde.program = body->at;
	fde.program_size = (uint32_t)body->left;
	return OP_VECTOR_PUSH(&reading->frames->fdes, fde);
}

bool op_eh_frame_add(struct op_eh_frame *frames, const struct op_elf *image,
                     struct op_loaded section, bool debug_frame)
{
	section.bytes.left = MIN(section.bytes.left, OP_ELF_TABLE_MAX);
	struct reading reading = { frames, image, section, debug_frame };
	struct op_cursor rest = section.bytes;
	struct entry entry;
	bool ok = OP_VECTOR_RESERVE(&frames->fdes,
	                            frames->fdes.count + MIN(rest.left / FDE_BYTES, FDES_RESERVED));

	while (ok && next_entry(&reading, &rest, &entry)) {
		/*
		 * Each entry's place comes from the one before, so cache misses would not overlap.
		 */
		__builtin_prefetch(rest.at + MIN(rest.left, KIB));
		ok = entry.is_cie || add_fde(&reading, &entry);
	}
	op_table_free(&reading.cies);
	return ok;
}

bool op_eh_frame_finish(struct op_eh_frame *frames)
{
	struct op_fde *fdes = frames->fdes.items;
	size_t kept = 0;

	if (!op_sort_by_key(fdes, frames->fdes.count, sizeof(*fdes)))
		return false;
	for (size_t i = 0; i < frames->fdes.count; i++)
		if (!kept || fdes[i].offset - fdes[kept - 1].offset >= fdes[kept - 1].size)
			fdes[kept++] = fdes[i];
	frames->fdes.count = kept;
	return true;
}

/* Without a section table, PT_GNU_EH_FRAME tells where .eh_frame starts. */
static struct op_loaded find_eh_frame(const struct op_elf *image)
{
	const struct op_loaded section = op_elf_contents(image, ".eh_frame");
	const GElf_Phdr *segment = &image->eh_frame_hdr;
	struct op_cursor header = op_elf_bytes(image, segment->p_offset, segment->p_filesz);
	const struct op_cie place = { .section = header.at,
		                      .section_address = segment->p_vaddr,
		                      .word = op_elf_word(image) };

	if (section.bytes.left || op_cursor_u8(&header) != 1)
		return section;
	const uint8_t encoding = op_cursor_u8(&header);

	op_cursor_u16(&header);
	const uint64_t address = op_cursor_address(&header, &place, encoding);

	return header.failed ? section
	                     : (struct op_loaded){ op_elf_loaded(image, address), address };
}

bool op_eh_frame_read(struct op_eh_frame *frames, const struct op_input *input)
{
	const struct op_elf *image = &input->image;
	struct op_loaded debug_frame = op_elf_contents(image, ".debug_frame");

	if (!debug_frame.bytes.left)
		debug_frame = op_elf_contents(&input->debug, ".debug_frame");
	return op_eh_frame_add(frames, image, find_eh_frame(image), false) &&
	       op_eh_frame_add(frames, image, debug_frame, true) && op_eh_frame_finish(frames);
}

const struct op_fde *op_eh_frame_from(const struct op_eh_frame *frames, uint64_t offset)
{
	size_t low = 0;

	for (size_t high = frames->fdes.count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (frames->fdes.items[middle].offset + frames->fdes.items[middle].size <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < frames->fdes.count ? &frames->fdes.items[low] : NULL;
}

void op_eh_frame_free(struct op_eh_frame *frames)
{
	free(frames->cies.items);
	free(frames->fdes.items);
	*frames = (struct op_eh_frame){ 0 };
}
