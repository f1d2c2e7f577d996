/*
 * What a run has produced: its buffered samples, profiles and statistics. The run's thread writes
 * it in batches, and requests read it, each holding `lock` only briefly.
 */
#pragma once

#include "buffer/event_buffer.h"
#include "profile/profile.h"
#include "profile/run_stats.h"

struct op_cpu_stats {
	uint64_t received;
	uint64_t lost;
	uint64_t cut;
	uint64_t invalid_pc;
};

/* User-mode samples in no known mapping. They are kept, though the word format has to drop them. */
struct op_unmapped_stats {
	uint64_t no_memory; /* nothing is known of the task */
	uint64_t no_mapping;
	uint64_t with_stack;
};

/* The sums of a whole run, or of the time between two rotations. */
struct op_interval {
	struct op_run_stats stats;
	struct op_profile *profiles[OP_COUNTERS];
};

enum op_view {
	OP_VIEW_RUN, /* the whole run's statistics, with the current profiles */
	OP_VIEW_CURRENT,
	OP_VIEW_PREVIOUS,
};

struct op_results {
	pthread_mutex_t lock;
	struct op_event_buffer buffer;
	/* While the run lasts, its thread may read this with no lock. */
	struct op_stack_store *store;
	struct op_interval current; /* its stats are the whole run's */
	struct op_run_stats at_rotation;
	struct op_interval previous;
	struct op_cpu_stats *cpus;
	struct op_unmapped_stats unmapped;
	size_t profile_bytes;
	bool ready;          /* a reader should take what there is */
	bool reader_waiting; /* signal the machine's wake_fd when it becomes ready */
	bool header_sent;    /* some reader has had a header */
};

/* Start from zeroes. Returns false when out of memory; op_results_close must follow anyway. */
bool op_results_open(struct op_results *results, uint32_t cpus);
void op_results_close(struct op_results *results);

enum {
	OP_COPY_ALL_COUNTERS = (1 << OP_COUNTERS) - 1,
	OP_COPY_TIMELINES = 1 << OP_COUNTERS, /* among `counters`: the profiles' timelines too */
};

/* Copies the stats, and the profiles of `counters` (bits). Returns false when out of memory. */
bool op_results_copy(struct op_results *results, enum op_view view, uint32_t counters,
                     struct op_interval *copy);
void op_interval_close(struct op_interval *interval);

/* The rest need the lock. */

/*
 * Starts empty profiles, and if there were any, makes them the previous ones, ending at `time`.
 * What they replace is left in `old`, to be closed without the lock. Returns false when out of
 * memory.
 */
bool op_results_rotate(struct op_results *results, uint64_t time, struct op_interval *old);
void op_results_stats(const struct op_results *results, enum op_view view,
                      struct op_run_stats *stats);
