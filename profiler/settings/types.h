/* A setting as text: how each kind is parsed and shown, and where each one is kept. */
#pragma once

#include "profiler/machine.h"
#include "profiler/settings/settings.h"

/* One value, and who wrote it where. */
struct op_write {
	char *value; /* trimmed; a parser may cut it up */
	const struct op_machine *machine;
	const struct op_limits *limits;
	uint32_t writer;  /* a thread's id; 0 if it is outside our pid namespace */
	bool from_config; /* at mount, when a cgroup may not exist yet */
};

struct op_knob;

struct op_knob_type {
	/* `field` is a copy of the setting: as it stands, or for a list, what is being added to. */
	int (*parse)(const struct op_knob *knob, const struct op_write *write, void *field,
	             struct op_error *err);
	void (*show)(const struct op_knob *knob, const void *field, struct op_text *text);
	/* What a value may start with, in lower case, to tell it from junk; NULL: anything. */
	const char *first;
	const char *word; /* for a number: what is written in place of `special`, if anything */
	uint64_t special;
	bool is_bytes;  /* a number that takes K, M and G */
	bool may_wait;  /* parsing may, so keep it out of the request loop */
	bool is_target; /* fails closed */
	bool is_list;   /* writes add up */
};

enum op_knob_home {
	OP_HOME_SETTINGS,
	OP_HOME_COUNTER,
	OP_HOME_IBS,
	OP_HOME_LIMITS,
};

struct op_knob {
	const struct op_knob_type *type;
	enum op_knob_home home;
	size_t offset;
	size_t size;
	uint64_t least;
	uint64_t most;
	const char *const *words; /* of a keyword, ending with NULL */
	uint32_t unit_bytes;      /* memory that each one of a number's units takes, if any */
	bool in_replay;           /* it also has a meaning for a recording */
};

/* The first fields of a knob: `{ OP_SETTING(switch, start_on_exec) }`. */
#define OP_KNOB(kind, where, record, field)                                                        \
	.type = &op_knob_##kind, .home = (where), .offset = offsetof(record, field),               \
	.size = sizeof(((record *)NULL)->field)
#define OP_SETTING(kind, field) OP_KNOB(kind, OP_HOME_SETTINGS, struct op_settings, field)
#define OP_COUNTER(kind, field) OP_KNOB(kind, OP_HOME_COUNTER, struct op_counter_config, field)
#define OP_IBS(kind, field) OP_KNOB(kind, OP_HOME_IBS, struct op_ibs_config, field)
#define OP_LIMIT(kind, field) OP_KNOB(kind, OP_HOME_LIMITS, struct op_limits, field)

/* On a uint64_t, from `least` to `most`. */
extern const struct op_knob_type op_knob_number;
extern const struct op_knob_type op_knob_register;       /* shown in hex */
extern const struct op_knob_type op_knob_mmcr;           /* the same, checked by the CPU's model */
extern const struct op_knob_type op_knob_number_or_auto; /* OP_AUTO */
extern const struct op_knob_type op_knob_bytes;
extern const struct op_knob_type op_knob_bytes_or_auto;
extern const struct op_knob_type op_knob_precise;
extern const struct op_knob_type op_knob_seconds;

extern const struct op_knob_type op_knob_switch;  /* bool */
extern const struct op_knob_type op_knob_keyword; /* an enum, in the order of `words` */
extern const struct op_knob_type op_knob_count;   /* struct op_count */
extern const struct op_knob_type op_knob_event;   /* char[OP_EVENT_NAME_MAX] */
extern const struct op_knob_type op_knob_owner;   /* struct op_owner */

extern const struct op_knob_type op_knob_pids;
extern const struct op_knob_type op_knob_cgroup;
extern const struct op_knob_type op_knob_cpus;
extern const struct op_knob_type op_knob_confinement; /* op_limits.cgroup */

/* The `show` of a field that is a string. */
void op_knob_show_string(const struct op_knob *knob, const void *field, struct op_text *text);

static inline bool op_knob_is_format(const struct op_knob *knob)
{
	return knob->home == OP_HOME_SETTINGS &&
	       knob->offset == offsetof(struct op_settings, buffer_format);
}
