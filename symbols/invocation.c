#include "symbols/invocation.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/table.h"
#include "proc/cgroup.h"
#include "proc/mapped_file.h"
#include "proc/task.h"
#include "symbols/async.h"

#define FIRST_REREAD_NS (250 * NS_PER_MS)
#define FETCH_WAIT_NS (500 * NS_PER_MS)

enum {
	TEXT_MAX = 512,
	EXEC_TRIES = 4,
	EXEC_WAIT_US = 200,
	/* Queues of their own, so that a process that stalls holds up no names. */
	QUEUE_FETCH = 2,
	QUEUE_REFRESH = 3,
};

struct request {
	struct op_async async;            /* a refresh uses only its `job`, since nobody waits */
	struct op_invocation *invocation; /* NULL for a fetch */
	uint32_t pid;
	uint64_t time;
	bool any_comm;
	char comm[OP_COMM_MAX];
	char text[TEXT_MAX]; /* empty if it could not be read */
	struct op_process_user user;
	uint64_t exe_hash; /* 0 if `user` could not be read */
	char cgroup[];
};

static bool is_in_cgroup(const struct request *request)
{
	const size_t length = strlen(request->cgroup);
	AUTO_TEXT struct op_text path = { 0 };

	return !length || (op_cgroup_of(request->pid, &path) == 0 &&
	                   op_starts_with(op_text_string(&path), request->cgroup) &&
	                   (path.size == length || path.data[length] == '/'));
}

/* Asked after the reading, so that it covers an exec, a move or a reused pid before that. */
static bool is_same_process(const struct request *request)
{
	CLEANUP(op_proc_free) struct op_proc proc = { 0 };

	return is_in_cgroup(request) && op_proc_read(&proc, request->pid, 0) == 0 &&
	       proc.started <= request->time &&
	       (request->any_comm || strcmp(proc.status.comm, request->comm) == 0);
}

static uint64_t hash_of_exe(const char *path)
{
	const char *deleted = strstr(path, OP_DELETED_NOTE);

	return op_hash_bytes(path, deleted ? (size_t)(deleted - path) : strlen(path)) | 1;
}

/* The program is asked for last, so that an exec of a setuid one cannot lend its user. */
static void read_user(struct request *request, int proc)
{
	AUTO_TEXT struct op_text status = { 0 };
	char exe[PATH_MAX] = "";
	struct stat root;

	if (op_read_file(proc, "status", MIB, &status) < 0 || fstatat(proc, "root", &root, 0) < 0 ||
	    readlinkat(proc, "exe", exe, sizeof(exe) - 1) < 0)
		return;
	char *end;
	const char *ids = strstr(op_text_string(&status), "\nUid:");

	if (!ids)
		return;
	const uint32_t real = (uint32_t)strtoul(ids + strlen("\nUid:"), &end, 10);
	const uint32_t effective = (uint32_t)strtoul(end, NULL, 10);

	request->user = (struct op_process_user){ root.st_dev, root.st_ino, real ?: effective };
	request->exe_hash = hash_of_exe(exe);
}

/* The record of an exec is written a moment before the new program has its arguments. */
static ssize_t read_arguments(int proc, char text[TEXT_MAX])
{
	AUTO_CLOSE int fd = openat(proc, "cmdline", O_RDONLY | O_CLOEXEC);
	ssize_t size = 0;
	char byte;

	for (int i = 0; fd >= 0 && i < EXEC_TRIES; i++) {
		size = read(fd, text, TEXT_MAX - 1);
		if (size || readlinkat(proc, "exe", &byte, 1) < 0)
			break;
		usleep((useconds_t)EXEC_WAIT_US << i);
	}
	return size;
}

static void read_command(struct op_async *async)
{
	struct request *request = CONTAINER_OF(async, struct request, async);
	char *text = request->text;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", request->pid);
	AUTO_CLOSE int proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	ssize_t size = proc < 0 ? 0 : read_arguments(proc, text);

	if (size > 0 && request->invocation)
		read_user(request, proc);
	if (size <= 0 || !is_same_process(request)) {
		size = 0;
		request->exe_hash = 0;
	}
	op_join_words(text, (size_t)size);
}

/* Ends a line that does not fit with dots. */
static void copy_text(char *into, size_t size, const char *text)
{
	size_t kept = strlen(text);

	if (kept >= size - 1)
		for (kept = size - sizeof("..."); kept && (text[kept] & 0xc0) == 0x80;)
			kept--;
	snprintf(into, size, "%.*s%s", (int)kept, text, text[kept] ? "..." : "");
}

static void clear_nothing(struct op_async *async UNUSED)
{
}

static struct request *request_new(const struct op_invoker *owner)
{
	const size_t size = strlen(owner->cgroup) + 1;
	struct request *request = calloc(1, sizeof(*request) + size);

	if (!request)
		return NULL;
	request->async.work = read_command;
	request->async.clear = clear_nothing;
	request->pid = owner->pid;
	request->time = owner->time;
	request->any_comm = !owner->comm;
	snprintf(request->comm, sizeof(request->comm), "%s", owner->comm ?: "");
	memcpy(request->cgroup, owner->cgroup, size);
	return request;
}

void op_command_line_fetch(struct op_symbolizer *symbolizer, const struct op_invoker *owner,
                           char *text, size_t size)
{
	struct request *request = request_new(owner);

	if (!request)
		return;
	op_async_send(&request->async, symbolizer, op_queue_key(OP_QUEUE_PROC, QUEUE_FETCH));
	if (op_async_wait(&request->async, op_now() + FETCH_WAIT_NS) && *request->text)
		copy_text(text, size, request->text);
	op_async_put(&request->async);
}

static void release(struct op_ref *ref)
{
	struct op_invocation *invocation = CONTAINER_OF(ref, struct op_invocation, ref);

	pthread_mutex_destroy(&invocation->lock);
	free(invocation);
}

struct op_invocation *op_invocation_new(void)
{
	struct op_invocation *invocation = calloc(1, sizeof(*invocation));

	if (invocation) {
		op_ref_init(&invocation->ref, release);
		pthread_mutex_init(&invocation->lock, NULL);
		invocation->ended_at = UINT64_MAX;
	}
	return invocation;
}

struct op_invocation *op_invocation_copy(struct op_invocation *invocation)
{
	struct op_invocation *copy = op_invocation_new();
	LOCKED(&invocation->lock);

	if (copy) {
		copy->first = invocation->first;
		copy->latest = invocation->latest;
		copy->user = invocation->user;
		copy->exe_hash = invocation->exe_hash;
	}
	return copy;
}

/* Needs the lock. A program's rights may shrink, but those that it gains do not count. */
static void note_user(struct op_invocation *invocation, const struct op_process_user *now,
                      uint64_t exe_hash)
{
	struct op_process_user *kept = &invocation->user;

	if (invocation->exe_hash != exe_hash)
		*kept = *now;
	else if (kept->root_inode != now->root_inode || kept->root_device != now->root_device ||
	         (kept->uid && now->uid && kept->uid != now->uid))
		*kept = (struct op_process_user){ 0 };
	else
		kept->uid = kept->uid ?: now->uid;
	invocation->exe_hash = exe_hash;
}

/* Needs the lock. */
static void note_text(struct op_invocation *invocation, uint64_t time, const char *text)
{
	struct op_command_reading reading = { time };

	if (!*text || time >= invocation->ended_at)
		return;
	copy_text(reading.text, sizeof(reading.text), text);
	if (!invocation->first.time || time < invocation->first.time)
		invocation->first = reading;
	if (time > invocation->latest.time)
		invocation->latest = reading;
}

static void run_refresh(struct op_work *job, bool cancelled)
{
	struct request *request = CONTAINER_OF(job, struct request, async.job);

	if (!cancelled)
		read_command(&request->async);
	pthread_mutex_lock(&request->invocation->lock);
	note_text(request->invocation, op_now(), request->text);
	if (request->exe_hash)
		note_user(request->invocation, &request->user, request->exe_hash);
	pthread_mutex_unlock(&request->invocation->lock);
	op_ref_put(&request->invocation->ref);
	free(request);
}

void op_invocation_read_early(struct op_invocation *invocation, struct op_symbolizer *symbolizer,
                              const struct op_invoker *owner)
{
	struct request *request = request_new(owner);

	if (!request)
		return;
	request->invocation = invocation;
	request->async.job.run = run_refresh;
	op_ref_get(&invocation->ref);
	if (!op_workqueue_submit(symbolizer->workqueue, op_queue_key(OP_QUEUE_PROC, QUEUE_REFRESH),
	                         &request->async.job))
		run_refresh(&request->async.job, true);
}

void op_invocation_set(struct op_invocation *invocation, const struct op_sideband *arguments,
                       const char *exe)
{
	LOCKED(&invocation->lock);

	note_text(invocation, arguments->time, arguments->name);
	/* Another root is left for the reading at its first sample. */
	if (arguments->exec.user.root_inode)
		note_user(invocation, &arguments->exec.user, hash_of_exe(exe));
}

void op_invocation_refresh(struct op_invocation *invocation, struct op_symbolizer *symbolizer,
                           const struct op_invoker *owner)
{
	invocation->due = owner->time + (FIRST_REREAD_NS << 3 * MIN(invocation->reads, 4));
	invocation->refreshed_at = owner->time;
	invocation->reads++;
	op_invocation_read_early(invocation, symbolizer, owner);
}

void op_invocation_see_rename(struct op_invocation *invocation)
{
	if (invocation)
		invocation->due = MIN(invocation->due, invocation->refreshed_at + FIRST_REREAD_NS);
}

void op_invocation_end(struct op_invocation *invocation, uint64_t time)
{
	if (!invocation)
		return;
	LOCKED(&invocation->lock);

	invocation->ended_at = time;
	if (invocation->first.time >= time)
		invocation->first = (struct op_command_reading){ 0 };
	if (invocation->latest.time >= time)
		invocation->latest = invocation->first;
}

void op_invocation_drop(struct op_invocation **invocation)
{
	if (*invocation)
		op_ref_put(&TAKE(*invocation)->ref);
}

struct op_process_user op_invocation_user(struct op_invocation *invocation, const char *exe)
{
	if (!invocation)
		return (struct op_process_user){ 0 };
	LOCKED(&invocation->lock);

	return invocation->exe_hash == hash_of_exe(exe) ? invocation->user
	                                                : (struct op_process_user){ 0 };
}

uint64_t op_invocation_started(const struct op_invocation *invocation)
{
	return invocation && invocation->program_since ? op_file_time(invocation->program_since)
	                                               : 0;
}

void op_invocation_command_line(struct op_invocation *invocation, char text[OP_COMMAND_LINE_MAX])
{
	LOCKED(&invocation->lock);

	memcpy(text, invocation->latest.text, OP_COMMAND_LINE_MAX);
}
