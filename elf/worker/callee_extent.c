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

void op_callees_prepare(struct op_callees *callees)
{
	const struct op_elf *image = callees->image;
	uint64_t released = 0;

	for (size_t i = 0; image->header.e_machine == EM_X86_64 && i < callees->frames->fdes.count;
	     i++) {
		const struct op_fde *fde = &callees->frames->fdes.items[i];

		op_elf_advance(image, &released, fde->offset);
		if (sets_frame_pointer(fde) && x86_stays_within(image, fde))
			callees->failed |= !op_table_add(
				&callees->closed, op_hash_mix(fde->offset, 0), (uint32_t)i + 1);
	}
}

void op_callees_free(struct op_callees *callees)
{
	op_table_free(&callees->closed);
	op_map_free(&callees->ends);
}

static uint64_t x86_end(const struct op_callees *callees, uint64_t target)
{
	struct op_probe probe = op_table_probe(&callees->closed, op_hash_mix(target, 0));

	for (uint32_t id; (id = op_table_next(&callees->closed, &probe));)
		if (callees->frames->fdes.items[id - 1].offset == target)
			return target + callees->frames->fdes.items[id - 1].size;
	return OPEN;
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

static uint64_t recall_arm64_end(struct op_callees *callees, uint64_t target)
{
	uintptr_t end = (uintptr_t)op_map_get(&callees->ends, target);

	if (!end) {
		end = (uintptr_t)arm64_end(callees, target);
		callees->failed |= !op_map_put(&callees->ends, target, (void *)end);
	}
	return end;
}

void op_callee_extent(struct op_callees *callees, uint64_t target, struct op_call_site *call)
{
	const uint64_t end = callees->image->header.e_machine == EM_X86_64
	                             ? x86_end(callees, target)
	                             : recall_arm64_end(callees, target);
	const uint32_t step = end == OPEN ? op_x86_listing_find(&callees->derived->listing, target)
	                                  : OP_X86_ELSEWHERE;

	if (step != OP_X86_ELSEWHERE) {
		call->first = callees->derived->facts[step].first;
		call->end = callees->derived->facts[step].end;
	} else if (end != OPEN && end <= UINT32_MAX) {
		call->first = (uint32_t)target;
		call->end = (uint32_t)end;
	}
}
