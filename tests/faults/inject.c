/*
 * Linked into a copy of the daemon, in front of each call of calls.h. A call is known by its site:
 * its name and the return addresses that led to it, which threads do not reorder as they would a
 * running count.
 *
 *	FAULT_LOG    a file that gets the site of every call, or only of the one that was failed
 *	FAULT_SITE  the site to fail at
 *	FAULT_TURN   which call from there, from 1
 */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

enum {
	DEPTH = 16,
	LINKS_OF_ONE_THREAD = 3,
	DESCRIPTORS_CHECKED = 256,
	SITE_MAX = 32 + DEPTH * 17,
};

/* Set by the linker. */
extern const char __executable_start[];
extern const char etext[];

/* Every call that is wrapped takes at most eight integers or pointers, and returns one. */
#define CALL(name, result, code)                                                                   \
	long __real_##name(long a, ...);                                                           \
	long __wrap_##name(long a, long b, long c, long d, long e, long f, long g, long h);
#include "tests/faults/calls.h"
#undef CALL

static struct {
	const char *log;
	const char *site;
	atomic_long turns_left;
	pid_t pid;
	int fd;
} plan;

__attribute__((constructor)) static void read_plan(void)
{
	const char *turn = getenv("FAULT_TURN");

	plan.log = getenv("FAULT_LOG");
	plan.site = getenv("FAULT_SITE");
	plan.turns_left = turn ? strtol(turn, NULL, 10) : 1;
	plan.pid = getpid();
	if (plan.log)
		plan.fd = (int)__real_open64((long)plan.log, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* What LeakSanitizer does for memory. Inherited descriptors do not close on exec. */
__attribute__((destructor)) static void report_descriptors(void)
{
	struct stat threads;

	/*
	 * The daemon does not wait long for a thread that reads a file, nor free what that holds.
	 */
	if (!plan.log || getpid() != plan.pid || __real_stat64((long)"/proc/self/task", &threads) ||
	    threads.st_nlink > LINKS_OF_ONE_THREAD)
		return;
	for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_CHECKED; fd++) {
		char link[32];
		char target[PATH_MAX] = "";

		sprintf(link, "/proc/self/fd/%d", fd);
		if (fd != plan.fd && __real_fcntl64(fd, F_GETFD) == FD_CLOEXEC &&
		    __real_readlink((long)link, target, sizeof(target) - 1) > 0)
			fprintf(stderr, "leaked descriptor: %s\n", target);
	}
}

static NOINLINE bool fails(const char *name)
{
	const size_t length = strlen(name);

	if (!plan.log || (plan.site && strncmp(plan.site, name, length) != 0) ||
	    getpid() != plan.pid)
		return false;

	const int saved_errno = errno;
	void *frames[DEPTH];
	char site[SITE_MAX];
	const int count = backtrace(frames, DEPTH);
	int size = sprintf(site, "%s", name);

	for (int i = 0; i < count; i++) {
		const uintptr_t at = (uintptr_t)frames[i] - (uintptr_t)__executable_start;

		if (at < (uintptr_t)etext - (uintptr_t)__executable_start)
			size += sprintf(site + size, " %" PRIxPTR, at - 1);
	}

	const bool chosen = plan.site && strcmp(site, plan.site) == 0 && --plan.turns_left == 0;

	site[size++] = '\n';
	if (chosen || !plan.site)
		__real_write(plan.fd, site, (size_t)size);
	errno = saved_errno;
	return chosen;
}

#define CALL(name, result, code)                                                                   \
	long __wrap_##name(long a, long b, long c, long d, long e, long f, long g, long h)         \
	{                                                                                          \
		if (!fails(#name))                                                                 \
			return __real_##name(a, b, c, d, e, f, g, h);                              \
		errno = code;                                                                      \
		return result;                                                                     \
	}
#include "tests/faults/calls.h"
