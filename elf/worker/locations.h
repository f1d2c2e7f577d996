/*
 * The questions of an OP_WORKER_LOCATE job, as its providers see them. Each provider in turn
 * answers those that it knows, and leaves alone those that have an answer.
 */
#pragma once

#include "base/frame.h"

struct op_query {
	uint64_t address; /* 0 if the offset is not in code */
	/* Innermost first. The last is in the real function, whose name is not looked at. */
	const struct op_location *locations;
	const uint64_t
		*bodies;   /* NULL, or for each: the file offset of a copy with a symbol, or 0 */
	uint32_t count;    /* 0 until it is answered; at most OP_LOCATIONS_MAX */
	uint32_t position; /* in the job's input */
	bool is_partial;   /* inlined functions may be missing, for want of a file */
	bool may_change;   /* their names may, once that file is there */
	bool lacks_scope;  /* one's name may be another's too */
	bool lacks_go_calls;
};

/* Sorted by address. */
struct op_queries {
	struct op_query *items;
	size_t count;
};
