/* A perf.data recording, in file or pipe format, as a source. */
#pragma once

#include "sources/source.h"

/* An open, checked recording. It does not change, and any number of runs may play it at once. */
struct op_recording;
struct op_saved_names;

/* Reads the whole file once. Errors start with `path`. */
int op_recording_open(struct op_recording **recording, const char *path, struct op_error *err);
void op_recording_free(struct op_recording *recording);

/* Where and when a recording was made, as far as it tells. Strings are not escaped. */
struct op_recording_origin {
	char host[256];
	char command[512];
	uint64_t epoch_ns; /* one moment, since 1970 and on the samples' clock; 0 if unknown */
	uint64_t clock_ns;
};

struct op_recording_info {
	const struct op_recording_origin *origin;
	const struct op_evsel *evsels; /* one for each event that samples, in slots from 0 */
	uint32_t evsel_count;
	uint32_t cpus;       /* one more than the highest CPU of any record; at least 1 */
	uint64_t first_time; /* of its samples, on the recording's clock */
	uint64_t last_time;
	uint64_t modified;  /* the file's time, on the wall clock */
	uint64_t regs_mask; /* sample_regs_user, if it has them and they are this architecture's */
	bool has_stacks;
	const struct op_saved_names *names; /* empty unless it is our own stream */
};

const struct op_recording_info *op_recording_info(const struct op_recording *recording);

/*
 * Plays the samples of the slots whose bits are in `counters`, and every change, in time order.
 * Mappings carry their file's build id wherever the recording has it. Samples of an
 * OP_EVENT_OFF_CPU program are finished: their period is the time away. Stopping it skips nothing,
 * and a drain fails if the file has changed. It borrows `recording` and `pmu`.
 */
int op_replay_new(struct op_source **source, const struct op_recording *recording,
                  const struct op_pmu *pmu, uint32_t counters, struct op_error *err);
