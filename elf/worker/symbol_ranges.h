/* Turns symbols, stubs and unwind entries, which overlap and repeat, into one name an address. */
#pragma once

#include "elf/index_format.h"
#include "elf/worker/eh_frame.h"
#include "elf/worker/index_writer.h"
#include "elf/worker/symtab.h"

/* Start from { 0 }, and free `items`. */
struct op_range_list {
	struct op_named_range *items;
	size_t count;
	size_t capacity;
};

/* Both append the names that they use to `strings`, and are false when out of memory. */
bool op_ranges_of_functions(struct op_range_list *ranges, struct op_index_strings *strings,
                            const struct op_elf *image, const struct op_eh_frame *frames,
                            struct op_symbol_walk symbols);
bool op_ranges_of_objects(struct op_range_list *ranges, struct op_index_strings *strings,
                          const struct op_elf *image, struct op_symbol_walk symbols);
