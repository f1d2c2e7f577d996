/* The pairs of hardware events whose ratio has a meaning, such as instructions per cycle. */
#pragma once

#include "base/util.h"

/* An event is known by its encoding or, where a model makes it a raw one, by its name. */
struct op_event_id {
	const char *name;
	uint32_t type; /* as in perf_event_attr; UINT32_MAX if unknown */
	uint64_t config;
};

struct op_ratio {
	struct op_event_id part;
	struct op_event_id whole;
	double scale;
	const char *words; /* follow the figure */
	const char *title; /* of a column */
};

bool op_event_is_cycles(struct op_event_id event);

/* Returns NULL if the two have none. */
const struct op_ratio *op_ratio_between(struct op_event_id part, struct op_event_id whole);
