#include "cli/opfs/child.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/foresee.h"

/* As a shell has them. */
enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static _Noreturn void wait_and_exec(int gate, char *const *argv)
{
	pid_t reader;

	if (TEMP_FAILURE_RETRY(read(gate, &reader, sizeof(reader))) != sizeof(reader))
		_exit(EXIT_CANNOT_RUN);
	/* This fails without Yama, which otherwise lets only an ancestor read our memory. */
	if (reader > 0)
		prctl(PR_SET_PTRACER, (unsigned long)reader, 0, 0, 0);
	execvp(argv[0], argv);
	const int cause = errno;

	send(gate, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The daemon takes a held process's name for a hint that a JIT runtime is to come. */
static void name_after_interpreter(const char *program)
{
	char path[PATH_MAX];
	AUTO_CLOSE int fd = opfs_open_program(program, path);
	char line[256] = "", name[sizeof(line) + 8];

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 2 || strncmp(line, "#!", 2) != 0)
		snprintf(line, sizeof(line), "#!%s", basename(program));
	line[strcspn(line, "\n")] = '\0';
	for (char *rest = line + 2, *word; (word = strsep(&rest, " \t"));) {
		if (!*word || *word == '-' || strchr(word, '=') || !strcmp(basename(word), "env"))
			continue;
		snprintf(name, sizeof(name), "opfs %s", basename(word));
		prctl(PR_SET_NAME, name, 0, 0, 0);
		return;
	}
}

int opfs_child_hold(struct opfs_child *child, char *const *argv, struct op_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(err, "cannot make a pair of sockets");
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	/* If SIGCHLD is ignored, a child's status is discarded. */
	const sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
	char own_name[16] = "";

	/* The child must have its name from the start, as the daemon may look before it runs. */
	prctl(PR_GET_NAME, own_name, 0, 0, 0);
	name_after_interpreter(argv[0]);

	const pid_t pid = fork();

	if (pid != 0)
		prctl(PR_SET_NAME, own_name, 0, 0, 0);
	if (pid < 0)
		return op_fail_errno(err, "cannot start a process");
	if (pid == 0) {
		signal(SIGCHLD, inherited);
		op_close(&ours);
		wait_and_exec(theirs, argv);
	}
	child->pid = pid;
	child->gate = op_take_fd(&ours);
	return 0;
}

int opfs_child_release(struct opfs_child *child, pid_t reader)
{
	AUTO_CLOSE int gate = op_take_fd(&child->gate);
	int cause = 0;

	/* EPIPE: a signal has ended it, as its status will tell. */
	if (send(gate, &reader, sizeof(reader), MSG_NOSIGNAL) < 0)
		return errno == EPIPE ? 0 : op_negative(errno);
	/* A successful exec closes the other end. */
	return TEMP_FAILURE_RETRY(read(gate, &cause, sizeof(cause))) > 0 ? op_negative(cause) : 0;
}

static void reap(struct opfs_child *child, int flags)
{
	if (!child->pid)
		return;
	struct rusage used = { 0 };
	const pid_t got =
		(pid_t)TEMP_FAILURE_RETRY(wait4(child->pid, &child->status, flags, &used));

	child->cpu_ns = (uint64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * NS_PER_SEC +
	                (uint64_t)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * NS_PER_US;
	if (got < 0) {
		opfs_say("cannot tell how the command ended: %s", strerror(errno));
		child->status = W_EXITCODE(EXIT_FAILURE, 0);
	}
	if (got)
		child->pid = 0;
}

bool opfs_child_poll(struct opfs_child *child)
{
	reap(child, WNOHANG);
	return !child->pid;
}

void opfs_child_finish(struct opfs_child *child)
{
	/* A cleanup process has a copy of the gate, so closing ours would not be enough. */
	if (child->gate >= 0)
		shutdown(child->gate, SHUT_RDWR);
	op_close(&child->gate);
	reap(child, 0);
}
