/*
 * opener: tries to open /opener/settings 30 times in read_settings(), and 10 times in reload(); and
 * once each in open_odd_paths(): a long path, one with a tab and a newline, one in a page that is
 * not in memory yet, and a null pointer.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

/* Far from anything else that is read, since a fault maps the pages around it too. */
static const struct {
	char before[1 << 20];
	char path[1 << 20];
} untouched = { "", "/opener/untouched" };

static ALWAYS_INLINE void try_path(const char *path, int times)
{
	while (times--)
		require(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY) < 0, "a path exists");
}

static NOINLINE void read_settings(void)
{
	try_path("/opener/settings", 30);
}

static NOINLINE void reload(void)
{
	try_path("/opener/settings", 10);
}

static NOINLINE void open_odd_paths(void)
{
	char path[1000] = "/opener/";

	memset(path + strlen(path), 'x', sizeof(path) - 1 - strlen(path));
	try_path(path, 1);
	try_path("/opener/a\tb\nc", 1);
	try_path(untouched.path, 1);
	try_path(NULL, 1);
}

int main(void)
{
	read_settings();
	reload();
	open_odd_paths();
	return 0;
}
