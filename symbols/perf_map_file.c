/* Finds a process's perf map or jitdump file, and reads it as it grows. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "proc/task.h"
#include "symbols/perf_map_internal.h"

#define JITDUMP_BYTES_MAX (UINT64_C(4) << 30)

enum {
	FILE_BYTES_MAX = 128 << 20,
	KEPT_BYTES_MAX = 16 << 20, /* of entries, when their file is rewritten */
	CHUNK_BYTES = 64 << 10,    /* a longer line is skipped */
};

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
	struct op_perf_map_source *source = &perf_map->source;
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
	source->tid = map_origin.tid;
	LOCKED(&perf_map->lock);

	perf_map->born = (struct op_moment){ proc.started, proc.started + OP_PERF_MAP_TICK_NS };
	return fd;
}

static struct op_pin *pin_folder(struct op_perf_map *perf_map, uint32_t steps)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	struct op_perf_map_source *source = &perf_map->source;
	const bool as_before =
		source->located && (steps & OP_PERF_MAP_FINISH || !(steps & OP_PERF_MAP_LOCATE));
	const int fd = as_before ? -1 : locate(perf_map);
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

/* In a shared /tmp anyone can make this file, and an earlier program with the pid may have. */
static bool is_trusted(const struct op_perf_map *perf_map, const struct stat *status)
{
	const struct op_perf_map_source *source = &perf_map->source;

	return (status->st_uid == source->uid || status->st_uid == source->first_uid ||
	        (status->st_uid == 0 && status->st_nlink == 1 && (status->st_mode & S_IROTH))) &&
	       op_timespec_ns(status->st_mtim) + OP_PERF_MAP_TICK_NS >=
	               op_file_time(MAX(source->started, (uint64_t)perf_map->exec_at));
}

/* Tells a file that has only grown from one that has been rewritten. */
static bool has_tail(const struct op_perf_map_source *source, int fd)
{
	uint8_t found[sizeof(source->tail)];
	const size_t size = (size_t)MIN(source->offset, sizeof(source->tail));

	return pread(fd, found, size, (off_t)(source->offset - size)) == (ssize_t)size &&
	       !memcmp(found, source->tail + sizeof(source->tail) - size, size);
}

static void advance(struct op_perf_map_source *source, const uint8_t *bytes, size_t size)
{
	const size_t kept = MIN(size, sizeof(source->tail));

	memmove(source->tail, source->tail + kept, sizeof(source->tail) - kept);
	memcpy(source->tail + sizeof(source->tail) - kept, bytes + size - kept, kept);
	source->offset += size;
}

static void forget(struct op_perf_map *perf_map)
{
	struct op_perf_map_source *source = &perf_map->source;

	pthread_mutex_lock(&perf_map->lock);
	perf_map->version += perf_map->map.entries.count > 0;
	op_perf_map_table_clear(&perf_map->map);
	pthread_mutex_unlock(&perf_map->lock);
	op_jitdump_free(&source->jitdump);
	LOCKED(&perf_map->image.symbolizer->lock);

	op_quota_uncharge(perf_map->image.symbolizer, source->quota, source->bytes);
	source->bytes = 0;
	source->offset = 0;
	source->refused_bytes = 0;
}

/* Old entries still name old samples, as long as they do not take too much room. */
static void start_afresh(struct op_perf_map *perf_map, uint64_t time)
{
	struct op_perf_map_source *source = &perf_map->source;

	if (source->bytes > KEPT_BYTES_MAX) {
		forget(perf_map);
		return;
	}
	op_jitdump_free(&source->jitdump);
	source->offset = 0;
	LOCKED(&perf_map->lock);

	perf_map->version += perf_map->map.entries.count > 0;
	op_perf_map_table_rewrite(&perf_map->map, time);
}

/*
 * Follows additions to the table, whose lock it releases, and charges their memory. False, with the
 * map emptied, if there is no room.
 */
static bool commit(struct op_perf_map *perf_map, bool added)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	struct op_perf_map_source *source = &perf_map->source;
	const size_t bytes =
		MAX(op_perf_map_table_bytes(&perf_map->map) + op_jitdump_bytes(&source->jitdump),
	            source->bytes);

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
	const struct op_perf_map_source *source = &perf_map->source;
	LOCKED(&perf_map->image.symbolizer->lock);

	return status->st_ino == source->inode && (uint64_t)status->st_size >= source->size &&
	       source->refused_bytes > op_quota_room(perf_map->image.symbolizer, source->quota);
}

/* When what a reading finds has reached the file. */
struct reading {
	int fd;
	uint64_t size;
	struct op_moment any;  /* since the reading before */
	struct op_moment last; /* of the last bytes, by the file's time */
	uint8_t *chunk;
};

static struct reading date_reading(const struct op_perf_map_source *source, int fd,
                                   const struct stat *status)
{
	const uint64_t now = op_now();
	const uint64_t modified = op_timespec_ns(status->st_mtim) - op_file_time(0);
	struct timespec tick = { 0, OP_PERF_MAP_TICK_NS };
	struct reading reading = { fd, (uint64_t)status->st_size, { source->read_at, now } };

	reading.last = reading.any;
	clock_getres(CLOCK_REALTIME_COARSE, &tick);

	/* The clock of file times is moved on by a tick that can itself be late. */
	const uint64_t surely_by = modified + 2 * op_timespec_ns(tick);

	/* Another machine's clock, or one that has been set, tells nothing. */
	if (modified <= now && surely_by >= source->read_at) {
		reading.any.to = MIN(now, surely_by);
		reading.last = (struct op_moment){ MAX(source->read_at, modified), reading.any.to };
	}
	return reading;
}

static bool add_lines(struct op_perf_map *perf_map, struct op_cursor *text,
                      const struct reading *reading, bool to_end)
{
	struct op_perf_map_table *map = &perf_map->map;

	pthread_mutex_lock(&perf_map->lock);
	const size_t before = map->entries.count;
	const bool added = op_perf_map_table_add(map, text, reading->any);

	if (to_end && !text->left && map->entries.count > before)
		map->entries.items[map->entries.count - 1].made = reading->last;
	return commit(perf_map, added);
}

static enum op_cause read_lines(struct op_perf_map *perf_map, const struct reading *reading)
{
	struct op_perf_map_source *source = &perf_map->source;
	uint8_t *chunk = reading->chunk;

	for (bool in_long_line = false; source->offset < reading->size;) {
		const uint64_t left = reading->size - source->offset;
		const ssize_t got =
			pread(reading->fd, chunk, MIN(left, CHUNK_BYTES), (off_t)source->offset);
		const uint8_t *end = got > 0 ? memchr(chunk, '\n', (size_t)got) : NULL;
		struct op_cursor text = op_cursor_over(chunk, (size_t)MAX(got, 0));

		/* If it has just been rewritten, the next reading starts afresh. */
		if ((!end && got < CHUNK_BYTES) || !has_tail(source, reading->fd))
			break;
		if (!end || in_long_line)
			op_cursor_take(&text, end ? (uint64_t)(end - chunk) + 1 : text.left);
		in_long_line = !end;
		if (!add_lines(perf_map, &text, reading, (uint64_t)got == left))
			return OP_CAUSE_PERF_MAP_BUDGET;
		advance(source, chunk, (size_t)got - text.left);
	}
	return OP_CAUSE_PERF_MAP_INCOMPLETE;
}

static enum op_cause read_records(struct op_perf_map *perf_map, const struct reading *reading)
{
	struct op_perf_map_source *source = &perf_map->source;
	struct op_jitdump *dump = &source->jitdump;
	int result = 0;

	for (uint64_t before = UINT64_MAX;
	     result == 0 && dump->offset != before && dump->offset < reading->size;) {
		const ssize_t got =
			pread(reading->fd, reading->chunk, CHUNK_BYTES, (off_t)dump->offset);
		const struct op_jitdump_chunk chunk = { op_cursor_over(reading->chunk,
			                                               (size_t)MAX(got, 0)),
			                                reading->size,
			                                { reading->any.from, op_now() },
			                                source->started };

		before = dump->offset;
		pthread_mutex_lock(&perf_map->lock);
		result = op_jitdump_parse(dump, chunk, &perf_map->map);
		if (!commit(perf_map, result != -ENOMEM))
			return OP_CAUSE_PERF_MAP_BUDGET;
	}
	/*
	 * A writer that buffers leaves the file empty at first, and later in the midst of a record.
	 */
	perf_map->lags = dump->lags || !dump->loads.count || dump->offset != reading->size;
	return result < 0 ? OP_CAUSE_JITDUMP_UNUSABLE : OP_CAUSE_JITDUMP_INCOMPLETE;
}

/* Reads what a trusted file has gained. Returns the cause for code that is still unnamed. */
static enum op_cause read_file(struct op_perf_map *perf_map, int path, const struct stat *status,
                               bool is_jitdump)
{
	struct op_perf_map_source *source = &perf_map->source;
	const uint64_t quota = op_quota_id(OP_QUOTA_PERF_MAP, status->st_uid, status->st_dev);
	AUTO_CLOSE int fd = op_open_to_read(path);
	AUTO_FREE uint8_t *chunk = malloc(CHUNK_BYTES);
	struct reading reading = date_reading(source, fd, status);

	if (fd < 0)
		return op_cause_of_open(fd);
	if (!chunk || reading.size > (is_jitdump ? JITDUMP_BYTES_MAX : FILE_BYTES_MAX)) {
		forget(perf_map);
		return !chunk       ? op_shortage(-ENOMEM)
		       : is_jitdump ? OP_CAUSE_JITDUMP_UNUSABLE
		                    : OP_CAUSE_PERF_MAP_TOO_LARGE;
	}
	if (is_still_refused(perf_map, status))
		return OP_CAUSE_PERF_MAP_BUDGET;
	if (quota != source->quota || source->refused_bytes)
		forget(perf_map);
	else if (status->st_ino != source->inode ||
	         (is_jitdump ? reading.size < source->size : !has_tail(source, fd)))
		start_afresh(perf_map, reading.any.to);
	if (reading.size != source->size)
		perf_map->grew_at = reading.any.to;
	source->inode = status->st_ino;
	source->size = reading.size;
	source->quota = quota;
	reading.chunk = chunk;
	if (!perf_map->exists && !is_jitdump)
		perf_map->first_written_by = reading.any.to;
	perf_map->exists = true;

	const enum op_cause cause = (is_jitdump ? read_records : read_lines)(perf_map, &reading);
	LOCKED(&perf_map->lock);

	op_perf_map_table_sort(&perf_map->map);
	return cause;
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

	if (path < 0 || !is_trusted(perf_map, &status))
		return OP_CAUSE_PERF_MAP_UNTRUSTED;
	return read_file(perf_map, path, &status, false);
}

/* A forked child still maps its parent's file, which goes on to tell of other code than its own. */
static bool is_own_jitdump(const struct op_perf_map_source *source, const char *path)
{
	char name[sizeof("jit-4294967295.dump")];

	snprintf(name, sizeof(name), "jit-%" PRIu32 ".dump", source->inner_pid);
	return !strcmp(basename(path), name);
}

/* Returns NULL if the process has no jitdump file, or if that cannot be reached. */
static struct op_pin *pin_jitdump(struct op_perf_map *perf_map)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	const struct op_perf_map_source *source = &perf_map->source;
	struct stat status = { 0 };
	int fd = -1;

	pthread_mutex_lock(&symbolizer->lock);
	struct op_pin *pin = op_pin_use(&perf_map->dump);
	struct op_map_origin origin = perf_map->dump_origin;
	const char *path = perf_map->dump_path;

	pthread_mutex_unlock(&symbolizer->lock);
	if (pin || !path || !source->located || !is_own_jitdump(source, path))
		return pin;
	origin.tid = source->tid;
	for (enum op_open_route route = 0; route < OP_ROUTES && fd < 0; route++)
		if (route == OP_ROUTE_MAPPING || route == OP_ROUTE_ROOT)
			fd = op_open_mapped_file(&origin, route, path, &status);
	pin = op_pin_new(symbolizer, fd, status.st_dev);
	LOCKED(&symbolizer->lock);

	if (pin)
		op_pin_keep(&perf_map->dump, pin,
		            op_quota_id(OP_QUOTA_PERF_MAP, source->uid, status.st_dev));
	return pin;
}

/* A jitdump file has all that a perf map has, and times. */
static enum op_cause read_either(struct op_perf_map *perf_map, const struct op_pin *folder,
                                 const struct op_pin *dump)
{
	struct op_perf_map_source *source = &perf_map->source;
	struct stat status;

	if (dump && fstat(dump->fd, &status) == 0 && is_trusted(perf_map, &status)) {
		if (!source->is_jitdump)
			source->read_at = 0;
		source->is_jitdump = true;
		return read_file(perf_map, dump->fd, &status, true);
	}
	if (source->is_jitdump)
		return OP_CAUSE_NONE;
	return (folder ? read_map(perf_map, folder->fd) : OP_CAUSE_NONE)
	               ?: dump ? OP_CAUSE_JITDUMP_UNUSABLE
	                       : OP_CAUSE_NONE;
}

void op_perf_map_take_steps(struct op_perf_map *perf_map, uint32_t steps)
{
	const uint64_t began = op_now();
	AUTO_PIN struct op_pin *folder = pin_folder(perf_map, steps);
	AUTO_PIN struct op_pin *dump = perf_map->source.pid_reused ? NULL : pin_jitdump(perf_map);
	enum op_cause cause = perf_map->source.located ? OP_CAUSE_NONE : perf_map->source.failure;

	if ((folder || dump) && (steps & OP_PERF_MAP_READ) && !perf_map->source.pid_reused) {
		cause = read_either(perf_map, folder, dump);
		perf_map->source.read_at = began;
	}
	LOCKED(&perf_map->lock);

	if (cause)
		perf_map->cause = cause;
	else if (perf_map->cause == perf_map->source.failure && perf_map->source.located)
		perf_map->cause = OP_CAUSE_NO_PERF_MAP;
}
