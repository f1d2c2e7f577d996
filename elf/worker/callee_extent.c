#include "elf/worker/callee_extent.h"

#include <dwarf.h>

#include "elf/worker/x86_usual.h"

enum {
	OPEN = 1, /* in place of an end: the callee may go anywhere */
	X86_CALL = 0xe8,
	ARM64_BODY_MAX = 64 * KIB, /* of a function that has no FDE */
	SCANS_MAX = 4,             /* times the file's size */
};

/* A guess by the frame pointer can pass over only a function that sets it, so no other is read. */
static bool sets_frame_pointer(const struct op_fde *fde)
{
	static const uint8_t cfa_in_rbp[] = { DW_CFA_def_cfa_register, OP_X86_RBP };

	return fde->program_size &&
	       memmem(fde->program, fde->program_size, cfa_in_rbp, sizeof(cfa_in_rbp));
}

static bool x86_stays_within(const struct op_elf *image, const struct op_fde *fde)
{
	/* The decoder is quicker if it may look past the end. */
	const struct op_cursor code =
		op_elf_bytes(image, fde->offset, image->size - MIN(fde->offset, image->size));
	const uint64_t size = fde->size;
	bool ended = false;

	for (uint64_t next = 0; next < size && size <= code.left;) {
		struct op_instruction instruction;

		if (!op_x86_decode_quickly(code.at + next, code.left - next, &instruction) ||
		    instruction.flow == OP_FLOW_INDIRECT_JUMP ||
		    (next += instruction.length) > size)
			return false;
		const bool calls = code.at[next - instruction.length] == X86_CALL;
		const bool jumps =
			instruction.flow == OP_FLOW_BRANCH || instruction.flow == OP_FLOW_JUMP;
		const uint64_t target = next + (uint64_t)instruction.displacement;

		/* A retpoline calls into its own middle, and returns to wherever it likes. */
		if ((jumps && target >= size) || (calls && target - 1 < size - 1))
			return false;
		ended = calls || instruction.flow == OP_FLOW_JUMP ||
		        instruction.flow == OP_FLOW_RETURN;
	}
	return ended;
}

static uint32_t add_callee(struct op_callees *callees, uint64_t first, uint64_t end)
{
	const size_t index = callees->found.count;

	if (end == OPEN || end > UINT32_MAX || index == OP_OFFSET_VALUES)
		return OP_CALLEE_UNKNOWN;
	if (OP_VECTOR_PUSH(&callees->found, (struct op_callee){ (uint32_t)first, (uint32_t)end }))
		return (uint32_t)index;
	callees->failed = true;
	return OP_CALLEE_UNKNOWN;
}

/* x86-64's functions are read in the order of the file, so that their pages can be released. */
void op_callees_prepare(struct op_callees *callees)
{
	const struct op_elf *image = callees->image;
	const size_t count = image->header.e_machine == EM_X86_64 ? callees->frames->fdes.count : 0;
	uint64_t released = 0;

	add_callee(callees, 0, 0);
	for (size_t i = 0; i < count; i++) {
		const struct op_fde *fde = &callees->frames->fdes.items[i];

		op_elf_advance(image, &released, fde->offset);
		if (!sets_frame_pointer(fde) || !x86_stays_within(image, fde))
			continue;
		const uint32_t index = add_callee(callees, fde->offset, fde->offset + fde->size);

		callees->failed |= index && !op_table_add(&callees->closed,
		                                          op_hash_mix(fde->offset, 0), index);
	}
}

void op_callees_free(struct op_callees *callees)
{
	free(callees->found.items);
	op_table_free(&callees->closed);
	op_map_free(&callees->others);
}

static struct op_instruction decode_arm64(uint32_t word)
{
	/* ret, retaa and retab */
	if (word == 0xd65f03c0 || (word & ~0x400U) == 0xd65f0bff)
		return (struct op_instruction){ 4, OP_FLOW_RETURN };
	if (word >> 25 == 0x6b && !op_arm64_is_indirect_call(word))
		return (struct op_instruction){ 4, OP_FLOW_INDIRECT_JUMP };
	if (word >> 26 == 0x05)
		return (struct op_instruction){ 4, OP_FLOW_JUMP,
			                        op_arm64_distance(word, 0, 26) - 4 };
	/* b.cond; cbz and cbnz; tbz and tbnz */
	const unsigned bits = word >> 24 == 0x54 || (word >> 25 & 0x3f) == 0x1a ? 19
	                      : (word >> 25 & 0x3f) == 0x1b                     ? 14
	                                                                        : 0;

	return bits ? (struct op_instruction){ 4, OP_FLOW_BRANCH,
		                               op_arm64_distance(word, 5, bits) - 4 }
	            : (struct op_instruction){ 4, OP_FLOW_NEXT };
}

/* Without an FDE, a function ends at the first return or jump that no branch has gone past. */
static uint64_t arm64_end(struct op_callees *callees, uint64_t target)
{
	const struct op_fde *fde = op_eh_frame_from(callees->frames, target);
	const bool described = fde && fde->offset == target;
	const uint64_t limit = fde ? fde->offset : callees->image->size;

	if (limit < target || callees->scanned > (uint64_t)callees->image->size * SCANS_MAX ||
	    (described && callees->frames->cies.items[fde->cie].go))
		return OPEN;
	const uint64_t size = described ? fde->size : MIN(limit - target, ARM64_BODY_MAX);
	struct op_cursor code = op_elf_bytes(callees->image, target, size);

	for (uint64_t furthest = described ? size - 4 : 0; code.left >= 4; callees->scanned += 4) {
		const uint32_t word = op_cursor_u32(&code);
		const struct op_instruction instruction = decode_arm64(word);
		const uint64_t next = size - code.left;

		if (instruction.flow == OP_FLOW_BRANCH || instruction.flow == OP_FLOW_JUMP)
			furthest = MAX(furthest, next + (uint64_t)instruction.displacement);
		if (instruction.flow == OP_FLOW_INDIRECT_JUMP || furthest >= size)
			return OPEN;
		if (next > furthest &&
		    (instruction.flow == OP_FLOW_JUMP || instruction.flow == OP_FLOW_RETURN ||
		     (described && op_arm64_is_direct_call(word))))
			return target + next;
	}
	return OPEN;
}

uint32_t op_callee_at(struct op_callees *callees, uint64_t target)
{
	struct op_probe probe = op_table_probe(&callees->closed, op_hash_mix(target, 0));
	const struct op_x86_frames *derived = callees->derived;
	uint32_t index;

	while ((index = op_table_next(&callees->closed, &probe)))
		if (callees->found.items[index].first == target)
			return index;
	const uintptr_t known = (uintptr_t)op_map_get(&callees->others, target);

	if (known)
		return (uint32_t)known - 1;
	const uint32_t step = op_x86_listing_find(&derived->listing, target);

	if (callees->image->header.e_machine != EM_X86_64)
		index = add_callee(callees, target, arm64_end(callees, target));
	else if (step != OP_X86_ELSEWHERE && derived->facts[step].end)
		index = add_callee(callees, derived->facts[step].first, derived->facts[step].end);
	else
		return OP_CALLEE_UNKNOWN;
	callees->failed |= !op_map_put(&callees->others, target, (void *)(uintptr_t)(index + 1));
	return index;
}
