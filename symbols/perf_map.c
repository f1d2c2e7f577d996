#include "symbols/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/thread.h"
#include "proc/mapped_file.h"
#include "proc/task.h"
#include "symbols/async.h"
#include "symbols/image_ops.h"
#include "symbols/perf_map_table.h"
#include "symbols/pin.h"

enum {
	FILE_BYTES_MAX = 128 << 20,
	CHUNK_BYTES = 64 << 10, /* a longer line is skipped */
	TAIL_BYTES = 256,
	ANCESTORS_MAX = 4,
};

/* A file's time may lag the clock by a tick. */
static const uint64_t tick_ns = 10 * NS_PER_MS;

/* The state of reading the file. Only the job touches it. */
struct source {
	bool located;
	enum op_cause failure; /* the first that kept it from being located */
	bool pid_reused;       /* by another process with the pid */
	uint32_t inner_pid;
	uint32_t first_uid; /* a server may open the file and then give up root */
	uint32_t uid;
	uint64_t started;
	struct stat folder;
	uint64_t inode;
	uint64_t size;            /* when it was last read */
	uint64_t offset;          /* up to which the file has been parsed */
	uint8_t tail[TAIL_BYTES]; /* ends with the last of those bytes */
	uint64_t quota;           /* that `bytes` are charged to */
	size_t bytes;
	size_t refused_bytes; /* what the map needed when there was no room for it; or 0 */
};

struct op_perf_map {
	struct op_image image;
	struct op_perf_map *parent;
	uint32_t ancestors;
	uint32_t pid;
	uint64_t time;
	struct op_work job;
	struct source source;

	/* Guarded by the symbolizer's lock. */
	struct op_pin *folder;
	uint32_t steps; /* wanted and not begun */
	uint64_t requests;
	uint64_t completed;
	uint64_t busy_since; /* 0 unless the job is queued or running */
	bool finished;

	pthread_mutex_t lock; /* guards these two; never held across a disk */
	struct op_perf_map_table map;
	enum op_cause cause;      /* for code that the map does not name */
	_Atomic uint32_t version; /* rises whenever `map` changes */
};

static struct op_perf_map *perf_map_of(const struct op_image *image)
{
	return CONTAINER_OF(image, struct op_perf_map, image);
}

static void free_image(struct op_image *image)
{
	struct op_perf_map *perf_map = perf_map_of(image);
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;

	pthread_mutex_lock(&symbolizer->lock);
	op_pin_release(&perf_map->folder);
	op_quota_uncharge(symbolizer, perf_map->source.quota, perf_map->source.bytes);
	pthread_mutex_unlock(&symbolizer->lock);
	op_perf_map_table_free(&perf_map->map);
	if (perf_map->parent)
		op_image_put(&perf_map->parent->image);
	free(perf_map);
}

static int open_tmp(const struct op_map_origin *map_origin, enum op_open_route route,
                    struct stat *status)
{
	AUTO_CLOSE int root = op_open_root(map_origin, route);
	AUTO_CLOSE int fd = root < 0 ? root : op_open_in_root(root, "/tmp", O_DIRECTORY);

	return fd >= 0 && fstat(fd, status) ? -EIO : op_take_fd(&fd);
}

/* Opens the process's /tmp, if the process still lives. It may have changed since the last time. */
static int locate(struct op_perf_map *perf_map)
{
	CLEANUP(op_proc_free) struct op_proc proc = { 0 };
	struct source *source = &perf_map->source;
	struct stat status;
	const int result = op_proc_read(&proc, perf_map->pid, OP_PROC_IDS);

	if (result == 0 && proc.status.dead) {
		op_proc_free(&proc);
		op_proc_read(&proc, perf_map->pid, OP_PROC_IDS | OP_PROC_THREADS);
	}
	if (!proc.status.pid)
		return op_shortage(result) ? result : -ESRCH;
	source->pid_reused |= proc.started > perf_map->time;
	if (source->pid_reused)
		return -ESRCH;
	const struct op_map_origin map_origin = { proc.live_tid ? proc.live_tid : perf_map->pid };
	const int fd = open_tmp(&map_origin, OP_ROUTE_ROOT, &status);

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

static struct op_pin *pin_folder(struct op_perf_map *perf_map, uint32_t steps)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	struct source *source = &perf_map->source;
	const int fd = steps & OP_PERF_MAP_FINISH && source->located ? -1 : locate(perf_map);
	struct op_pin *pin = op_pin_new(symbolizer, fd, source->folder.st_dev);
	struct stat ours;

	/* A root without /tmp has no map. */
	if (!source->located && !source->failure && fd != -ENOENT)
		source->failure = op_cause_of_proc(fd);
	pthread_mutex_lock(&symbolizer->lock);
	if (pin)
		op_pin_keep(&perf_map->folder, pin,
		            op_quota_id(OP_QUOTA_PERF_MAP, source->uid, source->folder.st_dev));
	else
		pin = op_pin_use(&perf_map->folder);
	pthread_mutex_unlock(&symbolizer->lock);
	if (pin || !source->located)
		return pin;
	/* The pin has been released, but most processes share our /tmp. */
	AUTO_CLOSE int tmp = open_tmp(NULL, OP_ROUTE_OUR_ROOT, &ours);

	return tmp >= 0 && ours.st_dev == source->folder.st_dev &&
	                       ours.st_ino == source->folder.st_ino
	               ? op_pin_new(symbolizer, op_take_fd(&tmp), ours.st_dev)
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

static void forget(struct op_perf_map *perf_map)
{
	struct source *source = &perf_map->source;

	pthread_mutex_lock(&perf_map->lock);
	perf_map->version += perf_map->map.entries.count > 0;
	op_perf_map_table_clear(&perf_map->map);
	pthread_mutex_unlock(&perf_map->lock);
	LOCKED(&perf_map->image.symbolizer->lock);

	op_quota_uncharge(perf_map->image.symbolizer, source->quota, source->bytes);
	source->bytes = 0;
	source->offset = 0;
	source->refused_bytes = 0;
}

/* Adds whole lines and charges their memory. False, with the map emptied, if there is no room. */
static bool add_lines(struct op_perf_map *perf_map, struct op_cursor *text)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	struct source *source = &perf_map->source;

	pthread_mutex_lock(&perf_map->lock);
	const bool added = op_perf_map_table_add(&perf_map->map, text);
	const size_t bytes = op_perf_map_table_bytes(&perf_map->map);

	perf_map->version++;
	pthread_mutex_unlock(&perf_map->lock);
	pthread_mutex_lock(&symbolizer->lock);
	const bool fits =
		added && op_quota_charge(symbolizer, source->quota, bytes - source->bytes);

	pthread_mutex_unlock(&symbolizer->lock);
	if (fits) {
		source->bytes = bytes;
	} else {
		/* A partly read map may lack the entries that replace earlier ones. */
		forget(perf_map);
		source->refused_bytes = bytes;
	}
	return fits;
}

/* Whether reading would only fill the room that there is, and fail again. */
static bool is_still_refused(struct op_perf_map *perf_map, const struct stat *status)
{
	const struct source *source = &perf_map->source;
	LOCKED(&perf_map->image.symbolizer->lock);

	return status->st_ino == source->inode && (uint64_t)status->st_size >= source->size &&
	       source->refused_bytes > op_quota_room(perf_map->image.symbolizer, source->quota);
}

static enum op_cause read_lines(struct op_perf_map *perf_map, int fd, const struct stat *status)
{
	struct source *source = &perf_map->source;
	const uint64_t size = (uint64_t)status->st_size;
	const uint64_t quota = op_quota_id(OP_QUOTA_PERF_MAP, status->st_uid, status->st_dev);
	AUTO_FREE uint8_t *chunk = malloc(CHUNK_BYTES);

	if (!chunk || size > FILE_BYTES_MAX) {
		forget(perf_map);
		return chunk ? OP_CAUSE_PERF_MAP_TOO_LARGE : op_shortage(-ENOMEM);
	}
	if (is_still_refused(perf_map, status))
		return OP_CAUSE_PERF_MAP_BUDGET;
	if (status->st_ino != source->inode || quota != source->quota || source->refused_bytes ||
	    !has_tail(source, fd))
		forget(perf_map);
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
		if (!add_lines(perf_map, &text))
			return OP_CAUSE_PERF_MAP_BUDGET;
		advance(source, chunk, (size_t)got - text.left);
	}
	return OP_CAUSE_PERF_MAP_INCOMPLETE;
}

/* Returns the cause for code that is still unnamed, or OP_CAUSE_NONE if there is no file. */
static enum op_cause read_map(struct op_perf_map *perf_map, int folder)
{
	char name[sizeof("perf-4294967295.map")];
	struct stat status;

	snprintf(name, sizeof(name), "perf-%" PRIu32 ".map", perf_map->source.inner_pid);
	const int found = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (found < 0)
		return errno == ENOENT ? OP_CAUSE_NONE : op_cause_of_open(-errno);
	AUTO_CLOSE int path = op_only_regular(found, &status);

	if (path < 0 || !is_trusted(&perf_map->source, &status))
		return OP_CAUSE_PERF_MAP_UNTRUSTED;
	AUTO_CLOSE int fd = op_open_to_read(path);

	return fd < 0 ? op_cause_of_open(fd) : read_lines(perf_map, fd, &status);
}

static void take_steps(struct op_perf_map *perf_map, uint32_t steps)
{
	AUTO_PIN struct op_pin *folder = pin_folder(perf_map, steps);
	enum op_cause cause = perf_map->source.located ? OP_CAUSE_NONE : perf_map->source.failure;

	if (folder && (steps & OP_PERF_MAP_READ) && !perf_map->source.pid_reused)
		cause = read_map(perf_map, folder->fd);
	LOCKED(&perf_map->lock);

	if (cause)
		perf_map->cause = cause;
	else if (perf_map->cause == perf_map->source.failure && perf_map->source.located)
		perf_map->cause = OP_CAUSE_NO_PERF_MAP;
}

static void run(struct op_work *job, bool cancelled)
{
	struct op_perf_map *perf_map = CONTAINER_OF(job, struct op_perf_map, job);
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;

	pthread_mutex_lock(&symbolizer->lock);
	while (perf_map->steps && !perf_map->finished) {
		const uint32_t steps = perf_map->steps;
		const uint64_t requests = perf_map->requests;

		perf_map->steps = 0;
		perf_map->busy_since = op_now();
		pthread_mutex_unlock(&symbolizer->lock);
		if (!cancelled)
			take_steps(perf_map, steps);
		pthread_mutex_lock(&symbolizer->lock);
		perf_map->completed = requests;
		perf_map->finished = steps & OP_PERF_MAP_FINISH;
		if (perf_map->finished)
			op_pin_release(&perf_map->folder);
		op_symbolizer_announce(symbolizer);
	}
	perf_map->busy_since = 0;
	perf_map->job.uid = perf_map->source.uid;
	pthread_mutex_unlock(&symbolizer->lock);
	op_image_put(&perf_map->image);
}

/* Needs the symbolizer's lock, which the job begins by taking. */
static void queue_steps(struct op_perf_map *perf_map, uint32_t steps)
{
	if (perf_map->finished)
		return;
	perf_map->steps |= steps;
	perf_map->requests++;
	if (!perf_map->busy_since &&
	    op_workqueue_submit(perf_map->image.symbolizer->workqueue,
	                        op_queue_key(OP_QUEUE_JIT, perf_map->pid % 4), &perf_map->job)) {
		perf_map->busy_since = op_now();
		op_image_get(&perf_map->image);
	}
}

static void request(struct op_perf_map *perf_map, uint32_t steps)
{
	LOCKED(&perf_map->image.symbolizer->lock);

	/* A child runs code that only its ancestors' files list. */
	queue_steps(perf_map, steps);
	while ((steps & OP_PERF_MAP_READ) && (perf_map = perf_map->parent))
		queue_steps(perf_map, OP_PERF_MAP_READ);
}

static void wait_for_steps(struct op_perf_map *perf_map, uint64_t deadline)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	LOCKED(&symbolizer->lock);
	const uint64_t requests = perf_map->requests;

	while (perf_map->busy_since && perf_map->completed < requests && !perf_map->finished &&
	       op_cond_wait_until(
		       &symbolizer->job_ended, &symbolizer->lock,
		       MIN(deadline, perf_map->busy_since + symbolizer->symbolize_wait_ns)))
		continue;
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	struct op_perf_map *perf_map = perf_map_of(image);
	const struct op_frame *frames = batch->frames;
	struct op_name *names = batch->names;

	request(perf_map, OP_PERF_MAP_READ);
	for (struct op_perf_map *from = perf_map; from; from = from->parent) {
		wait_for_steps(from, batch->deadline);
		LOCKED(&from->lock);

		for (size_t i = 0; i < batch->count; i++) {
			if (from != perf_map && names[i].quality == OP_NAME_SYMBOL)
				continue;
			/* A generation dates the process's own map, not its ancestors'. */
			const char *name = op_perf_map_table_find(
				&from->map, frames[i].offset - (frames[i].role == OP_FRAME_RETURN),
				from == perf_map ? frames[i].generation : 0);

			if (name && !(name = op_arena_string(batch->strings, name)))
				return -ENOMEM;
			if (name || from == perf_map)
				names[i] =
					name ? op_name_of(name) : op_name_unknown(perf_map->cause);
		}
	}
	return 0;
}

static uint32_t names_version(const struct op_image *image)
{
	uint32_t version = 0;

	for (const struct op_perf_map *from = perf_map_of(image); from; from = from->parent)
		version += from->version;
	return version;
}

static const struct op_image_ops perf_map_ops = {
	.symbolize = symbolize,
	.names_version = names_version,
	.free = free_image,
};

struct op_image *op_perf_map_new(struct op_symbolizer *symbolizer, uint32_t pid, uint64_t time,
                                 struct op_image *parent)
{
	struct op_perf_map *perf_map = malloc(sizeof(*perf_map));

	if (!perf_map)
		return NULL;
	*perf_map = (struct op_perf_map){ .pid = pid,
		                          .time = time,
		                          .job.run = run,
		                          .lock = PTHREAD_MUTEX_INITIALIZER,
		                          .cause = OP_CAUSE_NO_PERF_MAP };
	op_image_init(&perf_map->image, &perf_map_ops, symbolizer, OP_IMAGE_ANON, "[anon]");
	if (parent) {
		struct op_perf_map *from = perf_map_of(parent);

		perf_map->parent = from->ancestors < ANCESTORS_MAX ? from : from->parent;
		perf_map->ancestors = perf_map->parent->ancestors + 1;
		op_image_get(&perf_map->parent->image);
	}
	return &perf_map->image;
}

void op_perf_map_request(struct op_image *image, uint32_t steps)
{
	if (image->ops == &perf_map_ops)
		request(perf_map_of(image), steps);
}

uint32_t op_perf_map_generation(struct op_image *image)
{
	struct op_perf_map *perf_map = perf_map_of(image);
	LOCKED(&perf_map->lock);

	return op_perf_map_table_generation(&perf_map->map);
}
