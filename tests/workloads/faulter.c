/*
 * faulter [FAULTS [RATE [STACKS]]]: takes FAULTS (100000) page faults in touch(), RATE (18000; 0:
 * at full speed) a second, from STACKS (2000) distinct stacks in turn. Each stack has 14 frames
 * from main() to touch(). `faulter-nofp` is the same without frame pointers.
 */
#include <errno.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum {
	LEVELS = 12,
	PAGES = 16, /* touched between two rests */
};

/* Keeps the call before it from becoming a jump, and each function unlike the others. */
#define KEEP_FRAME(id) __asm__ volatile("" : : "r"(id))

static NOINLINE void touch(volatile char *page)
{
	/* Even a leaf gets a frame if it asks for its address. */
	KEEP_FRAME(__builtin_frame_address(0));
	*page = 1;
}

typedef void step_fn(volatile char *page, uint64_t path, int levels);
static step_fn north, east, south, west;

static ALWAYS_INLINE void descend(volatile char *page, uint64_t path, int levels)
{
	static step_fn *const steps[] = { north, east, south, west };

	if (levels)
		steps[path % 4](page, path / 4, levels - 1);
	else
		touch(page);
}

#define STEP(name, id)                                                                             \
	static NOINLINE void name(volatile char *page, uint64_t path, int levels)                  \
	{                                                                                          \
		descend(page, path, levels);                                                       \
		KEEP_FRAME(id);                                                                    \
	}
STEP(north, 1)
STEP(east, 2)
STEP(south, 3)
STEP(west, 4)

static void wait_until(uint64_t ns)
{
	const struct timespec until = { (time_t)(ns / NS_PER_SEC), (long)(ns % NS_PER_SEC) };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

int main(int argc, char **argv)
{
	const uint64_t faults = argument(argc, argv, 1, 100000);
	const uint64_t rate = argument(argc, argv, 2, 18000);
	const uint64_t stacks = argument(argc, argv, 3, 2000);
	const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, PAGES * page_size, PROT_READ | PROT_WRITE,
	                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const uint64_t start = op_now();

	require(pages != MAP_FAILED, "mmap");
	errno = EINVAL;
	require(stacks > 0, "stacks");
	for (uint64_t done = 0; done < faults;) {
		descend(pages + done % PAGES * page_size, done % stacks, LEVELS);
		if (++done % PAGES)
			continue;
		require(madvise(pages, PAGES * page_size, MADV_DONTNEED) == 0, "madvise");
		if (rate && op_now() < start + done * NS_PER_SEC / rate)
			wait_until(start + done * NS_PER_SEC / rate);
	}
	return 0;
}
