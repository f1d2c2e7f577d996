#include "symbols/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/thread.h"
#include "proc/mapped_file.h"
#include "proc/task.h"
#include "symbols/perf_map_table.h"
#include "symbols/pin.h"

enum {
	FILE_BYTES_MAX = 128 << 20,
	CHUNK_BYTES = 64 << 10, /* a longer line is passed over */
	TAIL_BYTES = 256,
	ANCESTORS_MAX = 4,
};

/* A file's time may lag the clock by a tick. */
static const uint64_t tick_ns = 10 * NS_PER_MS;

/* What only the job touches. */
struct source {
	bool located;
	enum op_cause failure; /* the first that kept it from being located */
	bool succeeded;        /* by another process with the pid */
	uint32_t inner_pid;
	uint32_t first_uid; /* a server may open the file and then give up root */
	uint32_t uid;
	uint64_t started;
	struct stat folder;
	uint64_t inode;
	uint64_t size;            /* when it was last read */
	uint64_t offset;          /* up to which the file has been taken in */
	uint8_t tail[TAIL_BYTES]; /* ends with the last of those bytes */
	uint64_t quota;           /* that `bytes` are charged to */
	size_t bytes;
	size_t refused_bytes; /* what the map needed when there was no room for it; or 0 */
};

struct op_jit {
	struct op_ref ref;
	struct op_symbols *symbols;
	struct op_jit *parent;
	uint32_t ancestors;
	uint32_t pid;
	uint64_t time;
	struct op_pool_job job;
	struct source source;

	/* Guarded by the symbols' lock. */
	struct op_pin *folder;
	uint32_t steps; /* wanted and not begun */
	uint64_t asks;
	uint64_t answered;
	uint64_t busy_since; /* 0 unless the job is queued or running */
	bool finished;

	pthread_mutex_t lock; /* guards these two; never held across a disk */
	struct op_jitmap map;
	enum op_cause cause; /* for code that the map does not name */
};

static void release(struct op_ref *ref)
{
	struct op_jit *jit = CONTAINER_OF(ref, struct op_jit, ref);
	struct op_symbols *symbols = jit->symbols;

	pthread_mutex_lock(&symbols->lock);
	op_pin_let_go(&jit->folder);
	op_quota_uncharge(symbols, jit->source.quota, jit->source.bytes);
	pthread_mutex_unlock(&symbols->lock);
	op_jitmap_free(&jit->map);
	op_jit_put(jit->parent);
	free(jit);
	op_ref_put(&symbols->ref);
}

void op_jit_put(struct op_jit *jit)
{
	if (jit)
		op_ref_put(&jit->ref);
}

static int open_tmp(const struct op_place *place, enum op_way way, struct stat *status)
{
	AUTO_CLOSE int root = op_open_root(place, way);
	AUTO_CLOSE int fd = root < 0 ? root : op_open_in_root(root, "/tmp", O_DIRECTORY);

	return fd >= 0 && fstat(fd, status) ? -EIO : op_take_fd(&fd);
}

/* The process's /tmp, if it still lives. It may have moved to another since the last time. */
static int locate(struct op_jit *jit)
{
	CLEANUP(op_proc_free) struct op_proc proc = { 0 };
	struct source *source = &jit->source;
	struct stat status;
	const int result = op_proc_read(&proc, jit->pid, OP_PROC_IDS);

	if (result == 0 && proc.status.dead) {
		op_proc_free(&proc);
		op_proc_read(&proc, jit->pid, OP_PROC_IDS | OP_PROC_THREADS);
	}
	if (!proc.status.pid)
		return op_shortage(result) ? result : -ESRCH;
	source->succeeded |= proc.started > jit->time;
	if (source->succeeded)
		return -ESRCH;
	const struct op_place place = { proc.live_tid ? proc.live_tid : jit->pid };
	const int fd = open_tmp(&place, OP_WAY_ROOT, &status);

	if (fd < 0)
		return fd;
	if (!source->located)
		source->first_uid = proc.status.uid;
	source->located = true;
	source->inner_pid = proc.status.inner_pid;
	source->uid = proc.status.uid;
	source->started = proc.started;
	source->folder = status;
	return fd;
}

static struct op_pin *reach_folder(struct op_jit *jit, uint32_t steps)
{
	struct op_symbols *symbols = jit->symbols;
	struct source *source = &jit->source;
	const int fd = steps & OP_JIT_FINISH && source->located ? -1 : locate(jit);
	struct op_pin *pin = op_pin_new(symbols, fd, source->folder.st_dev);
	struct stat ours;

	/* A root without /tmp has no map. */
	if (!source->located && !source->failure && fd != -ENOENT)
		source->failure = op_cause_of_proc(fd);
	pthread_mutex_lock(&symbols->lock);
	if (pin)
		op_pin_keep(&jit->folder, pin,
		            op_quota_id(OP_QUOTA_PERF_MAP, source->uid, source->folder.st_dev));
	else
		pin = op_pin_use(&jit->folder);
	pthread_mutex_unlock(&symbols->lock);
	if (pin || !source->located)
		return pin;
	/* The pin has been let go, but most processes share our /tmp. */
	AUTO_CLOSE int tmp = open_tmp(NULL, OP_WAY_OUR_ROOT, &ours);

	return tmp >= 0 && ours.st_dev == source->folder.st_dev &&
	                       ours.st_ino == source->folder.st_ino
	               ? op_pin_new(symbols, op_take_fd(&tmp), ours.st_dev)
	               : NULL;
}

/* In a shared /tmp anyone can make this file, and an earlier process with the pid may have. */
static bool is_trusted(const struct source *source, const struct stat *status)
{
	return (status->st_uid == source->uid || status->st_uid == source->first_uid ||
	        (status->st_uid == 0 && status->st_nlink == 1 && (status->st_mode & S_IROTH))) &&
	       op_timespec_ns(status->st_mtim) + tick_ns >= op_file_time(source->started);
}

/* Tells a file that has only grown from one that has been rewritten. */
static bool has_tail(const struct source *source, int fd)
{
	uint8_t found[TAIL_BYTES];
	const size_t size = (size_t)MIN(source->offset, TAIL_BYTES);

	return pread(fd, found, size, (off_t)(source->offset - size)) == (ssize_t)size &&
	       !memcmp(found, source->tail + TAIL_BYTES - size, size);
}

static void advance(struct source *source, const uint8_t *bytes, size_t size)
{
	const size_t kept = MIN(size, TAIL_BYTES);

	memmove(source->tail, source->tail + kept, TAIL_BYTES - kept);
	memcpy(source->tail + TAIL_BYTES - kept, bytes + size - kept, kept);
	source->offset += size;
}

static void forget(struct op_jit *jit)
{
	struct source *source = &jit->source;

	pthread_mutex_lock(&jit->lock);
	op_jitmap_free(&jit->map);
	pthread_mutex_unlock(&jit->lock);
	LOCKED(&jit->symbols->lock);

	op_quota_uncharge(jit->symbols, source->quota, source->bytes);
	source->bytes = 0;
	source->offset = 0;
	source->refused_bytes = 0;
}

/* Adds whole lines and charges their memory. False, with the map emptied, if there is no room. */
static bool take_in(struct op_jit *jit, struct op_cursor *text)
{
	struct op_symbols *symbols = jit->symbols;
	struct source *source = &jit->source;

	pthread_mutex_lock(&jit->lock);
	const bool added = op_jitmap_add(&jit->map, text);
	const size_t bytes = op_jitmap_bytes(&jit->map);

	pthread_mutex_unlock(&jit->lock);
	pthread_mutex_lock(&symbols->lock);
	const bool fits = added && op_quota_charge(symbols, source->quota, bytes - source->bytes);

	pthread_mutex_unlock(&symbols->lock);
	if (fits) {
		source->bytes = bytes;
	} else {
		/* A map that is not read to its end may lack the entries that replace earlier ones.
		 */
		forget(jit);
		source->refused_bytes = bytes;
	}
	return fits;
}

/* Whether reading would only fill the room that there is, and fail again. */
static bool is_still_refused(struct op_jit *jit, const struct stat *status)
{
	const struct source *source = &jit->source;
	LOCKED(&jit->symbols->lock);

	return status->st_ino == source->inode && (uint64_t)status->st_size >= source->size &&
	       source->refused_bytes > op_quota_room(jit->symbols, source->quota);
}

static enum op_cause read_lines(struct op_jit *jit, int fd, const struct stat *status)
{
	struct source *source = &jit->source;
	const uint64_t size = (uint64_t)status->st_size;
	const uint64_t quota = op_quota_id(OP_QUOTA_PERF_MAP, status->st_uid, status->st_dev);
	AUTO_FREE uint8_t *chunk = malloc(CHUNK_BYTES);

	if (!chunk || size > FILE_BYTES_MAX) {
		forget(jit);
		return chunk ? OP_CAUSE_PERF_MAP_TOO_LARGE : op_shortage(-ENOMEM);
	}
	if (is_still_refused(jit, status))
		return OP_CAUSE_PERF_MAP_BUDGET;
	if (status->st_ino != source->inode || quota != source->quota || source->refused_bytes ||
	    !has_tail(source, fd))
		forget(jit);
	source->inode = status->st_ino;
	source->size = size;
	source->quota = quota;
	for (bool in_long_line = false; source->offset < size;) {
		const ssize_t got = pread(fd, chunk, CHUNK_BYTES, (off_t)source->offset);
		const uint8_t *end = got > 0 ? memchr(chunk, '\n', (size_t)got) : NULL;
		struct op_cursor text = op_cursor_over(chunk, (size_t)MAX(got, 0));

		/* If it has just been rewritten, the next reading starts afresh. */
		if ((!end && got < CHUNK_BYTES) || !has_tail(source, fd))
			break;
		if (!end || in_long_line)
			op_cursor_take(&text, end ? (uint64_t)(end - chunk) + 1 : text.left);
		in_long_line = !end;
		if (!take_in(jit, &text))
			return OP_CAUSE_PERF_MAP_BUDGET;
		advance(source, chunk, (size_t)got - text.left);
	}
	return OP_CAUSE_PERF_MAP_INCOMPLETE;
}

/* Returns the cause for code that is still unnamed, or OP_CAUSE_NONE if there is no file. */
static enum op_cause read_map(struct op_jit *jit, int folder)
{
	char name[sizeof("perf-4294967295.map")];
	struct stat status;

	snprintf(name, sizeof(name), "perf-%" PRIu32 ".map", jit->source.inner_pid);
	const int found = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (found < 0)
		return errno == ENOENT ? OP_CAUSE_NONE : op_cause_of_open(-errno);
	AUTO_CLOSE int path = op_only_regular(found, &status);

	if (path < 0 || !is_trusted(&jit->source, &status))
		return OP_CAUSE_PERF_MAP_UNTRUSTED;
	AUTO_CLOSE int fd = op_open_to_read(path);

	return fd < 0 ? op_cause_of_open(fd) : read_lines(jit, fd, &status);
}

static void take_steps(struct op_jit *jit, uint32_t steps)
{
	AUTO_PIN struct op_pin *folder = reach_folder(jit, steps);
	enum op_cause cause = jit->source.located ? OP_CAUSE_NONE : jit->source.failure;

	if (folder && (steps & OP_JIT_READ) && !jit->source.succeeded)
		cause = read_map(jit, folder->fd);
	LOCKED(&jit->lock);

	if (cause)
		jit->cause = cause;
	else if (jit->cause == jit->source.failure && jit->source.located)
		jit->cause = OP_CAUSE_NO_PERF_MAP;
}

static void run(struct op_pool_job *job, bool cancelled)
{
	struct op_jit *jit = CONTAINER_OF(job, struct op_jit, job);
	struct op_symbols *symbols = jit->symbols;

	pthread_mutex_lock(&symbols->lock);
	while (jit->steps && !jit->finished) {
		const uint32_t steps = jit->steps;
		const uint64_t asks = jit->asks;

		jit->steps = 0;
		jit->busy_since = op_now();
		pthread_mutex_unlock(&symbols->lock);
		if (!cancelled)
			take_steps(jit, steps);
		pthread_mutex_lock(&symbols->lock);
		jit->answered = asks;
		jit->finished = steps & OP_JIT_FINISH;
		if (jit->finished)
			op_pin_let_go(&jit->folder);
		op_symbols_announce(symbols);
	}
	jit->busy_since = 0;
	jit->job.uid = jit->source.uid;
	pthread_mutex_unlock(&symbols->lock);
	op_jit_put(jit);
}

struct op_jit *op_jit_new(struct op_symbols *symbols, uint32_t pid, uint64_t time,
                          struct op_jit *parent)
{
	struct op_jit *jit = malloc(sizeof(*jit));

	if (!jit)
		return NULL;
	*jit = (struct op_jit){ .symbols = op_symbols_get(symbols),
		                .pid = pid,
		                .time = time,
		                .job.run = run,
		                .lock = PTHREAD_MUTEX_INITIALIZER,
		                .cause = OP_CAUSE_NO_PERF_MAP };
	op_ref_init(&jit->ref, release);
	if (parent) {
		jit->parent = parent->ancestors < ANCESTORS_MAX ? parent : parent->parent;
		jit->ancestors = jit->parent->ancestors + 1;
		op_ref_get(&jit->parent->ref);
	}
	return jit;
}

/* With the symbols' lock, which the job begins by taking. */
static void ask(struct op_jit *jit, uint32_t steps)
{
	if (jit->finished)
		return;
	jit->steps |= steps;
	jit->asks++;
	if (!jit->busy_since &&
	    op_pool_submit(jit->symbols->pool, op_lane(OP_LANE_JIT, jit->pid % 4), &jit->job)) {
		jit->busy_since = op_now();
		op_ref_get(&jit->ref);
	}
}

void op_jit_ask(struct op_jit *jit, uint32_t steps)
{
	LOCKED(&jit->symbols->lock);

	/* A child runs code that only its ancestors' files list. */
	ask(jit, steps);
	while ((steps & OP_JIT_READ) && (jit = jit->parent))
		ask(jit, OP_JIT_READ);
}

static void wait_for_answer(struct op_jit *jit, uint64_t deadline)
{
	struct op_symbols *symbols = jit->symbols;
	LOCKED(&symbols->lock);
	const uint64_t asks = jit->asks;

	while (jit->busy_since && jit->answered < asks && !jit->finished &&
	       op_cond_wait_until(&symbols->job_ended, &symbols->lock,
	                          MIN(deadline, jit->busy_since + symbols->naming_wait_ns)))
		continue;
}

int op_jit_name(struct op_jit *jit, uint64_t deadline, const struct op_frame *frames, size_t count,
                struct op_name *names, struct op_arena *strings)
{
	op_jit_ask(jit, OP_JIT_READ);
	for (struct op_jit *from = jit; from; from = from->parent) {
		wait_for_answer(from, deadline);
		LOCKED(&from->lock);

		for (size_t i = 0; i < count; i++) {
			if (from != jit && names[i].quality == OP_NAME_SYMBOL)
				continue;
			const char *name = op_jitmap_find(
				&from->map, frames[i].offset - (frames[i].kind == OP_FRAME_RETURN));

			if (name && !(name = op_arena_string(strings, name)))
				return -ENOMEM;
			if (name || from == jit)
				names[i] = name ? (struct op_name){ name }
				                : op_name_unknown(jit->cause);
		}
	}
	return 0;
}
