#include "fs/narrowed_dirs.h"

#include "fs/request.h"
#include "report/narrow.h"

struct op_narrowed_dir {
	struct op_instance_dir *instance_dir;
	uint64_t serial;
	struct op_node row; /* where it was found: the kernel allows a directory only one parent */
	uint64_t used_at;
	char path[];
};

struct op_instance_dir *op_narrowed_dir_use(struct op_fs *fs, uint64_t serial)
{
	struct op_narrowed_dir *dir = op_map_get(&fs->narrowed_dirs, serial);

	if (!dir)
		return NULL;
	dir->used_at = op_now();
	return dir->instance_dir;
}

const char *op_narrowed_dir_path(const struct op_node *node)
{
	const struct op_narrowed_dir *dir = op_map_get(&node->fs->narrowed_dirs, node->narrowing);

	return dir ? dir->path : NULL;
}

static void forget(struct op_fs *fs, struct op_instance_dir *instance_dir, size_t index)
{
	struct op_narrowed_dir **dirs = instance_dir->narrowed_dirs.items;

	free(op_map_remove(&fs->narrowed_dirs, dirs[index]->serial));
	dirs[index] = dirs[--instance_dir->narrowed_dirs.count];
}

void op_narrowed_dirs_forget(struct op_fs *fs, struct op_instance_dir *instance_dir)
{
	while (instance_dir->narrowed_dirs.count)
		forget(fs, instance_dir, 0);
	free(instance_dir->narrowed_dirs.items);
}

/* A file that is open counts as being used now. */
static void forget_oldest(struct op_fs *fs, struct op_instance_dir *instance_dir)
{
	struct op_narrowed_dir **dirs = instance_dir->narrowed_dirs.items;
	const struct op_handle *handle;
	size_t oldest = 0;

	for (size_t at = 0; (handle = op_map_next(&fs->handles, &at));)
		if (handle->node.instance_dir == instance_dir)
			op_narrowed_dir_use(fs, handle->node.narrowing);
	for (size_t i = 1; i < instance_dir->narrowed_dirs.count; i++)
		if (dirs[i]->used_at < dirs[oldest]->used_at)
			oldest = i;
	forget(fs, instance_dir, oldest);
}

/* Returns the directory's serial, or 0 when out of memory. */
static uint64_t remember(const struct op_node *member, const char *path)
{
	struct op_fs *fs = member->fs;
	struct op_instance_dir *instance_dir = member->instance_dir;

	for (size_t i = 0; i < instance_dir->narrowed_dirs.count; i++) {
		const struct op_narrowed_dir *known = instance_dir->narrowed_dirs.items[i];

		if (known->row.table == member->table && known->row.index == member->index &&
		    known->row.narrowing == member->narrowing && strcmp(known->path, path) == 0)
			return known->serial;
	}
	if (instance_dir->narrowed_dirs.count == OP_NARROWED_DIRS_MAX)
		forget_oldest(fs, instance_dir);
	const uint64_t serial = ++fs->last_narrowing;
	struct op_narrowed_dir *dir = malloc(sizeof(*dir) + strlen(path) + 1);

	if (!dir || serial >> OP_NARROWING_SERIAL_BITS ||
	    !OP_VECTOR_RESERVE(&instance_dir->narrowed_dirs,
	                       instance_dir->narrowed_dirs.count + 1) ||
	    !op_map_put(&fs->narrowed_dirs, serial, dir)) {
		free(dir);
		return 0;
	}
	*dir = (struct op_narrowed_dir){ instance_dir, serial, *member, op_now() };
	memcpy(dir->path, path, strlen(path) + 1);
	instance_dir->narrowed_dirs.items[instance_dir->narrowed_dirs.count++] = dir;
	return serial;
}

static bool find(const char *name, struct op_node *member)
{
	struct op_error_log *error_log = &member->instance_dir->instance->error_log;
	const char *above = op_narrowed_dir_path(member);
	AUTO_TEXT struct op_text path = { 0 };
	struct op_narrowing narrowing;
	struct op_error err;

	if (!strchr(name, '='))
		return false;
	op_text_printf(&path, "%s%s%s", above ?: "", above ? "/" : "", name);
	int result = path.failed ? op_fail_memory(&err)
	                         : op_narrowing_parse(&narrowing, op_text_string(&path), &err);

	if (result == 0 && !(member->narrowing = remember(member, op_text_string(&path))))
		result = op_fail_memory(&err);
	if (result < 0)
		op_error_log_set(error_log, "profile", name, &err);
	else
		op_error_log_clear(error_log, "profile");
	return result == 0;
}

static bool list_none(uint32_t *position UNUSED, struct op_node *member UNUSED,
                      struct op_text *name UNUSED)
{
	return false;
}

const struct op_dynamic_dir op_dynamic_dir_narrowed = { find, list_none };
