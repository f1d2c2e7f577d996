/* Inside pmu/: libpfm4's event names. The library is loaded when the first of them is needed. */
#pragma once

#include "pmu/event.h"

/* Lets libpfm4 encode for CPUs other than this one. Call it before any thread starts. */
int op_pfm_allow_other_models(struct op_error *err);

/* Encodes for the core in event->device. -ENOENT if libpfm4 has no such event. */
int op_pfm_parse(const struct op_pmu *pmu, const char *spelling, struct op_parsed_event *event,
                 struct op_error *err);

/* A result other than 0 ends the walk, and is returned. */
typedef int op_visit_event(void *context, const char *name, const char *description);

/* Walks the core's events, with each unit mask as EVENT:MASK. Without libpfm4 there are none. */
int op_pfm_each(const struct op_pmu *pmu, op_visit_event *visit, void *context);
/* Offers every name, also those that need a second mask; far cheaper, as none is encoded. */
void op_pfm_offer(const struct op_pmu *pmu, struct op_nearest *nearest);
