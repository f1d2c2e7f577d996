#include "profiler/run/exec_gate.h"

#include <stdio.h>

struct exec_gate {
	struct op_stage stage;
	struct op_stages *stages;
	const struct op_recorder *recorder;
	struct op_exec_command *command;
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

static void read_command(const struct exec_gate *gate, const struct op_sideband *exec)
{
	const struct op_plan *plan = gate->recorder->plan;
	struct op_exec_command *command = gate->command;
	const struct op_command_owner owner = { exec->pid, exec->time,
		                                .cgroup = plan->limits.cgroup };

	if (plan->settings.pids.count != 1)
		return;
	snprintf(command->comm, sizeof(command->comm), "%s", exec->name);
	if ((command->line = op_command_line_new()))
		op_command_line_refresh(command->line, plan->symbolizer, &owner);
}

void op_exec_command_get(const struct op_exec_command *command, char *text, size_t size)
{
	char line[OP_COMMAND_LINE_MAX] = "";

	if (!*command->comm)
		return;
	if (command->line)
		op_command_line_get(command->line, line);
	/* A launcher such as opfs has the command among its own words, and more of it was kept. */
	const char *whole = strlen(line) > sizeof(line) / 2
	                            ? memmem(text, strlen(text), line, sizeof(line) / 2)
	                            : NULL;

	if (whole)
		memmove(text, whole, strlen(whole) + 1);
	else
		snprintf(text, size, "%s", *line ? line : command->comm);
}

static bool gate_sideband(struct op_stage *stage, const struct op_sideband *sideband)
{
	const struct exec_gate *gate = gate_of(stage);

	if (sideband->kind != OP_SIDEBAND_EXEC ||
	    !op_tasks_follows(gate->recorder->tasks, sideband->pid))
		return false;
	read_command(gate, sideband);
	op_stages_remove(gate->stages, stage);
	return true;
}

static void gate_free(struct op_stage *stage)
{
	free(gate_of(stage));
}

bool op_exec_gate_append(struct op_stages *stages, const struct op_recorder *recorder,
                         struct op_exec_command *command)
{
	static const struct op_stage_ops ops = {
		.sample = gate_sample,
		.sideband = gate_sideband,
		.free = gate_free,
	};
	struct exec_gate *gate = malloc(sizeof(*gate));

	if (!gate)
		return false;
	*gate = (struct exec_gate){
		{ .ops = &ops, .counters = UINT32_MAX }, stages, recorder, command
	};
	op_stages_append(stages, &gate->stage);
	return true;
}
