/* One run, from setting it up to its output: what run and stat do once they have their options. */
#pragma once

#include "cli/opfs/options.h"
#include "cli/opfs/outputs.h"

enum {
	/* As env and timeout use it: the fault is ours, not the command's. */
	OPFS_EXIT_NO_PROFILE = 125,
};

/* `command` is NULL if there is none. Returns the exit status: the command's, if all went well. */
int opfs_measure(const struct opfs_options *options, const struct opfs_outputs *outputs,
                 char *const *command);

/* The same, `outputs->repeats` times, and then writes the mean counts. */
int opfs_measure_repeatedly(const struct opfs_options *options, const struct opfs_outputs *outputs,
                            char *const *command);
