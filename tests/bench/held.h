#pragma once

#include <fcntl.h>

#include "tests/workloads/workload.h"

/* Forks a command that calls exec when *gate is closed. */
static inline pid_t start_held(char **command, int *gate)
{
	int ends[2];
	char byte;

	require(pipe2(ends, O_CLOEXEC) == 0, "pipe");
	const pid_t child = fork();

	require(child >= 0, "fork");
	if (!child) {
		close(ends[1]);
		require(read(ends[0], &byte, 1) == 0 && execvp(command[0], command) == 0, *command);
	}
	*gate = ends[1];
	return child;
}
