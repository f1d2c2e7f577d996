/* Names of kernel code. Any thread may use these. */
#pragma once

#include "symbols/internal.h"

/* The running kernel. Nothing is read until it is needed. NULL when out of memory. */
struct op_kernel *op_kernel_new(void);
void op_kernel_free(struct op_kernel *kernel);
/* Leaves /proc/kallsyms as the only source, as it is without privileges. */
void op_kernel_forgo_queries(struct op_kernel *kernel);

/*
 * These return the image of one run's kernel, or NULL when out of memory: the running kernel, or a
 * recording's, from its OP_SIDEBAND_KERNEL_MAP. Symbolizing may take tens of milliseconds.
 */
struct op_image *op_kernel_image_new(struct op_symbolizer *symbolizer);
struct op_image *op_kernel_image_recorded(struct op_symbolizer *symbolizer,
                                          const struct op_sideband *sideband);

/* Keeps the name of code that was loaded before the run and is now unloaded. */
void op_kernel_image_retire(struct op_image *image, const struct op_sideband *sideband);

struct op_range {
	uint64_t start;
	uint64_t end;
};

/* Finds the lock functions; empty if unknown. Returns false at once until a job has looked. */
bool op_kernel_lock_text(struct op_image *image, struct op_range *range);
