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
	const struct op_invoker owner = { exec->pid, exec->time, .cgroup = plan->limits.cgroup };

	if (plan->settings.pids.count != 1)
		return;
	snprintf(command->comm, sizeof(command->comm), "%s", exec->name);
	if ((command->invocation = op_invocation_new()))
		op_invocation_refresh(command->invocation, plan->symbolizer, &owner);
}

/* Whether a process that executes the path at the start of `words` gets this name. */
static bool gives_name(const char *words, const char *comm)
{
	const char *end = strchrnul(words, ' ');
	const char *slash = memrchr(words, '/', (size_t)(end - words));
	const char *name = slash ? slash + 1 : words;

	return MIN((size_t)(end - name), OP_COMM_MAX - 1) == strlen(comm) &&
	       op_starts_with(name, comm) && !memchr(words, '=', (size_t)(end - words));
}

/* The line of opfs ends with the command as it was typed, which a script or a wrapper changes. */
static const char *typed_command(const char *launcher, const char *comm)
{
	if (!gives_name(launcher, "opfs"))
		return NULL;
	for (const char *at = strstr(launcher, " -- ") ?: launcher; (at = strchr(at, ' '));)
		if (gives_name(++at, comm))
			return at;
	return NULL;
}

void op_exec_command_get(struct op_exec_command *command, char *text, size_t size)
{
	char line[OP_COMMAND_LINE_MAX] = "";

	if (!*command->comm || command->is_typed)
		return;
	const char *typed = typed_command(text, command->comm);

	if (typed) {
		command->is_typed = true;
		memmove(text, typed, strlen(typed) + 1);
		return;
	}
	if (command->invocation)
		op_invocation_command_line(command->invocation, line);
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
