/* Tells which spellings mean one event, on any machine. */
#pragma once

#include "pmu/config.h"

enum op_modes {
	OP_MODES_USER = 1 << 0,
	OP_MODES_KERNEL = 1 << 1,
	OP_MODES_BOTH = OP_MODES_USER | OP_MODES_KERNEL,
};

struct op_spelling {
	char name[OP_EVENT_NAME_MAX]; /* to compare, not to show; it has no modifiers */
	enum op_modes modes;          /* that its modifiers allow */
};

struct op_spelling op_spelling_of(const char *event);
