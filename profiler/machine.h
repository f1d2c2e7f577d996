/* What all instances share. It does not change after the mount, so any thread may use it. */
#pragma once

#include "sources/replay/replay.h"
#include "symbols/symbolizer.h"

struct op_machine {
	struct op_pmu *pmu;
	struct op_symbolizer *symbolizer;
	struct op_recording *recording;      /* NULL unless samples come from one */
	struct op_symbolized_profile *saved; /* NULL unless a pprof file stands for every run */
	struct op_config defaults;
	struct op_cpuset cpus; /* every CPU that a sample could come from */
	uint32_t cpu_end;
	bool kernel_permitted;
	int wake_fd; /* an eventfd, signalled when a parked request may be able to go on */
};

static inline bool op_machine_replays(const struct op_machine *machine)
{
	return machine->recording || machine->saved;
}

/* `model` and `recording` may be NULL. Call it before any thread starts. */
int op_machine_new(struct op_machine **machine, const char *model, const char *recording,
                   struct op_error *err);
void op_machine_free(struct op_machine *machine);
