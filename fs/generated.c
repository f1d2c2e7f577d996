/*
 * Files that take work to make. Each open has one content, made in a job. While what a file shows
 * stands still, that content is kept, so that the size which stat tells is the size which is read.
 */
#include "fs/asker.h"
#include "fs/kinds.h"
#include "fs/narrowed_dirs.h"
#include "fs/request.h"
#include "profiler/confine.h"
#include "profiler/stacks/stacks.h"

/* Names can still turn up once a run has ended: a slow index, a debug file, a JIT map. */
#define FRESH_NS NS_PER_SEC

struct render_job {
	struct op_fs_job job;
	struct op_content *content;
	struct op_render render;
	struct op_asker asker;
};

/* Such a file is made with one asker's rights, so it is never kept for another. */
static bool holds_source(const struct op_node *node)
{
	return node->file->render == op_render_report &&
	       (op_report_needs(node->file->report, op_narrowed_dir_path(node)) & OP_NEEDS_SOURCE);
}

/* Returns a value that changes whenever the content would; 0 while it changes by itself. */
static uint64_t content_version(const struct op_node *node)
{
	const struct op_instance *instance = node->instance_dir->instance;
	const bool shows_run = node->file->render != op_render_valid &&
	                       node->file->render != op_render_attr &&
	                       node->file->render != op_render_events;

	if (holds_source(node) || node->file->render == op_render_stacks)
		return 0;
	if (!shows_run || node->table == OP_DIR_PREVIOUS || !instance->shown)
		return op_hash_mix(instance->version, 0) | 1;
	if (op_instance_is_live(instance))
		return 0;

	struct op_results *results = op_run_results(instance->shown);
	LOCKED(&results->lock);

	return op_hash_mix(instance->version, results->buffer.announced) | 1;
}

static struct op_content *still_good(const struct op_node *node)
{
	struct op_content *kept = op_instance_dir_kept(node->instance_dir, op_node_inode(node));

	return kept && kept->version && kept->version == content_version(node) ? kept : NULL;
}

static void release_render(struct op_ref *ref)
{
	struct render_job *job = CONTAINER_OF(ref, struct render_job, job.ref);

	op_content_put(job->content);
	op_run_put(job->render.run);
	free(job->render.narrowing);
	op_stacks_request_free(job->render.stacks);
	free(job);
}

static void run_render(struct op_fs_job *base)
{
	struct render_job *job = CONTAINER_OF(base, struct render_job, job);
	const struct op_file_row *file = job->render.file;
	struct op_text *text = &job->content->text;

	base->result = file->render(&job->render, text, &base->err);
	if (job->render.stacks && base->quota)
		op_request_quota_charge_job(base->quota,
		                            op_stacks_worker_cpu_ns(job->render.stacks));
	if (text->failed && text->size > text->limit / 2)
		base->result = op_fail(
			&base->err, EFBIG,
			"over the %zu bytes that a file may have%s; rotate more often, or "
			"lower buffer_size or backtrace_depth",
			text->limit,
			op_is_confined(&job->render.limits) ? " under the limit max_memory" : "");
	else if (text->failed && base->result == 0)
		base->result = op_fail_memory(&base->err);
}

static bool start_render(struct op_request *request, op_step *then)
{
	const struct op_node *node = &request->node;
	const struct op_instance *instance = node->instance_dir->instance;
	struct render_job *job = calloc(1, sizeof(*job));
	const struct fuse_ctx *caller = fuse_req_ctx(request->req);
	const char *path = op_narrowed_dir_path(node);
	AUTO_FREE char *narrowing = path ? strdup(path) : NULL;
	struct op_error err;

	if (!job || (node->narrowing && !narrowing) || !(job->content = op_content_new())) {
		free(job);
		return op_reply_error(request, ENOMEM);
	}
	job->content->inode = op_node_inode(node);
	job->content->version = content_version(node);
	job->content->text.limit = op_report_bytes(&instance->limits);
	job->render = (struct op_render){
		.file = node->file,
		.counter = op_index_counter(node->index),
		.field = node->index >> OP_INDEX_COUNTER_BITS,
		.view = node->table == OP_DIR_PREVIOUS || node->table == OP_DIR_PREVIOUS_FIELDS
		                ? OP_VIEW_PREVIOUS
		        : node->table == OP_DIR_PROFILE || node->table == OP_DIR_FIELDS
		                ? OP_VIEW_CURRENT
		                : OP_VIEW_RUN,
		.machine = instance->machine,
		.run = op_run_get(instance->shown),
		.cookies = node->instance_dir->cookies,
		.config = instance->settings.config,
		.limits = instance->limits,
		.format = instance->settings.buffer_format,
		.narrowing = TAKE(narrowing),
		.source_reader = holds_source(node) ? &job->asker.reader : NULL,
	};
	job->asker = (struct op_asker){
		.reader.read = op_asker_read,
		.instance_dir = node->instance_dir,
		.max_bytes = MIN(job->content->text.limit / 2, OP_SOURCE_MAX_BYTES),
		.thread = caller->pid,
		.uid = caller->uid,
		.gid = caller->gid,
	};
	if (node->file->render == op_render_stacks &&
	    op_stacks_request_new(&job->render.stacks, node->instance_dir->instance, &err) < 0) {
		release_render(&job->job.ref);
		return op_reply_refusal(request, &err);
	}
	job->job.is_report = !node->file->is_quick;
	request->job = &job->job;
	if (op_fs_job_start(&job->job, node, run_render, release_render, &err) < 0)
		return op_reply_refusal(request, &err);
	request->step = then;
	return false;
}

/* The finished job's content, or NULL if it failed. */
static struct op_content *take_render(const struct op_request *request)
{
	const struct render_job *job = CONTAINER_OF(request->job, struct render_job, job);

	if (job->job.result < 0)
		return NULL;
	job->content->made_at = op_now();
	if (!job->render.source_reader)
		op_instance_dir_keep(request->node.instance_dir, job->content);
	return job->content;
}

static bool finish_size(struct op_request *request)
{
	if (!request->job->done)
		return false;
	const struct op_content *content = take_render(request);

	/* A failure must not break a listing: open reports it. */
	return op_reply_size(request, content ? content->text.size : OP_UNKNOWN_SIZE);
}

static bool size_of_generated(struct op_request *request)
{
	const struct op_node *node = &request->node;
	const struct op_content *content =
		request->handle ? request->handle->content : still_good(node);

	if (content)
		return op_reply_size(request, content->text.size);
	if (content_version(node))
		return start_render(request, finish_size);
	/* fstat does not say which open it is about, but most often it is the latest. */
	content = op_instance_dir_kept(node->instance_dir, op_node_inode(node));
	return op_reply_size(request,
	                     content && content->readers ? content->text.size : OP_UNKNOWN_SIZE);
}

static bool open_content(struct op_request *request, struct op_content *content)
{
	struct op_instance_dir *instance_dir = request->node.instance_dir;
	const size_t max = op_report_bytes(&instance_dir->instance->limits);
	struct op_error err;

	if (!content->readers && instance_dir->open_bytes + content->text.size > max) {
		op_error_set(&err, EDQUOT, "open files would hold over %zu bytes%s; close some",
		             max,
		             op_is_confined(&instance_dir->instance->limits)
		                     ? ", past the limit max_memory"
		                     : "");
		return op_reply_refusal(request, &err);
	}
	struct op_handle *handle = op_handle_new(request);

	if (!handle)
		return true;
	handle->content = op_content_get(content);
	if (!content->readers++)
		instance_dir->open_bytes += content->text.size;
	op_node_accept(&request->node);
	return op_reply_open(request, handle, false);
}

static bool finish_open(struct op_request *request)
{
	if (!request->job->done)
		return false;
	struct op_content *content = take_render(request);

	return content ? open_content(request, content)
	               : op_reply_refusal(request, &request->job->err);
}

static bool open_generated(struct op_request *request)
{
	struct op_content *content =
		request->node.file->is_quick ? NULL : still_good(&request->node);

	if (content && op_now() - content->made_at < FRESH_NS)
		return open_content(request, content);
	return start_render(request, finish_open);
}

static bool read_generated(struct op_request *request)
{
	const struct op_content *content = request->handle->content;

	return op_reply_range(request, &content->text, content->version);
}

static void release_generated(struct op_handle *handle)
{
	if (!--handle->content->readers)
		handle->node.instance_dir->open_bytes -= handle->content->text.size;
}

const struct op_file_ops op_kind_generated = {
	.mode = S_IFREG | 0400,
	.size = size_of_generated,
	.open = open_generated,
	.read = read_generated,
	.release = release_generated,
};
