/*
 * Walks an interpreter's frames, or scans its source, without privileges: in a sandboxed process,
 * unless the daemon has none itself. Any of these may wait for the target's pages.
 */
#pragma once

#include "runtimes/remote.h"

/* All the walks of one snapshot together take at most this long. */
#define OP_WALKER_LIFE_NS (3 * NS_PER_SEC)

/* For one thread at a time. */
struct op_walker_client;

enum op_walker_use {
	/* The worker shares the caller's one CPU. A line table comes only now and then. */
	OP_WALKER_FOR_READER,
	/* The caller keeps its CPU for a moment, from the thread walked. Each walk stands alone. */
	OP_WALKER_FOR_SNAPSHOT,
	OP_WALKER_FOR_SOURCE,
};

/* Returns NULL when out of memory. */
struct op_walker_client *op_walker_client_new(enum op_walker_use use);
/* Takes NULL. */
void op_walker_client_free(struct op_walker_client *client);

/* Begins a snapshot. Starts the worker, on the caller's CPUs, so that the first walk need not. */
void op_walker_client_prepare(struct op_walker_client *client);
/* The next walks read this descriptor, which stays the caller's; with -1, their own threads. */
void op_walker_client_use_file(struct op_walker_client *client, int memory);
/*
 * As op_remote_walk, but finds the robust list itself. Returns no data if the worker failed.
 * `ended` gets a time after which nothing was read.
 */
struct op_section op_walker_client_walk(struct op_walker_client *client,
                                        const struct op_remote_target *target,
                                        struct op_remote_thread thread, uint64_t *ended);
/* As op_repeated_names_scan. Finds none if the worker failed. */
void op_walker_client_scan(struct op_walker_client *client, const struct op_language *language,
                           uint32_t layout, int file, struct op_repeated_names *repeated);
/* Ends the worker, and returns the CPU time that all have used. */
uint64_t op_walker_client_finish(struct op_walker_client *client);
/* The same time so far, while the worker lives on. */
uint64_t op_walker_client_cpu_ns(const struct op_walker_client *client);
