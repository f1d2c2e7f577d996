#include "base/fd_table.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/thread.h"

struct op_fd_table {
	pthread_t thread;
	sem_t called;
	sem_t returned;
	void (*work)(void *); /* NULL ends the thread */
	void *argument;
};

struct sharing {
	const int *fds;
	size_t count;
	int result;
};

static void *serve(void *argument)
{
	struct op_fd_table *table = argument;

	op_thread_name("fd-table");
	while (TEMP_FAILURE_RETRY(sem_wait(&table->called)) == 0 && table->work) {
		table->work(table->argument);
		sem_post(&table->returned);
	}
	return NULL;
}

/* Returns a new descriptor for one in the main thread's table, or -errno. */
static int fetch(int fd)
{
	AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, getpid(), 0);
	const int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);

	return copy < 0 ? op_negative(errno) : copy;
}

static int fetch_shared(const struct sharing *sharing)
{
	for (size_t i = 0; i < sharing->count; i++) {
		AUTO_CLOSE int copy = fetch(sharing->fds[i]);

		if (copy < 0)
			return copy;
		if (copy == sharing->fds[i])
			op_take_fd(&copy);
		else if (dup3(copy, sharing->fds[i], O_CLOEXEC) < 0)
			return op_negative(errno);
	}
	return 0;
}

static int copy_shared(const struct sharing *sharing)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || unshare(CLONE_FILES) < 0)
		return op_negative(errno);
	for (int fd = STDERR_FILENO + 1; (rlim_t)fd < limit.rlim_cur; fd++) {
		size_t at = 0;

		while (at < sharing->count && sharing->fds[at] != fd)
			at++;
		if (at == sharing->count)
			close(fd);
	}
	return 0;
}

/*
 * Closing even a copy of a descriptor can wait for its filesystem, so the table starts empty where
 * the kernel (5.9) and the seccomp filter allow it, and as a copy only elsewhere.
 */
static void leave_shared_table(void *argument)
{
	struct sharing *sharing = argument;
	int trial = fetch(STDERR_FILENO);
	const bool can_fetch = trial >= 0;

	op_close(&trial);
	if (can_fetch && syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
		sharing->result = fetch_shared(sharing);
	else
		sharing->result = copy_shared(sharing);
}

int op_fd_table_new(struct op_fd_table **table, const int *shared, size_t count,
                    struct op_error *err)
{
	struct op_fd_table *made = calloc(1, sizeof(*made));
	struct sharing sharing = { shared, count };

	if (!made)
		return op_fail_memory(err);
	sem_init(&made->called, 0, 0);
	sem_init(&made->returned, 0, 0);

	const int result = op_thread_start(&made->thread, serve, made, err);

	if (result < 0) {
		free(made);
		return result;
	}
	op_fd_table_call(made, leave_shared_table, &sharing);
	if (sharing.result < 0) {
		op_fd_table_free(made);
		return op_fail_system(
			err, -sharing.result,
			"cannot make a second descriptor table, to get past ulimit -n");
	}
	*table = made;
	return 0;
}

void op_fd_table_call(struct op_fd_table *table, void (*work)(void *), void *argument)
{
	if (!table) {
		work(argument);
		return;
	}
	table->work = work;
	table->argument = argument;
	sem_post(&table->called);
	TEMP_FAILURE_RETRY(sem_wait(&table->returned));
}

void op_fd_table_free(struct op_fd_table *table)
{
	if (!table)
		return;
	table->work = NULL;
	sem_post(&table->called);
	pthread_join(table->thread, NULL);
	sem_destroy(&table->called);
	sem_destroy(&table->returned);
	free(table);
}
