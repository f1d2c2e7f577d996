/* How far a function reaches whose symbol has no size. */
#pragma once

#include "elf/worker/elf_file.h"

/*
 * Returns the bytes from its entry, at a file offset, to the first return or jump that no branch
 * leads past; at most `max`. Returns 0 where instructions cannot be decoded.
 */
uint64_t op_function_extent(const struct op_elf *image, uint64_t offset, uint64_t max);
