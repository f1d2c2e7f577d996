#include "proc/timed_read.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/queue.h>

#include "base/thread.h"

enum {
	WAIT_SECONDS = 3,
};

struct reading {
	LIST_ENTRY(reading) link;
	pthread_t thread;
	uint32_t pid;
	char path[48];
	ssize_t size; /* or -errno */
	char bytes[4 * KIB];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, reading) overdue;

static void *read_bytes(void *argument)
{
	struct reading *reading = argument;
	AUTO_CLOSE int fd = open(reading->path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || (reading->size = read(fd, reading->bytes, sizeof(reading->bytes))) < 0)
		reading->size = op_negative(errno);
	return NULL;
}

/* Also frees the overdue readings that have ended. */
static bool is_stalled(uint32_t pid)
{
	LOCKED(&lock);
	bool stalled = false;

	for (struct reading *reading = LIST_FIRST(&overdue), *next; reading; reading = next) {
		next = LIST_NEXT(reading, link);
		if (pthread_tryjoin_np(reading->thread, NULL) == 0) {
			LIST_REMOVE(reading, link);
			free(reading);
		} else {
			stalled |= reading->pid == pid;
		}
	}
	return stalled;
}

static bool ends_in_time(pthread_t thread)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += WAIT_SECONDS;
	return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

int op_proc_timed_read(uint32_t pid, const char *name, struct op_text *into)
{
	if (is_stalled(pid))
		return -ETIMEDOUT;
	AUTO_FREE struct reading *reading = malloc(sizeof(*reading));
	struct op_error no_thread;

	if (!reading)
		return -ENOMEM;
	reading->pid = pid;
	snprintf(reading->path, sizeof(reading->path), "/proc/%u/%s", pid, name);
	if (op_thread_start(&reading->thread, read_bytes, reading, &no_thread) < 0) {
		read_bytes(reading);
	} else if (!ends_in_time(reading->thread)) {
		LOCKED(&lock);

		LIST_INSERT_HEAD(&overdue, reading, link);
		reading = NULL;
		return -ETIMEDOUT;
	}
	if (reading->size < 0)
		return (int)reading->size;
	op_text_bytes(into, reading->bytes, (size_t)reading->size);
	return into->failed ? -ENOMEM : 0;
}
