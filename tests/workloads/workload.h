/*
 * What the workloads share. They pace themselves by CPU time, so a loaded machine changes nothing,
 * and tell how long their parts really took, since a clock event also sees what a hypervisor
 * steals.
 */
#pragma once

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

/* The number in argv[index], or `otherwise` if there are fewer arguments. */
static inline uint64_t argument(int argc, char **argv, int index, uint64_t otherwise)
{
	char *end;

	if (index >= argc)
		return otherwise;
	const uint64_t number = strtoull(argv[index], &end, 0);

	if (end == argv[index] || *end) {
		fprintf(stderr, "%s: '%s' is not a number\n", argv[0], argv[index]);
		exit(2);
	}
	return number;
}

static inline void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

static inline uint64_t thread_cpu_ns(void)
{
	return op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Returns how long the thread has waited for a CPU; 0 if the kernel does not say. */
static inline uint64_t run_delay_ns(void)
{
	AUTO_CLOSE int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
	char line[96] = "";

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0)
		return 0;
	return strtoull(line + strcspn(line, " "), NULL, 10);
}

struct part_times {
	uint64_t cpu_ns;
	uint64_t elapsed_ns; /* by a clock that stops while the thread waits for a CPU */
};

static inline struct part_times part_times_now(void)
{
	for (;;) {
		const uint64_t delay = run_delay_ns();
		const struct part_times now = { thread_cpu_ns(), op_now() - delay };

		if (run_delay_ns() == delay)
			return now;
	}
}

static inline void log_part(const char *log, const char *name, struct part_times start)
{
	const struct part_times end = part_times_now();
	AUTO_CLOSE int fd = open(log, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd >= 0)
		dprintf(fd, "%s %" PRIu64 " %" PRIu64 "\n", name, end.cpu_ns - start.cpu_ns,
		        end.elapsed_ns - start.elapsed_ns);
}

/*
 * Runs a statement, and appends its name and part_times to the file $WORKLOAD_TIMES, if that is
 * set.
 */
#define TIMED_PART(name, statement)                                                                \
	do {                                                                                       \
		const char *log_ = getenv("WORKLOAD_TIMES");                                       \
		const struct part_times start_ =                                                   \
			log_ ? part_times_now() : (struct part_times){ 0 };                        \
                                                                                                   \
		statement;                                                                         \
		if (log_)                                                                          \
			log_part(log_, name, start_);                                              \
	} while (0)

/*
 * Computes in the calling function until the thread's CPU clock reads `deadline`. Callers pass
 * different values of `salt`, so that the compiler cannot fold them into one function. It is a
 * macro, since reports would give the time to an inlined function.
 */
#define spin_until(deadline, salt)                                                                 \
	do {                                                                                       \
		const uint64_t deadline_ = (deadline);                                             \
		const uint64_t salt_ = (salt);                                                     \
		uint64_t state_ = salt_;                                                           \
                                                                                                   \
		while (thread_cpu_ns() < deadline_) {                                              \
			for (int i_ = 0; i_ < 100000; i_++) {                                      \
				state_ = state_ * UINT64_C(6364136223846793005) + salt_;           \
				__asm__ volatile("" : "+r"(state_));                               \
			}                                                                          \
		}                                                                                  \
	} while (0)
