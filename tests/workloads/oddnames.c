/*
 * oddnames [MS]: five threads with awkward names use MS (100) ms of CPU time each, one after
 * another, in odd_symbol().
 */
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

struct job {
	const char *name;
	uint64_t ns;
	char part[2]; /* its number */
};

NOINLINE void odd_symbol(uint64_t deadline);

void odd_symbol(uint64_t deadline)
{
	spin_until(deadline, 1);
}

static void *work(void *argument)
{
	const struct job *job = argument;

	require(prctl(PR_SET_NAME, job->name) == 0, "prctl");
	TIMED_PART(job->part, odd_symbol(thread_cpu_ns() + job->ns));
	return argument;
}

int main(int argc, char **argv)
{
	/* The last is cut to 15 bytes by the kernel, in the middle of its last character. */
	static const char *const names[] = { "a b", "x;y", "[z]", "new\nline\033[2J",
		                             "fourteen-bytes\u20ac" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct job job = { names[i],
			           argument(argc, argv, 1, 100) * NS_PER_MS,
			           { (char)('0' + i) } };
		pthread_t thread;

		require(pthread_create(&thread, NULL, work, &job) == 0, "pthread_create");
		pthread_join(thread, NULL);
	}
	return 0;
}
