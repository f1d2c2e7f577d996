/* The tree of files, as tables. Lookup, listing, parsing and the reference all come from them. */
#pragma once

#include <sys/stat.h>

#include "fs/instance_dir.h"
#include "report/report.h"

struct op_fs;
struct op_handle;
struct op_render;
struct op_request;

enum op_table_id {
	OP_DIR_ROOT, /* holds only the top of the mount */
	OP_DIR_INSTANCE,
	OP_DIR_COUNTER,
	OP_DIR_IBS_FETCH,
	OP_DIR_IBS_OP,
	OP_DIR_PROFILE,
	OP_DIR_PREVIOUS,
	OP_DIR_STATS,
	OP_DIR_CPU_STATS,
	OP_DIR_COOKIES,
	OP_DIR_INSTANCES,
	OP_DIR_ALL_LIMITS,
	OP_DIR_LIMITS,
	OP_DIR_FIELDS,
	OP_DIR_PREVIOUS_FIELDS,
	OP_DIR_COUNT,
};

/* A file or directory. Its inode number encodes all of this, so nothing is kept for one. */
struct op_node {
	struct op_fs *fs;
	struct op_instance_dir *instance_dir;
	enum op_table_id table; /* that holds its row */
	const struct op_file_row *file;
	uint32_t index;     /* a counter, CPU or cookie; a directory's entries inherit it */
	uint64_t narrowing; /* the serial of the KEY=VALUE directory that it is, or is in; or 0 */
};

enum {
	OP_INDEX_COUNTER_BITS = 4, /* in fields/, the rest of an index is the field */
};

static inline uint32_t op_index_counter(uint32_t index)
{
	return index % (1U << OP_INDEX_COUNTER_BITS);
}

/* One row that stands for many names. `member` comes as a copy of the row's own node. */
struct op_dynamic_dir {
	bool (*find)(const char *name, struct op_node *member);
	/* Finds the first member at or after *position, and sets *position to it. */
	bool (*next)(uint32_t *position, struct op_node *member, struct op_text *name);
};

/* A step answers its request and returns true, or returns false to be called again later. */
typedef bool op_step(struct op_request *request);

/* What a kind of file does. Only `mode` and `size` must be set. */
struct op_file_ops {
	mode_t mode;
	op_step *size; /* ends in op_reply_size */
	op_step *open; /* ends in op_reply_open */
	op_step *read;
	op_step *write;
	op_step *truncate; /* ends in op_reply_size */
	/* These never wait. */
	unsigned (*poll)(struct op_handle *handle); /* returns the events that are ready */
	int (*flush)(struct op_handle *handle);     /* returns 0 or -errno */
	void (*release)(struct op_handle *handle);
};

struct op_file_row {
	const char *name; /* of a dynamic directory: a pattern, for the reference */
	const char *help;
	const struct op_file_ops *ops;
	bool (*exists)(const struct op_node *node); /* NULL: always */
	const struct op_dynamic_dir *dynamic_dir;

	/* The rest is for one kind of file or another. */
	enum op_table_id dir;
	uint32_t counter; /* a directory's index, if not 0 */
	struct op_setting_def def;
	op_step *act;      /* what an action does, with the switch that was written */
	bool prepares_run; /* the action counts as a write to a setting, for `written_at` */
	void (*format)(const struct op_node *node, struct op_text *text);
	size_t stat_offset; /* where a statistic lies in its structure */
	int (*render)(const struct op_render *render, struct op_text *text, struct op_error *err);
	enum op_report report;
	bool is_quick; /* is made afresh at each open, and waits behind no report */
};

struct op_dir {
	const struct op_file_row *files;
	size_t count;
};

/* All that differs between one kind of mount and another. */
struct op_personality {
	const char *mode;                      /* as in legacy=MODE; NULL for the standard one */
	const struct op_personality *standard; /* op_standard_personality, also in that one */
	struct op_dir dirs[OP_DIR_COUNT];      /* an empty table is taken from `standard` */
	/* May be NULL. Changes the defaults, or refuses the machine. */
	int (*set_up)(struct op_fs *fs, struct op_error *err);
};

extern const struct op_personality op_standard_personality;

struct op_node op_node_root(struct op_fs *fs);
uint64_t op_node_inode(const struct op_node *node);
/* Returns false if the node no longer exists. */
bool op_node_of_inode(struct op_fs *fs, uint64_t inode, struct op_node *node);
bool op_node_find(const struct op_node *dir, const char *name, struct op_node *node);
/* Lists a directory: the first entry at or after *position, which it moves past it. */
bool op_node_next(const struct op_node *dir, uint64_t *position, struct op_node *node,
                  struct op_text *name);
/* Whether it belongs to an instance's limits, and so to the mounting user. */
bool op_node_is_limit(const struct op_node *node);

/* Puts a line in the `error` of whoever may read it. `value` may be NULL. */
void op_node_refuse(const struct op_node *node, const char *value, const struct op_error *cause);
void op_node_accept(const struct op_node *node);
