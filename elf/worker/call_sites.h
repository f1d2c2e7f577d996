/* Lists a file's calls, against which the daemon checks return addresses that it is unsure of. */
#pragma once

#include "elf/worker/index_writer.h"
#include "elf/worker/x86_frames.h"

/* Whether the search, which reads all of the code, is better left until a stack needs it. */
bool op_call_sites_can_wait(const struct op_elf *image, const struct op_x86_frames *derived);

/* Finds none but for x86-64 and arm64. Returns false when out of memory. */
bool op_call_sites_write(struct op_index_writer *writer, uint32_t *count,
                         const struct op_elf *image, const struct op_eh_frame *frames,
                         const struct op_x86_frames *derived);
