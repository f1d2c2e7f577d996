/*
 * mapper [MAPPINGS]: maps its own code MAPPINGS (1000) times, and takes ten page faults in each
 * copy of touch(). It rests now and then, so that no ring overflows.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum {
	FAULTS = 10
};

typedef void touch_fn(volatile char *page);

/* The linker puts this at the start of the file, whose code lies at the same offset in memory. */
extern const char __ehdr_start[];

static NOINLINE void touch(volatile char *page)
{
	*page = 1;
}

int main(int argc, char **argv)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const size_t offset = (uintptr_t)touch - (uintptr_t)__ehdr_start;
	const int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	char *data = mmap(NULL, FAULTS * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                  -1, 0);

	require(self >= 0 && data != MAP_FAILED, "setting up");
	for (uint64_t left = argument(argc, argv, 1, 1000); left; left--) {
		char *code = mmap(NULL, 2 * page, PROT_READ | PROT_EXEC, MAP_PRIVATE, self,
		                  (off_t)(offset - offset % page));

		require(code != MAP_FAILED, "mmap");
		for (size_t i = 0; i < FAULTS; i++)
			((touch_fn *)(uintptr_t)(code + offset % page))(data + i * page);
		require(madvise(data, FAULTS * page, MADV_DONTNEED) == 0, "madvise");
		if (left % 10 == 0)
			usleep(500);
	}
	return 0;
}
