/* Tells which spellings mean one event, on any machine. */
#pragma once

enum {
	OP_SPELLING_MAX = 1024,
};

enum op_modes {
	OP_MODES_USER = 1 << 0,
	OP_MODES_KERNEL = 1 << 1,
	OP_MODES_BOTH = OP_MODES_USER | OP_MODES_KERNEL,
};

struct op_spelling {
	char name[OP_SPELLING_MAX]; /* to compare, not to show; it has no modifiers */
	enum op_modes modes;        /* that its modifiers allow */
};

struct op_spelling op_spelling_of(const char *event);

/* perf's other name for one of the kernel's own events, or NULL. */
const char *op_event_alias(const char *name);
