/* Counts profiles by outcome. Each ends with exactly one `fate`. */
#pragma once

#include "base/text.h"

struct push_profile {
	struct op_text pprof;
	uint64_t from_ns; /* since 1970 */
	uint64_t until_ns;
	uint32_t counter;
	const char *type; /* for a server: replaces the name of its last sample type; may be NULL */
};

enum push_fate {
	PUSH_SENT,        /* or written to the directory */
	PUSH_DROPPED,     /* the queue was full, the disk failed, or time ran out at the end */
	PUSH_REJECTED,    /* by the server, for good */
	PUSH_UNCONFIRMED, /* it was sent whole and no answer came */
	PUSH_FATES,
};

struct push_counters {
	uint64_t fates[PUSH_FATES];
	uint64_t retries;
	uint64_t queued; /* those with no fate yet */
};

/* Counts a profile, and says why unless it was sent. */
void push_counters_add(struct push_counters *totals, const struct push_profile *profile,
                       enum push_fate fate, const char *why);
void push_counters_metrics(const struct push_counters *totals, struct op_text *text);
/* Prints the totals. True if every profile was sent. */
bool push_counters_report(const struct push_counters *totals);

enum {
	PUSH_TIME_MAX = 32,
};

/* In UTC, so that names sort by time: 20240131T235959.250Z. Returns `shown`. */
const char *push_format_time(char shown[static PUSH_TIME_MAX], uint64_t ns);
