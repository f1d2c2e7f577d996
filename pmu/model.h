/* Inside pmu/: the table of operations that each CPU family fills in, and what they work on. */
#pragma once

#include "pmu/device.h"
#include "pmu/event.h"
#include "pmu/pmu.h"

/* The state while a counter's settings are turned into one attr of an evsel. */
struct op_setup {
	const struct op_pmu *pmu;
	const struct op_system_config *system;
	const struct op_counter_config *setting;
	const struct op_parsed_event *event;
	struct op_evsel *evsel; /* its count and modes are set; a model may narrow the modes */
	struct op_evsel_attr *pmu_attr; /* starts with the event's attributes, and the count */
	uint64_t precise;               /* what the event or the counter asks for */
	bool filters_modes; /* out: the hardware cannot exclude a mode, so samples are filtered */
	bool tries_precise; /* out: precise_ip is an upper bound, to be lowered until it opens */
};

struct op_model {
	/* How many of the eight counters take this model's events. */
	uint32_t (*counter_count)(const struct op_pmu *pmu);
	int (*setup_counter)(struct op_setup *setup, struct op_error *err);
	const struct op_evsel_attr *(*setup_cpu)(const struct op_pmu *pmu,
	                                         const struct op_evsel *evsel, uint32_t cpu);
	int (*start)(int fd);
	int (*stop)(int fd);
	bool (*handle_sample)(const struct op_evsel *evsel, struct op_cursor raw,
	                      struct op_sample *sample);
	/* The lines of `attr` that decode a config. May be NULL. */
	void (*describe)(const struct op_pmu *pmu, const struct op_evsel_attr *pmu_attr,
	                 struct op_text *text);
	bool has_amd_select; /* x86: the select register has AMD's fields, such as `event2` */
};

extern const struct op_model op_model_software;
extern const struct op_model op_model_generic;
extern const struct op_model op_model_intel;
extern const struct op_model op_model_amd;
extern const struct op_model op_model_ibs;
extern const struct op_model op_model_power;
extern const struct op_model op_model_arm;

/* Never changes once the mount has begun. */
struct op_pmu {
	/* Encodes the core's events, also where none can be counted. */
	const struct op_model *model;
	char sysfs[OP_SYSFS_MAX];
	char name[OP_DEVICE_NAME_MAX]; /* as given by pmu=; empty for this machine's own */
	char cpu_type[2 * OP_DEVICE_NAME_MAX];
	struct op_device cores[OP_EVSEL_ATTRS]; /* one for each type of core; at least one */
	uint32_t core_count;
	uint32_t features;
	uint32_t generation;     /* AMD: the family. POWER: 9 for POWER9. */
	uint32_t generic_events; /* of a named model: a bit for each perf_hw_id that it has */
	const char *default_event;
	bool can_probe; /* it describes the running kernel's PMU, so that events can be tried */
	bool kernel_permitted;
	bool ibs_follows_tasks; /* before Linux 6.2 IBS samples whole CPUs only */
	op_symbol_finder *finder;
};

static inline bool op_pmu_is_named(const struct op_pmu *pmu)
{
	return pmu->name[0];
}

/* Sets the model, cores, features, generation and cpu_type, from sysfs or else from `model`. */
int op_pmu_detect(struct op_pmu *pmu, const char *model, struct op_error *err);
/* As op_device_find, but a named model answers for the devices that it would have. */
int op_pmu_find_device(const struct op_pmu *pmu, const char *name, struct op_device *device);

static inline const struct op_model *op_model_of(const struct op_pmu *pmu,
                                                 enum op_event_class class)
{
	if (class == OP_EVENT_IBS)
		return &op_model_ibs;
	return class == OP_EVENT_HARDWARE ? pmu->model : &op_model_software;
}

/* Whether a hybrid CPU has no online CPU of this type. Intel's driver lists both types anyway. */
bool op_core_is_offline(const struct op_pmu *pmu, const struct op_device *core);
/* Drops a hardware event's attrs for the types of core that lack it, and sets missing_cores. */
void op_hybrid_select_cores(const struct op_pmu *pmu, struct op_evsel *evsel);

/* Operations that most models share. */
uint32_t op_model_all_counters(const struct op_pmu *pmu);
const struct op_evsel_attr *op_model_setup_cpu(const struct op_pmu *pmu,
                                               const struct op_evsel *evsel, uint32_t cpu);
int op_model_start(int fd);
int op_model_stop(int fd);
bool op_model_handle_sample(const struct op_evsel *evsel, struct op_cursor raw,
                            struct op_sample *sample);

/* The kernel's driver does these alike for every family. */
#define OP_MODEL_THROUGH_PERF                                                                      \
	.setup_cpu = op_model_setup_cpu, .start = op_model_start, .stop = op_model_stop

/* A line for each of the device's format files. */
void op_model_describe_fields(const struct op_pmu *pmu, const struct op_evsel_attr *pmu_attr,
                              struct op_text *text);

/* Translates an IBS directory's settings into those of an equivalent counter. */
int op_ibs_as_counter(const struct op_pmu *pmu, const struct op_system_config *system,
                      uint32_t counter, struct op_counter_config *setting, struct op_error *err);

/* Steps of setup_counter that models share. */
int op_setup_no_masks(const struct op_setup *setup, struct op_error *err);
int op_setup_config1(struct op_setup *setup, struct op_error *err);
/* Both of those. */
int op_setup_unmasked(struct op_setup *setup, struct op_error *err);
/* Refuses bits of config and config1 that lie in none of the device's fields. */
int op_setup_check_bits(const struct op_setup *setup, struct op_error *err);
/* Replaces a generic event by the raw code that the kernel lists for it; -ENOENT if it has none. */
int op_setup_make_raw(struct op_setup *setup, struct op_error *err);
/* Refuses a `precise` level for an event that cannot be precise; `max` is accepted. */
int op_setup_not_precise(const struct op_setup *setup, const char *why, struct op_error *err);

/* Steps that every model shares, after its own. */
int op_setup_branches(struct op_setup *setup, struct op_error *err);
int op_setup_tracepoint(struct op_setup *setup, struct op_error *err);
