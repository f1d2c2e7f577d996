/* Replies to requests, and the handles of open files. */
#include "fs/request.h"

/* From the kernel's protocol: libfuse 3.14 cannot ask for a stream. */
struct open_reply {
	uint64_t handle;
	uint32_t flags;
	uint32_t padding;
};

enum {
	OPEN_DIRECT_IO = 1 << 0,
	OPEN_NONSEEKABLE = 1 << 2,
	OPEN_STREAM = 1 << 4,
	/* Readers ask for this much at a time, and small reads cost many times more. */
	BLOCK_SIZE = 256 * 1024,
};

bool op_reply_error(struct op_request *request, int code)
{
	fuse_reply_err(request->req, code);
	return true;
}

bool op_reply_refusal(struct op_request *request, const struct op_error *cause)
{
	op_node_refuse(&request->node, NULL, cause);
	return op_reply_error(request, cause->code);
}

struct stat op_node_stat(const struct op_node *node, size_t size)
{
	const struct op_instance_dir *instance_dir =
		op_node_is_limit(node) ? node->fs->top : node->instance_dir;
	const struct op_instance *instance = instance_dir->instance;
	const struct timespec changed = { (time_t)(instance->changed_at / NS_PER_SEC),
		                          (long)(instance->changed_at % NS_PER_SEC) };

	return (struct stat){
		.st_ino = op_node_inode(node),
		.st_mode = node->file->ops->mode,
		.st_nlink = 1,
		.st_uid = instance->limits.owner.uid,
		.st_gid = instance->limits.owner.gid,
		.st_size = (off_t)size,
		.st_blksize = node->file->ops->poll ? BLOCK_SIZE : 0,
		.st_blocks = (blkcnt_t)((size + 511) / 512),
		.st_atim = changed,
		.st_mtim = changed,
		.st_ctim = changed,
	};
}

bool op_reply_size(struct op_request *request, size_t size)
{
	const struct stat attributes = op_node_stat(&request->node, size);

	fuse_reply_attr(request->req, &attributes, 0);
	return true;
}

bool op_reply_range(struct op_request *request, const struct op_text *text, bool stable)
{
	const size_t from = MIN((size_t)request->offset, text->size);

	/*
	 * sendfile reads through the page cache, with no lock owner, and stops at the size that it
	 * was last told. Refused, its callers fall back on read. That cache is also open to files
	 * that have gone stale, so nothing of a confined instance may enter it.
	 */
	if (!request->info.lock_owner &&
	    (!stable || op_is_confined(&request->node.instance_dir->instance->limits)))
		return op_reply_error(request, EINVAL);
	fuse_reply_buf(request->req, from < text->size ? text->data + from : NULL,
	               MIN(request->size, text->size - from));
	return true;
}

struct op_handle *op_handle_new(struct op_request *request)
{
	struct op_instance_dir *instance_dir = request->node.instance_dir;
	struct op_error err;

	/* A tenant who holds all of their files must not keep the limits from being changed. */
	if (instance_dir->open_files >= op_instance_dir_max_open(instance_dir) &&
	    !op_node_is_limit(&request->node)) {
		op_error_set(&err, EMFILE,
		             "past this instance's limit of %u open files; close some",
		             op_instance_dir_max_open(instance_dir));
		op_reply_refusal(request, &err);
		return NULL;
	}
	struct op_handle *handle = calloc(1, sizeof(*handle));

	if (!handle || !op_map_put(&request->node.fs->handles, (uintptr_t)handle, handle)) {
		free(handle);
		op_fail_memory(&err);
		op_reply_refusal(request, &err);
		return NULL;
	}
	*handle = (struct op_handle){ request->node, request->epoch };
	op_ref_get(&instance_dir->ref);
	instance_dir->open_files++;
	return handle;
}

static void empty_handle(struct op_handle *handle)
{
	if (handle->node.file->ops->release)
		handle->node.file->ops->release(handle);
	if (handle->waiter)
		fuse_pollhandle_destroy(handle->waiter);
	op_content_put(handle->content);
	handle->node.instance_dir->open_files--;
}

void op_handle_free(struct op_handle *handle)
{
	if (!handle->revoked)
		empty_handle(handle);
	op_map_remove(&handle->node.fs->handles, (uintptr_t)handle);
	op_ref_put(&handle->node.instance_dir->ref);
	free(handle);
}

void op_handles_revoke(struct op_fs *fs, struct op_instance_dir *instance_dir)
{
	struct op_handle *handle;

	if (instance_dir->handle_epoch == instance_dir->instance->epoch)
		return;
	instance_dir->handle_epoch = instance_dir->instance->epoch;
	for (size_t at = 0; (handle = op_map_next(&fs->handles, &at));) {
		if (handle->node.instance_dir != instance_dir ||
		    handle->epoch == instance_dir->handle_epoch || handle->revoked ||
		    op_node_is_limit(&handle->node))
			continue;
		if (handle->waiter)
			fuse_lowlevel_notify_poll(handle->waiter);
		empty_handle(handle);
		*handle = (struct op_handle){ handle->node, handle->epoch, .revoked = true };
	}
}

bool op_reply_open(struct op_request *request, struct op_handle *handle, bool is_stream)
{
	const struct open_reply reply = {
		.handle = (uintptr_t)handle,
		.flags = OPEN_DIRECT_IO | (is_stream ? OPEN_NONSEEKABLE | OPEN_STREAM : 0),
	};

	/* If the opener has gone, no release will come. */
	if (fuse_reply_buf(request->req, (const char *)&reply, sizeof(reply)) < 0)
		op_handle_free(handle);
	return true;
}
