#include "elf/worker/elf_file.h"

#include <sys/mman.h>

#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)
#define RELEASED_MIN (8 * MIB)

struct op_cursor op_elf_bytes(const struct op_elf *elf, uint64_t offset, uint64_t size)
{
	struct op_cursor file = op_cursor_over(elf->bytes, elf->size);

	op_cursor_take(&file, offset);
	return op_cursor_split(&file, size);
}

static void read_build_id(struct op_elf *elf, uint64_t offset, uint64_t size, uint64_t alignment)
{
	const uint64_t mask = alignment == 8 ? 7 : 3;
	struct op_cursor notes = op_elf_bytes(elf, offset, MIN(size, MIB));

	while (notes.left && !elf->build_id.size) {
		const uint64_t name_size = op_cursor_u32(&notes);
		const uint64_t id_size = op_cursor_u32(&notes);
		const uint32_t type = op_cursor_u32(&notes);
		const uint8_t *name =
			op_cursor_take(&notes, ((12 + name_size + mask) & ~mask) - 12);
		const uint8_t *id = op_cursor_take(&notes, id_size);

		if (!notes.failed && type == NT_GNU_BUILD_ID && name_size == sizeof("GNU") &&
		    memcmp(name, "GNU", sizeof("GNU")) == 0) {
			elf->build_id.size = (uint8_t)MIN(id_size, OP_BUILD_ID_MAX);
			memcpy(elf->build_id.bytes, id, elf->build_id.size);
		}
		op_cursor_take(&notes, -id_size & mask);
	}
}

static void read_segments(struct op_elf *elf)
{
	GElf_Phdr segment;

	for (int i = 0; i < elf->header.e_phnum && gelf_getphdr(elf->handle, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && elf->segment_count < OP_ELF_SEGMENTS_MAX &&
		    segment.p_offset < INT64_MAX && segment.p_memsz < INT64_MAX)
			elf->segments[elf->segment_count++] = segment;
		else if (segment.p_type == PT_DYNAMIC)
			elf->dynamic = segment;
		else if (segment.p_type == PT_GNU_EH_FRAME)
			elf->eh_frame_hdr = segment;
		else if (segment.p_type == PT_INTERP)
			elf->interpreted = true;
		else if (segment.p_type == PT_NOTE)
			read_build_id(elf, segment.p_offset, segment.p_filesz, segment.p_align);
	}
}

/*
 * libelf changes section headers in place when it uncompresses. Only their pages are made
 * writable, since writable pages count against the limit on memory.
 */
static int unprotect_section_headers(const struct op_elf *elf, struct op_error *err)
{
	size_t count = 0;

	if (elf_getshdrnum(elf->handle, &count) < 0 || count > OP_ELF_SECTIONS_MAX)
		return op_fail(err, ENOEXEC, "its section table is damaged");
	const struct op_cursor table = op_elf_bytes(
		elf, elf->header.e_shoff, gelf_fsize(elf->handle, ELF_T_SHDR, count, EV_CURRENT));
	const size_t skew = (uintptr_t)table.at % (size_t)getpagesize();

	if (table.left &&
	    mprotect((void *)(table.at - skew), table.left + skew, PROT_READ | PROT_WRITE) < 0)
		return op_fail_errno(err, "cannot map its section table");
	return 0;
}

int op_elf_open(struct op_elf *elf, const uint8_t *bytes, size_t size, struct op_error *err)
{
	GElf_Shdr header;

	*elf = (struct op_elf){ .bytes = bytes, .size = size };
	if (size < EI_NIDENT || memcmp(bytes, ELFMAG, SELFMAG) != 0)
		return op_fail(err, ENOEXEC, "it is not an ELF file");
	if (bytes[EI_DATA] != NATIVE_ORDER)
		return op_fail(err, ENOEXEC, "its byte order is not this machine's");
	elf_version(EV_CURRENT);
	elf->handle = elf_memory((char *)bytes, size);
	const int result = elf->handle && gelf_getehdr(elf->handle, &elf->header)
	                           ? unprotect_section_headers(elf, err)
	                           : op_fail(err, ENOEXEC, "its ELF header is damaged");

	if (result < 0) {
		op_elf_close(elf);
		return result;
	}
	if (elf_getshdrstrndx(elf->handle, &elf->section_names) < 0)
		elf->section_names = SHN_UNDEF;
	read_segments(elf);
	/* In a debug file the notes need not be where the segments say. */
	for (Elf_Scn *section = NULL; (section = op_elf_next(elf, section, &header));)
		if (header.sh_type == SHT_NOTE)
			read_build_id(elf, header.sh_offset, header.sh_size, header.sh_addralign);
	return 0;
}

void op_elf_close(struct op_elf *elf)
{
	elf_end(TAKE(elf->handle));
}

/* The section table stays, since libelf may have changed it. */
void op_elf_release(const struct op_elf *elf)
{
	const size_t page = (size_t)getpagesize();
	size_t count = 0;

	if (!elf->handle || !elf->is_mapped || elf->size < RELEASED_MIN ||
	    elf_getshdrnum(elf->handle, &count) < 0)
		return;
	const size_t table = MIN(elf->header.e_shoff, elf->size);
	const size_t after = (table + count * sizeof(Elf64_Shdr) + page - 1) / page * page;

	madvise((void *)elf->bytes, table / page * page, MADV_DONTNEED);
	if (after < elf->size)
		madvise((void *)(elf->bytes + after), elf->size - after, MADV_DONTNEED);
}

Elf_Scn *op_elf_next(const struct op_elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
	section = elf_nextscn(elf->handle, section);
	return section && gelf_getshdr(section, header) ? section : NULL;
}

const char *op_elf_section_name(const struct op_elf *elf, const GElf_Shdr *header)
{
	const char *name = elf_strptr(elf->handle, elf->section_names, header->sh_name);

	return name ? name : "";
}

Elf_Scn *op_elf_section(const struct op_elf *elf, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = op_elf_next(elf, section, header));)
		if (header->sh_type != SHT_NOBITS &&
		    strcmp(op_elf_section_name(elf, header), name) == 0)
			return section;
	return NULL;
}

struct op_loaded op_elf_contents(const struct op_elf *elf, const char *name)
{
	GElf_Shdr header;
	GElf_Chdr packed;
	Elf_Scn *section = op_elf_section(elf, name, &header);

	if (!section || header.sh_size > OP_ELF_TABLE_MAX)
		return (struct op_loaded){ 0 };
	if (header.sh_flags & SHF_COMPRESSED &&
	    (!gelf_getchdr(section, &packed) || packed.ch_size > OP_ELF_TABLE_MAX ||
	     elf_compress(section, 0, 0) < 0))
		return (struct op_loaded){ 0 };
	const Elf_Data *data = elf_getdata(section, NULL);

	if (!data || !data->d_buf)
		return (struct op_loaded){ 0 };
	return (struct op_loaded){ op_cursor_over(data->d_buf, data->d_size), header.sh_addr };
}

const GElf_Phdr *op_elf_segment(const struct op_elf *elf, uint64_t address)
{
	for (uint32_t i = 0; i < elf->segment_count; i++)
		if (address - elf->segments[i].p_vaddr < elf->segments[i].p_memsz)
			return &elf->segments[i];
	return NULL;
}

struct op_cursor op_elf_loaded(const struct op_elf *elf, uint64_t address)
{
	const GElf_Phdr *segment = op_elf_segment(elf, address);

	if (!segment)
		return (struct op_cursor){ .failed = true };
	struct op_cursor bytes = op_elf_bytes(elf, segment->p_offset, segment->p_filesz);

	op_cursor_take(&bytes, address - segment->p_vaddr);
	return bytes;
}

bool op_elf_code_offset(const struct op_elf *elf, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = op_elf_segment(elf, address);

	if (!segment || !(segment->p_flags & PF_X))
		return false;
	*offset = address - segment->p_vaddr + segment->p_offset;
	return true;
}

bool op_elf_code_address(const struct op_elf *elf, uint64_t offset, uint64_t *address)
{
	for (uint32_t i = 0; i < elf->segment_count; i++) {
		const GElf_Phdr *segment = &elf->segments[i];

		if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

uint64_t op_elf_dynamic(const struct op_elf *elf, int64_t tag)
{
	struct op_cursor entries =
		op_elf_bytes(elf, elf->dynamic.p_offset, MIN(elf->dynamic.p_filesz, MIB));

	for (uint64_t found; (found = op_cursor_word(&entries, op_elf_word(elf))) != DT_NULL;) {
		const uint64_t value = op_cursor_word(&entries, op_elf_word(elf));

		if (found == (uint64_t)tag)
			return value;
	}
	return 0;
}
