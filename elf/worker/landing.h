/*
 * libgcc's unwinder reaches an exception's handler by writing the handler's registers over those
 * that it has saved, and returning. Its CFI does not tell, and leads to false callers meanwhile.
 */
#pragma once

#include "elf/worker/special_frames.h"

/* Adds that code, unsorted; it is found without symbols. Returns false when out of memory. */
bool op_landings_find(struct op_special_frames *special_frames, const struct op_elf *image,
                      const struct op_eh_frame *frames);
