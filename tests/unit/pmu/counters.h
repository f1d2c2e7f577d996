/* For tests of pmu/: a machine described by made-up sysfs files, and counters worked out on it. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "pmu/pmu.h"
#include "tests/unit/unit.h"

struct bench {
	char sysfs[64];
	struct op_pmu *pmu;
	struct op_config config;
	struct op_evsel evsel;
	struct op_error err;
	struct op_counter_config *counter; /* the first */
	struct perf_event_attr *attr;      /* of the program's first part */
};

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, bench_new, bench_free)

static inline int bench_new(void **state)
{
	struct bench *bench = calloc(1, sizeof(*bench));

	if (!bench)
		return -1;
	*state = bench;
	bench->counter = &bench->config.counters[0];
	bench->attr = &bench->evsel.attrs[0].attr;
	snprintf(bench->sysfs, sizeof(bench->sysfs), "/tmp/opfs-sysfs.XXXXXX");
	return mkdtemp(bench->sysfs) ? 0 : -1;
}

static inline int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                               UNUSED struct FTW *place)
{
	return remove(path);
}

static inline int bench_free(void **state)
{
	AUTO_FREE struct bench *bench = *state;

	op_pmu_free(bench->pmu);
	return nftw(bench->sysfs, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void put_file(const struct bench *bench, const char *name, const char *content)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", bench->sysfs, name);
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		assert_true(mkdir(path, 0755) == 0 || errno == EEXIST);
		*slash = '/';
	}
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	assert_true(dprintf(fd, "%s\n", content) > 0);
}

/* `files` is lines of "PATH CONTENT". */
static inline void put_device(const struct bench *bench, const char *device, const char *files)
{
	char name[128];
	char content[128];
	char path[256];

	for (int length = 0; sscanf(files, " %127s %127s%n", name, content, &length) == 2;
	     files += length) {
		snprintf(path, sizeof(path), "bus/event_source/devices/%s/%s", device, name);
		put_file(bench, path, content);
	}
}

/* Starts afresh on the made-up machine, or on a named model, with both modes counted. */
static inline void use_model(struct bench *bench, const char *model)
{
	op_pmu_free(TAKE(bench->pmu));
	if (op_pmu_new_at(&bench->pmu, bench->sysfs, model, &bench->err) < 0)
		fail_msg("%s", bench->err.text);
	op_pmu_defaults(bench->pmu, &bench->config);
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		bench->config.counters[i].kernel = true;
}

static inline int evsel_counter(struct bench *bench, uint32_t counter, const char *event)
{
	if (event)
		snprintf(bench->config.counters[counter].event, OP_EVENT_NAME_MAX, "%s", event);
	return op_pmu_evsel(bench->pmu, &bench->config, counter, &bench->evsel, &bench->err);
}

/* The config of a slot that must work. A NULL event leaves its settings alone. */
static inline uint64_t counter_config(struct bench *bench, uint32_t counter, const char *event)
{
	if (evsel_counter(bench, counter, event) < 0)
		fail_msg("%s: %s", event ? event : "slot", bench->err.text);
	return bench->attr->config;
}

static inline uint64_t config_of(struct bench *bench, const char *event)
{
	return counter_config(bench, 0, event);
}

#define assert_counter_invalid(bench, counter, event, pmu_attr)                                    \
	do {                                                                                       \
		assert_true(evsel_counter(bench, counter, event) < 0);                             \
		assert_contains((bench)->err.text, pmu_attr);                                      \
	} while (0)
#define assert_invalid(bench, event, pmu_attr) assert_counter_invalid(bench, 0, event, pmu_attr)

#define assert_refused(bench, event, pmu_attr)                                                     \
	do {                                                                                       \
		assert_true(op_pmu_check_event((bench)->pmu, event, &(bench)->err) < 0);           \
		assert_contains((bench)->err.text, pmu_attr);                                      \
	} while (0)
