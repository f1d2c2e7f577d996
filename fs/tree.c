#include "fs/tree.h"

#include <stdio.h>

#include "fs/fs.h"
#include "fs/narrowed_dirs.h"
#include "report/format.h"

/*
 * An inode number, less one: the instance_dir's serial, the index, the table and the row.
 * With NARROWED, the serial is that of a KEY=VALUE directory, and the index is shorter.
 */
#define NARROWED (UINT64_C(1) << 63)
enum {
	ROW_BITS = 7,
	TABLE_BITS = 5,
	INDEX_BITS = 20,
	NARROWED_INDEX_BITS = 63 - OP_NARROWING_SERIAL_BITS - TABLE_BITS - ROW_BITS,
	PATH_BYTES = 160,
};

static uint64_t take_bits(uint64_t *from, int bits)
{
	const uint64_t taken = *from & ((UINT64_C(1) << bits) - 1);

	*from >>= bits;
	return taken;
}

static const struct op_dir *table_of(const struct op_fs *fs, enum op_table_id table)
{
	const struct op_dir *own = &fs->personality->dirs[table];

	return own->files ? own : &fs->personality->standard->dirs[table];
}

struct op_node op_node_root(struct op_fs *fs)
{
	return (struct op_node){ fs, fs->top, OP_DIR_ROOT, table_of(fs, OP_DIR_ROOT)->files, 0 };
}

uint64_t op_node_inode(const struct op_node *node)
{
	const uint64_t row = (uint64_t)(node->file - table_of(node->fs, node->table)->files);
	const uint64_t key =
		node->narrowing ? node->narrowing << NARROWED_INDEX_BITS | node->index
				: (uint64_t)node->instance_dir->serial << INDEX_BITS | node->index;

	return 1 + ((key << TABLE_BITS | node->table) << ROW_BITS | row) +
	       (node->narrowing ? NARROWED : 0);
}

bool op_node_of_inode(struct op_fs *fs, uint64_t inode, struct op_node *node)
{
	const bool narrowed = (inode - 1) & NARROWED;
	uint64_t bits = (inode - 1) & ~NARROWED;
	const uint64_t row = take_bits(&bits, ROW_BITS);
	const enum op_table_id table = (enum op_table_id)take_bits(&bits, TABLE_BITS);
	const uint32_t index =
		(uint32_t)take_bits(&bits, narrowed ? NARROWED_INDEX_BITS : INDEX_BITS);
	struct op_instance_dir *instance_dir =
		narrowed ? op_narrowed_dir_use(fs, bits)
			 : op_map_get(&fs->instance_dir_by_serial, bits);

	if (!instance_dir || table >= OP_DIR_COUNT || row >= table_of(fs, table)->count)
		return false;
	*node = (struct op_node){ fs,    instance_dir,
		                  table, &table_of(fs, table)->files[row],
		                  index, narrowed ? bits : 0 };
	return true;
}

/* A KEY=VALUE directory holds the same files as the one that it is in. */
static enum op_table_id table_below(const struct op_node *dir)
{
	if (dir->file->dir == OP_DIR_FIELDS && dir->table == OP_DIR_PREVIOUS)
		return OP_DIR_PREVIOUS_FIELDS;
	return dir->file->dynamic_dir == &op_dynamic_dir_narrowed ? dir->table : dir->file->dir;
}

static struct op_node node_of_row(const struct op_node *dir, size_t row)
{
	const struct op_file_row *file = &table_of(dir->fs, table_below(dir))->files[row];

	return (struct op_node){ dir->fs,
		                 dir->instance_dir,
		                 table_below(dir),
		                 file,
		                 file->counter ? file->counter : dir->index,
		                 dir->narrowing };
}

static bool exists(const struct op_node *node)
{
	if (node->narrowing && node->index >> NARROWED_INDEX_BITS)
		return false;
	return !node->file->exists || node->file->exists(node);
}

bool op_node_find(const struct op_node *dir, const char *name, struct op_node *node)
{
	const size_t rows =
		S_ISDIR(dir->file->ops->mode) ? table_of(dir->fs, table_below(dir))->count : 0;

	for (size_t row = 0; row < rows; row++) {
		struct op_node found = node_of_row(dir, row);
		const struct op_dynamic_dir *dynamic_dir = found.file->dynamic_dir;

		if ((dynamic_dir ? dynamic_dir->find(name, &found)
		                 : strcmp(found.file->name, name) == 0) &&
		    exists(&found)) {
			*node = found;
			return true;
		}
	}
	return false;
}

/* A position is a row, and below it a member of that row's dynamic directory. */
bool op_node_next(const struct op_node *dir, uint64_t *position, struct op_node *node,
                  struct op_text *name)
{
	for (uint64_t row; (row = *position >> 32) < table_of(dir->fs, table_below(dir))->count;) {
		uint32_t member = (uint32_t)*position;
		bool found = member == 0;

		*node = node_of_row(dir, (size_t)row);
		name->size = 0;
		if (node->file->dynamic_dir)
			found = node->file->dynamic_dir->next(&member, node, name);
		else
			op_text_add(name, node->file->name);
		*position = found ? (row << 32 | member) + 1 : (row + 1) << 32;
		if (found && exists(node))
			return true;
	}
	return false;
}

bool op_node_is_limit(const struct op_node *node)
{
	return node->table == OP_DIR_LIMITS || node->table == OP_DIR_ALL_LIMITS;
}

/* Returns the error log for a file's refused writes, and its path as named there. */
static struct op_error_log *error_log_of(const struct op_node *node, char path[PATH_BYTES])
{
	const char *name = node->file->name;
	const char *below = node->table == OP_DIR_PROFILE           ? "profile/"
	                    : node->table == OP_DIR_PREVIOUS        ? "previous/"
	                    : node->table == OP_DIR_FIELDS          ? "profile/fields/"
	                    : node->table == OP_DIR_PREVIOUS_FIELDS ? "previous/fields/"
	                                                            : "";

	if (node->table == OP_DIR_LIMITS)
		snprintf(path, PATH_BYTES, "limits/%s/%s", node->instance_dir->name, name);
	else if (node->table == OP_DIR_STATS)
		snprintf(path, PATH_BYTES, "stats/%s", name);
	else if (node->table == OP_DIR_CPU_STATS)
		snprintf(path, PATH_BYTES, "stats/cpu%u/%s", node->index, name);
	else if (node->table == OP_DIR_INSTANCE)
		snprintf(path, PATH_BYTES, "%s", name);
	else
		snprintf(path, PATH_BYTES, "%s/%s%s",
		         op_counter_name(op_index_counter(node->index)), below, name);
	return &(op_node_is_limit(node) ? node->fs->top : node->instance_dir)->instance->error_log;
}

void op_node_refuse(const struct op_node *node, const char *value, const struct op_error *cause)
{
	char path[PATH_BYTES];
	struct op_error_log *error_log = error_log_of(node, path);

	op_error_log_set(error_log, path, value, cause);
}

void op_node_accept(const struct op_node *node)
{
	char path[PATH_BYTES];
	struct op_error_log *error_log = error_log_of(node, path);

	op_error_log_clear(error_log, path);
}
