/* Who waits for whom in a thread dump. */
#pragma once

#include "profiler/stacks/dump.h"

/* What a stack's innermost user frames say of a futex wait. */
enum op_wait_evidence {
	OP_EVIDENCE_NONE,
	/* It is the C library's own, whose locking functions may lack names. */
	OP_EVIDENCE_C_LIBRARY,
	OP_EVIDENCE_MUTEX,
};

struct op_wait {
	bool on_mutex;
	bool deadlock;                         /* the thread is part of a cycle */
	bool behind_deadlock;                  /* or its holders lead to one */
	const struct op_dumped_thread *holder; /* NULL unless it is a thread of the same process */
};

enum op_wait_evidence op_wait_evidence_of(const struct op_frame *frames,
                                          const struct op_name *names, size_t count);
/*
 * Takes the evidence of each stack, and fills in a wait for each thread. False when out of memory.
 */
bool op_waits_find(const struct op_dump *dump, const enum op_wait_evidence *evidence,
                   struct op_wait *waits);
