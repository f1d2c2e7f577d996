/*
 * How the daemon has oprofilefs-walker walk an interpreter's frames. It sends OP_WALK_MAGIC, which
 * comes back once the sandbox stands. Each question then comes with its process's memory.
 * One that `scans` comes with a source file instead, and is answered by an op_repeated_names.
 */
#pragma once

#include "runtimes/remote.h"

struct op_walk_question {
	struct op_walk_target target;
	struct op_remote_thread thread;
	uint32_t language; /* in op_languages */
	uint16_t forget;   /* calls for op_remote_forget */
	uint16_t scans;    /* of the target, only the layout counts */
};

/* Only the bytes that are used are sent. */
struct op_walk_answer {
	uint64_t ended; /* when the last read had been made */
	uint8_t bytes[OP_CAPTURED_MAX_BYTES];
};

#define OP_WALK_MAGIC (UINT64_C(0x77616c6b0002) << 16 | sizeof(struct op_walk_question))
