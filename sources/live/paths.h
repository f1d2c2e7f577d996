/*
 * The text of system calls' path arguments, of which a tracepoint has only the pointer or, in new
 * kernels, the start. A BPF program on the tracepoint writes each path to the CPU's ring, just
 * before the sample. It cannot read a page that is not in memory yet, so a second program reads
 * those paths when the call returns.
 */
#pragma once

#include "base/error.h"
#include "pmu/evsel.h"
#include "sources/perf_record.h"

struct op_paths;

/* Leaves *paths NULL if no evsel has a path. Returns 0 or -errno. */
int op_paths_new(struct op_paths **paths, const struct op_evsel *evsels, size_t count,
                 uint32_t cpu_end);
/* Takes NULL. */
void op_paths_free(struct op_paths *paths);

/* Sends a CPU's paths to a PERF_COUNT_SW_BPF_OUTPUT event. Returns 0 or -errno. */
int op_paths_connect(struct op_paths *paths, uint32_t cpu, int fd);
/* Takes a sample of that event. */
void op_paths_take(struct op_paths *paths, const struct op_record *record);
/* For such a sample: the time of its process's first, within the last second. */
uint64_t op_paths_sent_since(struct op_paths *paths, const struct op_record *record);
/* Has the program pass over that process for the rest of that second. */
void op_paths_mute(struct op_paths *paths, const struct op_record *record);
/* Called when a CPU's ring has lost records. Takes NULL. */
void op_paths_forget(struct op_paths *paths, uint32_t cpu);

/* Gives a tracepoint's sample its fields. `paths` may be NULL. */
void op_paths_add_fields(struct op_paths *paths, const struct op_trace_format *format,
                         struct op_record *record);
