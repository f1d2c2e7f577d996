/* Lists a file's calls, against which the daemon checks return addresses that it is unsure of. */
#pragma once

#include "elf/worker/callee_extent.h"
#include "elf/worker/offset_list.h"

/* The parts of an op_call_table. Start as op_callees says. */
struct op_calls {
	struct op_callees callees;
	struct op_offset_list sites;
};

/* Whether the search, which reads all of the code, is better left until a stack needs it. */
bool op_call_sites_can_wait(const struct op_elf *image, const struct op_x86_frames *derived);

/* Finds none but for x86-64 and arm64. Returns false when out of memory. */
bool op_calls_find(struct op_calls *calls);
void op_calls_free(struct op_calls *calls);
