/* The daemon's command line. */
#pragma once

#include "base/error.h"

enum op_task_asked {
	OP_ASKED_MOUNT,
	OP_ASKED_HELP,
	OP_ASKED_VERSION,
	OP_ASKED_FILES,
};

/* Its strings point into the arguments. */
struct op_options {
	enum op_task_asked asked;
	const struct op_personality *personality;
	const char *dir;
	const char *replay;
	const char *pmu;
	const char *config;
	int ready_fd; /* or -1 */
	bool foreground;
};

extern const char op_usage[];

int op_options_parse(struct op_options *options, int argc, char **argv, struct op_error *err);
