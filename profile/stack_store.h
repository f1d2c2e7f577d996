/*
 * Each distinct task, frame, stack and mapping set, stored once and known by an id. A store only
 * grows, under a cap. The run's thread adds to it; any thread may look up an id that reached it
 * through a lock. Each interval between rotations has its own.
 */
#pragma once

#include "base/ref.h"
#include "symbols/image.h"
#include "symbols/invocation.h"

struct op_stack_store;

/* `max_bytes` also covers the entries of the profiles that use it. NULL when out of memory. */
struct op_stack_store *op_stack_store_new(size_t max_bytes);
/* Convert between a store and its reference count, which starts at one. */
struct op_ref *op_stack_store_ref(struct op_stack_store *store);
struct op_stack_store *op_stack_store_of(struct op_ref *ref);
size_t op_stack_store_bytes(const struct op_stack_store *store);
size_t op_stack_store_max_bytes(const struct op_stack_store *store);

/* Charges a profile's memory to the cap. Returns false if there is not that much left. */
bool op_stack_store_charge(struct op_stack_store *store, size_t bytes);

enum {
	/* The task, frame and stack that read as [over limit] all have this id. */
	OP_OVER_LIMIT = 0,
	/* What an entry of an op_table costs at most, just after the table has grown. */
	OP_TABLE_ENTRY_BYTES = 22,
};

/* The task that a sample was taken in. */
struct op_task_info {
	const char *comm; /* the thread's */
	const char *process_comm;
	const char *cgroup;   /* NULL if unknown */
	struct op_image *exe; /* NULL if there is none */
	uint32_t pid;
	const char *fields; /* a tracepoint's, as labels (base/trace_fields.h); or NULL */
	struct op_invocation *invocation; /* NULL if there is none, or was no room for it */
};

/*
 * These copy what they keep, and never fail. Past the cap or out of memory they return an id
 * that reads as [over limit]; a stack keeps its leaf for as long as it can.
 */
uint32_t op_stack_store_add_task_info(struct op_stack_store *store,
                                      const struct op_task_info *task_info);
/* The same for a task with fields, which are added only while the store is within `limit`. */
uint32_t op_stack_store_add_fields(struct op_stack_store *store,
                                   const struct op_task_info *task_info, size_t limit);
uint32_t op_stack_store_add_frame(struct op_stack_store *store, const struct op_frame *frame);
uint32_t op_stack_store_add_stack(struct op_stack_store *store, const struct op_stack_trace *trace);
/* Where the trace's images lay in its process. Set 0 is empty: the addresses are not known. */
uint32_t op_stack_store_add_mapping_set(struct op_stack_store *store,
                                        const struct op_stack_trace *trace);

struct op_stack {
	const uint32_t *frames; /* leaf first */
	uint32_t count;         /* at least 1 */
};

struct op_mapping_set {
	const struct op_mapping *mappings;
	uint32_t count;
};

const struct op_task_info *op_stack_store_task_info(const struct op_stack_store *store,
                                                    uint32_t id);
const struct op_frame *op_stack_store_frame(const struct op_stack_store *store, uint32_t id);
struct op_stack op_stack_store_stack(const struct op_stack_store *store, uint32_t id);
struct op_mapping_set op_stack_store_mapping_set(const struct op_stack_store *store, uint32_t id);
