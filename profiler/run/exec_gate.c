#include "profiler/run/exec_gate.h"

struct exec_gate {
	struct op_stage stage;
	struct op_stages *stages;
	struct op_tasks *tasks;
};

static struct exec_gate *gate_of(struct op_stage *stage)
{
	return CONTAINER_OF(stage, struct exec_gate, stage);
}

static int gate_sample(struct op_stage *stage UNUSED, const struct op_sample *sample UNUSED,
                       bool may_wait UNUSED)
{
	return -ESRCH;
}

static bool gate_sideband(struct op_stage *stage, const struct op_sideband *sideband)
{
	const struct exec_gate *gate = gate_of(stage);

	if (sideband->kind != OP_SIDEBAND_EXEC || !op_tasks_follows(gate->tasks, sideband->pid))
		return false;
	op_stages_remove(gate->stages, stage);
	return true;
}

static void gate_free(struct op_stage *stage)
{
	free(gate_of(stage));
}

bool op_exec_gate_append(struct op_stages *stages, struct op_tasks *tasks)
{
	static const struct op_stage_ops ops = {
		.sample = gate_sample,
		.sideband = gate_sideband,
		.free = gate_free,
	};
	struct exec_gate *gate = malloc(sizeof(*gate));

	if (!gate)
		return false;
	*gate = (struct exec_gate){ { .ops = &ops, .counters = UINT32_MAX }, stages, tasks };
	op_stages_append(stages, &gate->stage);
	return true;
}
