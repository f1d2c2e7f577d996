/*
 * hog files COUNT: maps that many distinct files as code, says "ready", and waits to be killed.
 * hog addresses COUNT: faults at that many addresses of `early`, then 100 times at `late`.
 * hog storm: maps its own code again as fast as it can, and forks now and then, until killed.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum {
	PAGE = 4096,
	STANDING_MAPPINGS = 60000,
};

static void *map_code(int fd, void *at)
{
	void *code =
		mmap(at, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | (at ? MAP_FIXED : 0), fd, 0);

	require(code != MAP_FAILED, "mmap");
	return code;
}

static void map_files(int self, uint64_t count)
{
	for (; count; count--) {
		const int copy = memfd_create("hoarded", MFD_CLOEXEC);

		require(sendfile(copy, self, &(off_t){ 0 }, PAGE) == PAGE, "sendfile");
		map_code(copy, NULL);
		close(copy);
	}
	puts("ready");
	fflush(stdout);
	pause();
}

static _Noreturn void fork_for_ever(void)
{
	for (;;) {
		const pid_t child = fork();

		if (child == 0)
			_exit(0);
		require(child > 0 && waitpid(child, NULL, 0) == child, "fork");
		usleep(1000);
	}
}

/* Changes at either end of a long list of mappings cost a profiler far more than the program. */
static _Noreturn void storm(int self)
{
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		fork_for_ever();
	}
	void *ends[2] = { map_code(self, NULL) };

	/* Neighbours differ in their rights, or the kernel would merge them. */
	for (int i = 0; i < STANDING_MAPPINGS; i++)
		require(mmap(NULL, PAGE, PROT_EXEC | (i % 2 ? PROT_READ : 0),
		             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED,
		        "mmap");
	ends[1] = map_code(self, NULL);
	for (unsigned i = 0;; i++)
		map_code(self, ends[i % 2]);
}

/* On pages of their own, whatever the page size. */
static char early[65536] __attribute__((aligned(65536))) = { 1 };
static char late[65536] __attribute__((aligned(65536))) = { 1 };

static void fault_at(char *array, size_t offset)
{
	require(madvise(array, sizeof(early), MADV_DONTNEED) == 0, "madvise");
	*(volatile char *)(array + offset) = 1;
}

static void scatter(uint64_t count)
{
	while (count)
		fault_at(early, --count % sizeof(early));
	for (int i = 0; i < 100; i++)
		fault_at(late, 0);
}

int main(int argc, char **argv)
{
	const int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	require(self >= 0 && argc > 1, "hog files COUNT, hog addresses COUNT, or hog storm");
	if (!strcmp(argv[1], "storm"))
		storm(self);
	if (!strcmp(argv[1], "addresses"))
		scatter(argument(argc, argv, 2, 1000));
	else
		map_files(self, argument(argc, argv, 2, 1000));
	return 0;
}
