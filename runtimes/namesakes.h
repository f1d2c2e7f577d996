/*
 * The names that a source file gives to more than one function. An interpreter's memory does not
 * tell, and which of them a run meets is chance. So the file is read, on the work queue.
 */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "symbols/symbolizer.h"

struct op_name_hashes {
	OP_VECTOR(uint64_t) hashes; /* by op_hash_bytes */
};

/* Appends the name of each function that a text defines. Returns false when out of memory. */
typedef bool op_list_definitions_fn(uint32_t layout, struct op_cursor text,
                                    struct op_name_hashes *names);

/* Whose source file it is, and how to read it. */
struct op_source_origin {
	uint32_t pid;
	uint64_t time; /* at which that pid meant the process */
	uint32_t layout;
	op_list_definitions_fn *list_definitions;
};

struct op_namesakes;

enum {
	OP_NAMESAKES_BYTES = 1280, /* what one takes, beside its path */
};

/* Never waits. Returns NULL when out of memory. */
struct op_namesakes *op_namesakes_request(struct op_symbolizer *symbolizer, const char *path,
                                          const struct op_source_origin *origin);

/* These three take NULL. Any thread may call them, but a run's may not wait. */
void op_namesakes_wait(struct op_namesakes *namesakes, uint64_t deadline);
/* False unless the file has been read. */
bool op_namesakes_have(const struct op_namesakes *namesakes, uint64_t name_hash);
void op_namesakes_put(struct op_namesakes *namesakes);
