/* An op_tasks that a test feeds with side-band records and samples of its own making. */
#pragma once

#include <poll.h>

#include "base/thread.h"
#include "symbols/internal.h"
#include "tasks/tasks.h"
#include "tests/unit/unit.h"

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

struct rig {
	struct op_symbolizer *symbolizer;
	struct op_tasks *tasks;
	int wake_fd;
	const struct op_task *task;
	struct op_stack_trace trace;
	struct op_arena strings;
	struct op_name name;
};

static inline int rig_setup(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));

	rig->wake_fd = op_eventfd_new(NULL);
	return op_symbolizer_new(&rig->symbolizer, NULL);
}

static inline int rig_teardown(void **state)
{
	struct rig *rig = *state;

	op_tasks_free(rig->tasks);
	op_symbolizer_free(rig->symbolizer);
	op_arena_free(&rig->strings);
	close(rig->wake_fd);
	free(rig);
	return 0;
}

static inline struct rig *rig_start(void **state, struct op_tasks_options options)
{
	struct rig *rig = *state;

	options.wake_fd = rig->wake_fd;
	if (!options.max_bytes)
		options.max_bytes = 64 * MIB;
	op_tasks_free(rig->tasks);
	assert_int_equal(op_tasks_new(&rig->tasks, rig->symbolizer, &options, NULL), 0);
	return rig;
}

static inline struct op_sideband dated(struct op_sideband sideband)
{
	sideband.time = sideband.time ? sideband.time : op_now();
	sideband.tid = sideband.tid ? sideband.tid : sideband.pid;
	sideband.name = sideband.name ? sideband.name : "";
	return sideband;
}

static inline void rig_sideband(struct rig *rig, struct op_sideband sideband)
{
	sideband = dated(sideband);
	op_tasks_open_early(rig->tasks, &sideband);
	op_tasks_apply(rig->tasks, &sideband);
}

/* Waits for the eventfd after each -EAGAIN. */
static inline int rig_sample(struct rig *rig, struct op_sample sample)
{
	int result;

	sample.time = sample.time ? sample.time : op_now();
	sample.tid = sample.tid ? sample.tid : sample.pid;
	while ((result = op_tasks_resolve(rig->tasks, &sample, true, &rig->task, &rig->trace)) ==
	       -EAGAIN) {
		assert_int_equal(poll(&(struct pollfd){ rig->wake_fd, POLLIN }, 1, 30000), 1);
		op_eventfd_clear(rig->wake_fd);
	}
	return result;
}

static inline const char *rig_name(struct rig *rig, struct op_frame frame)
{
	assert_int_equal(
		op_symbolize(rig->symbolizer, &frame, 1, OP_NAMES_ONLY, &rig->name, &rig->strings),
		0);
	return rig->name.real.function;
}

static inline const char *rig_symbol_at(struct rig *rig, uint32_t pid, uint64_t pc)
{
	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = pid, .pc = pc }), 0);
	return rig_name(rig, rig->trace.frames[0]);
}
