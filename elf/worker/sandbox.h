/* The worker's sandbox: drops every privilege that parsing a file in memory does not need. */
#pragma once

#include "elf/worker_protocol.h"

/* A compiled seccomp filter. */
struct op_filter {
	uint64_t instructions[128];
	uint16_t count;
};

/* Whether standard input is a socket such as the daemon passes. */
bool op_sandbox_has_socket(void);
/* Leaves the daemon's terminal, working directory and log, and closes inherited descriptors. */
int op_sandbox_detach(struct op_error *err);

/* For the forking process, once: gives up root, every capability and the way back to them. */
int op_sandbox_parent(struct op_filter *filter, struct op_error *err);
/* The same for a reader of a target's memory, whose filter lets it read its descriptors too. */
int op_sandbox_reader(struct op_filter *filter, struct op_error *err);
/*
 * Detaches as well, one that is sent a descriptor with each question. It stays in the daemon's
 * session, as the scheduler would give a new one turns of its own.
 */
int op_sandbox_walker(struct op_filter *filter, struct op_error *err);

/* Kills a worker when its parent goes or its time is up, whatever it does. */
int op_sandbox_life(pid_t parent, uint64_t ns, struct op_error *err);

/* From here on a worker can only use memory, within limits, and write to its open descriptors. */
int op_sandbox_worker(const struct op_filter *filter, const struct op_worker_limits *limits,
                      uint64_t mapped, struct op_error *err);

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define OP_SANITIZED 1
#endif
#endif
#if !defined(OP_SANITIZED) && (defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__))
#define OP_SANITIZED 1
#endif
#ifndef OP_SANITIZED
#define OP_SANITIZED 0
#endif
