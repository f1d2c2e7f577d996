#include "profiler/instance.h"

#include <stdio.h>

#include "profiler/confine.h"
#include "profiler/run/throttle.h"

void op_settings_init(struct op_settings *settings, const struct op_machine *machine)
{
	memset(settings, 0, sizeof(*settings));
	settings->config = machine->defaults;
	settings->pids.all = settings->cgroup.all = settings->cpus.all = true;
	settings->buffer_size = 524288;
	settings->cpu_buffer_size = settings->buffer_watershed = settings->profile_memory = OP_AUTO;
}

void op_instance_touch(struct op_instance *instance)
{
	instance->version++;
	instance->changed_at = op_clock_ns(CLOCK_REALTIME);
}

struct op_instance *op_instance_new(const struct op_machine *machine,
                                    const struct op_settings *defaults)
{
	struct op_instance *instance = calloc(1, sizeof(*instance));

	if (!instance)
		return NULL;
	instance->machine = machine;
	instance->defaults = defaults;
	instance->limits.max_rate = 10000;
	instance->limits.max_memory = 256 * MIB;
	instance->limits.max_symbol_memory = 256 * MIB;
	instance->tenant.cpu = op_throttle_share();
	instance->limits.owner = (struct op_owner){ geteuid(), getegid() };
	op_instance_reset(instance);
	return instance;
}

void op_instance_free(struct op_instance *instance)
{
	if (!instance)
		return;
	op_run_put(instance->shown);
	op_symbolizer_free(instance->tenant.symbolizer);
	op_error_log_free(&instance->error_log);
	free(instance);
}

void op_instance_update(struct op_instance *instance)
{
	struct op_run *run = instance->active;
	const enum op_run_phase phase = run ? op_run_phase(run) : OP_PHASE_STARTING;

	if (phase == OP_PHASE_STARTING)
		return;
	/* The last run's data is dropped only once the new run has started. */
	if (phase != OP_PHASE_FAILED && !instance->discarded && instance->shown != run) {
		op_run_put(instance->shown);
		instance->shown = op_run_get(run);
		op_error_log_clear(&instance->error_log, "enable");
		op_instance_touch(instance);
	}
	if (phase == OP_PHASE_RUNNING)
		return;
	op_run_join(run);
	if (op_run_failure(run) && !instance->discarded)
		op_error_log_set(&instance->error_log, "enable", "1", op_run_failure(run));
	op_run_put(TAKE(instance->active));
	op_instance_touch(instance);
}

bool op_instance_is_live(const struct op_instance *instance)
{
	return instance->active && instance->active == instance->shown;
}

const void *op_instance_field(const struct op_instance *instance, const struct op_setting_def *def,
                              uint32_t index)
{
	const struct op_config *config = &instance->settings.config;
	const void *scope = &instance->settings;

	if (def->scope == OP_SETTING_OF_COUNTER)
		scope = &config->counters[index];
	else if (def->scope == OP_SETTING_OF_IBS)
		scope = index == OP_COUNTER_IBS_OP ? &config->system.ibs_op
		                                   : &config->system.ibs_fetch;
	else if (def->scope == OP_SETTING_OF_LIMITS)
		scope = &instance->limits;
	return (const uint8_t *)scope + def->offset;
}

int op_instance_may_set(const struct op_instance *instance, const struct op_setting_def *def,
                        struct op_error *err)
{
	if (instance->active && !instance->discarded && def->scope != OP_SETTING_OF_LIMITS &&
	    !op_setting_is_format(def))
		return op_fail(err, EBUSY,
		               "settings are frozen during a run; write 0 to enable first");
	return 0;
}

/* The default event must be one that the instance is allowed. */
static void fit_defaults(struct op_instance *instance)
{
	char *event = instance->settings.config.counters[0].event;

	if (op_is_confined(&instance->limits) &&
	    op_confine_class(&instance->limits, op_pmu_classify(instance->machine->pmu, event),
	                     NULL) < 0)
		snprintf(event, OP_EVENT_NAME_MAX, "cpu-clock");
}

static void discard_data(struct op_instance *instance)
{
	if (instance->active) {
		op_run_stop(instance->active, true);
		instance->stopping = instance->discarded = true;
	}
	op_run_put(TAKE(instance->shown));
	instance->runs = 0;
	op_instance_touch(instance);
}

void op_instance_reset(struct op_instance *instance)
{
	discard_data(instance);
	op_error_log_free(&instance->error_log);
	instance->settings = *instance->defaults;
	fit_defaults(instance);
}

static int set_limits(struct op_instance *instance, const struct op_limits *limits,
                      struct op_error *err)
{
	const struct op_limits old = instance->limits;
	const bool handed_over =
		limits->owner.uid != old.owner.uid || limits->owner.gid != old.owner.gid;

	if (handed_over && !op_is_confined(limits))
		return op_fail(
			err, EPERM,
			"an instance that is not confined sees the whole machine, and cannot be "
			"handed over; write its limit cgroup first");
	instance->limits = *limits;
	op_instance_touch(instance);
	if (!op_is_confined(limits))
		return 0;
	if (instance->tenant.symbolizer)
		op_symbolizer_set_max_bytes(instance->tenant.symbolizer, limits->max_symbol_memory);
	if (strcmp(limits->cgroup, old.cgroup) != 0) {
		/*
		 * Settings and errors may name what lies outside the cgroup, just as samples may.
		 */
		op_instance_reset(instance);
		instance->epoch++;
	} else if (limits->kernel < old.kernel) {
		discard_data(instance);
		instance->epoch++;
	} else if (limits->events < old.events || limits->max_rate < old.max_rate ||
	           limits->max_memory < old.max_memory ||
	           limits->max_symbol_memory < old.max_symbol_memory) {
		op_instance_stop(instance);
	}
	instance->epoch += limits->owner.uid != old.owner.uid;
	return 0;
}

int op_instance_set_owner(struct op_instance *instance, struct op_owner owner, struct op_error *err)
{
	struct op_limits limits = instance->limits;

	limits.owner = owner;
	return set_limits(instance, &limits, err);
}

int op_instance_set(struct op_instance *instance, const struct op_setting_def *def, uint32_t index,
                    const void *field, struct op_error *err)
{
	const size_t at = (size_t)((const uint8_t *)op_instance_field(instance, def, index) -
	                           (const uint8_t *)instance);
	const int result = op_instance_may_set(instance, def, err);

	if (result < 0)
		return result;
	if (def->scope == OP_SETTING_OF_LIMITS) {
		struct op_limits limits = instance->limits;

		memcpy((uint8_t *)&limits + def->offset, field, def->size);
		return set_limits(instance, &limits, err);
	}
	if (op_machine_replays(instance->machine) && !def->in_replay) {
		AUTO_TEXT struct op_text before = { 0 };
		AUTO_TEXT struct op_text after = { 0 };

		def->type->format(def, (const uint8_t *)instance + at, &before);
		def->type->format(def, field, &after);
		if (strcmp(op_text_string(&before), op_text_string(&after)) != 0)
			return op_fail(err, EROFS,
			               "the recording fixes this; mount without replay= "
			               "to choose it");
	}
	memcpy((uint8_t *)instance + at, field, def->size);
	op_instance_touch(instance);
	return 0;
}

void op_instance_close_target(struct op_instance *instance, const struct op_setting_def *def)
{
	/* A recording has no targets to choose, and so none to leave open. */
	if (op_machine_replays(instance->machine))
		return;
	memset((uint8_t *)&instance->settings + def->offset, 0, def->size);
	op_instance_touch(instance);
}

int op_instance_start(struct op_instance *instance, struct op_error *err)
{
	return op_instance_start_with(instance, &instance->settings, err);
}

int op_instance_symbolizer(struct op_instance *instance, struct op_symbolizer **symbolizer,
                           struct op_error *err)
{
	struct op_tenant *tenant = &instance->tenant;

	if (op_is_confined(&instance->limits) && !tenant->symbolizer) {
		const int result = op_symbolizer_new_confined(&tenant->symbolizer,
		                                              instance->machine->symbolizer, err);

		if (result < 0)
			return result;
		op_symbolizer_set_max_bytes(tenant->symbolizer, instance->limits.max_symbol_memory);
	}
	*symbolizer = op_is_confined(&instance->limits) ? tenant->symbolizer
	                                                : instance->machine->symbolizer;
	return 0;
}

int op_instance_start_with(struct op_instance *instance, const struct op_settings *settings,
                           struct op_error *err)
{
	struct op_symbolizer *symbolizer;
	int result = op_instance_symbolizer(instance, &symbolizer, err);

	if (result < 0)
		return result;
	instance->stopping = instance->discarded = false;
	result = op_run_start(&instance->active, instance->machine, settings, &instance->limits,
	                      &instance->tenant, err);
	if (result < 0)
		return result;
	struct op_results *results = op_run_results(instance->active);
	LOCKED(&results->lock);

	results->current.stats.number = ++instance->runs;
	return 0;
}

void op_instance_stop(struct op_instance *instance)
{
	if (!instance->active)
		return;
	op_run_stop(instance->active, false);
	instance->stopping = true;
}

uint32_t op_instance_first_sampler(const struct op_instance *instance)
{
	const struct op_config *config = &instance->settings.config;

	for (uint32_t counter = 0; counter < OP_COUNTERS && instance->shown; counter++) {
		struct op_results *results = op_run_results(instance->shown);
		LOCKED(&results->lock);

		if (results->current.profiles[counter])
			return counter;
	}
	for (uint32_t counter = 0; counter < OP_COUNTERS; counter++)
		if (op_counter_is_enabled(config, counter) &&
		    (counter >= OP_NUMBERED_COUNTERS ||
		     config->counters[counter].count.kind != OP_COUNT_ONLY))
			return counter;
	return 0;
}
