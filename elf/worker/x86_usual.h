/* The fast path of op_x86_decode, for the instructions of which 64-bit code is nearly all made. */
#pragma once

#include "elf/worker/x86_decoder.h"

/* Returns false unless the instruction is a usual one, and is not at the very end of the code. */
bool op_x86_decode_usual(const uint8_t *code, size_t size, struct op_instruction *instruction);

/* As op_x86_decode, for a loop over much 64-bit code. Returns false where that fails. */
static inline bool op_x86_decode_quickly(const uint8_t *code, size_t size,
                                         struct op_instruction *instruction)
{
	return op_x86_decode_usual(code, size, instruction) ||
	       op_x86_decode(op_cursor_over(code, size), true, instruction) == 0;
}
