/*
 * Keeps the names of modules' code as they were when it was sampled. The kernel soon puts another
 * module where one was, and no record tells of that. So a frame outside the kernel proper gets a
 * generation, which rises whenever the list of modules changes, and a job names it at once.
 */
#pragma once

#include "symbols/kernel/running.h"

struct op_modules;

/* Leaves NULL if the kernel loads no modules. `image` is to own it. Returns 0 or -ENOMEM. */
int op_modules_new(struct op_modules **result, struct op_image *image);
void op_modules_free(struct op_modules *modules);

/*
 * For the run's thread. Dates the frames of a sample that may be a module's, and returns whether it
 * has any. Sets `queued_at` if the job that was queued then may give them a better date.
 */
bool op_modules_date(struct op_modules *modules, uint64_t time, struct op_stack_trace *trace,
                     uint64_t *queued_at);

/*
 * These two are for a dated frame, and for any other thread. They return NULL if they cannot tell.
 */

/* Returns the name that the job found, which lives as long as the image. */
const char *op_modules_kept_name(struct op_modules *modules, const struct op_frame *frame);
/* As op_kernel_name, if the frame's code is sure to be still there. */
const char *op_modules_name_now(struct op_modules *modules, const struct op_frame *frame,
                                struct op_kernel_function *last);
