/*
 * waiter MODE SECONDS: waits in known places. It prints "ready" as it begins.
 *   service  Spends 79% of its time in call_db() and 21% in call_cache(). Beside it one thread
 *            waits for a mutex, one for a socket, and one for a child, all for good.
 *   brief    Sleeps through one site, for 20 us from quick() and for 200 us from slow(), and then
 *            for 600 ms from stall(). Prints the microseconds that each took.
 */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void *wait_for_lock(void *argument)
{
	prctl(PR_SET_NAME, "locker");
	pthread_mutex_lock(&mutex);
	return argument;
}

static NOINLINE void *wait_for_peer(void *argument)
{
	int ends[2];
	char byte;

	prctl(PR_SET_NAME, "reader");
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0)
		recv(ends[0], &byte, 1, 0);
	return argument;
}

static NOINLINE void *wait_for_child(void *argument)
{
	prctl(PR_SET_NAME, "parent");
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
	wait(NULL);
	return argument;
}

static NOINLINE uint64_t pause_for(useconds_t micros)
{
	const uint64_t start = op_now();

	usleep(micros);
	return op_now() - start;
}

/* They differ, so that the compiler keeps them apart, but their frames are of one size. */
#define CALLER(name, micros)                                                                       \
	static volatile uint64_t name##_ns;                                                        \
	static NOINLINE void name(void)                                                            \
	{                                                                                          \
		const uint64_t took = pause_for(micros);                                           \
		name##_ns += took;                                                                 \
	}

CALLER(call_db, 790000)
CALLER(call_cache, 210000)
CALLER(quick, 20)
CALLER(slow, 200)
CALLER(stall, 600000)

static void serve(uint64_t end)
{
	void *(*const bodies[])(void *) = { wait_for_lock, wait_for_peer, wait_for_child };
	pthread_t thread;

	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++)
		pthread_create(&thread, NULL, bodies[i], NULL);
	while (op_now() < end) {
		call_db();
		call_cache();
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	const uint64_t end = op_now() + strtoull(argv[2], NULL, 10) * NS_PER_SEC;

	puts("ready");
	fflush(stdout);
	if (strcmp(argv[1], "service") == 0) {
		serve(end);
		return 0;
	}
	prctl(PR_SET_TIMERSLACK, 1);
	while (op_now() < end) {
		for (int i = 0; i < 4; i++)
			quick();
		slow();
	}
	stall();
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", quick_ns / NS_PER_US, slow_ns / NS_PER_US,
	       stall_ns / NS_PER_US);
	return 0;
}
