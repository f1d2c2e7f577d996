/* Where samples come from: this machine, or a recording. A source belongs to the run's thread. */
#pragma once

#include "base/walkers.h"
#include "buffer/merge.h"
#include "pmu/pmu.h"
#include "sources/source_info.h"

/* What a counter has counted, over all CPUs. */
struct op_reading {
	uint64_t value; /* scaled, if multiplexed */
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t unsampled_ns; /* of enabled_ns: a separate sampling event had no counter */
	uint64_t throttled;    /* times */
	uint64_t throttled_ns;
	/* Only the sampling event got a counter: the times are its own, and there is no value. */
	bool only_sampled;
};

struct op_sink {
	struct op_merge_queue *merge_queue;
	/* Samples taken on each CPU, lost ones too. The source adds those that it delivers. */
	uint64_t *received;
	/* Called for each side-band record as soon as it is read, out of order. May be NULL. */
	void (*on_sideband)(struct op_sink *sink, const struct op_sideband *sideband);
	/*
	 * Takes a sample that need not be merged, because nothing that it depends on is queued or
	 * still to come. Returns false if it must be queued after all. May be NULL.
	 */
	bool (*take)(struct op_sink *sink, const struct op_sample *sample);
	/*
	 * Visits the followed processes that were alive as of the last item merged. Returns false
	 * if there are others, which it could not keep. May be NULL.
	 */
	bool (*list_processes)(struct op_sink *sink, void (*visit)(void *context, uint32_t pid),
	                       void *context);
	uint64_t until; /* no later sample may be taken */
	/* Samples are only summed, so only their order with side-band records matters. */
	bool any_order;
};

/* Returns false if there is no room for it yet. */
static inline bool op_sink_add_loss(struct op_sink *sink, uint32_t cpu, uint64_t time,
                                    uint64_t count)
{
	if (!op_merge_queue_add_loss(sink->merge_queue, cpu, time, count))
		return false;
	sink->received[cpu] += count;
	return true;
}

/* The times of one CPU's samples that may go straight to the sink: from `from` to before `end`. */
struct op_fast_path {
	uint64_t from;
	uint64_t end;
};

/* Needs all side-band records up to `horizon` queued; if `alone`, all other CPUs' samples too. */
static inline struct op_fast_path op_fast_path_open(const struct op_sink *sink, uint64_t horizon,
                                                    bool alone)
{
	if (!sink->take || !(alone || sink->any_order))
		return (struct op_fast_path){ 0 };
	return (struct op_fast_path){ op_merge_queue_merged(sink->merge_queue),
		                      MIN(MIN(horizon, sink->until),
		                          op_merge_queue_oldest(sink->merge_queue)) };
}

/* Must come before anything more is queued. */
static inline void op_fast_path_close(struct op_fast_path *fast_path, struct op_sink *sink)
{
	if (fast_path->end && !sink->any_order)
		op_merge_queue_skip_to(sink->merge_queue, fast_path->from);
	fast_path->end = 0;
}

/* Returns false if the sample must be queued, as then must all that follow it. */
static inline bool op_fast_path_take(struct op_fast_path *fast_path, struct op_sink *sink,
                                     const struct op_sample *sample)
{
	if (sample->time < fast_path->end && sample->time >= fast_path->from &&
	    sink->take(sink, sample)) {
		fast_path->from = sample->time;
		return true;
	}
	op_fast_path_close(fast_path, sink);
	return false;
}

struct op_progress {
	uint64_t horizon; /* all records up to this time have been queued */
	uint64_t due;     /* drain again by this time, unless it is 0 */
	bool more;        /* drain again without waiting */
	bool unannounced; /* `fd` may not tell of the next side-band records, so drain again soon */
	bool ended; /* nothing more will come: the targets have gone, or the recording is over */
};

struct op_source;

struct op_source_ops {
	/* Starts counting and sampling. */
	int (*start)(struct op_source *source, struct op_error *err);
	/* Queues as many records as there is room for. Never waits. */
	int (*drain)(struct op_source *source, struct op_sink *sink, struct op_progress *progress,
	             struct op_error *err);
	/* Lends the queue its stacks until the next drain, if there is room to. May be NULL. */
	void (*hold)(struct op_source *source, struct op_merge_queue *merge_queue);
	/* Follows each drain, once the merge queue borrows only what is held. May be NULL. */
	void (*release)(struct op_source *source);
	/* After this, draining ends with `ended` and a horizon of UINT64_MAX. */
	void (*stop)(struct op_source *source);
	void (*read)(struct op_source *source, struct op_reading readings[OP_COUNTERS]);
	/* The result is valid until the next operation. */
	const struct op_source_info *(*info)(struct op_source *source);
	/*
	 * Returns the most samples taken on one CPU since `reset_taken`, whatever became of them. A
	 * source with OP_SOURCE_CAN_PAUSE has no rate to limit, and leaves both NULL.
	 */
	uint64_t (*max_taken)(struct op_source *source);
	void (*reset_taken)(struct op_source *source);
	/* Stacks go on past their copies: copies more from now on, if it can. May be NULL. */
	void (*grow_copy)(struct op_source *source);
	/* Leaves out the kernel's chain of user frames where it can, or stops. May be NULL. */
	void (*omit_user_chain)(struct op_source *source, bool omit);
	void (*free)(struct op_source *source);
};

struct op_source {
	const struct op_source_ops *ops;
	int fd;         /* polls readable when there is enough to drain; -1 if there always is */
	uint32_t flags; /* enum op_source_flag */
	struct op_walkers *walkers; /* NULL unless the source is live, and its plan asks for them */
};

static inline bool op_source_has(const struct op_source *source, enum op_source_flag flag)
{
	return source->flags & flag;
}
