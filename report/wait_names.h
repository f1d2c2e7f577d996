/* What the names of frames say about a wait: its kind, and whether they are only the means. */
#pragma once

#include "profile/symbolized.h"

enum op_wait_kind {
	OP_WAIT_OTHER, /* blocked, and nothing tells on what */
	/* These two are mechanisms. A caller may tell what they were used for. */
	OP_WAIT_FUTEX,
	OP_WAIT_POLL,
	OP_WAIT_LOCK,
	OP_WAIT_DISK,
	OP_WAIT_NETWORK,
	OP_WAIT_PIPE,
	OP_WAIT_SLEEP,
	OP_WAIT_CHILD,
	OP_WAIT_STOPPED,
	OP_WAIT_RUN_QUEUE,
	OP_WAIT_RUNNING, /* wall time that is no wait */
	OP_WAIT_KINDS,
};

/* The innermost frame of the highest rank is the one that waits. */
enum op_waiter_rank {
	OP_WAITER_MARKER,
	OP_WAITER_SCHEDULER,
	OP_WAITER_KERNEL,
	OP_WAITER_LIBRARY, /* the C library, or a runtime */
	OP_WAITER_PROGRAM,
	OP_WAITER_LANGUAGE, /* the program's own function in a language */
};

/* Returns one word. */
const char *op_wait_kind_name(enum op_wait_kind kind);
/* Returns the kind of every wait inside this function, or OP_WAIT_OTHER if they may differ. */
enum op_wait_kind op_wait_kind_of(const struct op_symbolized_mapping *mapping,
                                  const char *function);
enum op_waiter_rank op_waiter_rank_of(const struct op_symbolized_mapping *mapping,
                                      const char *function);

bool op_waits_on_condition(const struct op_symbolized_mapping *mapping, const char *function);
bool op_is_python(const struct op_symbolized_mapping *mapping);
