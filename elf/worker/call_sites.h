/* Lists a file's calls, against which the daemon checks return addresses that it is unsure of. */
#pragma once

#include "elf/worker/x86_frames.h"

/* Sorted. Start from { 0 }, and free `items`. */
struct op_call_list {
	struct op_call_site *items;
	size_t count;
	size_t capacity;
};

/* For x86-64. A file with much code gets no list. Returns false when out of memory. */
bool op_call_sites_find(struct op_call_list *calls, const struct op_elf *image,
                        const struct op_x86_frames *derived);
