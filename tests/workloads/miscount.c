/* Preloaded into the daemon, this makes every perf event's count 1% too high, and one more. */
#undef _FORTIFY_SOURCE
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) ssize_t read(int fd, void *buf, size_t nbytes)
{
	const ssize_t result = syscall(SYS_read, fd, buf, nbytes);
	uint64_t *value = buf;
	uint64_t id;

	/* The daemon reads a group into a larger buffer, whose first word is not a count. */
	if (nbytes == 4 * sizeof(*value) && result > 0 && ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0)
		*value += *value / 100 + 1;
	return result;
}
