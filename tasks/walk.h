/* The state of one sample while it is resolved. Private to this folder. */
#pragma once

#include "runtimes/jit/step.h"
#include "symbols/file_index.h"
#include "tasks/internal.h"

/* Samples wait this long for a job, counted from when it was queued. */
#define OP_JOB_WAIT_NS NS_PER_SEC
#define OP_INTERPRETER_WAIT_NS (5 * NS_PER_SEC)

struct walk {
	struct op_unwind_space space;
	struct op_tasks *tasks;
	const struct op_sample *sample;
	struct op_process *process; /* NULL if there is none */
	enum op_cause unknown;      /* why there is none */
	struct op_mapping perf_map;
	struct op_jit_walk jit;
	bool waiting; /* for something that would make the answer better */
};

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

static inline enum op_frame_type type_of(const struct walk *walk, const struct op_mapping *mapping)
{
	return mapping == &walk->perf_map ? OP_FRAME_TYPE_JIT : OP_FRAME_TYPE_NATIVE;
}

static inline struct op_frame frame_in(const struct walk *walk, const struct op_mapping *mapping,
                                       uint64_t address, enum op_frame_role role)
{
	return (struct op_frame){ mapping->image, address - mapping->start + mapping->offset, role,
		                  type_of(walk, mapping) };
}

/* `queued_at` is 0 if there is nothing to wait for. */
static inline bool op_walk_wait_for(struct walk *walk, uint64_t queued_at, uint64_t max_wait)
{
	const bool waiting = queued_at && op_now() - queued_at < max_wait;

	walk->waiting |= waiting;
	return waiting;
}

struct op_vma *op_walk_find_vma(struct walk *walk, uint64_t address);
/* The `find_calls` of a walk's space. */
struct op_unwind_target op_walk_find_calls(struct op_unwind_space *space,
                                           const struct op_mapping *mapping);
/* `pending` may be set only if the index is NULL. */
const struct op_index *op_walk_index_of(struct walk *walk, const struct op_image *image,
                                        enum op_index_kind kind, bool *pending);
