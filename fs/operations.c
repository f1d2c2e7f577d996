#include "fs/operations.h"

#include <poll.h>

static void on_init(void *data, struct fuse_conn_info *connection)
{
	struct op_fs *fs = data;

	/* Splicing costs more than it saves here, and there is nothing to lock or to cache. */
	connection->want &= FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_PARALLEL_DIROPS;
	fs->answering = true;
}

static bool get_attributes(struct op_request *request)
{
	if (!op_may_see(request->req, &request->node))
		return op_reply_error(request, EACCES);
	return op_request_then(request, request->node.file->ops->size);
}

static void on_getattr(fuse_req_t req, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct op_node node;
	/* A directory's handle is not one of ours. */
	const bool is_file = op_node_of_inode(fuse_req_userdata(req), inode, &node) &&
	                     S_ISREG(node.file->ops->mode);
	struct op_request *request = op_request_new(req, inode, is_file ? info : NULL);

	if (request)
		op_request_run(request, get_attributes);
}

/* All of an instance has one owner, so `chown -R` hands it over with its first call. */
static int change_owner(struct op_request *request, const struct stat *wanted, int fields)
{
	const struct op_node *node = &request->node;
	const struct stat now = op_node_stat(node, 0);
	const struct op_owner owner = { fields & FUSE_SET_ATTR_UID ? wanted->st_uid : now.st_uid,
		                        fields & FUSE_SET_ATTR_GID ? wanted->st_gid : now.st_gid };
	struct op_error_log *error_log = &node->fs->top->instance->error_log;
	struct op_error err;

	if (owner.uid == now.st_uid && owner.gid == now.st_gid)
		return 0;
	const int result =
		op_node_is_limit(node) || node->instance_dir == node->fs->top
			? op_fail(&err, EPERM, "only a confined instance can be handed over")
			: op_instance_set_owner(node->instance_dir->instance, owner, &err);

	if (result < 0)
		op_error_log_set(error_log, "chown", node->instance_dir->name, &err);
	else
		op_error_log_clear(error_log, "chown");
	request->epoch = node->instance_dir->instance->epoch;
	node->fs->sweep_due = true;
	return result;
}

static bool refuse_change(struct op_request *request)
{
	return op_reply_error(request, EPERM);
}

static void on_setattr(fuse_req_t req, fuse_ino_t inode, struct stat *wanted, int fields,
                       struct fuse_file_info *info)
{
	struct op_request *request =
		op_request_new(req, inode, fields & FUSE_SET_ATTR_SIZE ? info : NULL);

	if (!request)
		return;
	const struct op_file_ops *ops = request->node.file->ops;
	op_step *step = get_attributes;

	if (fields & FUSE_SET_ATTR_SIZE)
		step = ops->truncate && wanted->st_size == 0 ? ops->truncate : refuse_change;
	if (((fields & FUSE_SET_ATTR_MODE) && ((wanted->st_mode ^ ops->mode) & ALLPERMS)) ||
	    change_owner(request, wanted, fields) < 0)
		step = refuse_change;
	op_request_run(request, step);
}

static bool open_file(struct op_request *request)
{
	const struct op_file_ops *ops = request->node.file->ops;
	struct op_error err;

	if (!ops->write && (request->info.flags & O_ACCMODE) != O_RDONLY) {
		op_error_set(&err, EACCES, "read-only; README lists the files that take a value");
		return op_reply_refusal(request, &err);
	}
	if (ops->open)
		return op_request_then(request, ops->open);

	struct op_handle *handle = op_handle_new(request);

	return !handle || op_reply_open(request, handle, false);
}

static void on_open(fuse_req_t req, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct op_request *request = op_request_new(req, inode, info);

	if (request)
		op_request_run(request, open_file);
}

static bool refuse_call(struct op_request *request)
{
	return op_reply_error(request, EINVAL);
}

static void on_read(fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
	struct op_request *request = op_request_new(req, inode, info);

	if (!request)
		return;
	request->size = size;
	request->offset = offset;
	op_request_run(request, request->node.file->ops->read ?: refuse_call);
}

static void on_write(fuse_req_t req, fuse_ino_t inode, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
	struct op_request *request = op_request_new(req, inode, info);

	if (!request)
		return;
	request->data = data;
	request->size = size;
	request->offset = offset;
	request->node.fs->sweep_due = true;
	op_request_run(request, request->node.file->ops->write ?: refuse_call);
}

static void on_flush(fuse_req_t req, fuse_ino_t inode UNUSED, struct fuse_file_info *info)
{
	struct op_handle *handle = (struct op_handle *)(uintptr_t)info->fh;
	const struct op_file_ops *ops = handle->node.file->ops;

	fuse_reply_err(req, ops->flush && !handle->revoked ? -ops->flush(handle) : 0);
}

static void on_release(fuse_req_t req, fuse_ino_t inode UNUSED, struct fuse_file_info *info)
{
	op_handle_free((struct op_handle *)(uintptr_t)info->fh);
	fuse_reply_err(req, 0);
}

/* One ENOSYS, for any file, would make the kernel take every file as always ready. */
static void on_poll(fuse_req_t req, fuse_ino_t inode UNUSED, struct fuse_file_info *info,
                    struct fuse_pollhandle *waiter)
{
	struct op_handle *handle = (struct op_handle *)(uintptr_t)info->fh;
	const struct op_file_ops *ops = handle->node.file->ops;

	if (handle->revoked) {
		if (waiter)
			fuse_pollhandle_destroy(waiter);
		fuse_reply_poll(req, POLLERR);
		return;
	}
	if (waiter && handle->waiter)
		fuse_pollhandle_destroy(handle->waiter);
	if (waiter)
		handle->waiter = waiter;
	op_instance_dir_update(handle->node.instance_dir);
	fuse_reply_poll(req, ops->poll ? ops->poll(handle) : POLLIN | POLLOUT);
}

static void on_create(fuse_req_t req, fuse_ino_t parent UNUSED, const char *name UNUSED,
                      mode_t mode UNUSED, struct fuse_file_info *info UNUSED)
{
	/* It is a mistyped name, far more often than a wish for a new file. */
	fuse_reply_err(req, ENOENT);
}

static void on_unlink(fuse_req_t req, fuse_ino_t parent UNUSED, const char *name UNUSED)
{
	fuse_reply_err(req, EPERM);
}

const struct fuse_lowlevel_ops op_operations = {
	.init = on_init,
	.lookup = op_lookup,
	.getattr = on_getattr,
	.setattr = on_setattr,
	.readlink = op_readlink,
	.mkdir = op_mkdir,
	.rmdir = op_rmdir,
	.readdir = op_readdir,
	.open = on_open,
	.read = on_read,
	.write = on_write,
	.flush = on_flush,
	.release = on_release,
	.poll = on_poll,
	.create = on_create,
	.unlink = on_unlink,
};
