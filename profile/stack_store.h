/*
 * Each distinct context, frame, stack and layout, stored once and known by an id. A catalog only
 * grows, under a cap. The run's thread adds to it; any thread may look up an id that reached it
 * through a lock. Each interval between rotations has its own.
 */
#pragma once

#include "base/ref.h"
#include "symbols/image.h"

struct op_catalog;

/* `max_bytes` also covers the rows of the profiles that use it. NULL when out of memory. */
struct op_catalog *op_catalog_new(size_t max_bytes);
/* Its count of owners, which starts at one; and back. */
struct op_ref *op_catalog_ref(struct op_catalog *catalog);
struct op_catalog *op_catalog_of(struct op_ref *ref);
size_t op_catalog_bytes(const struct op_catalog *catalog);
size_t op_catalog_max_bytes(const struct op_catalog *catalog);

/* Takes from the cap, on behalf of a profile. False if there is not that much left. */
bool op_catalog_charge(struct op_catalog *catalog, size_t bytes);

enum {
	/* The context, frame and stack that read as [over limit] all have this id. */
	OP_OVER_LIMIT = 0,
	/* What an entry of an op_table costs at most, just after the table has grown. */
	OP_TABLE_ENTRY_BYTES = 22,
};

/* Who ran. */
struct op_context {
	const char *comm; /* the thread's */
	const char *process_comm;
	const char *cgroup;       /* NULL if unknown */
	struct op_image *program; /* NULL if there is none */
	uint32_t pid;
};

/*
 * These copy what they keep, and never fail. Past the cap or out of memory they give something
 * that reads as [over limit]; a stack keeps its leaf for as long as it can.
 */
uint32_t op_catalog_add_context(struct op_catalog *catalog, const struct op_context *context);
uint32_t op_catalog_add_frame(struct op_catalog *catalog, const struct op_frame *frame);
uint32_t op_catalog_add_stack(struct op_catalog *catalog, const struct op_trace *trace);
/* Where the trace's images lay in its process. Layout 0 is empty: the addresses are not known. */
uint32_t op_catalog_add_layout(struct op_catalog *catalog, const struct op_trace *trace);

struct op_stack {
	const uint32_t *frames; /* leaf first */
	uint32_t count;         /* at least 1 */
};

struct op_layout {
	const struct op_mapping *mappings;
	uint32_t count;
};

const struct op_context *op_catalog_context(const struct op_catalog *catalog, uint32_t id);
const struct op_frame *op_catalog_frame(const struct op_catalog *catalog, uint32_t id);
struct op_stack op_catalog_stack(const struct op_catalog *catalog, uint32_t id);
struct op_layout op_catalog_layout(const struct op_catalog *catalog, uint32_t id);
