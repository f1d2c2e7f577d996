/*
 * brancher: takes 100 page faults in fault(), with registers that FAKEPMU_BRANCHES makes a branch
 * stack of: a predicted branch from source() to target(), and a mispredicted one from the kernel.
 */
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum {
	FAULTS = 100,
	PAGE = 4096,
	MISPREDICTED = 1,
	PREDICTED = 2,
};

static NOINLINE int source(void)
{
	return 1;
}

static NOINLINE int target(void)
{
	return 2;
}

static NOINLINE void fault(const char *page)
{
	__asm__ volatile("movb $1, (%0)"
	                 :
	                 : "r"(page), "a"(source), "b"(target), "c"((long)PREDICTED),
	                   "d"(UINT64_C(0xffffffff81234560)), "S"(target), "D"((long)MISPREDICTED)
	                 : "memory");
}

int main(void)
{
	const char *pages = mmap(NULL, (size_t)FAULTS * PAGE, PROT_READ | PROT_WRITE,
	                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(pages != MAP_FAILED, "mmap");
	for (size_t i = 0; i < FAULTS; i++)
		fault(pages + i * PAGE);
	return 0;
}
