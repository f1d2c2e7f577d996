/* One profiler: its settings and limits, and its runs. It belongs to the request loop. */
#pragma once

#include "profiler/run/run.h"
#include "profiler/settings/errors.h"
#include "profiler/settings/types.h"

struct op_instance {
	const struct op_machine *machine;
	const struct op_settings *defaults;
	struct op_settings settings;
	struct op_limits limits;
	struct op_error_log error_log;
	struct op_tenant tenant;

	struct op_run *shown;  /* the run whose data the files hold, or NULL */
	struct op_run *active; /* the run that has a thread, or NULL */
	bool stopping;
	bool discarded; /* the active run's data is never to be shown */

	uint64_t version;    /* rises whenever a setting or a run's phase changes */
	uint64_t changed_at; /* in nanoseconds since 1970 */
	/* Rises when what the instance may see, or who holds it, changes: open files go stale. */
	uint64_t epoch;
	uint32_t runs; /* started since its data was last discarded */
};

void op_settings_init(struct op_settings *settings, const struct op_machine *machine);

/* Borrows both arguments. Returns NULL when out of memory. */
struct op_instance *op_instance_new(const struct op_machine *machine,
                                    const struct op_settings *defaults);
/* There must be no active run. */
void op_instance_free(struct op_instance *instance);

/* Catches up with the active run's phase. */
void op_instance_update(struct op_instance *instance);
void op_instance_touch(struct op_instance *instance);
/* Whether the files hold a run that is still going on. */
bool op_instance_is_live(const struct op_instance *instance);

/* `index` is the counter, for a setting that belongs to one. */
const void *op_instance_field(const struct op_instance *instance, const struct op_setting_def *def,
                              uint32_t index);
/* Checks that the setting may be written now, whatever the value. */
int op_instance_may_set(const struct op_instance *instance, const struct op_setting_def *def,
                        struct op_error *err);
/* `field` is a parsed value of the setting's type. */
int op_instance_set(struct op_instance *instance, const struct op_setting_def *def, uint32_t index,
                    const void *field, struct op_error *err);
/* Makes a target read `none`. */
void op_instance_close_target(struct op_instance *instance, const struct op_setting_def *def);
int op_instance_set_owner(struct op_instance *instance, struct op_owner owner,
                          struct op_error *err);

/* These return at once; `active` tells when they are done. Starting requires no active run. */
int op_instance_start(struct op_instance *instance, struct op_error *err);
/* The same with settings other than its own. */
int op_instance_start_with(struct op_instance *instance, const struct op_settings *settings,
                           struct op_error *err);
void op_instance_stop(struct op_instance *instance);
/* Ends any run, and makes the instance as new but for its limits. */
void op_instance_reset(struct op_instance *instance);

/* Finds the symbolizer that the instance may use. A confined one's is made at the first call. */
int op_instance_symbolizer(struct op_instance *instance, struct op_symbolizer **symbolizer,
                           struct op_error *err);

/* Returns the first counter that samples, in the run shown or else in the next. */
uint32_t op_instance_first_sampler(const struct op_instance *instance);
