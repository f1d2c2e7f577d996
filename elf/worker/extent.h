/* Where instructions lead, and so how far a function reaches whose symbol has no size. */
#pragma once

#include "elf/worker/elf_file.h"
#include "elf/worker/x86_decoder.h"

/* For x86 and arm64. Returns false if the first instruction of `code` cannot be decoded. */
bool op_decode_instruction(const struct op_elf *image, struct op_cursor code,
                           struct op_instruction *instruction);

/* Returns the target of a direct call at the file offset `at`, or 0 if there is none. */
uint64_t op_call_target(uint32_t machine, struct op_cursor code, uint64_t at);

/*
 * Returns the bytes from its entry, at a file offset, to the first return or jump that no branch
 * leads past; at most `max`. Returns 0 where instructions cannot be decoded.
 */
uint64_t op_function_extent(const struct op_elf *image, uint64_t offset, uint64_t max);
