/* A setting as text: how each kind is parsed and shown, and where each one is kept. */
#pragma once

#include "profiler/machine.h"
#include "profiler/settings/settings.h"

/* One value, and who wrote it where. */
struct op_write {
	char *value; /* trimmed; a parser may modify it */
	const struct op_machine *machine;
	const struct op_limits *limits;
	uint32_t writer;  /* a thread's id; 0 if it is outside our pid namespace */
	bool from_config; /* at mount, when a cgroup may not exist yet */
	bool as_shown;    /* it came after `=`: the file once showed it, and it may have gone */
};

struct op_setting_def;

struct op_setting_type {
	/* `field` is a copy of the setting: as it stands, or for a list, what is being added to. */
	int (*parse)(const struct op_setting_def *def, const struct op_write *write, void *field,
	             struct op_error *err);
	void (*format)(const struct op_setting_def *def, const void *field, struct op_text *text);
	/* What a value may start with, in lower case, to tell it from junk; NULL: anything. */
	const char *first;
	const char *word; /* for a number: what is written in place of `special`, if anything */
	uint64_t special;
	bool is_bytes;  /* a number that takes K, M and G */
	bool may_wait;  /* parsing may block, so keep it out of the request loop */
	bool is_target; /* a refused value leaves it at `none` */
	bool may_go;    /* it names what may go away, and so takes `=` before a value */
	bool is_list;   /* writes add up */
};

enum op_setting_scope {
	OP_SETTING_OF_SETTINGS,
	OP_SETTING_OF_COUNTER,
	OP_SETTING_OF_IBS,
	OP_SETTING_OF_LIMITS,
};

struct op_setting_def {
	const struct op_setting_type *type;
	enum op_setting_scope scope;
	size_t offset;
	size_t size;
	uint64_t min;
	uint64_t max;
	const char *const *words; /* of a keyword, ending with NULL */
	uint32_t unit_bytes;      /* memory that each one of a number's units takes, if any */
	bool in_replay;           /* it also has a meaning for a recording */
};

/* The first fields of an op_setting_def: `{ OP_SETTING(switch, start_on_exec) }`. */
#define OP_SETTING_DEF(kind, where, record, field)                                                 \
	.type = &op_setting_type_##kind, .scope = (where), .offset = offsetof(record, field),      \
	.size = sizeof(((record *)NULL)->field)
#define OP_SETTING(kind, field)                                                                    \
	OP_SETTING_DEF(kind, OP_SETTING_OF_SETTINGS, struct op_settings, field)
#define OP_COUNTER_SETTING(kind, field)                                                            \
	OP_SETTING_DEF(kind, OP_SETTING_OF_COUNTER, struct op_counter_config, field)
#define OP_IBS(kind, field) OP_SETTING_DEF(kind, OP_SETTING_OF_IBS, struct op_ibs_config, field)
#define OP_LIMIT(kind, field) OP_SETTING_DEF(kind, OP_SETTING_OF_LIMITS, struct op_limits, field)

/* On a uint64_t, from `min` to `max`. */
extern const struct op_setting_type op_setting_type_number;
extern const struct op_setting_type op_setting_type_register; /* shown in hex */
extern const struct op_setting_type op_setting_type_mmcr; /* the same, checked by the CPU's model */
extern const struct op_setting_type op_setting_type_number_or_auto; /* OP_AUTO */
extern const struct op_setting_type op_setting_type_bytes;
extern const struct op_setting_type op_setting_type_bytes_or_auto;
extern const struct op_setting_type op_setting_type_precise;
extern const struct op_setting_type op_setting_type_seconds;

extern const struct op_setting_type op_setting_type_switch;  /* bool */
extern const struct op_setting_type op_setting_type_keyword; /* an enum, in the order of `words` */
extern const struct op_setting_type op_setting_type_count;   /* struct op_count */
extern const struct op_setting_type op_setting_type_event;   /* char[OP_EVENT_NAME_MAX] */
extern const struct op_setting_type op_setting_type_owner;   /* struct op_owner */

extern const struct op_setting_type op_setting_type_leader;   /* uint32_t */
extern const struct op_setting_type op_setting_type_branches; /* uint64_t */
extern const struct op_setting_type op_setting_type_filter;   /* char[OP_FILTER_MAX] */

extern const struct op_setting_type op_setting_type_pids;
extern const struct op_setting_type op_setting_type_cgroup;
extern const struct op_setting_type op_setting_type_cpus;
extern const struct op_setting_type op_setting_type_confinement; /* op_limits.cgroup */

/* The `format` of a field that is a string. */
void op_setting_format_string(const struct op_setting_def *def, const void *field,
                              struct op_text *text);

/*
 * Whether a valid value can start with this byte. A keyword's `words` decide, or the type's
 * `first`.
 */
bool op_setting_may_start_with(const struct op_setting_def *def, uint8_t first);

static inline bool op_setting_is_format(const struct op_setting_def *def)
{
	return def->scope == OP_SETTING_OF_SETTINGS &&
	       def->offset == offsetof(struct op_settings, buffer_format);
}
