/*
 * Finds the functions of x86-64 code that has neither symbols nor unwind entries, as stripped musl.
 */
#pragma once

#include "elf/worker/symbol_ranges.h"
#include "elf/worker/x86_frames.h"

/* Adds a range with no name for each that starts outside `ranges`. False when out of memory. */
bool op_x86_functions_add(struct op_range_list *ranges, const struct op_x86_frames *derived);
