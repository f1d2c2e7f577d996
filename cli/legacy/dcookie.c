/*
 * Preloaded into oprofiled, in place of the lookup_dcookie system call that Linux 5.12 removed.
 * oprofiled makes it through libc's syscall(); every other number is passed on.
 * It also takes the kernel's address out of the command line, which every user can read.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/oprofile_abi.h"
#include "cli/legacy/paths.h"

enum {
	SYSCALL_ARGUMENTS = 6
};

typedef long syscall_fn(long number, ...);

/* glibc gives constructors the very vector that main() gets, which then points to a copy. */
__attribute__((constructor)) static void hide_kernel_range(int argc, char **argv)
{
	static const char option[] = "--kernel-range=";

	for (int i = 1; i < argc; i++) {
		char *copy = strncmp(argv[i], option, strlen(option)) ? NULL : strdup(argv[i]);

		if (copy) {
			memset(argv[i] + strlen(option), 'x', strlen(copy) - strlen(option));
			argv[i] = copy;
		}
	}
}

static long lookup_dcookie(unsigned long cookie, char *into, size_t size)
{
	char link[64];
	char path[PATH_MAX + 1];

	snprintf(link, sizeof(link), OP_LEGACY_MOUNT "/" OP_COOKIE_DIR "/%lx", cookie);
	const ssize_t length = TEMP_FAILURE_RETRY(readlink(link, path, PATH_MAX));

	if (length < 0) {
		errno = errno == EACCES ? EPERM : EINVAL;
		return -1;
	}
	if ((size_t)length >= size) {
		errno = ERANGE;
		return -1;
	}
	path[length] = '\0';
	memcpy(into, path, (size_t)length + 1);
	return length + 1;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved
long syscall(long number, ...)
{
	unsigned long args[SYSCALL_ARGUMENTS];
	va_list list;

	/* Like libc, take all six: those that were not passed hold junk that nothing reads. */
	va_start(list, number);
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		args[i] = va_arg(list, unsigned long);
	va_end(list);
	if (number == SYS_lookup_dcookie)
		return lookup_dcookie(args[0], (char *)args[1], args[2]);
	syscall_fn *real = (syscall_fn *)dlsym(RTLD_NEXT, "syscall");

	if (!real) {
		errno = ENOSYS;
		return -1;
	}
	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
