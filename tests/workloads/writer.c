/*
 * writer [THREADS [WRITES]]: THREADS (4) threads write `watched` WRITES (100000) times in all, in
 * write_watched(). `writer --address` prints the variable's address, which never changes.
 */
#include <errno.h>
#include <string.h>

#include "tests/workloads/workload.h"

enum {
	MAX_THREADS = 1024
};

/* Initialised, so that the kernel does not write it while it clears the zeroed data at exec. */
volatile uint64_t watched = 1;

static NOINLINE void *write_watched(void *share)
{
	for (uint64_t left = *(const uint64_t *)share; left; left--)
		watched = left;
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--address") == 0)
		return printf("%p\n", (const volatile void *)&watched) < 0;

	const uint64_t count = argument(argc, argv, 1, 4);
	pthread_t threads[MAX_THREADS];

	errno = EINVAL;
	require(count >= 1 && count <= MAX_THREADS, "threads");
	uint64_t share = argument(argc, argv, 2, 100000) / count;

	for (uint64_t i = 0; i < count; i++) {
		errno = pthread_create(&threads[i], NULL, write_watched, &share);
		require(!errno, "pthread_create");
	}
	for (uint64_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
