#include "tasks/sleepers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "proc/task.h"
#include "symbols/async.h"
#include "tasks/internal.h"

struct thread_id {
	uint32_t pid;
	uint32_t tid;
};

struct op_sleepers {
	struct op_async async;
	OP_VECTOR(struct thread_id) threads; /* all at first; once `read`, those asleep */
	bool read;
};

static bool is_asleep(struct thread_id thread)
{
	char path[sizeof("/proc/4294967295/task/4294967295/stat")];
	AUTO_TEXT struct op_text text = { 0 };
	struct op_proc_status status = { 0 };

	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/task/%" PRIu32 "/stat", thread.pid,
	         thread.tid);
	return op_read_file(AT_FDCWD, path, 64 * KIB, &text) == 0 &&
	       op_proc_parse_stat(op_cursor_over(text.data, text.size), &status) &&
	       !status.running && !status.dead;
}

static void keep_sleepers(struct op_async *async)
{
	struct op_sleepers *sleepers = CONTAINER_OF(async, struct op_sleepers, async);
	size_t kept = 0;

	for (size_t i = 0; i < sleepers->threads.count; i++)
		if (is_asleep(sleepers->threads.items[i]))
			sleepers->threads.items[kept++] = sleepers->threads.items[i];
	sleepers->threads.count = kept;
	sleepers->read = true;
}

static void clear(struct op_async *async)
{
	free(CONTAINER_OF(async, struct op_sleepers, async)->threads.items);
}

struct op_sleepers *op_sleepers_find(struct op_tasks *tasks)
{
	AUTO_FREE struct op_sleepers *sleepers = malloc(sizeof(*sleepers));
	const struct op_thread *thread;

	if (!sleepers)
		return NULL;
	*sleepers = (struct op_sleepers){ { .work = keep_sleepers, .clear = clear } };
	for (size_t at = 0; (thread = op_map_next(&tasks->threads, &at));) {
		const struct thread_id id = { thread->process->pid, thread->tid };

		if (!OP_VECTOR_PUSH(&sleepers->threads, id)) {
			clear(&sleepers->async);
			return NULL;
		}
	}
	op_async_send(&sleepers->async, tasks->symbolizer, op_queue_key(OP_QUEUE_PROC, 0));
	return TAKE(sleepers);
}

void op_sleepers_free(struct op_sleepers *sleepers)
{
	if (sleepers)
		op_async_put(&sleepers->async);
}

bool op_sleepers_update(struct op_sleepers *sleepers, const struct op_map *seen, uint64_t deadline)
{
	size_t kept = 0;

	if (!op_async_wait(&sleepers->async, deadline) || !sleepers->read)
		return false;
	for (size_t i = 0; i < sleepers->threads.count; i++)
		if (!op_map_get(seen, sleepers->threads.items[i].tid))
			sleepers->threads.items[kept++] = sleepers->threads.items[i];
	sleepers->threads.count = kept;
	return true;
}

size_t op_sleepers_count(const struct op_sleepers *sleepers)
{
	return sleepers->threads.count;
}
