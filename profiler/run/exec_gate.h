/* The stage for `start_on_exec`: drops everything until a target's exec, then removes itself. */
#pragma once

#include "profiler/run/stage.h"
#include "symbols/invocation.h"

/* What the target became at its exec. Start from zeroes. */
struct op_exec_command {
	char comm[OP_COMM_MAX];           /* empty until then */
	struct op_invocation *invocation; /* may be NULL; its owner puts the reference */
	bool is_typed; /* the launcher had it among its own words, so that is not needed */
};

/* Fills in `command` at the exec. Returns false when out of memory. */
bool op_exec_gate_append(struct op_stages *stages, const struct op_recorder *recorder,
                         struct op_exec_command *command);
/* Replaces the launcher's command line in `text` with the command's, once there is one. */
void op_exec_command_get(struct op_exec_command *command, char *text, size_t size);
