/* Debug files from the servers in DEBUGINFOD_URLS, fetched by a process without privileges. */
#pragma once

#include "symbols/internal.h"

/* Never for a confined instance: its holder must not be able to make the host talk to anyone. */
bool op_debuginfod_is_enabled(const struct op_symbolizer *symbolizer);

/* A few downloads run at once, and hold up no other work. */
static inline uint64_t op_debuginfod_queue(uint64_t hash)
{
	return op_queue_key(OP_QUEUE_SYSTEM, 16 + hash % 4);
}

enum op_fetch {
	OP_FETCH_DOWNLOAD, /* may block for minutes */
	OP_FETCH_CACHED,   /* gives up after two seconds */
	OP_FETCH_FORGET,   /* takes a wrong file out of the cache */
};

/* Returns a descriptor of a regular file, which need not be the right one; or -errno. */
int op_debuginfod_fetch(const struct op_build_id *id, enum op_fetch how);
