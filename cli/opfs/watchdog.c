#include "cli/opfs/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/thread.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/signals.h"

enum {
	SILENCE_SECONDS = 5,
	/* Silence is counted in ticks, so that time for which opfs was stopped too is left out. */
	TICK_MS = 10,
	SILENCE_TICKS = SILENCE_SECONDS * 1000 / TICK_MS,
	PROBE_PAUSE_MS = 500,
	HOLDER_STACK_BYTES = 64 * 1024,
};

struct opfs_watchdog {
	const char *mount; /* NULL for a private daemon, whose mount is `root` */
	int root;
	int pidfd; /* of the private daemon, or else of the command if there is one */
	struct opfs_watch watch;
	int signals;
	int arm;
	int stop[2]; /* a pipe; closing its write end, which cannot fail, ends the thread */
	pthread_t thread;
	bool started;
};

static int open_pidfd(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, timeout_ms) > 0;
}

/* The request loop answers statfs at once, and the kernel never caches the reply. */
static void *probe(void *argument)
{
	const struct opfs_watchdog *watchdog = argument;
	struct statfs reply;

	if (watchdog->mount)
		statfs(watchdog->mount, &reply);
	else
		fstatfs(watchdog->root, &reply);
	return NULL;
}

static int hold_descriptors(void *parent_pidfd)
{
	is_readable(*(const int *)parent_pidfd, -1);
	return 0;
}

/*
 * Closing a FUSE file waits for the daemon, and not even SIGKILL ends that wait. A child that
 * shares the descriptor table outlives this process, so that it is the child who closes them.
 */
static _Noreturn void exit_without_closing(int status)
{
	_Alignas(16) char stack[HOLDER_STACK_BYTES];
	int self = open_pidfd(getpid());

	if (self >= 0)
		clone(hold_descriptors, stack + sizeof(stack), CLONE_FILES | SIGCHLD, &self);
	_exit(status);
}

/* Runs at each tick once the daemon has been silent for too long. */
static void give_up(const struct opfs_watchdog *watchdog, bool first_time)
{
	if (!watchdog->mount) {
		if (first_time)
			opfs_say("the daemon has not answered for %d s; killing it",
			         SILENCE_SECONDS);
		syscall(SYS_pidfd_send_signal, watchdog->pidfd, SIGKILL, NULL, 0);
	} else if (watchdog->watch.command && !is_readable(watchdog->pidfd, 0)) {
		opfs_signals_take(watchdog->signals, watchdog->watch.command);
	} else {
		opfs_say("the daemon of %s has not answered for %d s; what was not yet delivered "
		         "is lost",
		         watchdog->mount, SILENCE_SECONDS);
		exit_without_closing(watchdog->watch.exit_status);
	}
}

static void *watch_over(void *argument)
{
	const struct opfs_watchdog *watchdog = argument;
	struct pollfd waits[] = { { watchdog->signals, POLLIN },
		                  { watchdog->arm, POLLIN },
		                  { watchdog->stop[0], POLLIN } };
	pthread_t prober;

	TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1));
	while (!is_readable(watchdog->stop[0], PROBE_PAUSE_MS)) {
		if (op_thread_start(&prober, probe, argument, NULL) < 0)
			continue;
		for (uint64_t ticks = 0; pthread_tryjoin_np(prober, NULL) == EBUSY; ticks++) {
			if (ticks >= SILENCE_TICKS)
				give_up(watchdog, ticks == SILENCE_TICKS);
			poll(NULL, 0, TICK_MS);
		}
	}
	return NULL;
}

static int prepare(struct opfs_watchdog *watchdog, pid_t process, int root, struct op_error *err)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGHUP);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGQUIT);
	sigaddset(&ending, SIGTERM);
	if ((watchdog->signals = signalfd(-1, &ending, SFD_NONBLOCK | SFD_CLOEXEC)) < 0 ||
	    pipe2(watchdog->stop, O_CLOEXEC) < 0 ||
	    (process && (watchdog->pidfd = open_pidfd(process)) < 0) ||
	    (root >= 0 && (watchdog->root = fcntl(root, F_DUPFD_CLOEXEC, 0)) < 0))
		return op_fail_errno(err, "cannot watch the daemon");
	if ((watchdog->arm = op_eventfd_new(err)) < 0)
		return op_negative(err->code);
	return op_thread_start(&watchdog->thread, watch_over, watchdog, err);
}

static struct opfs_watchdog *start(const char *mount, struct opfs_watch watch, pid_t process,
                                   int root, struct op_error *err)
{
	struct opfs_watchdog *watchdog = malloc(sizeof(*watchdog));

	if (!watchdog) {
		op_error_set_system(err, ENOMEM, "cannot watch the daemon");
		return NULL;
	}
	*watchdog = (struct opfs_watchdog){
		mount,         .root = -1, .pidfd = -1,       .watch = watch,
		.signals = -1, .arm = -1,  .stop = { -1, -1 }
	};
	watchdog->started = prepare(watchdog, process, root, err) == 0;
	if (watchdog->started)
		return watchdog;
	opfs_watchdog_free(watchdog);
	return NULL;
}

struct opfs_watchdog *opfs_watchdog_private(pid_t daemon, int root, struct op_error *err)
{
	return start(NULL, (struct opfs_watch){ 0 }, daemon, root, err);
}

struct opfs_watchdog *opfs_watchdog_shared(const char *mount, const struct opfs_watch *watch,
                                           struct op_error *err)
{
	return start(mount, *watch, watch->command, -1, err);
}

void opfs_watchdog_arm(struct opfs_watchdog *watchdog)
{
	if (watchdog)
		op_eventfd_signal(watchdog->arm);
}

void opfs_watchdog_free(struct opfs_watchdog *watchdog)
{
	if (!watchdog)
		return;
	op_close(&watchdog->stop[1]);
	if (watchdog->started)
		pthread_join(watchdog->thread, NULL);
	op_close(&watchdog->root);
	op_close(&watchdog->pidfd);
	op_close(&watchdog->signals);
	op_close(&watchdog->arm);
	op_close(&watchdog->stop[0]);
	free(watchdog);
}
