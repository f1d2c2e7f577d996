/*
 * Files that take a value. A shell shows only the error of a write, not that of a close, so every
 * write is validated at once. But a value may also come in pieces, so the writes on one open are
 * validated together, and a refusal undoes what earlier pieces had set. One that comes a byte at a
 * time may fail only at its newline, or at the close.
 */
#include <ctype.h>

#include "base/parse.h"
#include "fs/kinds.h"
#include "fs/request.h"

#define MAX_VALUE_BYTES (4 * KIB)
#define MAX_LIST_BYTES (64 * KIB)
/* A write this long may have been cut in the middle of a list's item. */
#define CUT_BYTES ((size_t)512)

enum value_state {
	VALUE_NONE,
	VALUE_TAKEN,
	VALUE_PARTIAL, /* invalid so far, but more may come */
	VALUE_REFUSED,
};

struct op_writer {
	struct op_text text; /* of the value, or of the list's items that are not yet in `base` */
	enum value_state state;
	bool ended;   /* the text ends with a line, or in a list with an item */
	bool changed; /* the setting differs from `base` because of it */
	struct op_error cause;
	_Alignas(8) uint8_t base[]; /* the setting before this value; what a list's text adds to */
};

struct parse_job {
	struct op_fs_job job;
	const struct op_setting_def *def;
	struct op_write write;
	struct op_limits limits;
	char *text;
	_Alignas(8) uint8_t field[];
};

static void release_parse(struct op_ref *ref)
{
	struct parse_job *parse = CONTAINER_OF(ref, struct parse_job, job.ref);

	free(parse->text);
	free(parse);
}

static struct parse_job *new_parse(const struct op_node *node, const char *text, const void *base)
{
	const struct op_setting_def *def = &node->file->def;
	struct parse_job *parse = calloc(1, sizeof(*parse) + def->size);

	if (!parse || !(parse->text = strdup(text))) {
		free(parse);
		return NULL;
	}
	op_ref_init(&parse->job.ref, release_parse);
	parse->def = def;
	/* Limits restrict an instance's settings, not the writes to the limits themselves. */
	if (!op_node_is_limit(node))
		parse->limits = node->instance_dir->instance->limits;
	parse->write = (struct op_write){ op_trim(parse->text), node->fs->machine, &parse->limits };
	if (def->type->may_go && *parse->write.value == '=') {
		parse->write.as_shown = true;
		parse->write.value = op_trim(parse->write.value + 1);
	}
	if (base)
		memcpy(parse->field, base, def->size);
	return parse;
}

static void run_parse(struct op_fs_job *job)
{
	struct parse_job *parse = CONTAINER_OF(job, struct parse_job, job);

	job->result = parse->def->type->parse(parse->def, &parse->write, parse->field, &job->err);
}

static int may_set(const struct op_node *node, struct op_error *err)
{
	const struct op_setting_def *def = &node->file->def;

	if (node->file->act)
		return 0;
	if (op_setting_is_format(def) && node->instance_dir->reader)
		return op_fail(err, EBUSY, "buffer is open; close it first");
	return op_instance_may_set(node->instance_dir->instance, def, err);
}

static int set(const struct op_node *node, const void *field, struct op_error *err)
{
	const int result = may_set(node, err);

	return result < 0 ? result
	                  : op_instance_set(node->instance_dir->instance, &node->file->def,
	                                    node->index, field, err);
}

int op_set_at_once(const struct op_node *node, const char *value, struct op_error *err)
{
	const struct op_setting_def *def = &node->file->def;
	struct parse_job *parse =
		new_parse(node, value,
	                  def->type->is_target ? NULL
	                                       : op_instance_field(node->instance_dir->instance,
	                                                           def, node->index));

	if (!parse)
		return op_fail_memory(err);
	parse->write.writer = (uint32_t)getpid();
	parse->write.from_config = true;

	int result = def->type->parse(def, &parse->write, parse->field, err);

	if (result == 0)
		result = set(node, parse->field, err);
	op_fs_job_put(&parse->job);
	return result;
}

/* A target that is emptied or refused reads `none`. */
static int close_target(const struct op_node *node, struct op_error *err)
{
	const int result = may_set(node, err);

	if (result == 0)
		op_instance_close_target(node->instance_dir->instance, &node->file->def);
	return result;
}

static void take_back(const struct op_node *node, struct op_writer *writer)
{
	if (node->file->def.type->is_target)
		close_target(node, NULL);
	else if (writer->changed)
		set(node, writer->base, NULL);
	writer->changed = false;
}

static void record_refusal(const struct op_node *node, struct op_writer *writer)
{
	AUTO_FREE char *value = strdup(op_text_string(&writer->text));

	writer->state = VALUE_REFUSED;
	op_node_refuse(node, value ? op_trim(value) : NULL, &writer->cause);
}

bool op_reply_written(struct op_request *request, const struct op_error *cause)
{
	struct op_writer *writer = request->handle->writer;
	const struct op_file_row *file = request->node.file;

	/*
	 * `dump` and `rotate` may be written periodically, and are no sign that a run is being set
	 * up.
	 */
	if (!file->act || file->prepares_run)
		request->node.instance_dir->written_at = op_now();
	if (cause) {
		writer->cause = *cause;
		take_back(&request->node, writer);
		record_refusal(&request->node, writer);
		return op_reply_error(request, cause->code);
	}
	writer->state = VALUE_TAKEN;
	op_node_accept(&request->node);
	fuse_reply_write(request->req, request->size);
	return true;
}

/* Whether an invalid write may be the first piece of a valid value. */
static bool may_go_on(const struct op_request *request)
{
	struct op_writer *writer = request->handle->writer;
	const struct op_setting_def *def = &request->node.file->def;

	if (writer->ended)
		return false;
	if (request->size != 1)
		return def->type->is_list && request->size >= CUT_BYTES;
	return op_setting_may_start_with(def, (uint8_t)op_text_string(&writer->text)[0]);
}

static bool finish_write(struct op_request *request)
{
	const struct op_node *node = &request->node;
	const struct op_setting_def *def = &node->file->def;
	struct op_writer *writer = request->handle->writer;
	struct parse_job *parse = CONTAINER_OF(request->job, struct parse_job, job);
	struct op_error *err = &parse->job.err;

	if (!parse->job.done)
		return false;
	if (parse->job.result < 0 && may_go_on(request)) {
		take_back(node, writer);
		writer->state = VALUE_PARTIAL;
		writer->cause = *err;
		fuse_reply_write(request->req, request->size);
		return true;
	}
	if (parse->job.result < 0)
		return op_reply_written(request, err);
	if (node->file->act) {
		request->on = *(const bool *)parse->field;
		return op_request_then(request, node->file->act);
	}
	if (set(node, parse->field, err) < 0)
		return op_reply_written(request, err);
	writer->changed = true;
	if (def->type->is_list && writer->ended) {
		memcpy(writer->base, parse->field, def->size);
		writer->text.size = 0;
		/* It holds for the items still to come. */
		op_text_add(&writer->text, parse->write.as_shown ? "=" : "");
	}
	return op_reply_written(request, NULL);
}

/* `adds`: a list is to keep what it has. */
static void begin_value(const struct op_node *node, struct op_writer *writer, bool adds)
{
	const struct op_setting_def *def = &node->file->def;

	op_text_free(&writer->text);
	writer->state = VALUE_NONE;
	writer->ended = writer->changed = false;
	if (node->file->act || (def->type->is_target && !adds))
		memset(writer->base, 0, def->size);
	else
		memcpy(writer->base,
		       op_instance_field(node->instance_dir->instance, def, node->index),
		       def->size);
}

static bool is_blank(const char *data, size_t size)
{
	while (size && isspace((uint8_t)data[size - 1]))
		size--;
	return !size;
}

static int add_text(const struct op_request *request, struct op_writer *writer,
                    struct op_error *err)
{
	const size_t max = request->node.file->def.type->is_list ? MAX_LIST_BYTES : MAX_VALUE_BYTES;
	const size_t room = max - writer->text.size;

	op_text_bytes(&writer->text, request->data, MIN(request->size, room));
	if (writer->text.failed)
		return op_fail_memory(err);
	if (request->size > room)
		return op_fail(err, EFBIG, "too long; a value has at most %zu bytes", max);
	if (memchr(request->data, 0, request->size))
		return op_fail(err, EINVAL, "a NUL byte, as in UTF-16; write ASCII or UTF-8");
	return 0;
}

static bool write_value(struct op_request *request)
{
	const struct op_node *node = &request->node;
	const struct op_setting_type *type = node->file->def.type;
	struct op_writer *writer = request->handle->writer;
	const bool appends = request->info.flags & O_APPEND;
	const bool blank = is_blank(request->data, request->size);
	const char last = request->size ? request->data[request->size - 1] : '\0';
	struct op_error err;

	if (writer->state == VALUE_NONE || (request->offset == 0 && !appends) ||
	    (writer->ended && !type->is_list && !blank))
		begin_value(node, writer, appends && type->is_list);
	writer->ended = type->is_list ? last == ',' || isspace((uint8_t)last) : last == '\n';
	/* The rest of a refused value, or of a list with a refused item, is refused too. */
	if (writer->state == VALUE_REFUSED)
		return op_reply_error(request, writer->cause.code);
	if (add_text(request, writer, &err) < 0)
		return op_reply_written(request, &err);
	if (blank && writer->state == VALUE_TAKEN && !type->is_list)
		return op_reply_written(request, NULL);
	if (may_set(node, &err) < 0)
		return op_reply_written(request, &err);

	struct parse_job *parse = new_parse(node, op_text_string(&writer->text), writer->base);

	if (!parse) {
		op_fail_memory(&err);
		return op_reply_written(request, &err);
	}
	parse->write.writer = (uint32_t)fuse_req_ctx(request->req)->pid;
	request->job = &parse->job;
	if (!type->may_wait) {
		run_parse(&parse->job);
		parse->job.done = true;
	} else if (op_fs_job_start(&parse->job, node, run_parse, release_parse, &err) < 0) {
		return op_reply_written(request, &err);
	}
	return op_request_then(request, finish_write);
}

static bool open_value(struct op_request *request)
{
	const struct op_node *node = &request->node;
	const struct op_setting_def *def = &node->file->def;
	const bool writes = (request->info.flags & O_ACCMODE) != O_RDONLY;
	struct op_error err;

	if ((request->info.flags & O_TRUNC) && def->type->is_target && close_target(node, &err) < 0)
		return op_reply_refusal(request, &err);

	struct op_handle *handle = op_handle_new(request);

	if (handle && writes &&
	    !(handle->writer = calloc(1, sizeof(*handle->writer) + def->size))) {
		op_handle_free(handle);
		return op_reply_error(request, ENOMEM);
	}
	return !handle || op_reply_open(request, handle, false);
}

static bool truncate_value(struct op_request *request)
{
	struct op_error err;

	if (request->node.file->def.type->is_target && close_target(&request->node, &err) < 0)
		return op_reply_refusal(request, &err);
	return op_size_of_shown(request);
}

/* A close need not be the last, so a value that is still partial may yet be finished. */
static int flush_value(struct op_handle *handle)
{
	struct op_writer *writer = handle->writer;

	if (!writer || writer->state != VALUE_PARTIAL ||
	    handle->epoch != handle->node.instance_dir->instance->epoch)
		return 0;
	record_refusal(&handle->node, writer);
	writer->state = VALUE_PARTIAL;
	return -writer->cause.code;
}

static void release_value(struct op_handle *handle)
{
	if (handle->writer)
		op_text_free(&handle->writer->text);
	free(handle->writer);
}

const struct op_file_ops op_kind_setting = {
	.mode = S_IFREG | 0600,
	.size = op_size_of_shown,
	.open = open_value,
	.read = op_read_shown,
	.write = write_value,
	.truncate = truncate_value,
	.flush = flush_value,
	.release = release_value,
};
