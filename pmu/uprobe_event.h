/*
 * A uprobe that is defined in tracefs and opened as a tracepoint. The kernel sets it only in the
 * processes of the tasks that have such an event. Events of the uprobe PMU would do the same, but
 * cannot be inherited: the kernel looks for the path in the forking task's memory, and fails the
 * fork.
 */
#pragma once

#include "pmu/pmu.h"

/* The tracefs group of all these definitions. */
#define OP_UPROBE_GROUP "oprofilefs"

struct op_uprobe_event;

struct op_uprobe_options {
	int cgroup;      /* only hits within this directory's cgroup count; -1 for any */
	bool everywhere; /* set it in every process, through an event on `cpu` */
	uint32_t cpu;
};

/* Defines the probe of `evsel`. May wait. */
int op_uprobe_event_new(struct op_uprobe_event **event, const struct op_pmu *pmu,
                        const struct op_evsel *evsel, struct op_uprobe_options options,
                        struct op_error *err);
/* The `config` of its events, whose type is PERF_TYPE_TRACEPOINT. */
uint64_t op_uprobe_event_id(const struct op_uprobe_event *event);
/* Has one BPF program run at every hit, before any sample. Returns 0 or -errno. */
int op_uprobe_event_attach(const struct op_uprobe_event *event, int program);
/* Removes the definition, so its events must have been closed. Accepts NULL. */
void op_uprobe_event_free(struct op_uprobe_event *event);

/* Removes the definitions that a killed daemon left behind, if that is permitted. */
void op_uprobe_events_remove_stale(const struct op_pmu *pmu);
