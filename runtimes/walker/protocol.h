/* The messages between the daemon and oprofilefs-walker. */
#pragma once

#include "runtimes/remote.h"

/* Differs between versions whose messages do. */
#define OP_WALKER_MAGIC UINT32_C(0x77616c01)

/* Comes first, with a descriptor of /proc/PID/mem. Each later request is an op_remote_thread. */
struct op_walker_setup {
	uint32_t magic;
	uint32_t language; /* an index in op_languages */
	struct op_walk_target target;
};

/* Only `size` of the bytes are sent. */
struct op_walker_answer {
	uint64_t size;
	uint8_t bytes[OP_WALK_OUT_BYTES];
};
