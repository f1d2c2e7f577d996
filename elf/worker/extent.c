#include "elf/worker/extent.h"

enum {
	EXTENT_MAX = 1 << 16,
	X86_CALL = 0xe8,
	ARM64_BL = 0x25,
};

/* Returns a signed field of an arm64 branch as bytes from the instruction's end. */
static int64_t displacement(uint32_t word, int lowest, int bits)
{
	return (int64_t)((int32_t)(word << (32 - lowest - bits)) >> (32 - bits)) * 4 - 4;
}

static bool decode_arm64(struct op_cursor code, struct op_instruction *instruction)
{
	const uint32_t word = op_cursor_u32(&code);

	*instruction = (struct op_instruction){ 4, OP_FLOW_NEXT };
	if ((word & 0xfc000000) == 0x14000000) /* b */
		*instruction =
			(struct op_instruction){ 4, OP_FLOW_JUMP, displacement(word, 0, 26) };
	else if ((word & 0xff000000) == 0x54000000 ||
	         (word & 0x7e000000) == 0x34000000) /* b.cc, cbz */
		*instruction =
			(struct op_instruction){ 4, OP_FLOW_BRANCH, displacement(word, 5, 19) };
	else if ((word & 0x7e000000) == 0x36000000) /* tbz */
		*instruction =
			(struct op_instruction){ 4, OP_FLOW_BRANCH, displacement(word, 5, 14) };
	else if ((word & 0xfe200000) == 0xd6000000) /* br, ret */
		instruction->flow = OP_FLOW_RETURN;
	return !code.failed;
}

bool op_decode_instruction(const struct op_elf *image, struct op_cursor code,
                           struct op_instruction *instruction)
{
	const uint16_t machine = image->header.e_machine;

	if (machine == EM_AARCH64)
		return decode_arm64(code, instruction);
	return (machine == EM_X86_64 || machine == EM_386) &&
	       op_x86_decode(code, machine == EM_X86_64, instruction) == 0;
}

uint64_t op_call_target(uint32_t machine, struct op_cursor code, uint64_t at)
{
	if (machine == EM_AARCH64) {
		const uint32_t instruction = op_cursor_u32(&code);

		return instruction >> 26 == ARM64_BL
		               ? at + 4 + (uint64_t)displacement(instruction, 0, 26)
		               : 0;
	}
	return op_cursor_u8(&code) == X86_CALL ? at + 5 + (uint64_t)(int32_t)op_cursor_u32(&code)
	                                       : 0;
}

uint64_t op_function_extent(const struct op_elf *image, uint64_t offset, uint64_t max)
{
	struct op_cursor code =
		op_elf_bytes(image, offset, MIN(MIN(max, EXTENT_MAX), image->size - offset));
	const int64_t size = (int64_t)code.left;
	struct op_instruction instruction;
	int64_t furthest = 0;
	int64_t at = 0;

	while (code.left && op_decode_instruction(image, code, &instruction)) {
		const int64_t target = (at += instruction.length) + instruction.displacement;

		op_cursor_take(&code, instruction.length);
		/* A jump may be a tail call of the next function, so only branches are followed. */
		if (instruction.flow == OP_FLOW_BRANCH && target < size)
			furthest = MAX(furthest, target);
		if (instruction.flow != OP_FLOW_NEXT && instruction.flow != OP_FLOW_BRANCH &&
		    at > furthest)
			return (uint64_t)at;
	}
	return code.left || size == EXTENT_MAX ? 0 : (uint64_t)at;
}
