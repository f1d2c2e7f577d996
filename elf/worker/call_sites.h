/* Lists a file's calls, against which the daemon checks return addresses that it is unsure of. */
#pragma once

#include "elf/worker/x86_frames.h"

/* Sorted. Start from { 0 }, and free `items`. */
struct op_call_list {
	struct op_call_site *items;
	size_t count;
	size_t capacity;
};

/* Whether the search, which reads all of the code, is better left until a stack needs it. */
bool op_call_sites_can_wait(const struct op_elf *image, const struct op_x86_frames *derived);

/* Finds none but for x86-64 and arm64. Returns false when out of memory. */
bool op_call_sites_find(struct op_call_list *calls, const struct op_elf *image,
                        const struct op_eh_frame *frames, const struct op_x86_frames *derived);
