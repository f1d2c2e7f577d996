/*
 * stacks SHAPE [MS] [DEPTH]: spends MS of CPU time under a stack of one shape.
 *
 *   qsort      main > sort > qsort ... > compare
 *   recursion  main > recurse, DEPTH times, with frames of about 200 bytes > work
 *   big        main > big_frame, of 16 kB > work
 *   realign    main > realigned, which finds its frame through memory > work
 *   signal     main > interrupted > the kernel's return code > handler > work
 *   altstack   the same, with the handler on a stack of its own
 *   vdso       main > read_clock > clock_gettime > the vDSO
 *   thread     thread_main > work
 *   tour       stops itself, passes once through several of these, and stops itself again
 */
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "tests/workloads/workload.h"

/* The compiler keeps the name of each shape, and makes no call before a KEEP into a jump. */
#define SHAPE NOINLINE __attribute__((used))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static uint64_t deadline;
static volatile sig_atomic_t handled;

static SHAPE void work(void)
{
	spin_until(deadline, 3);
}

static SHAPE int compare(const void *left, const void *right)
{
	const int order = strcmp(left, right);

	KEEP(order);
	return order;
}

static SHAPE void sort(size_t count)
{
	static char words[4096][4];
	uint32_t state = 1;

	do {
		for (size_t i = 0; i < count; i++, state = state * 1664525 + 1013904223)
			memcpy(words[i], (const char *)&state + 1, 3);
		qsort(words, count, sizeof(words[0]), compare);
	} while (thread_cpu_ns() < deadline);
}

static SHAPE void recurse(uint64_t depth)
{
	char padding[160];

	KEEP(padding);
	if (depth > 1)
		recurse(depth - 1);
	else
		work();
	KEEP(padding);
}

static SHAPE void big_frame(void)
{
	char padding[16384];

	KEEP(padding);
	work();
	KEEP(padding);
}

static SHAPE void realigned(size_t size)
{
	_Alignas(64) char aligned[64];
	char *varying = __builtin_alloca(size);

	KEEP(aligned);
	KEEP(varying);
	work();
	KEEP(aligned);
}

static SHAPE void handler(int signal_number)
{
	work();
	handled = signal_number;
}

static SHAPE void interrupted(void)
{
	const struct itimerval soon = { .it_value.tv_usec = 1000 };

	require(setitimer(ITIMER_VIRTUAL, &soon, NULL) == 0, "setitimer");
	while (!handled)
		;
}

static void catch_signal(int flags)
{
	static char other_stack[64 * KIB];
	const stack_t stack = { .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	const struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	require(sigaltstack(&stack, NULL) == 0 && sigaction(SIGVTALRM, &action, NULL) == 0,
	        "sigaction");
}

static SHAPE void read_clock(int times)
{
	struct timespec now;

	do {
		for (int i = 0; i < times; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (thread_cpu_ns() < deadline);
}

static SHAPE void *thread_main(void *result)
{
	work();
	KEEP(result);
	return result;
}

static SHAPE void tour(size_t size)
{
	char text[32];

	catch_signal(0);
	raise(SIGSTOP);
	sort(6);
	recurse(3);
	realigned(size);
	read_clock(1);
	snprintf(text, sizeof(text), "%zu %g", size, 0.5);
	KEEP(text);
	raise(SIGVTALRM);
	raise(SIGSTOP);
	KEEP(text);
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "";
	const uint64_t ms = argument(argc, argv, 2, 0);
	pthread_t thread;

	deadline = ms ? thread_cpu_ns() + ms * NS_PER_MS : 0;
	if (strcmp(shape, "qsort") == 0) {
		sort(4096);
	} else if (strcmp(shape, "recursion") == 0) {
		recurse(argument(argc, argv, 3, 200));
	} else if (strcmp(shape, "big") == 0) {
		big_frame();
	} else if (strcmp(shape, "realign") == 0) {
		realigned((size_t)argc);
	} else if (strcmp(shape, "signal") == 0 || strcmp(shape, "altstack") == 0) {
		catch_signal(shape[0] == 'a' ? SA_ONSTACK : 0);
		interrupted();
	} else if (strcmp(shape, "vdso") == 0) {
		read_clock(100000);
	} else if (strcmp(shape, "thread") == 0) {
		require(!pthread_create(&thread, NULL, thread_main, NULL) &&
		                !pthread_join(thread, NULL),
		        "pthread_create");
	} else {
		require(strcmp(shape, "tour") == 0, "no such shape");
		tour((size_t)argc);
	}
	return 0;
}
