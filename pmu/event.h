/* Inside pmu/: what the text of an `event` file means. */
#pragma once

#include "pmu/device.h"

struct op_parsed_event {
	enum op_event_class class;
	struct perf_event_attr attr;  /* type, the config words, and a breakpoint's fields */
	struct op_device device;      /* of hardware events, IBS and other PMUs */
	char path[OP_EVENT_NAME_MAX]; /* as in struct op_evsel */
	uint64_t precise;             /* from :p modifiers */
	bool is_number;    /* config is a bare number, which the model maps to its fields */
	bool is_memory;    /* mem-loads or mem-stores */
	bool sets_config1; /* config1 was written explicitly, and is not a default */
	bool kernel_only;  /* it happens in kernel mode and no other */
	bool no_user;      /* from :k and :u modifiers */
	bool no_kernel;
};

static inline bool op_event_is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

/*
 * Parses `spelling` for one type of core. -EOPNOTSUPP and -EACCES mean that it is well formed but
 * unavailable here, and -ENODEV that it belongs to another type of core.
 */
int op_event_parse(const struct op_pmu *pmu, const struct op_device *core, const char *spelling,
                   struct op_parsed_event *event, struct op_error *err);

/* Keeps the candidate that is closest to a misspelt name. Start from { .wanted = name }. */
struct op_nearest {
	const char *wanted;
	char best[OP_DEVICE_LINE_MAX]; /* empty if none is close */
	size_t distance;
};

/* An op_visit_name, with a struct op_nearest as its context. */
int op_nearest_offer(void *nearest, const char *candidate);
/* Fails with "unknown KIND 'name'", then the nearest name or else `advice`. */
int op_nearest_fail(const struct op_nearest *nearest, const char *kind, const char *advice,
                    struct op_error *err);

/* One of the names that perf gives the kernel's own events. */
struct op_perf_name {
	char name[32];
	const char *description;
	enum op_event_class class;
	uint32_t type;
	uint64_t config;
	const char *alias; /* may be NULL */
};

/* Returns false past the last name. */
bool op_perf_name_at(size_t index, struct op_perf_name *name);
bool op_perf_name_find(const char *spelling, struct op_perf_name *name);

/* The file under events/ that gives the code of a PERF_TYPE_HARDWARE event, or "". */
const char *op_generic_file(uint64_t config);

/* Applies "event=0xc0,inv" or "mem-loads,ldlat=30", modified in place, to event->device. */
int op_terms_apply(const struct op_pmu *pmu, char *terms, struct op_parsed_event *event,
                   struct op_error *err);
/* Applies the event that event->device lists as `name`, in any case; -ENOENT if there is none. */
int op_alias_apply(const struct op_pmu *pmu, const char *name, struct op_parsed_event *event,
                   struct op_error *err);

/* These parse what follows "mem:" and "uprobe:", and modify it in place. */
int op_breakpoint_parse(char *spelling, struct op_parsed_event *event, struct op_error *err);
int op_uprobe_parse(const struct op_pmu *pmu, char *spelling, struct op_parsed_event *event,
                    struct op_error *err);
/* Opens a uprobe's file for reading. Returns the descriptor or -errno. */
int op_uprobe_open_file(const char *path, struct op_error *err);

/* Returns the root of tracefs, or -errno. */
int op_tracefs_open(const struct op_pmu *pmu, bool writable, struct op_error *err);
/* -ENOENT if there is no such tracepoint. */
int op_tracepoint_parse(const struct op_pmu *pmu, const char *spelling,
                        struct op_parsed_event *event, struct op_error *err);
int op_each_tracepoint(const struct op_pmu *pmu, op_visit_name *visit, void *context);
