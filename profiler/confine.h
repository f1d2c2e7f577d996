/* What a confined instance may ask for, and what it may see. The checks pass any other instance. */
#pragma once

#include "buffer/event.h"
#include "pmu/evsel.h"
#include "profiler/settings/settings.h"
#include "symbols/image.h"

/* The classes of event allowed, as bits (1 << class). */
uint32_t op_confine_classes(const struct op_limits *limits);
int op_confine_class(const struct op_limits *limits, enum op_event_class class,
                     struct op_error *err);
int op_confine_evsel(const struct op_limits *limits, const struct op_evsel *evsel,
                     struct op_error *err);
/* Samples a second on each CPU. */
int op_confine_rate(const struct op_limits *limits, uint64_t rate, struct op_error *err);
int op_confine_memory(const struct op_limits *limits, uint64_t bytes, struct op_error *err);

/* The most that one generated file, and all that are open together, may hold. */
size_t op_report_bytes(const struct op_limits *limits);

/* Returns the types of section that the instance may get, as OP_SECTION_BITs. */
uint32_t op_confine_sections(const struct op_limits *limits);

/* Puts one [kernel] frame in place of the kernel's own. */
void op_hide_kernel_frames(struct op_stack_trace *trace);
/* Leaves an event with a file offset, or nothing, in place of every address. */
void op_hide_addresses(struct op_buffered_sample *buffered, const struct op_stack_trace *trace);
/* `path` as seen from the cgroup `top`, or NULL if it is not below it. */
const char *op_cgroup_within(const char *top, const char *path);

/* Refuses a branch_sample_type that asks for the kernel's or the hypervisor's branches. */
int op_confine_branches(const struct op_limits *limits, uint64_t type, struct op_error *err);
