/*
 * stuck SCENE [N]: gets threads stuck in a known way, prints "ready", and waits to be killed. The
 * comments at the ends of lines are for tests to find those lines by.
 */
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum {
	MAX_ACCOUNTS = 8,
	STACK_BYTES = 128 << 10,
};

static pthread_mutex_t accounts[MAX_ACCOUNTS];
static pthread_barrier_t all_hold_one;
static long count;
static volatile long progress;

static void start(void *(*run)(void *), long number, const char *prefix)
{
	pthread_attr_t attr;
	pthread_t thread;
	char name[32];

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_BYTES);
	if (pthread_create(&thread, &attr, run, (void *)number))
		exit(1);
	snprintf(name, sizeof(name), "%s%ld", prefix, number);
	pthread_setname_np(thread, name);
}

static inline __attribute__((always_inline)) void take(long account)
{
	progress += pthread_mutex_lock(&accounts[account]); /* in take */
}

static KEPT void transfer(long from, long to)
{
	take(from);
	pthread_barrier_wait(&all_hold_one);
	take(to); /* in transfer */
	progress++;
}

static void *teller(void *number)
{
	transfer((long)number, ((long)number + 1) % count); /* in teller */
	return NULL;
}

static void *latecomer(void *account)
{
	take((long)account);
	return NULL;
}

static void *patient_teller(void *number)
{
	take((long)number);
	pthread_barrier_wait(&all_hold_one);
	pthread_mutex_timedlock(&accounts[((long)number + 1) % count],
	                        &(struct timespec){ .tv_sec = time(NULL) + 3600 });
	return NULL;
}

static void *sleeper(void *unused)
{
	while (pause())
		progress++;
	return unused;
}

static KEPT void spin(void)
{
	for (;;)
		progress++;
}

static void *spinner(void *unused)
{
	spin();
	return unused;
}

/* Its futex is followed by just what a mutex that the main thread held would have. */
static void *mimic(void *unused)
{
	int words[10] = { 2, 0, getpid(), 1 };

	for (;;)
		syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
	return unused;
}

/* The parent of vfork is in state D until its child exits, which it does with the parent. */
static void *spawner(void *unused)
{
	const pid_t parent = getpid();

	/* NOLINTBEGIN(*vfork,*Vfork) */
	if (vfork() == 0) { /* in spawner */
		while (getppid() == parent)
			usleep(50000);
		_exit(0);
	}
	/* NOLINTEND(*vfork,*Vfork) */
	progress++;
	return unused;
}

/* The page before its futex is one that never arrives, for whoever reads it. */
static void *beside_missing_page(void *unused)
{
	const size_t page = (size_t)getpagesize();
	const int faults = (int)syscall(SYS_userfaultfd, 0);
	char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register first = { { (unsigned long)pages, page },
		                         UFFDIO_REGISTER_MODE_MISSING };

	if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) ||
	    ioctl(faults, UFFDIO_REGISTER, &first))
		exit(1);
	for (;;)
		syscall(SYS_futex, pages + page, FUTEX_WAIT_PRIVATE, 0, NULL);
	return unused;
}

static KEPT void nap_in_a(void)
{
	usleep(1);
	progress++;
}

static KEPT void nap_in_b(void)
{
	sched_yield();
	progress--;
}

/* It never stays anywhere, and each system call has one caller. */
static void *fidget(void *unused)
{
	for (;;) {
		nap_in_a();
		nap_in_b();
	}
	return unused;
}

static void make_accounts(const char *scene)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	if (!strcmp(scene, "recursive"))
		pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	if (!strcmp(scene, "robust"))
		pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	if (!strcmp(scene, "mixed"))
		pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	for (int i = 0; i < MAX_ACCOUNTS; i++)
		pthread_mutex_init(&accounts[i], &attr);
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";

	count = argc > 2 ? strtol(argv[2], NULL, 10) : 2;
	make_accounts(scene);
	if (!strcmp(scene, "crowd")) {
		for (long i = 0; i < count; i++)
			start(sleeper, i, "s");
	} else if (!strcmp(scene, "restless")) {
		for (long i = 0; i < count; i++)
			start(fidget, i, "f");
	} else if (!strcmp(scene, "stalled")) {
		start(beside_missing_page, 0, "w");
	} else if (!strcmp(scene, "mixed")) {
		take(0);
		start(latecomer, 0, "late");
		start(mimic, 0, "mimic");
		start(spawner, 0, "spawner");
		start(spinner, 0, "spinner");
	} else if (count > 0 && count <= MAX_ACCOUNTS) {
		pthread_barrier_init(&all_hold_one, NULL, (unsigned)count + 1);
		for (long i = 0; i < count; i++)
			start(strcmp(scene, "timed") ? teller : patient_teller, i, "w");
		pthread_barrier_wait(&all_hold_one);
		start(latecomer, 0, "late");
	}
	puts("ready");
	fflush(stdout);
	return sleeper(NULL) != NULL;
}
