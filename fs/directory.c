/* Directories and links. None of this is ever parked: the kernel holds the directory meanwhile. */
#include <sys/syscall.h>

#include "fs/access.h"
#include "fs/kinds.h"
#include "fs/operations.h"

/* How long the kernel may cache a name. Attributes are not cached: sizes and owners change. */
#define NAME_SECONDS 3600.0

enum {
	DOT_ENTRIES = 2
};

const struct op_file_ops op_kind_directory = { S_IFDIR | 0700, op_size_zero };
const struct op_file_ops op_kind_traverse_only = { S_IFDIR | 0711, op_size_zero };
const struct op_file_ops op_kind_link = { S_IFLNK | 0777, op_size_of_shown };

static bool is_from_owner(fuse_req_t req, const struct op_node *node)
{
	const uid_t caller = fuse_req_ctx(req)->uid;

	return caller == 0 || caller == geteuid() ||
	       caller == node->instance_dir->instance->limits.owner.uid;
}

bool op_may_see(fuse_req_t req, const struct op_node *node)
{
	/* Even a size reveals activity, and asking for one renders a report. */
	return node->instance_dir != node->fs->top || S_ISDIR(node->file->ops->mode) ||
	       is_from_owner(req, node);
}

static bool find_inode(fuse_req_t req, fuse_ino_t inode, struct op_node *node)
{
	if (!op_node_of_inode(fuse_req_userdata(req), inode, node)) {
		fuse_reply_err(req, ENOENT);
		return false;
	}
	op_instance_dir_update(node->instance_dir);
	return true;
}

/* The size is provisional: every stat and open asks again, and may wait for the answer. */
static void reply_entry(fuse_req_t req, const struct op_node *node)
{
	const struct op_content *kept =
		op_instance_dir_kept(node->instance_dir, op_node_inode(node));
	const struct fuse_entry_param entry = {
		.ino = op_node_inode(node),
		.attr = op_node_stat(node, kept ? kept->text.size : OP_UNKNOWN_SIZE),
		.entry_timeout = node->file->dynamic_dir && node->file->dir != OP_DIR_COUNTER
		                         ? 0
		                         : NAME_SECONDS,
	};

	fuse_reply_entry(req, &entry);
}

void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct op_node dir;
	struct op_node node;

	if (!find_inode(req, parent, &dir))
		return;
	if (!op_node_find(&dir, name, &node))
		fuse_reply_err(req, ENOENT);
	else if (!op_may_see(req, &node))
		fuse_reply_err(req, EACCES);
	else
		reply_entry(req, &node);
}

static bool add_entry(fuse_req_t req, struct op_text *listing, size_t size, const char *name,
                      const struct op_node *node, uint64_t next)
{
	const struct stat type = { .st_ino = op_node_inode(node),
		                   .st_mode = node->file->ops->mode };
	const size_t needed = fuse_add_direntry(req, listing->data + listing->size,
	                                        size - listing->size, name, &type, (off_t)next);

	if (needed > size - listing->size)
		return false;
	listing->size += needed;
	return true;
}

void op_readdir(fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                struct fuse_file_info *info UNUSED)
{
	AUTO_TEXT struct op_text listing = { 0 };
	AUTO_TEXT struct op_text name = { 0 };
	uint64_t at = (uint64_t)offset;
	bool has_room = op_text_room(&listing, size);
	struct op_node dir;
	struct op_node node;

	if (!find_inode(req, inode, &dir))
		return;
	for (; has_room && at < DOT_ENTRIES; at++)
		has_room = add_entry(req, &listing, size, at ? ".." : ".", &dir, at + 1);
	for (at -= DOT_ENTRIES; has_room && op_node_next(&dir, &at, &node, &name);)
		has_room = add_entry(req, &listing, size, op_text_string(&name), &node,
		                     at + DOT_ENTRIES);
	if (listing.failed || name.failed)
		fuse_reply_err(req, ENOMEM);
	else
		fuse_reply_buf(req, listing.data, listing.size);
}

void op_readlink(fuse_req_t req, fuse_ino_t inode)
{
	AUTO_TEXT struct op_text target = { 0 };
	struct op_node node;

	if (!find_inode(req, inode, &node))
		return;
	/* The kernel checks nothing for a link that an earlier owner has kept open with O_PATH. */
	if (node.table == OP_DIR_COOKIES ? !is_from_owner(req, &node) : !op_may_see(req, &node)) {
		fuse_reply_err(req, EACCES);
		return;
	}
	node.file->format(&node, &target);
	if (target.failed || !target.size)
		fuse_reply_err(req, target.failed ? ENOMEM : ENOENT);
	else
		fuse_reply_readlink(req, op_text_string(&target));
}

/* Returns the errno, and keeps the top's `error` up to date. */
static int note_result(const struct op_node *dir, const char *name, const struct op_error *err)
{
	struct op_error_log *error_log = &dir->fs->top->instance->error_log;

	if (err->code)
		op_error_log_set(error_log, "instances", name, err);
	else
		op_error_log_clear(error_log, "instances");
	return err->code;
}

void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	struct op_error err = { 0 };
	struct op_node dir;
	struct op_node node;

	if (!find_inode(req, parent, &dir))
		return;
	if (dir.file->dir != OP_DIR_INSTANCES || op_instance_dir_named(dir.fs, name)) {
		fuse_reply_err(req, dir.file->dir == OP_DIR_INSTANCES ? EEXIST : EPERM);
		return;
	}
	op_instance_dir_add(dir.fs, name, &err);
	if (note_result(&dir, name, &err) || !op_node_find(&dir, name, &node)) {
		fuse_reply_err(req, err.code);
		return;
	}
	op_access_set_maker(node.instance_dir, fuse_req_ctx(req)->pid);
	/*
	 * The sticky bit asks for a temporary instance. A maker with no pidfd gets a lasting one.
	 */
	if (mode & S_ISVTX) {
		node.instance_dir->maker_pidfd =
			(int)syscall(SYS_pidfd_open, fuse_req_ctx(req)->pid, 0);
		dir.fs->sweep_due = true;
	}
	reply_entry(req, &node);
}

void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct op_error err = { 0 };
	struct op_node dir;

	if (!find_inode(req, parent, &dir))
		return;
	struct op_instance_dir *instance_dir = op_instance_dir_named(dir.fs, name);

	if (dir.file->dir != OP_DIR_INSTANCES || !instance_dir) {
		fuse_reply_err(req, dir.file->dir == OP_DIR_INSTANCES ? ENOENT : EPERM);
		return;
	}
	op_instance_dir_update(instance_dir);
	if (instance_dir->instance->active)
		op_error_set(&err, EBUSY, "it is running; write 0 to its enable first");
	else if (instance_dir->open_files)
		op_error_set(&err, EBUSY, "%u of its files are open; close them first",
		             instance_dir->open_files);
	if (!err.code) {
		op_access_forget(dir.fs, instance_dir);
		op_instance_dir_remove(dir.fs, instance_dir);
	}
	dir.fs->sweep_due = true;
	fuse_reply_err(req, note_result(&dir, name, &err));
}
