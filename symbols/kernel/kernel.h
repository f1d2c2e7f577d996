/* Names of kernel code. Any thread may use these. */
#pragma once

#include "symbols/internal.h"

/* The running kernel. Nothing is read until it is needed. NULL when out of memory. */
struct op_kernel *op_kernel_new(void);
void op_kernel_free(struct op_kernel *kernel);
/* Leaves /proc/kallsyms as the only source, as it is without privileges. */
void op_kernel_forgo_queries(struct op_kernel *kernel);

/* The kernel of one run: ours, or that of a recording. */
struct op_kernel_view;

/* A view of ours. NULL when out of memory. */
struct op_kernel_view *op_kernel_view_new(struct op_symbolizer *symbolizer);
/* A view of a recording's, from its OP_SIDEBAND_KERNEL_MAP. */
struct op_kernel_view *op_kernel_view_recorded(struct op_symbolizer *symbolizer,
                                               const struct op_sideband *sideband);
/* Takes NULL. */
void op_kernel_view_free(struct op_kernel_view *view);
struct op_build_id op_kernel_view_build_id(struct op_kernel_view *view);
struct op_kernel_text op_kernel_view_text(struct op_kernel_view *view);

/* Code that is older than the run has gone, so that the kernel can no longer name it. */
void op_kernel_view_retire(struct op_kernel_view *view, const struct op_sideband *sideband);

/* Names frames of the view's image. May take tens of milliseconds. Gives 0 or -ENOMEM. */
int op_kernel_name(struct op_kernel_view *view, const struct op_frame *frames, size_t count,
                   struct op_name *names, struct op_arena *strings);

struct op_range {
	uint64_t start;
	uint64_t end;
};

/* Where the lock functions lie; empty if unknown. False, without waiting, until a job has looked.
 */
bool op_kernel_lock_text(struct op_kernel_view *view, struct op_range *range);
