/* The kinds of file, and what the tables' rows may point at. */
#pragma once

#include "fs/tree.h"

enum {
	/* The st_size of a file whose content changes. With 0, sendfile would not even ask. */
	OP_UNKNOWN_SIZE = 4096
};

extern const struct op_file_ops op_kind_directory;
extern const struct op_file_ops
	op_kind_traverse_only;                     /* a directory that others may pass through */
extern const struct op_file_ops op_kind_link;      /* to the output of `format` */
extern const struct op_file_ops op_kind_value;     /* the output of `format`, at once */
extern const struct op_file_ops op_kind_setting;   /* `def`; with `act`, an action */
extern const struct op_file_ops op_kind_generated; /* the output of `render`, in a job */
extern const struct op_file_ops op_kind_buffer;

/* The first fields of a row. */
#define OP_DIRECTORY(name, help, table) name, help, &op_kind_directory, .dir = (table)
#define OP_LINK(name, help, function) name, help, &op_kind_link, .format = (function)
#define OP_VALUE(name, help, function) name, help, &op_kind_value, .format = (function)
#define OP_ACTION(name, help, function, shown)                                                     \
	name, help, &op_kind_setting, .act = (function), .format = (shown),                        \
				      .def = { &op_setting_type_switch, .size = sizeof(bool) }
#define OP_SETTING_FILE(name, help, ...)                                                           \
	name, help, &op_kind_setting, .format = op_format_setting, .def = { __VA_ARGS__ }
#define OP_GENERATED(name, help, function) name, help, &op_kind_generated, .render = (function)
#define OP_REPORT(name, help, which) OP_GENERATED(name, help, op_render_report), .report = (which)
#define OP_CPU_STAT(name, help, field)                                                             \
	OP_VALUE(name, help, op_format_stat), .stat_offset = offsetof(struct op_cpu_stats, field)
#define OP_STAT(name, help, field)                                                                 \
	OP_VALUE(name, help, op_format_stat), .stat_offset = offsetof(struct op_results, field)
#define OP_SYSTEM(kind, field) OP_SETTING(kind, config.system.field)
#define OP_TABLE(rows)                                                                             \
	{                                                                                          \
		rows, ARRAY_SIZE(rows)                                                             \
	}

/* value.c: small files, shown at once. */
op_step op_size_zero;
op_step op_size_of_shown;
op_step op_read_shown;
typedef void op_formatter(const struct op_node *node, struct op_text *text);
op_formatter op_format_setting;
op_formatter op_format_enable;
op_formatter op_format_zero;
op_formatter op_format_error;
op_formatter op_format_cpu_type;
op_formatter op_format_pointer_size;
op_formatter op_format_stat;
op_formatter op_format_first_sampler;
op_formatter op_format_cookie;
/* What the row's `stat_offset` points at, in the run that is shown. */
uint64_t op_node_statistic(const struct op_node *node);

/* buffer_size.c */
op_step op_size_of_buffer;

/* files.c: whether the CPU has what a row is for. */
bool op_has_mmcr(const struct op_node *node);
bool op_has_ibs(const struct op_node *node);

/* help.c */
op_formatter op_format_help;
/* The tables as Markdown. */
void op_format_reference(struct op_fs *fs, struct op_text *text);

/* dynamic_dirs.c */
extern const struct op_dynamic_dir op_dynamic_dir_counters;
extern const struct op_dynamic_dir op_dynamic_dir_cpus;
extern const struct op_dynamic_dir op_dynamic_dir_instances;
extern const struct op_dynamic_dir op_dynamic_dir_cookies;

/* field_files.c */
extern const struct op_dynamic_dir op_dynamic_dir_fields;
bool op_has_fields(const struct op_node *node);

/* action.c. Each ends in op_reply_written. */
op_step op_act_enable;
op_step op_act_dump;
op_step op_act_rotate;
op_step op_act_reset;

/* setting.c: answers a write, with `cause` if it is refused. */
bool op_reply_written(struct op_request *request, const struct op_error *cause);
/* Parses and sets a value outside any request, waiting if need be. */
int op_set_at_once(const struct op_node *node, const char *value, struct op_error *err);

/* The inputs of a job that renders a generated file. */
struct op_render {
	const struct op_file_row *file;
	uint32_t counter;
	uint32_t field; /* in fields/: its index in the format */
	enum op_view view;
	const struct op_machine *machine;
	struct op_run *run; /* NULL if there has been none */
	struct op_cookies *cookies;
	struct op_config config;
	struct op_limits limits;
	enum op_buffer_format format;
	char *narrowing; /* NULL outside profile/KEY=VALUE/ */
	struct op_source_reader *source_reader;
	struct op_stacks_request *stacks; /* NULL for any other file */
};

/* render.c */
typedef int op_renderer(const struct op_render *render, struct op_text *text, struct op_error *err);
op_renderer op_render_report;
op_renderer op_render_snapshot;
op_renderer op_render_stacks;
op_renderer op_render_value;
op_renderer op_render_throttled;
op_renderer op_render_valid;
op_renderer op_render_attr;
op_renderer op_render_events;
