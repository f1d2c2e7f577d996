/*
 * phases faults: takes page faults in two threads, 50 ms apart. In "reader", parse() takes 100 in
 *   an inlined function and 300 through copy(); in "writer", render() takes 200 through copy().
 * phases mix PERCENT: uses 200 ms of CPU time in steady(), and PERCENT of 150 ms in changing().
 * phases spike SECONDS: does a little work every 20 ms, and halfway through 200 ms in spike().
 * phases title TEXT: spins under that command line, as a server's backend does.
 */
#include <sys/mman.h>

#include "tests/workloads/workload.h"

static char *pages;

static ALWAYS_INLINE void touch(size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		*(volatile char *)&pages[i * 64 * KIB] = 1; /* the store */
}

#define FUNCTION(name, parameters)                                                                 \
	void name parameters;                                                                      \
	NOINLINE void name parameters

FUNCTION(copy, (size_t first, size_t count))
{
	touch(first, count); /* in copy */
}

FUNCTION(parse, (void))
{
	touch(0, 100);  /* the inlined call */
	copy(100, 300); /* the real call */
	__asm__ volatile("");
}

FUNCTION(render, (void))
{
	copy(400, 200);
	__asm__ volatile("");
}

static void *run_thread(void *name)
{
	pthread_setname_np(pthread_self(), name);
	if (strcmp(name, "reader") == 0)
		parse();
	else
		render();
	return NULL;
}

static void take_faults(void)
{
	char names[][8] = { "reader", "writer" };
	const size_t size = 600 * (64 * KIB);
	pthread_t thread;

	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(pages != MAP_FAILED, "mmap");
	madvise(pages, size, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		require(pthread_create(&thread, NULL, run_thread, names[i]) == 0, "pthread_create");
		pthread_join(thread, NULL);
		usleep(50000);
	}
}

/* Spins in its own code, and not in a function that is inlined, so that the time is its own. */
#define SPINNER(name, salt)                                                                        \
	FUNCTION(name, (uint64_t ns))                                                              \
	{                                                                                          \
		uint64_t state = salt;                                                             \
                                                                                                   \
		for (const uint64_t end = thread_cpu_ns() + ns; thread_cpu_ns() < end;)            \
			for (int i = 0; i < 50000; i++) {                                          \
				state = state * UINT64_C(6364136223846793005) + (salt);            \
				__asm__ volatile("" : "+r"(state));                                \
			}                                                                          \
	}

SPINNER(steady, 1)
SPINNER(changing, 3)
SPINNER(spike, 5)

static void idle_along(uint64_t ns)
{
	for (const uint64_t end = op_now() + ns; op_now() < end; usleep(20000))
		steady(NS_PER_MS / 2);
}

int main(int argc, char **argv)
{
	require(argc > 1, "a mode");
	if (strcmp(argv[1], "faults") == 0) {
		take_faults();
	} else if (strcmp(argv[1], "mix") == 0) {
		steady(200 * NS_PER_MS);
		changing(150 * NS_PER_MS * argument(argc, argv, 2, 100) / 100);
	} else if (strcmp(argv[1], "spike") == 0) {
		idle_along(argument(argc, argv, 2, 60) * NS_PER_SEC / 2);
		spike(200 * NS_PER_MS);
		idle_along(argument(argc, argv, 2, 60) * NS_PER_SEC / 2);
	} else {
		const size_t size = strlen(argv[argc - 1]);

		memmove(argv[0], argv[argc - 1], size);
		memset(argv[0] + size, 0, (size_t)(argv[argc - 1] - argv[0]));
		idle_along(60 * NS_PER_SEC);
	}
	return 0;
}
