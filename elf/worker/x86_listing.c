#include "elf/worker/x86_listing.h"

#include "base/sort.h"
#include "elf/worker/x86_decoder.h"

/* Samples wait while a file is decoded, and each MiB takes some 60 ms and 12 MB. */
#define GAP_MAX MIB
#define DECODED_MAX (2 * MIB)
#define IN_FULL_MAX (16 * MIB)
/* Only a file up to this size is searched for the functions in its gaps. */
#define SEARCHED_MAX (4 * MIB)

enum {
	PROLOGUE_STEPS = 4,
	DIRECT_CALL = 0xe8,
	STRETCH_BYTES = 512,
};

typedef OP_VECTOR(uint64_t) offset_list;

static bool is_stubs(const char *section)
{
	return op_starts_with(section, ".plt") || !strcmp(section, ".iplt") ||
	       !strcmp(section, ".init") || !strcmp(section, ".fini");
}

/* Most gaps only align the next function, and reading them would bring in all of the code. */
static bool is_padding(const struct op_elf *image, uint64_t offset, uint64_t end)
{
	if (end - offset >= 16 || end % 16)
		return false;
	if (image->size > 4 * MIB || image->header.e_machine != EM_X86_64)
		return true;
	struct op_cursor code = op_elf_bytes(image, offset, end - offset);
	const uint8_t first = op_cursor_u8(&code);
	const uint8_t second = op_cursor_u8(&code);

	return !first || first == 0x90 || first == 0xcc || first == 0x66 ||
	       (first == 0x0f && second == 0x1f);
}

static bool add_gap(struct op_gaps *gaps, const struct op_elf *image, uint64_t offset, uint64_t end)
{
	if (offset >= end || is_padding(image, offset, end))
		return true;
	gaps->bytes += end - offset;
	return OP_VECTOR_PUSH(gaps, (struct op_gap){ offset, end });
}

bool op_gaps_find(struct op_gaps *gaps, const struct op_elf *image,
                  const struct op_eh_frame *frames)
{
	const struct op_fde *const last =
		frames->fdes.count ? &frames->fdes.items[frames->fdes.count - 1] : NULL;
	uint64_t at = 0;
	GElf_Shdr header;

	/* Linkers list sections in the order of the file; one that goes back is skipped. */
	for (Elf_Scn *section = NULL; (section = op_elf_next(image, section, &header));) {
		if (header.sh_type != SHT_PROGBITS || !(header.sh_flags & SHF_EXECINSTR) ||
		    header.sh_offset < at ||
		    op_elf_bytes(image, header.sh_offset, header.sh_size).failed ||
		    is_stubs(op_elf_section_name(image, &header)))
			continue;
		const uint64_t end = MIN(header.sh_offset + header.sh_size, UINT32_MAX);

		at = header.sh_offset;
		for (const struct op_fde *fde = op_eh_frame_from(frames, at);
		     fde && fde->offset < end; fde = fde == last ? NULL : fde + 1) {
			if (!add_gap(gaps, image, at, fde->offset))
				return false;
			at = fde->offset + fde->size;
		}
		if (!add_gap(gaps, image, at, end))
			return false;
		at = MAX(at, end);
	}
	return true;
}

bool op_gaps_are_large(const struct op_gaps *gaps)
{
	for (size_t i = 0; i < gaps->count; i++)
		if (gaps->items[i].end - gaps->items[i].offset > GAP_MAX)
			return true;
	return gaps->bytes > DECODED_MAX;
}

uint32_t op_x86_listing_find(const struct op_x86_listing *listing, uint64_t offset)
{
	size_t index = 0;

	if (!listing->count || offset < listing->items->offset ||
	    offset > listing->items[listing->count - 1].offset)
		return OP_X86_ELSEWHERE;
	for (size_t left = listing->count; left > 1; left -= left / 2)
		index += listing->items[index + left / 2].offset <= offset ? left / 2 : 0;
	return listing->items[index].offset == offset ? (uint32_t)index : OP_X86_ELSEWHERE;
}

static int compare_gap(const void *key, const void *item)
{
	const uint64_t offset = *(const uint64_t *)key;
	const struct op_gap *gap = item;

	return (offset >= gap->end) - (offset < gap->offset);
}

/* A function's cold part has a symbol too, but is jumped to, with the frame in place. */
static bool list_entries(offset_list *entries, const struct op_elf *image,
                         const struct op_gaps *gaps, struct op_symbol_walk *symbols)
{
	struct op_symbol symbol;
	uint64_t offset;

	while (gaps->count && (gaps->bytes > OP_GAP_BYTES_USUAL || image->size <= SEARCHED_MAX) &&
	       op_symbol_walk_next(symbols, &symbol))
		if ((op_symbol_is_function(&symbol) ||
		     (symbol.type == STT_NOTYPE && symbol.binding != STB_LOCAL)) &&
		    op_elf_code_offset(image, symbol.address, &offset) &&
		    bsearch(&offset, gaps->items, gaps->count, sizeof(*gaps->items), compare_gap) &&
		    !strstr(symbol.name, ".cold") && !OP_VECTOR_PUSH(entries, offset))
			return false;
	return op_sort_by_key(entries->items, entries->count, sizeof(*entries->items));
}

/* Decodes up to the next known entry, so that data among the code misleads no further than that. */
static bool decode(struct op_x86_listing *listing, const struct op_elf *image, uint64_t offset,
                   uint64_t end, uint8_t marks)
{
	struct op_cursor code = op_elf_bytes(image, offset, end - offset);

	for (bool between = true; code.left; marks = 0) {
		struct op_x86_step step = { (uint32_t)(end - code.left),
			                    OP_X86_ELSEWHERE,
			                    { .action = OP_X86_PADDING },
			                    marks };

		while (between && step.effect.length < MIN(code.left, UINT8_MAX) &&
		       !code.at[step.effect.length])
			step.effect.length++;
		if (!step.effect.length && !op_x86_decode_effect(code, &step.effect))
			return true;
		if (!OP_VECTOR_PUSH(listing, step))
			return false;
		op_cursor_take(&code, step.effect.length);
		between = step.effect.action >= OP_X86_JUMP ||
		          (between && step.effect.action == OP_X86_PADDING);
	}
	return true;
}

static bool decode_gaps(struct op_x86_listing *listing, const struct op_elf *image,
                        const struct op_gaps *gaps, const offset_list *entries)
{
	uint64_t budget = gaps->in_full ? IN_FULL_MAX : DECODED_MAX;
	uint64_t released = 0;
	size_t next = 0;

	for (size_t i = 0; i < gaps->count; i++) {
		const struct op_gap *gap = &gaps->items[i];

		if (gap->end - gap->offset > (gaps->in_full ? budget : MIN(GAP_MAX, budget)))
			continue;
		budget -= gap->end - gap->offset;
		op_elf_advance(image, &released, gap->offset);
		for (uint64_t at = gap->offset, end; at < gap->end; at = end) {
			while (next < entries->count && entries->items[next] <= at)
				next++;
			end = next < entries->count ? MIN(entries->items[next], gap->end)
			                            : gap->end;
			if (!decode(listing, image, at, end,
			            next && entries->items[next - 1] == at ? OP_X86_ENTRY : 0))
				return false;
		}
	}
	for (size_t i = 0; i < listing->count; i++) {
		struct op_x86_step *step = &listing->items[i];

		if (i + 1 == listing->count || step[1].offset != step->offset + step->effect.length)
			step->marks |= OP_X86_LAST;
	}
	return true;
}

static void mark(struct op_x86_listing *listing, uint32_t index, uint8_t marks)
{
	if (index < listing->count &&
	    (marks != OP_X86_LIKELY || op_x86_starts_block(listing, index)))
		listing->items[index].marks |= marks;
}

static bool sets_up_frame(const struct op_x86_listing *listing, size_t index)
{
	const struct op_x86_step *steps = listing->items;

	index += steps[index].effect.action == OP_X86_LANDING && index + 1 < listing->count;
	if (steps[index].effect.action != OP_X86_PUSH || steps[index].effect.reg != OP_X86_RBP)
		return false;
	for (size_t i = index + 1; i < MIN(index + 1 + PROLOGUE_STEPS, listing->count); i++)
		if (steps[i].effect.action == OP_X86_MOVE && steps[i].effect.reg == OP_X86_RBP)
			return steps[i].effect.base == OP_X86_RSP;
	return false;
}

static bool starts_function(const struct op_elf *image, const struct op_eh_frame *frames,
                            uint64_t offset)
{
	const struct op_fde *fde = op_eh_frame_from(frames, offset);
	struct op_cursor code = op_elf_bytes(image, offset, 2);

	if (fde && fde->offset == offset)
		return true;
	const uint16_t first = op_cursor_u16(&code);

	/* A PLT's stub starts with a jump through the GOT, or with endbr64. */
	return first == 0x25ff || first == 0x0ff3;
}

static uint64_t target_of(const struct op_x86_step *step)
{
	return (uint64_t)step->offset + step->effect.length + (uint64_t)step->effect.value;
}

static void link_step(struct op_x86_listing *listing, const struct op_elf *image,
                      const struct op_eh_frame *frames, uint32_t index)
{
	struct op_x86_step *step = &listing->items[index];
	const enum op_x86_action action = step->effect.action;
	uint64_t target = target_of(step);

	if (action == OP_X86_CONSTANT && image->header.e_type == ET_EXEC &&
	    op_elf_code_offset(image, (uint32_t)step->effect.value, &target))
		mark(listing, op_x86_listing_find(listing, target), OP_X86_LIKELY);
	if (sets_up_frame(listing, index))
		mark(listing, index, OP_X86_LIKELY);
	if (action < OP_X86_ADDRESS || action > OP_X86_JUMP)
		return;
	step->target = op_x86_listing_find(listing, target);
	if (action == OP_X86_ADDRESS || action == OP_X86_CALL)
		mark(listing, step->target, action == OP_X86_CALL ? OP_X86_ENTRY : OP_X86_LIKELY);
	else if (step->target == OP_X86_ELSEWHERE && starts_function(image, frames, target))
		step->target = OP_X86_FUNCTION;
}

/* Marks what described code calls. Bytes that only look like a call hardly ever hit a block. */
static void mark_callees(struct op_x86_listing *listing, const struct op_elf *image,
                         const struct op_fde *fde, const bool *is_listed)
{
	struct op_cursor code = op_elf_bytes(image, fde->offset, fde->size);

	for (const uint8_t *call; code.left && (call = memchr(code.at, DIRECT_CALL, code.left));) {
		op_cursor_take(&code, (size_t)(call - code.at) + 1);
		struct op_cursor operand = code;
		const int32_t distance = (int32_t)op_cursor_u32(&operand);
		const uint64_t target = fde->offset + fde->size - operand.left + (uint64_t)distance;

		if (operand.failed || target >= SEARCHED_MAX || !is_listed[target / STRETCH_BYTES])
			continue;
		const uint32_t callee = op_x86_listing_find(listing, target);

		if (callee != OP_X86_ELSEWHERE && op_x86_starts_block(listing, callee))
			mark(listing, callee, OP_X86_ENTRY);
	}
}

static void mark_all_callees(struct op_x86_listing *listing, const struct op_elf *image,
                             const struct op_eh_frame *frames)
{
	/* By stretch. Nearly all calls lead to described code, and this spares them a search. */
	bool is_listed[SEARCHED_MAX / STRETCH_BYTES] = { false };

	if (image->size > SEARCHED_MAX)
		return;
	for (size_t i = 0; i < listing->count; i++)
		is_listed[listing->items[i].offset / STRETCH_BYTES] = true;
	for (size_t i = 0; i < frames->fdes.count; i++)
		mark_callees(listing, image, &frames->fdes.items[i], is_listed);
}

static int compare_offsets(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left;
	const uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* A function that is called last in another, even once, is taken never to return. */
static bool mark_no_returns(struct op_x86_listing *listing)
{
	offset_list callees = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < listing->count; i++) {
		const struct op_x86_step *step = &listing->items[i];

		if (step->effect.action != OP_X86_CALL || !op_x86_falls_through(step))
			continue;
		const struct op_x86_step *next =
			&listing->items[op_x86_skip_padding(listing, i + 1)];

		if (next->marks & OP_X86_ENTRY ||
		    (next->marks & OP_X86_LIKELY && next->offset % 16 == 0))
			ok = OP_VECTOR_PUSH(&callees, target_of(step));
	}
	ok = ok && op_sort_by_key(callees.items, callees.count, sizeof(*callees.items));
	for (size_t i = 0; ok && callees.count && i < listing->count; i++)
		if (listing->items[i].effect.action == OP_X86_CALL &&
		    bsearch(&(uint64_t){ target_of(&listing->items[i]) }, callees.items,
		            callees.count, sizeof(*callees.items), compare_offsets))
			listing->items[i].marks |= OP_X86_NO_RETURN;
	free(callees.items);
	return ok;
}

bool op_x86_listing_make(struct op_x86_listing *listing, const struct op_elf *image,
                         const struct op_eh_frame *frames, const struct op_gaps *gaps,
                         struct op_symbol_walk symbols)
{
	offset_list entries = { 0 };
	const bool ok = list_entries(&entries, image, gaps, &symbols) &&
	                decode_gaps(listing, image, gaps, &entries);
	uint64_t start;

	free(entries.items);
	for (uint32_t i = 0; ok && i < listing->count; i++)
		link_step(listing, image, frames, i);
	if (listing->count && gaps->bytes > OP_GAP_BYTES_USUAL)
		mark_all_callees(listing, image, frames);
	if (image->header.e_entry && op_elf_has_entry_point(image) &&
	    op_elf_code_offset(image, image->header.e_entry, &start))
		mark(listing, op_x86_listing_find(listing, start), OP_X86_START | OP_X86_ENTRY);
	return ok && mark_no_returns(listing);
}
