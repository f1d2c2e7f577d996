/*
 * Side-band records that perf_event lacks, from a BPF program that sees every task.
 *
 * A run on the whole machine gets the command line of each exec. Reading /proc for it wakes a
 * thread, costs more than all else that an exec does, and may come too late.
 *
 * A run on a cgroup learns which tasks leave, since their records just stop.
 */
#pragma once

#include "sources/perf_record.h"

struct op_task_events;

/* `cgroup` is a directory, or -1 for the whole machine. Returns NULL if BPF cannot do it. */
struct op_task_events *op_task_events_new(int cgroup, uint32_t cpu_end);
void op_task_events_free(struct op_task_events *events);
/* Takes the BPF_OUTPUT event that writes to a CPU's side-band ring. Returns 0 or -errno. */
int op_task_events_connect(const struct op_task_events *events, uint32_t cpu, int event);
/* Turns its sample into a side-band record, valid until the next. False if it is malformed. */
bool op_task_events_parse(struct op_task_events *events, struct op_record *record);
