/* As runtimes/remote.h, but the walker runs in a sandboxed process. For a thread that may block. */
#pragma once

#include "runtimes/remote.h"

/* All the walks of one client together take at most this long. */
#define OP_WALKER_LIFE_NS (3 * NS_PER_SEC)

struct op_walker_client;

/* Returns NULL when out of memory. If no worker can be started, each walk fails. */
struct op_walker_client *op_walker_client_new(const struct op_remote_target *target, uint32_t pid,
                                              uint32_t live_tid);
/* Ends the worker, and returns the CPU time that it has used. Takes NULL. */
uint64_t op_walker_client_free(struct op_walker_client *client);

/* The result, with all of its line tables, lasts until the next call. Its data is NULL on failure.
 */
struct op_section op_walker_client_walk(struct op_walker_client *client,
                                        struct op_remote_thread thread);
