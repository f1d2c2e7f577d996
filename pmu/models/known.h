/* The CPUs that pmu= can name, each with the sysfs files that its kernel driver would show. */
#pragma once

#include "pmu/model.h"

/* The lines of an op_device's `table`. */
#define FORMAT(term, bits) "format/" term " " bits "\n"
#define EVENT(name, terms) "events/" name " " terms "\n"
#define CAP(name, value) "caps/" name " " value "\n"

struct op_known {
	const char *names; /* libpfm4's, separated by blanks */
	const struct op_model *model;
	const char *table; /* of the core's device */
	uint32_t generation;
	uint32_t generic_events;
	bool has_ibs;
};

/* Copies the name as libpfm4 spells it. Fails with the nearest one. */
int op_known_find(const char *wanted, const struct op_known **known, char name[OP_DEVICE_NAME_MAX],
                  struct op_error *err);

/* The fields of any Intel or AMD core, for a machine whose own PMU is hidden. */
extern const char op_known_any_intel[];
extern const char op_known_any_amd[];
