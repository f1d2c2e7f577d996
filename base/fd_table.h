/*
 * A further descriptor table, held by a thread of its own. RLIMIT_NOFILE bounds each table, not the
 * process, so this is how a daemon that cannot raise the limit holds more descriptors than that.
 */
#pragma once

#include "base/error.h"

struct op_fd_table;

/* The new table holds only the descriptors in `shared`, under the same numbers. */
int op_fd_table_new(struct op_fd_table **table, const int *shared, size_t count,
                    struct op_error *err);
/*
 * Runs `work` with the table's descriptors, and waits for it. NULL means the caller's own table.
 * Only one thread may call this, and `work` must not.
 */
void op_fd_table_call(struct op_fd_table *table, void (*work)(void *), void *argument);
/* Frees the table; its remaining descriptors are closed asynchronously. Accepts NULL. */
void op_fd_table_free(struct op_fd_table *table);
