/* The image of a run's kernel. Any thread may use these. */
#pragma once

#include "symbols/kernel/modules.h"

/*
 * These return the image of one run's kernel, or NULL when out of memory: the running kernel, or a
 * recording's, from its OP_SIDEBAND_KERNEL_MAP. Symbolizing may take tens of milliseconds.
 */
struct op_image *op_kernel_image_new(struct op_symbolizer *symbolizer);
struct op_image *op_kernel_image_recorded(struct op_symbolizer *symbolizer,
                                          const struct op_sideband *sideband);

/* Keeps the name of code that was loaded before the run and is now unloaded. */
void op_kernel_image_retire(struct op_image *image, const struct op_sideband *sideband);

/* Returns NULL for a recording, and for a kernel that loads no modules. */
struct op_modules *op_kernel_image_modules(const struct op_image *image);

/* Finds the lock functions; empty if unknown. Returns false at once until a job has looked. */
bool op_kernel_lock_text(struct op_image *image, struct op_range *range);
