/* The file `buffer`: a stream with one reader, which reading drains. */
#include <poll.h>

#include "fs/kinds.h"
#include "fs/request.h"
#include "profiler/reader.h"

/* A fill that looks up names costs a thread, so several reads are served from one, encoded ahead.
 */
#define LEAST_FILL_BYTES (64 * KIB)
#define READS_PER_FILL 4
/* What the request loop encodes itself takes it about as long as to hand it out. */
#define MOST_LOOP_BYTES (256 * KIB)
/* A reader of a drained run may have come early for the next, or be a second `cat` of this one. */
#define NEXT_RUN_WAIT_NS (2 * NS_PER_SEC)

/* Has the stream while it works, so that the file can be closed meanwhile. */
struct fill_job {
	struct op_job job;
	struct op_stream *stream;
	size_t bytes;
};

/*
 * A reader stays with the run that it began to read until it has had that run's end of file, so a
 * new run takes nothing from it. After that it moves on to the latest.
 */
struct op_reader {
	struct op_stream *stream;
	struct fill_job *fill;
	bool had_end;
	pid_t end_thread;       /* that had the end of file */
	uint64_t waiting_since; /* for a run to follow a drained one; 0 if it is not */
	struct op_error failure;
};

static void release_fill(struct op_ref *ref)
{
	struct fill_job *fill = CONTAINER_OF(ref, struct fill_job, job.ref);

	op_stream_free(fill->stream);
	free(fill);
}

static void run_fill(struct op_job *job)
{
	const struct fill_job *fill = CONTAINER_OF(job, struct fill_job, job);

	job->result = op_stream_fill(fill->stream, fill->bytes, true);
}

static void end_fill(struct op_reader *reader)
{
	reader->stream = TAKE(reader->fill->stream);
	if (reader->fill->job.result < 0)
		op_fail_memory(&reader->failure);
	op_job_put(&TAKE(reader->fill)->job);
}

static void start_fill(const struct op_node *node, struct op_reader *reader, size_t bytes)
{
	if (!(reader->fill = calloc(1, sizeof(*reader->fill)))) {
		op_fail_memory(&reader->failure);
		return;
	}
	reader->fill->stream = TAKE(reader->stream);
	reader->fill->bytes = MAX(MIN(READS_PER_FILL * bytes, MIB), LEAST_FILL_BYTES);
	if (op_job_start(&reader->fill->job, node, run_fill, release_fill, &reader->failure) < 0)
		end_fill(reader);
}

/* With names that are known, a read is answered from bytes that are still in the CPU's cache. */
static void fill_for(const struct op_request *request, struct op_reader *reader)
{
	const size_t piece = MIN(MAX(request->size, LEAST_FILL_BYTES), MOST_LOOP_BYTES);
	const size_t held = op_stream_bytes(reader->stream).left;
	/* A little less than was asked for, so that the last record needs no read of its own. */
	const size_t bytes = held ? MIN(piece, request->size - held) : piece / 16 * 15;
	const int result = op_stream_fill(reader->stream, bytes, false);

	if (result == -EAGAIN)
		start_fill(&request->node, reader, request->size);
	else if (result < 0)
		op_fail_memory(&reader->failure);
}

static void follow_run(const struct op_node *node, struct op_reader *reader)
{
	const struct op_instance *instance = node->site->instance;

	if (!instance->shown ||
	    (reader->stream &&
	     (!reader->had_end || op_stream_run(reader->stream) == instance->shown)))
		return;
	op_stream_free(TAKE(reader->stream));
	if (op_stream_is_drained(instance->shown)) {
		if (!reader->waiting_since && !reader->had_end)
			reader->waiting_since = op_now();
		return;
	}
	reader->had_end = false;
	reader->waiting_since = 0;
	reader->stream = op_stream_new(
		instance->shown, op_encoder_for(instance->shown, instance->settings.buffer_format,
	                                        instance->machine->symbols, node->site->cookies));
	if (!reader->stream)
		op_fail_memory(&reader->failure);
}

/* Whether a reader of a drained run goes on waiting for the next. */
static bool awaits_next_run(struct op_handle *handle)
{
	const struct op_site *site = handle->node.site;
	const uint64_t deadline =
		MAX(handle->reader->waiting_since, site->written_at) + NEXT_RUN_WAIT_NS;

	if (op_now() < deadline) {
		op_fs_sweep_by(handle->node.fs, deadline);
		return true;
	}
	/* Opening the events, or checking a setting, may take longer. Each ends with a sweep. */
	return site->instance->active || op_requests_has_write(handle->node.fs, site);
}

/* OP_STREAM_FILL also while a fill is under way. */
static enum op_stream_state state_of(struct op_handle *handle, bool eager)
{
	struct op_reader *reader = handle->reader;

	if (reader->fill && !reader->fill->job.done)
		return OP_STREAM_FILL;
	if (reader->fill)
		end_fill(reader);
	follow_run(&handle->node, reader);
	if (reader->stream)
		return op_stream_state(reader->stream, eager);
	if (handle->node.fs->closing || reader->had_end ||
	    (reader->waiting_since && !awaits_next_run(handle)))
		return OP_STREAM_END;
	return OP_STREAM_WAIT;
}

/* After a run, only the last read is short: tar takes a short one for the end of the file. */
static enum op_stream_state state_for(const struct op_request *request, bool eager)
{
	const enum op_stream_state state = state_of(request->handle, eager);
	struct op_stream *stream = request->handle->reader->stream;

	if (state == OP_STREAM_BYTES && op_stream_bytes(stream).left < request->size &&
	    op_stream_can_extend(stream))
		return OP_STREAM_FILL;
	return state;
}

static bool hand_out(struct op_request *request, struct op_stream *stream)
{
	const struct op_cursor bytes = op_stream_bytes(stream);
	const size_t size = MIN(request->size, bytes.left);

	if (fuse_reply_buf(request->req, (const char *)bytes.at, size) == 0)
		op_stream_advance(stream, size);
	return true;
}

static bool read_buffer(struct op_request *request)
{
	struct op_reader *reader = request->handle->reader;
	const bool eager = request->info.flags & O_NONBLOCK;
	const pid_t thread = fuse_req_ctx(request->req)->pid;

	/* sendfile, which would stop at the made-up size; refused, its callers fall back on read.
	 */
	if (!request->info.lock_owner)
		return op_reply_error(request, EINVAL);
	/* It was throttled, and a signal came meanwhile. Samples sent to a dying reader are gone.
	 */
	if (!request->blocks && fuse_req_interrupted(request->req))
		return op_reply_error(request, EINTR);
	request->blocks = true;
	/* Another process on the same descriptor is a new reader, as with `cat <&3` for each run.
	 */
	if (reader->had_end && reader->end_thread != thread) {
		op_stream_free(TAKE(reader->stream));
		reader->had_end = false;
	}

	enum op_stream_state state;

	while ((state = state_for(request, eager)) == OP_STREAM_FILL && !reader->fill &&
	       !reader->failure.code)
		fill_for(request, reader);
	if (reader->failure.code) {
		op_reply_refusal(request, &reader->failure);
		reader->failure.code = 0;
		return true;
	}
	if (state == OP_STREAM_BYTES)
		return hand_out(request, reader->stream);
	if (state == OP_STREAM_END) {
		reader->had_end = true;
		reader->end_thread = thread;
		reader->waiting_since = 0;
		fuse_reply_buf(request->req, NULL, 0);
		return true;
	}
	return state == OP_STREAM_WAIT && eager && op_reply_error(request, EAGAIN);
}

static unsigned poll_buffer(struct op_handle *handle)
{
	if (handle->epoch != handle->node.site->instance->epoch)
		return POLLERR;
	return state_of(handle, false) == OP_STREAM_WAIT && !handle->reader->failure.code ? 0
	                                                                                  : POLLIN;
}

static bool open_buffer(struct op_request *request)
{
	struct op_site *site = request->node.site;
	struct op_error err;

	if (site->reader && site->reader->epoch == request->epoch) {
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
	site->reader = handle;
	op_node_accept(&request->node);
	return op_reply_open(request, handle, true);
}

static void release_buffer(struct op_handle *handle)
{
	struct op_reader *reader = handle->reader;

	if (handle->node.site->reader == handle)
		handle->node.site->reader = NULL;
	if (!reader)
		return;
	if (reader->fill)
		op_job_put(&reader->fill->job);
	op_stream_free(reader->stream);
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
