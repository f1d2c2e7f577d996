/*
 * A PMU as the kernel describes it, in a folder under /sys/bus/event_source/devices. For a CPU that
 * this machine lacks, the same files come from a table, so that one code path serves both.
 */
#pragma once

#include <linux/perf_event.h>

#include "pmu/evsel.h"

enum {
	OP_SYSFS_MAX = 256,
	OP_DEVICE_LINE_MAX = 256,
};

struct op_pmu;

struct op_device {
	char name[OP_DEVICE_NAME_MAX];
	uint32_t type;
	const char *table; /* lines of "FOLDER/FILE CONTENT"; NULL for a device in sysfs */
};

/* The bits that a sysfs format file assigns to a term. */
struct op_field {
	uint32_t word; /* 0 for config, 1 for config1, 2 for config2 */
	uint64_t mask;
};

/* Called for each name in a directory. A result other than 0 ends the walk, and is returned. */
typedef int op_visit_name(void *context, const char *name);

/* Walks the names in `path` below `dir`, in order. */
int op_each_name(int dir, const char *path, op_visit_name *visit, void *context);
/* The same for this machine's devices. */
int op_each_device(const struct op_pmu *pmu, op_visit_name *visit, void *context);

/* All of these return -ENOENT for what is not there. `folder` may be "". */
int op_device_find(const struct op_pmu *pmu, const char *name, struct op_device *device);
int op_device_read(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                   const char *name, char line[OP_DEVICE_LINE_MAX]);
int op_device_each(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                   op_visit_name *visit, void *context);
int op_device_field(const struct op_pmu *pmu, const struct op_device *device, const char *term,
                    struct op_field *field);
/* For each config word, the bits that lie in some field. */
int op_device_bits(const struct op_pmu *pmu, const struct op_device *device, uint64_t bits[3]);
/* The CPU list in the device's file `name`. */
int op_device_cpus(const struct op_pmu *pmu, const struct op_device *device, const char *name,
                   struct op_cpuset *cpus);

bool op_device_has(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                   const char *name);

/* Spreads a value over the bits of a field; false if it does not fit. */
bool op_field_set(struct op_field field, uint64_t value, struct perf_event_attr *attr);
uint64_t op_field_get(struct op_field field, const struct perf_event_attr *attr);
