#include "fs/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"

static bool names_descriptor(const char *path)
{
	return path && (strncmp(path, "/dev/fd/", 8) == 0 || strncmp(path, "/proc/self/", 11) == 0);
}

int op_daemon_detach(const struct op_options *options, struct op_error *err)
{
	int ends[2];
	int status = 0;
	char byte;

	/* A daemon must not keep the caller's pipes and locks, unless it was pointed at them. */
	if (options->ready_fd < 0 && !names_descriptor(options->dir) &&
	    !names_descriptor(options->replay) && !names_descriptor(options->config))
		closefrom(STDERR_FILENO + 1);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return op_fail_errno(err, "cannot make a pipe");
	const pid_t child = fork();

	if (child < 0)
		return op_fail_errno(err, "cannot fork");
	close(ends[child ? 1 : 0]);
	if (child == 0) {
		setsid();
		return ends[1];
	}
	if (TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1)
		_exit(EXIT_SUCCESS);
	waitpid(child, &status, 0);
	_exit(WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

/* For a unit of Type=notify. */
static void notify_systemd(void)
{
	static const char message[] = "READY=1";
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!path || strlen(path) >= sizeof(address.sun_path))
		return;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	memcpy(address.sun_path, path, strlen(path));
	if (*path == '@')
		address.sun_path[0] = '\0';
	sendto(fd, message, strlen(message), MSG_NOSIGNAL, (const struct sockaddr *)&address,
	       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
}

static void say_ready(int fd)
{
	if (fd >= 0)
		op_write_all(fd, "\n", 1);
	op_close(&fd);
}

void op_daemon_ready(const struct op_options *options, int parent)
{
	if (parent >= 0) {
		AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && nothing >= 0; fd++)
			dup2(nothing, fd);
	} else {
		notify_systemd();
	}
	say_ready(options->ready_fd);
	say_ready(parent);
}

int op_daemon_signals(struct op_error *err)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);

	const int fd = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);

	return fd < 0 ? op_fail_errno(err, "cannot make a signalfd") : fd;
}
