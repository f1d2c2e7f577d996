#include "base/thread.h"

#include <signal.h>
#include <sys/eventfd.h>

int op_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct op_error *err)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const int code = pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		return op_fail_system(
			err, code, "cannot start a thread (see RLIMIT_NPROC, pids.max and memory)");
	return 0;
}

void op_thread_name(const char *name)
{
	pthread_setname_np(pthread_self(), name);
}

bool op_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, uint64_t deadline)
{
	const struct timespec until = { (time_t)(deadline / NS_PER_SEC),
		                        (long)(deadline % NS_PER_SEC) };

	return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}

int op_eventfd_new(struct op_error *err)
{
	const int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	return wake_fd < 0 ? op_fail_errno(err, "cannot make an eventfd") : wake_fd;
}

void op_eventfd_signal(int wake_fd)
{
	eventfd_write(wake_fd, 1);
}

void op_eventfd_clear(int wake_fd)
{
	eventfd_t rings;

	eventfd_read(wake_fd, &rings);
}
