/*
 * The CPU's counters, through the model chosen at mount. Any thread may call these. Only those
 * that say so may wait, for a disk or for the kernel.
 */
#pragma once

#include "base/cursor.h"
#include "pmu/evsel.h"

struct op_pmu;

enum op_pmu_feature {
	OP_PMU_HARDWARE = 1 << 0, /* there are hardware counters, or a model was named */
	OP_PMU_MMCR = 1 << 1,
	OP_PMU_IBS_FETCH = 1 << 2,
	OP_PMU_IBS_OP = 1 << 3,
};

/* `model` is the pmu= option, or NULL for this machine's own. Call it before any thread starts. */
int op_pmu_new(struct op_pmu **pmu, const char *model, struct op_error *err);
/* The same, with the machine described by the folder `sysfs`, and not by the kernel. */
int op_pmu_new_at(struct op_pmu **pmu, const char *sysfs, const char *model, struct op_error *err);
void op_pmu_free(struct op_pmu *pmu);

/*
 * Finds a uprobe's function, as an offset into the regular file open on `fd`. Without a `symbol`,
 * checks that an instruction starts at the offset given. May wait.
 */
typedef int op_symbol_finder(int fd, const char *symbol, uint64_t *offset, struct op_error *err);

/* Call it before other threads use `pmu`. Without it, uprobes are refused. */
void op_pmu_set_symbol_finder(struct op_pmu *pmu, op_symbol_finder *finder);

/* enum op_pmu_feature */
uint32_t op_pmu_features(const struct op_pmu *pmu);
const char *op_pmu_cpu_type(const struct op_pmu *pmu);
/* The settings of a new instance. */
void op_pmu_defaults(const struct op_pmu *pmu, struct op_config *config);

/* The class that an event belongs to, from its spelling alone: no file is opened. */
enum op_event_class op_pmu_classify(const struct op_pmu *pmu, const char *event);

/*
 * Whether `event` may be written: it is well formed and known, though perhaps not countable here.
 * May wait.
 */
int op_pmu_check_event(struct op_pmu *pmu, const char *event, struct op_error *err);

/* Whether mmcr0, mmcr1 and mmcra may be written. Each register is checked on its own. */
int op_pmu_check_registers(const struct op_pmu *pmu, const struct op_system_config *system,
                           struct op_error *err);

/* Resolves one counter, enabled or not, or says why its settings cannot run. May wait. */
int op_pmu_evsel(const struct op_pmu *pmu, const struct op_config *config, uint32_t counter,
                 struct op_evsel *evsel, struct op_error *err);

/* Checks that the kernel accepts the evsel; with pmu=, that the named model would. May wait. */
int op_pmu_probe(const struct op_pmu *pmu, const struct op_evsel *evsel, struct op_error *err);

/* Checks what depends on all the evsels of a run together, and refuses to start a named model. */
int op_pmu_check_run(const struct op_pmu *pmu, const struct op_evsel *evsels, size_t count,
                     struct op_error *err);

/*
 * Sets `members` and `reads` of the leaders among a run's evsels, or says why a group is invalid.
 */
int op_evsels_link_groups(struct op_evsel *evsels, size_t count, struct op_error *err);
/* Checks that an evsel can join its group, after the members numbered before it. May wait. */
int op_pmu_probe_member(const struct op_pmu *pmu, const struct op_config *config,
                        const struct op_evsel *member, struct op_error *err);
/* As op_pmu_explain, for an event that was to join its group. */
int op_pmu_explain_member(const struct op_pmu *pmu, const struct op_evsel *member, int code,
                          struct op_error *err);

/* Gives an open event the evsel's filter, if it has one. Returns 0 or -errno. */
int op_evsel_set_filter(const struct op_evsel *evsel, int fd);
/* These fail with the kernel's reason for refusing the filter. They may wait. */
int op_pmu_probe_filter(const struct op_pmu *pmu, const struct op_evsel *evsel,
                        struct op_error *err);
int op_pmu_explain_filter(const struct op_pmu *pmu, const struct op_evsel *evsel, int code,
                          struct op_error *err);

/* A branch_sample_type as the words of `branches`. Parsing modifies the list. */
int op_branches_parse(char *list, uint64_t *type, struct op_error *err);
void op_branches_format(struct op_text *text, uint64_t type);

/* The key=value lines of `attr`. */
void op_pmu_describe(const struct op_pmu *pmu, const struct op_evsel *evsel, struct op_text *text);

/* The lines of `events`, for those classes whose bit (1 << class) is in `classes`. May wait. */
int op_pmu_list_events(const struct op_pmu *pmu, uint32_t classes, struct op_text *text,
                       struct op_error *err);

/* Where a field lies in the raw data of a tracepoint, such as sched/sched_wakeup; or -errno. */
int op_pmu_tracepoint_field(const struct op_pmu *pmu, const char *folder, const char *field);

/* Explains why perf_event_open refused an evsel with errno `code`, with a hint. Returns -errno. */
int op_pmu_explain(const struct op_pmu *pmu, const struct op_evsel *evsel, int code,
                   struct op_error *err);

/* Returns the attr to open on `cpu`, or NULL if the event does not exist there. */
const struct op_evsel_attr *op_pmu_setup_cpu(const struct op_pmu *pmu, const struct op_evsel *evsel,
                                             uint32_t cpu);
/* Start and stop an open event, with its group. */
int op_pmu_start(const struct op_pmu *pmu, int fd);
int op_pmu_stop(const struct op_pmu *pmu, int fd);

/*
 * Finishes a parsed sample: its precision flags, and what the model reads from `raw`
 * (PERF_SAMPLE_RAW). False drops a sample from a mode that the hardware could not exclude.
 */
bool op_pmu_handle_sample(const struct op_pmu *pmu, const struct op_evsel *evsel,
                          struct op_cursor raw, struct op_sample *sample);
