/* The original `buffer`: runs happen while it is open, and a read takes all that it holds. */
#include <inttypes.h>
#include <signal.h>

#include "fs/legacy/legacy.h"
#include "fs/legacy/word_buffer.h"
#include "fs/request.h"

/* How long a dump or a stop waits for the reader at most, and how often it checks. */
#define READER_WAIT_NS (3 * NS_PER_SEC)
#define READER_POLL_NS (5 * NS_PER_MS)

struct op_word_reader {
	struct op_settings latched;
	struct op_word_buffer *buffer;
	struct op_run *run;  /* the last that was started during this open */
	bool saw_end;        /* of that run */
	bool ready;          /* the next read is to return, even with nothing */
	bool came_back;      /* it read all that a dump or stop made ready, and asks again */
	pid_t thread;        /* that read last; 0 if none, or outside our pid namespace */
	uint64_t give_up_at; /* when to stop waiting for the reader to come back */

	/* FUSE cuts a read into requests, and sends the next only after a reply that was full. */
	struct op_text taken;
	size_t sent;
	off_t next_piece; /* the offset of such a request; 0 if none can come */
};

static struct op_word_reader *reader_of(const struct op_instance_dir *instance_dir)
{
	return instance_dir->reader ? instance_dir->reader->word_reader : NULL;
}

static void make_ready(struct op_word_reader *reader)
{
	reader->ready = true;
	reader->came_back = false;
	reader->give_up_at = op_now() + READER_WAIT_NS;
}

static int catch_up(struct op_word_reader *reader, const struct op_instance *instance)
{
	if (!reader->run || reader->run != instance->shown)
		return 0;
	if (!reader->saw_end && !op_instance_is_live(instance)) {
		reader->saw_end = true;
		make_ready(reader);
	}
	return op_word_buffer_fill(reader->buffer, reader->run);
}

static bool is_due(const struct op_word_reader *reader)
{
	return reader->ready || op_word_buffer_is_full(reader->buffer) ||
	       op_word_buffer_level(reader->buffer) >=
	               reader->latched.buffer_size - reader->latched.buffer_watershed;
}

static bool hand_out(struct op_request *request, struct op_word_reader *reader)
{
	const size_t size = MIN(request->size, reader->taken.size - reader->sent);

	if (fuse_reply_buf(request->req, size ? reader->taken.data + reader->sent : NULL, size) < 0)
		return true;
	reader->sent += size;
	reader->next_piece = size == request->size ? request->offset + (off_t)size : 0;
	return true;
}

static bool read_words(struct op_request *request)
{
	struct op_word_reader *reader = request->handle->word_reader;
	struct op_error err;

	/* sendfile; refused, its callers fall back on read. */
	if (!request->info.lock_owner)
		return op_reply_error(request, EINVAL);
	request->blocks = true;
	if (reader->sent < reader->taken.size ||
	    (reader->next_piece && reader->next_piece == request->offset))
		return hand_out(request, reader);

	int result = catch_up(reader, request->node.instance_dir->instance);
	/* A dump or a stop is answered only by a read that leaves nothing behind. */
	const bool stays_ready = reader->ready && op_word_buffer_is_full(reader->buffer);

	reader->thread = fuse_req_ctx(request->req)->pid;
	reader->came_back |= !reader->ready;
	if (result == 0 && !is_due(reader))
		return request->node.fs->closing && !request->node.instance_dir->instance->active &&
		       op_reply_error(request, ENODEV);
	if (result == 0) {
		reader->sent = 0;
		result = op_word_buffer_take(reader->buffer, &reader->taken);
	}
	if (result < 0) {
		op_fail_memory(&err);
		return op_reply_refusal(request, &err);
	}
	reader->ready = stays_ready;
	return hand_out(request, reader);
}

static int may_open(const struct op_instance_dir *instance_dir, struct op_error *err)
{
	const struct op_settings *settings = &instance_dir->instance->settings;

	if (instance_dir->reader)
		return op_fail(err, EBUSY, "it has a reader already; end that one");
	if (settings->buffer_watershed >= settings->buffer_size)
		return op_fail(err, EINVAL,
		               "buffer_watershed must be below buffer_size, %" PRIu64 "; lower it",
		               settings->buffer_size);
	return 0;
}

static bool open_words(struct op_request *request)
{
	struct op_instance_dir *instance_dir = request->node.instance_dir;
	struct op_error err;

	if (may_open(instance_dir, &err) < 0)
		return op_reply_refusal(request, &err);
	struct op_handle *handle = op_handle_new(request);

	if (!handle)
		return true;
	struct op_word_reader *reader = handle->word_reader = calloc(1, sizeof(*reader));

	if (reader) {
		reader->latched = instance_dir->instance->settings;
		reader->buffer =
			op_word_buffer_new(reader->latched.buffer_size, instance_dir->cookies);
	}
	if (!reader || !reader->buffer) {
		op_handle_free(handle);
		return op_reply_error(request, ENOMEM);
	}
	instance_dir->reader = handle;
	op_node_accept(&request->node);
	/* oprofiled seeks to 0 before each read, which tells a new read from a further piece. */
	return op_reply_open(request, handle, false);
}

static void release_words(struct op_handle *handle)
{
	struct op_word_reader *reader = handle->word_reader;
	struct op_instance_dir *instance_dir = handle->node.instance_dir;

	if (!reader)
		return;
	op_word_buffer_free(reader->buffer);
	op_run_put(reader->run);
	op_text_free(&reader->taken);
	free(reader);
	instance_dir->reader = NULL;
	op_instance_stop(instance_dir->instance);
	op_cookies_clear(instance_dir->cookies);
}

static bool size_of_words(struct op_request *request)
{
	return op_reply_size(request, OP_UNKNOWN_SIZE);
}

const struct op_file_ops op_kind_legacy_buffer = {
	.mode = S_IFREG | 0400,
	.size = size_of_words,
	.open = open_words,
	.read = read_words,
	.release = release_words,
};

static int start_run(const struct op_node *node, struct op_error *err)
{
	struct op_instance *instance = node->instance_dir->instance;
	struct op_word_reader *reader = reader_of(node->instance_dir);

	if (!reader)
		return op_fail(err, EINVAL,
		               "buffer is not open; start oprofiled, or open it, first");
	AUTO_FREE struct op_settings *settings = malloc(sizeof(*settings));

	/* What the last run left unread stays readable. */
	if (!settings || catch_up(reader, instance) < 0)
		return op_fail_memory(err);
	*settings = reader->latched;
	int result = op_legacy_translate(node->fs, &instance->settings, settings, err);

	if (result < 0 || (result = op_instance_start_with(instance, settings, err)) < 0)
		return result;
	op_run_put(reader->run);
	reader->run = op_run_get(instance->active);
	reader->saw_end = false;
	return 0;
}

/*
 * opcontrol takes any finished read as the end of a dump, and may then kill oprofiled, which drops
 * a read that it has in hand. So a dump or a stop lasts until a reader that lives on asks for more.
 */
static bool awaits_reader(struct op_request *request)
{
	const struct op_word_reader *reader = reader_of(request->node.instance_dir);
	const uint64_t now = op_now();

	request->wake_at = now + READER_POLL_NS;
	return reader && !reader->came_back && now < reader->give_up_at && reader->thread > 0 &&
	       reader->thread != fuse_req_ctx(request->req)->pid && kill(reader->thread, 0) == 0;
}

static bool finish_stop(struct op_request *request)
{
	const struct op_instance *instance = request->node.instance_dir->instance;
	struct op_word_reader *reader = reader_of(request->node.instance_dir);

	if (instance->active == request->run)
		return false;
	/* The next read reports a failure. */
	if (reader)
		catch_up(reader, instance);
	return !awaits_reader(request) && op_reply_written(request, NULL);
}

bool op_act_legacy_enable(struct op_request *request)
{
	struct op_instance *instance = request->node.instance_dir->instance;
	struct op_error err;

	if (!request->on && instance->active) {
		op_instance_stop(instance);
		request->run = op_run_get(instance->active);
		return op_request_then(request, finish_stop);
	}
	if (request->on && instance->active && instance->stopping)
		return false;
	if (request->on && !instance->active && !request->node.fs->closing &&
	    start_run(&request->node, &err) < 0)
		return op_reply_written(request, &err);
	return op_request_then(request, op_act_enable);
}

static bool finish_dump(struct op_request *request)
{
	if (awaits_reader(request))
		return false;
	fuse_reply_write(request->req, request->size);
	return true;
}

static bool wake_reader(struct op_request *request)
{
	struct op_word_reader *reader = reader_of(request->node.instance_dir);

	if (request->run && op_run_flushed(request->run, request->ticket) == -EINPROGRESS)
		return false;
	if (reader)
		make_ready(reader);
	request->node.fs->sweep_due = true;
	return op_request_then(request, finish_dump);
}

static bool write_dump(struct op_request *request)
{
	const struct op_instance *instance = request->node.instance_dir->instance;

	if (op_instance_is_live(instance)) {
		request->run = op_run_get(instance->active);
		request->ticket = op_run_flush(request->run, false);
	}
	return op_request_then(request, wake_reader);
}

const struct op_file_ops op_kind_legacy_dump = {
	.mode = S_IFREG | 0600,
	.size = op_size_zero,
	.write = write_dump,
	.truncate = op_size_zero,
};
