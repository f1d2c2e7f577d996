#include "cli/opfs/process.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"

static bool is_exe(struct op_text *path)
{
	return !path->failed && access(op_text_string(path), X_OK) == 0;
}

int opfs_find_daemon(struct op_text *path, struct op_error *err)
{
	char self[PATH_MAX] = "";

	if (op_find_program("fs", "oprofilefs", path) == 0 && is_exe(path))
		return 0;
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
		path->size = 0;
		op_text_printf(path, "%.*s/oprofilefs", (int)(strrchr(self, '/') - self), self);
		if (is_exe(path))
			return 0;
	}
	path->size = 0;
	op_text_add(path, OP_BIN_DIR "/oprofilefs");
	if (path->failed)
		return op_fail_memory(err);
	if (!is_exe(path))
		return op_fail_errno(err, "cannot find oprofilefs beside this program or in %s",
		                     OP_BIN_DIR);
	return 0;
}

int opfs_mount(const char *options, const char *dir, struct op_error *err)
{
	AUTO_TEXT struct op_text daemon = { 0 };
	const int result = opfs_find_daemon(&daemon, err);

	if (result < 0)
		return result;
	const char *const argv[] = { op_text_string(&daemon), "-o", options, "--", dir, NULL };

	return opfs_spawn_and_wait(&(struct opfs_spawn){ .argv = argv, .pass = -1 }, err);
}

pid_t opfs_fork_sheltered(struct op_error *err)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	const pid_t pid = fork();
	const int cause = errno;

	if (pid == 0) {
		setsid();
		return 0;
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return pid < 0 ? op_fail_system(err, cause, "cannot start a process") : pid;
}

/* Makes `to` a copy of `from` that survives exec. */
static bool hand_down(int from, int to)
{
	return (from == to ? fcntl(to, F_SETFD, 0) : dup2(from, to)) >= 0;
}

/* In the child. Returns only on failure, with errno set. */
static void become(const struct opfs_spawn *how, pid_t parent)
{
	const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	sigset_t none;

	if (null < 0 || !hand_down(how->input ? *how->input : null, STDIN_FILENO) ||
	    !hand_down(null, STDOUT_FILENO) || !hand_down(STDERR_FILENO, STDERR_FILENO) ||
	    (how->pass >= 0 && !hand_down(how->pass, OPFS_PASSED_FD)))
		return;
	/* Before Linux 5.11 this fails, and the program merely holds our caller's descriptors. */
	close_range(OPFS_PASSED_FD + (how->pass >= 0 ? 1U : 0U), ~0U, CLOSE_RANGE_CLOEXEC);
	if (how->variable) {
		char *variable = strdup(how->variable);

		if (!variable || putenv(variable) != 0)
			return;
	}
	/* Ignoring a signal first drops one that came while we shared the terminal. */
	for (int number = 1; number < SIGRTMIN; number++) {
		signal(number, SIG_IGN);
		signal(number, SIG_DFL);
	}
	if (how->tied && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
		return;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(how->argv[0], (char *const *)how->argv);
}

pid_t opfs_spawn(const struct opfs_spawn *how, struct op_error *err)
{
	const pid_t parent = getpid();
	const pid_t pid = opfs_fork_sheltered(err);

	if (pid != 0)
		return pid;
	become(how, parent);
	fprintf(stderr, "%s: cannot run %s: %m\n", program_invocation_short_name, how->argv[0]);
	_exit(127);
}

int opfs_wait(pid_t pid)
{
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return op_negative(errno);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int opfs_spawn_and_wait(const struct opfs_spawn *how, struct op_error *err)
{
	const pid_t pid = opfs_spawn(how, err);

	if (pid < 0)
		return pid;
	const int status = opfs_wait(pid);

	if (status < 0)
		return op_fail_system(err, -status, "cannot wait for %s", how->argv[0]);
	return status ? op_fail(err, EIO, "%s failed with status %d", how->argv[0], status) : 0;
}
