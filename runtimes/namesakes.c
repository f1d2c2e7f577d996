#include "runtimes/namesakes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "proc/source_file.h"
#include "proc/task.h"
#include "symbols/async.h"

#define FILE_BYTES_MAX (2 * MIB)

enum {
	NAMES_MAX = 128, /* in a file with more, every name counts as one */
	QUEUES = 4,
};

struct op_namesakes {
	struct op_async async;
	struct op_source_origin origin;
	size_t count;
	uint64_t hashes[NAMES_MAX];
	char path[];
};

_Static_assert(sizeof(struct op_namesakes) <= OP_NAMESAKES_BYTES, "each must be paid for");

static int open_of(uint32_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Unless the file is trusted, reads only what the process could. Returns false if it has gone. */
static bool read_as_process(const struct op_source_origin *origin, struct op_source_file *file)
{
	CLEANUP(op_proc_free) struct op_proc proc = { 0 };
	AUTO_CLOSE int root = open_of(origin->pid, "root");
	AUTO_CLOSE int cwd = open_of(origin->pid, "cwd");
	struct stat status;

	if (root < 0 || fstat(root, &status) < 0 ||
	    op_proc_read(&proc, origin->pid, OP_PROC_IDS) < 0 || proc.started > origin->time)
		return false;
	file->named_by = (struct op_process_user){ status.st_dev, status.st_ino, proc.status.uid };
	op_source_files_read(root, cwd, FILE_BYTES_MAX, file, 1);
	return true;
}

/* For a short process, which has gone before its samples are drained. */
static void read_as_daemon(struct op_source_file *file)
{
	AUTO_CLOSE int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	op_source_files_read(root, -1, FILE_BYTES_MAX, file, 1);
}

static int compare_hashes(const void *a, const void *b)
{
	const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void keep_repeated(struct op_namesakes *namesakes, uint64_t *hashes, size_t count)
{
	qsort(hashes, count, sizeof(*hashes), compare_hashes);
	for (size_t i = 1; i < count; i++)
		if (hashes[i] == hashes[i - 1] && (i == 1 || hashes[i] != hashes[i - 2]) &&
		    namesakes->count++ < NAMES_MAX)
			namesakes->hashes[namesakes->count - 1] = hashes[i];
}

static void find(struct op_async *async)
{
	struct op_namesakes *namesakes = CONTAINER_OF(async, struct op_namesakes, async);
	const struct op_source_origin *origin = &namesakes->origin;
	const bool confined = async->symbolizer->shared;
	struct op_source_file file = { namesakes->path, .is_trusted = !confined };
	struct op_name_hashes names = { 0 };

	if (!read_as_process(origin, &file) && !confined)
		read_as_daemon(&file);
	if (origin->list_definitions(origin->layout, op_cursor_over(file.text.data, file.text.size),
	                             &names) &&
	    names.hashes.count)
		keep_repeated(namesakes, names.hashes.items, names.hashes.count);
	free(names.hashes.items);
	op_text_free(&file.text);
}

static void clear(struct op_async *async UNUSED)
{
}

struct op_namesakes *op_namesakes_request(struct op_symbolizer *symbolizer, const char *path,
                                          const struct op_source_origin *origin)
{
	struct op_namesakes *namesakes = calloc(1, sizeof(*namesakes) + strlen(path) + 1);

	if (!namesakes)
		return NULL;
	namesakes->async = (struct op_async){ .work = find, .clear = clear };
	namesakes->origin = *origin;
	memcpy(namesakes->path, path, strlen(path) + 1);
	/* No device has these numbers, so a stalled file holds up only some of these requests. */
	op_async_send(&namesakes->async, symbolizer,
	              op_queue_key(OP_QUEUE_READ, UINT64_MAX - origin->pid % QUEUES));
	return namesakes;
}

void op_namesakes_wait(struct op_namesakes *namesakes, uint64_t deadline)
{
	struct op_async *async = namesakes ? &namesakes->async : NULL;

	if (async && !op_async_is_done(async))
		op_async_wait(async, MIN(deadline,
		                         async->queued_at + async->symbolizer->symbolize_wait_ns));
}

bool op_namesakes_have(const struct op_namesakes *namesakes, uint64_t name_hash)
{
	return namesakes && op_async_is_done(&namesakes->async) &&
	       (namesakes->count > NAMES_MAX ||
	        bsearch(&name_hash, namesakes->hashes, namesakes->count, sizeof(name_hash),
	                compare_hashes));
}

void op_namesakes_put(struct op_namesakes *namesakes)
{
	if (namesakes)
		op_async_put(&namesakes->async);
}
