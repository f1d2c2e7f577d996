/*
 * PLT layouts differ between linkers and options, so a stub is identified not by its index but by
 * the GOT slot that it jumps through, and that slot's relocation.
 */
#include "elf/worker/plt.h"

#include "base/sort.h"

enum {
	X86_INDIRECT = 0xff,
	X86_JUMP = 0x25,     /* through [rip + n], or [n] in 32-bit code */
	X86_JUMP_EBX = 0xa3, /* through [ebx + n] */
	X86_PUSH = 0x35,
	X86_ENTRY = 16,
	ARM64_HEADER = 32,
};

#define ARM64_BTI UINT32_C(0xd503245f)
#define ARM64_SAVE_X16_LR UINT32_C(0xa9bf7bf0)

struct slot {
	uint64_t address;
	uint64_t resolver;
	uint32_t symbol;
};

struct search {
	const struct op_elf *image;
	struct op_symtab symbols;
	OP_VECTOR(struct slot) slots;
	struct op_stubs *stubs;
};

bool op_plt_next(const struct op_elf *image, struct op_plt *plt)
{
	GElf_Shdr header;

	while ((plt->section = op_elf_next(image, plt->section, &header))) {
		const char *name = op_elf_section_name(image, &header);

		if (strcmp(name, ".plt") != 0 && strcmp(name, ".iplt") != 0 &&
		    !op_starts_with(name, ".plt."))
			continue;
		if (header.sh_type != SHT_PROGBITS || header.sh_size > OP_ELF_TABLE_MAX ||
		    !op_elf_code_offset(image, header.sh_addr, &plt->offset))
			continue;
		plt->code = op_elf_bytes(image, plt->offset, header.sh_size);
		plt->address = header.sh_addr;
		plt->entry_size = header.sh_entsize;
		return true;
	}
	return false;
}

uint64_t op_plt_header_size(const struct op_elf *image, const struct op_plt *plt)
{
	struct op_cursor code = plt->code;
	const uint32_t first = op_cursor_u32(&code);

	if (image->header.e_machine != EM_AARCH64)
		return (first & 0xffff) == (X86_PUSH << 8 | X86_INDIRECT) ? X86_ENTRY : 0;
	return (first == ARM64_BTI ? op_cursor_u32(&code) : first) == ARM64_SAVE_X16_LR
	               ? ARM64_HEADER
	               : 0;
}

static bool is_ifunc_relocation(uint32_t machine, uint64_t type)
{
	return type == (machine == EM_X86_64 ? R_X86_64_IRELATIVE
	                : machine == EM_386  ? R_386_IRELATIVE
	                                     : R_AARCH64_IRELATIVE);
}

static bool read_relocations(struct search *search, const GElf_Shdr *header)
{
	const struct op_elf *image = search->image;
	const uint8_t word = op_elf_word(image);
	const bool has_addend = header->sh_type == SHT_RELA;
	const uint64_t table = op_elf_dynamic(image, has_addend ? DT_RELA : DT_REL);
	struct op_cursor entries =
		op_elf_bytes(image, header->sh_offset, MIN(header->sh_size, OP_ELF_TABLE_MAX));

	/* Most relocations are relative ones, which come first and have no stubs. */
	if (header->sh_addr == table)
		op_cursor_take_array(&entries,
		                     op_elf_dynamic(image, has_addend ? DT_RELACOUNT : DT_RELCOUNT),
		                     (size_t)word * (has_addend ? 3 : 2));
	while (entries.left) {
		struct slot slot = { .address = op_cursor_word(&entries, word) };
		const uint64_t info = op_cursor_word(&entries, word);
		const uint64_t addend = has_addend ? op_cursor_word(&entries, word) : 0;

		slot.symbol = (uint32_t)(word == 4 ? ELF32_R_SYM(info) : ELF64_R_SYM(info));
		if (is_ifunc_relocation(image->header.e_machine,
		                        word == 4 ? ELF32_R_TYPE(info) : ELF64_R_TYPE(info))) {
			struct op_cursor in_place = op_elf_loaded(image, slot.address);

			slot.resolver = has_addend ? addend : op_cursor_word(&in_place, word);
		}
		if ((slot.symbol || slot.resolver) && !OP_VECTOR_PUSH(&search->slots, slot))
			return false;
	}
	return true;
}

static int compare_slots(const void *key, const void *item)
{
	const uint64_t address = *(const uint64_t *)key;
	const struct slot *slot = item;

	return (address > slot->address) - (address < slot->address);
}

static bool add_stub(struct search *search, uint64_t offset, uint32_t size, uint64_t slot_address)
{
	const struct slot *slot = bsearch(&slot_address, search->slots.items, search->slots.count,
	                                  sizeof(*slot), compare_slots);
	struct op_symbol symbol = { 0 };

	if (!slot || (!slot->resolver &&
	              (!op_symtab_get(&search->symbols, slot->symbol, &symbol) || !*symbol.name)))
		return true;
	return OP_VECTOR_PUSH(search->stubs,
	                      (struct op_stub){ offset, size, symbol.name, slot->resolver });
}

static bool search_x86(struct search *search, const struct op_plt *plt)
{
	/*
	 * A short entry is a jump and two bytes of padding. Static programs do not state the entry
	 * size.
	 */
	const bool is_short = plt->entry_size == 8 ||
	                      (plt->code.left >= 8 && memcmp(plt->code.at + 6, "\x66\x90", 2) == 0);
	const uint32_t size = is_short ? 8 : X86_ENTRY;
	const uint64_t got = op_elf_dynamic(search->image, DT_PLTGOT);

	for (size_t at = 0; at + 6 <= plt->code.left; at++) {
		struct op_cursor code = op_cursor_over(plt->code.at + at, 6);
		const uint8_t opcode = op_cursor_u8(&code);
		const uint8_t form = op_cursor_u8(&code);
		uint64_t slot = (uint64_t)(int32_t)op_cursor_u32(&code);

		if (opcode != X86_INDIRECT || (form != X86_JUMP && form != X86_JUMP_EBX))
			continue;
		if (search->image->header.e_machine == EM_X86_64)
			slot += plt->address + at + 6;
		else
			slot = (uint32_t)(form == X86_JUMP_EBX ? slot + got : slot);
		if (!add_stub(search, plt->offset + at - at % size, size, slot))
			return false;
	}
	return true;
}

/* [bti c;] adrp x16, page; ldr x17, [x16, #low]; add x16, x16, #low; [autia1716;] br x17 */
static bool search_arm64(struct search *search, const struct op_plt *plt)
{
	for (size_t at = 0; at + 16 <= plt->code.left; at += 4) {
		const size_t lead = at ? 4 : 0;
		struct op_cursor code =
			op_cursor_over(plt->code.at + at - lead, plt->code.left - at + lead);
		const uint32_t bti = lead && op_cursor_u32(&code) == ARM64_BTI ? 4 : 0;
		const uint32_t adrp = op_cursor_u32(&code);
		const uint32_t ldr = op_cursor_u32(&code);

		if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
			continue;
		op_cursor_u32(&code);
		const uint32_t signs = op_cursor_u32(&code) == 0xd503219f ? 4 : 0;
		const uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
		const uint64_t slot = ((plt->address + at) & ~UINT64_C(0xfff)) +
		                      (uint64_t)((int64_t)(int32_t)(pages << 11) * 2) +
		                      (uint64_t)(ldr >> 10 & 0xfff) * 8;

		if (!add_stub(search, plt->offset + at - bti, 16 + bti + signs, slot))
			return false;
	}
	return true;
}

bool op_stubs_find(struct op_stubs *stubs, const struct op_elf *image)
{
	const uint32_t machine = image->header.e_machine;
	struct search search = { image, op_symtab_find(image, true), .stubs = stubs };
	struct op_plt plt = { 0 };
	GElf_Shdr header;
	bool ok = true;

	if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64)
		return true;
	for (Elf_Scn *section = NULL; ok && (section = op_elf_next(image, section, &header));)
		if ((header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
		    header.sh_flags & SHF_ALLOC)
			ok = read_relocations(&search, &header);
	ok = ok && op_sort_by_key(search.slots.items, search.slots.count, sizeof(struct slot));
	while (ok && search.slots.count && op_plt_next(image, &plt))
		ok = machine == EM_AARCH64 ? search_arm64(&search, &plt)
		                           : search_x86(&search, &plt);
	free(search.slots.items);
	return ok;
}
