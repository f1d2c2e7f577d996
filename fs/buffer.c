/* The file `buffer`: a stream with one reader, which reading drains. */
#include <poll.h>

#include "fs/kinds.h"
#include "fs/request.h"
#include "profiler/reader.h"

/*
 * A fill that looks up names costs a thread, so several reads are served from one, encoded ahead.
 */
#define MIN_FILL_BYTES (64 * KIB)
#define READS_PER_FILL 4
/* The request loop encodes only about as much as takes the time of one reply. */
#define MAX_LOOP_BYTES (256 * KIB)
/* A reader of a drained run may have come early for the next, or be a second `cat` of this one. */
#define NEXT_RUN_WAIT_NS (2 * NS_PER_SEC)

/* Owns the reader while it works, so that the file can be closed meanwhile. */
struct fill_job {
	struct op_fs_job job;
	struct op_reader *reader;
	size_t bytes;
};

/*
 * A reader stays with the run that it began to read until it has had that run's end of file, so a
 * new run takes nothing from it. After that it moves on to the latest.
 */
struct op_buffer_reader {
	struct op_reader *reader;
	struct fill_job *fill;
	bool had_first_line; /* of the text of a run that had not started */
	bool had_end;
	pid_t end_thread;       /* the thread that got the end of file */
	uint64_t waiting_since; /* for a run to follow a drained one; 0 if it is not */
	struct op_error failure;
};

static void release_fill(struct op_ref *ref)
{
	struct fill_job *fill = CONTAINER_OF(ref, struct fill_job, job.ref);

	op_reader_free(fill->reader);
	free(fill);
}

static void run_fill(struct op_fs_job *job)
{
	const struct fill_job *fill = CONTAINER_OF(job, struct fill_job, job);

	job->result = op_reader_fill(fill->reader, fill->bytes, true);
}

static void end_fill(struct op_buffer_reader *reader)
{
	reader->reader = TAKE(reader->fill->reader);
	if (reader->fill->job.result < 0)
		op_fail_memory(&reader->failure);
	op_fs_job_put(&TAKE(reader->fill)->job);
}

static void start_fill(const struct op_node *node, struct op_buffer_reader *reader, size_t bytes)
{
	if (!(reader->fill = calloc(1, sizeof(*reader->fill)))) {
		op_fail_memory(&reader->failure);
		return;
	}
	reader->fill->reader = TAKE(reader->reader);
	reader->fill->bytes = MAX(MIN(READS_PER_FILL * bytes, MIB), MIN_FILL_BYTES);
	if (op_fs_job_start(&reader->fill->job, node, run_fill, release_fill, &reader->failure) < 0)
		end_fill(reader);
}

/* With names that are known, a read is answered from bytes that are still in the CPU's cache. */
static void fill_for(const struct op_request *request, struct op_buffer_reader *reader)
{
	const size_t piece = MIN(MAX(request->size, MIN_FILL_BYTES), MAX_LOOP_BYTES);
	const size_t held = op_reader_bytes(reader->reader).left;
	/* A little less than was asked for, so that the last record needs no read of its own. */
	const size_t bytes = held ? MIN(piece, request->size - held) : piece / 16 * 15;
	const int result = op_reader_fill(reader->reader, bytes, false);

	if (result == -EAGAIN)
		start_fill(&request->node, reader, request->size);
	else if (result < 0)
		op_fail_memory(&reader->failure);
}

static void follow_run(const struct op_node *node, struct op_buffer_reader *reader)
{
	const struct op_instance *instance = node->instance_dir->instance;

	if (!instance->shown ||
	    (reader->reader &&
	     (!reader->had_end || op_reader_run(reader->reader) == instance->shown)))
		return;
	op_reader_free(TAKE(reader->reader));
	if (op_reader_is_drained(instance->shown)) {
		if (!reader->waiting_since && !reader->had_end)
			reader->waiting_since = op_now();
		return;
	}
	reader->had_end = false;
	reader->waiting_since = 0;
	const enum op_buffer_format format =
		reader->had_first_line ? OP_FORMAT_TEXT : instance->settings.buffer_format;

	reader->reader =
		op_reader_new(instance->shown,
	                      op_encoder_for(instance->shown, format, instance->machine->symbolizer,
	                                     node->instance_dir->cookies));
	if (!reader->reader) {
		op_fail_memory(&reader->failure);
	} else if (reader->had_first_line) {
		op_reader_skip(reader->reader, strlen(OP_TEXT_FIRST_LINE));
		reader->had_first_line = false;
	}
}

/* Whether a reader of a drained run goes on waiting for the next. */
static bool awaits_next_run(struct op_handle *handle)
{
	const struct op_instance_dir *instance_dir = handle->node.instance_dir;
	const uint64_t deadline =
		MAX(handle->reader->waiting_since, instance_dir->written_at) + NEXT_RUN_WAIT_NS;

	if (op_now() < deadline) {
		op_fs_sweep_by(handle->node.fs, deadline);
		return true;
	}
	/*
	 * Opening the events, or checking a setting, may take longer. Each ends by resuming the
	 * parked requests.
	 */
	return instance_dir->instance->active ||
	       op_requests_has_write(handle->node.fs, instance_dir);
}

/* OP_READER_FILL also while a fill is under way. */
static enum op_reader_state state_of(struct op_handle *handle, bool eager)
{
	struct op_buffer_reader *reader = handle->reader;

	if (reader->fill && !reader->fill->job.done)
		return OP_READER_FILL;
	if (reader->fill)
		end_fill(reader);
	follow_run(&handle->node, reader);
	if (reader->reader)
		return op_reader_state(reader->reader, eager);
	if (handle->node.fs->closing || handle->node.fs->machine->saved || reader->had_end ||
	    (reader->waiting_since && !awaits_next_run(handle)))
		return OP_READER_END;
	return OP_READER_WAIT;
}

/* After a run, only the last read is short: tar treats a short read as the end of the file. */
static enum op_reader_state state_for(const struct op_request *request, bool eager)
{
	const enum op_reader_state state = state_of(request->handle, eager);
	struct op_reader *reader = request->handle->reader->reader;

	if (state == OP_READER_BYTES && op_reader_bytes(reader).left < request->size &&
	    op_reader_can_extend(reader))
		return OP_READER_FILL;
	return state;
}

static bool hand_out(struct op_request *request, struct op_reader *reader)
{
	const struct op_cursor bytes = op_reader_bytes(reader);
	const size_t size = MIN(request->size, bytes.left);

	if (fuse_reply_buf(request->req, (const char *)bytes.at, size) == 0)
		op_reader_advance(reader, size);
	return true;
}

/*
 * FUSE cannot restart a read, and cat takes EINTR after a Ctrl-Z for an error. So a reader that is
 * being stopped gets bytes that say nothing.
 */
static bool pad(struct op_request *request, struct op_buffer_reader *reader)
{
	const struct op_instance *instance = request->node.instance_dir->instance;
	const char *line = reader->had_first_line ? OP_TEXT_PAD : OP_TEXT_FIRST_LINE;

	if (reader->reader && op_reader_pad(reader->reader))
		return hand_out(request, reader->reader);
	if (reader->reader || instance->settings.buffer_format != OP_FORMAT_TEXT ||
	    request->size < strlen(line))
		return op_reply_error(request, EINTR);
	reader->had_first_line |= fuse_reply_buf(request->req, line, strlen(line)) == 0;
	return true;
}

static bool read_buffer(struct op_request *request)
{
	struct op_buffer_reader *reader = request->handle->reader;
	const bool eager = request->info.flags & O_NONBLOCK;
	const pid_t thread = fuse_req_ctx(request->req)->pid;

	/*
	 * sendfile, which would stop at the made-up size; refused, its callers fall back on read.
	 */
	if (!request->info.lock_owner)
		return op_reply_error(request, EINVAL);
	/*
	 * It was throttled, and a signal came meanwhile. Samples sent to a dying reader are gone.
	 */
	if (!request->blocks && fuse_req_interrupted(request->req) &&
	    !op_request_is_stopping(request))
		return op_reply_error(request, EINTR);
	request->blocks = request->outlasts_stop = true;
	/*
	 * Another process on the same descriptor is a new reader, as with `cat <&3` for each run.
	 */
	if (reader->had_end && reader->end_thread != thread) {
		op_reader_free(TAKE(reader->reader));
		reader->had_end = false;
	}

	enum op_reader_state state;

	while ((state = state_for(request, eager)) == OP_READER_FILL && !reader->fill &&
	       !reader->failure.code)
		fill_for(request, reader);
	if (reader->failure.code) {
		op_reply_refusal(request, &reader->failure);
		reader->failure.code = 0;
		return true;
	}
	if (state == OP_READER_BYTES)
		return hand_out(request, reader->reader);
	if (state == OP_READER_END) {
		reader->had_end = true;
		reader->had_first_line = false;
		reader->end_thread = thread;
		reader->waiting_since = 0;
		fuse_reply_buf(request->req, NULL, 0);
		return true;
	}
	if (state == OP_READER_WAIT && request->interrupted_at)
		return pad(request, reader);
	return state == OP_READER_WAIT && eager && op_reply_error(request, EAGAIN);
}

static unsigned poll_buffer(struct op_handle *handle)
{
	if (handle->epoch != handle->node.instance_dir->instance->epoch)
		return POLLERR;
	return state_of(handle, false) == OP_READER_WAIT && !handle->reader->failure.code ? 0
	                                                                                  : POLLIN;
}

static bool open_buffer(struct op_request *request)
{
	struct op_instance_dir *instance_dir = request->node.instance_dir;
	struct op_error err;

	if (instance_dir->reader && instance_dir->reader->epoch == request->epoch) {
		op_error_set(&err, EBUSY,
		             "it has a reader already; end that one, or read snapshot");
		return op_reply_refusal(request, &err);
	}
	struct op_handle *handle = op_handle_new(request);

	if (!handle)
		return true;
	if (!(handle->reader = calloc(1, sizeof(*handle->reader)))) {
		op_handle_free(handle);
		return op_reply_error(request, ENOMEM);
	}
	instance_dir->reader = handle;
	op_node_accept(&request->node);
	return op_reply_open(request, handle, true);
}

static void release_buffer(struct op_handle *handle)
{
	struct op_buffer_reader *reader = handle->reader;

	if (handle->node.instance_dir->reader == handle)
		handle->node.instance_dir->reader = NULL;
	if (!reader)
		return;
	if (reader->fill)
		op_fs_job_put(&reader->fill->job);
	op_reader_free(reader->reader);
	free(reader);
}

const struct op_file_ops op_kind_buffer = {
	.mode = S_IFREG | 0400,
	.size = op_size_of_buffer,
	.open = open_buffer,
	.read = read_buffer,
	.poll = poll_buffer,
	.release = release_buffer,
};
