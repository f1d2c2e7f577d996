/* A set of CPUs, and its list form: 0-3,8. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum {
	OP_MAX_CPUS = 8192
};

struct op_cpuset {
	uint64_t bits[OP_MAX_CPUS / 64];
};

static inline bool op_cpuset_has(const struct op_cpuset *set, uint32_t cpu)
{
	return cpu < OP_MAX_CPUS && (set->bits[cpu / 64] >> (cpu % 64) & 1);
}

static inline void op_cpuset_add(struct op_cpuset *set, uint32_t cpu)
{
	set->bits[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

uint32_t op_cpuset_count(const struct op_cpuset *set);
/* One more than the highest CPU; 0 if the set is empty. */
uint32_t op_cpuset_end(const struct op_cpuset *set);
/* Adds the CPUs in `list`, which is modified in place. */
int op_cpuset_parse(struct op_cpuset *set, char *list, struct op_error *err);
/* Replaces the set with the list in a file, such as /sys/devices/system/cpu/online. */
int op_cpuset_read(struct op_cpuset *set, const char *path, struct op_error *err);
void op_cpuset_format(const struct op_cpuset *set, struct op_text *text);
