/* Preloaded, acts as kernel.yama.ptrace_scope 1: only an ancestor may read a process's memory. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Returns 0 for a task that has gone. */
static long parent_of(long tid)
{
	char text[512] = "";

	snprintf(text, sizeof(text), "/proc/%ld/status", tid);

	const int fd = (int)syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	const char *field = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "PPid:") : NULL;

	close(fd);
	return field ? strtol(field + strlen("PPid:"), NULL, 10) : 0;
}

static bool is_refused(long tid)
{
	if (!parent_of(tid))
		return false;
	while (tid && tid != getpid())
		tid = parent_of(tid);
	return !tid;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long count, unsigned long flags)
{
	if (!is_refused(pid))
		return syscall(SYS_process_vm_readv, pid, local, local_count, remote, count, flags);
	errno = EPERM;
	return -1;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int open64(const char *path, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);
	const int mode = va_arg(rest, int);

	va_end(rest);
	if (strncmp(path, "/proc/", 6) != 0 || strcmp(strrchr(path, '/'), "/mem") != 0 ||
	    !is_refused(strtol(path + 6, NULL, 10)))
		return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
	errno = EACCES;
	return -1;
}
