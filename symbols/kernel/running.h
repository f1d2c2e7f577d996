/*
 * The running kernel's symbols, which all runs share. Any thread but a run's may ask: a lock is
 * held while files are read.
 */
#pragma once

#include "symbols/internal.h"
#include "symbols/kernel/bpf_lookup.h"

struct op_range {
	uint64_t start;
	uint64_t end;
};

/* Returns the address by which a frame is named. */
static inline uint64_t op_kernel_address(const struct op_frame *frame)
{
	return frame->offset - (frame->role == OP_FRAME_RETURN);
}

/* Nothing is read until it is needed. NULL when out of memory. */
struct op_kernel *op_kernel_new(void);
void op_kernel_free(struct op_kernel *kernel);
/* Leaves /proc/kallsyms as the only source, as it is without privileges. */
void op_kernel_forgo_queries(struct op_kernel *kernel);
/* Before any other use: takes /proc and /sys from below this folder, whose name must last. */
void op_kernel_set_root(struct op_kernel *kernel, const char *root);
/* Opens a path in /proc or /sys. Returns the descriptor or -errno. A run's thread may call it. */
int op_kernel_open(const struct op_kernel *kernel, const char *path, int flags);

/*
 * Returns the name of the function that is at an address now, or NULL. It lies in `last`, which
 * starts from { 0 } and caches the previous answer. What was read of modules before `fresh_since`
 * is not used.
 */
const char *op_kernel_name(struct op_kernel *kernel, uint64_t address, uint64_t fresh_since,
                           struct op_kernel_function *last);
enum op_cause op_kernel_why_unnamed(struct op_kernel *kernel);
/* Returns the code of the kernel proper; empty if its addresses are hidden. */
struct op_range op_kernel_proper(struct op_kernel *kernel);
struct op_build_id op_kernel_build_id(struct op_kernel *kernel);

struct op_kernel_locks {
	struct op_range text; /* of the lock functions; empty if it is not known */
	uint64_t kernel_start;
	struct op_build_id id;
};

/* For a run's thread. Returns false at once until a job has looked. */
bool op_kernel_find_locks(struct op_symbolizer *symbolizer, struct op_kernel_locks *locks);
