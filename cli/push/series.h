/*
 * Keeps one machine's label sets within its share of Pyroscope's active series. The server makes a
 * series of each sample type under each set of string labels, and refuses profiles past its limit.
 */
#pragma once

#include "base/sample.h"
#include "base/table.h"
#include "cli/push/pprof.h"

/* The value that replaces a label's own when series run out. */
#define PUSH_OTHER "[other]"

enum {
	/*
	 * Two sample types for each event, in which all labels are replaced, with a cgroup or not.
	 */
	PUSH_RESERVED_SERIES = OP_NUMBERED_COUNTERS * 2 * 2,
};

/* The labels of a sample, in the order in which they are replaced. */
enum push_label {
	PUSH_LABEL_THREAD,
	PUSH_LABEL_PROCESS,
	PUSH_LABEL_CGROUP, /* and any that is not listed here */
	PUSH_LABELS,
};

/* Start from { .limit = N }, where N is at least PUSH_RESERVED_SERIES. */
struct push_series {
	uint64_t limit;
	uint64_t count;
	struct op_map active; /* by hash of the sample types and the labels */
};

/* Returns which label this is, from its encoded Label message. */
enum push_label push_label_of(const struct push_pprof *pprof, struct op_cursor label);

/*
 * Sets replaced[i] to the number of sample i's labels, from the first of enum push_label, that must
 * read PUSH_OTHER. The previous profile must be done with by `now`. Returns false if out of memory.
 */
bool push_series_admit(struct push_series *series, const struct push_pprof *pprof, uint64_t now,
                       uint8_t *replaced);
void push_series_free(struct push_series *series);
