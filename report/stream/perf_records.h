/* The records of perf's pipe format. Each function appends whole records. */
#pragma once

#include <linux/perf_event.h>

#include "base/text.h"
#include "buffer/event.h"
#include "profile/run_stats.h"
#include "symbols/image.h"

/* Where and when a record is said to have happened. */
struct op_perf_sample_id {
	struct op_text *out;
	uint64_t time;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint32_t counter;
};

/* The fields of a slot's samples. */
uint64_t op_perf_sample_type(const struct op_run_stats *stats, uint32_t index);
/* The stream's header, and the attributes and name of each slot that samples. */
void op_perf_begin(struct op_text *out, const struct op_run_stats *stats);

/* A thread is born: alone in a new, empty process if its id is the process's. */
void op_perf_fork(const struct op_perf_sample_id *sample_id);
void op_perf_comm(const struct op_perf_sample_id *sample_id, const char *comm);
/* A mapping of the process or, by its image's kind, of the kernel's own text. */
void op_perf_map(const struct op_perf_sample_id *sample_id, const struct op_mapping *mapping);
/* One byte of kernel code has this name, or has it no longer. */
void op_perf_ksymbol(const struct op_perf_sample_id *sample_id, uint64_t address, const char *name,
                     bool gone);
void op_perf_lost(const struct op_perf_sample_id *sample_id, uint64_t count);
/* Nothing earlier will follow, so a reader may act on all that it has. */
void op_perf_flush(struct op_text *out);

struct op_perf_sample {
	uint64_t type; /* from op_perf_sample_type */
	uint64_t ip;
	bool kernel;
	const uint64_t *chain;
	uint32_t chain_count;
	uint32_t reads;         /* as in struct op_counter_stats */
	const uint64_t *totals; /* of those, by counter */
	const uint64_t *ends;   /* the source and the target of each branch */
	bool has_fields;        /* its raw data is a tracepoint's */
};

void op_perf_sample(struct op_text *out, const struct op_buffered_sample *buffered,
                    const struct op_perf_sample *sample);
