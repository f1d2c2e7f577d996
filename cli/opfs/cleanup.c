#include "cli/opfs/cleanup.h"

#include <poll.h>
#include <sys/socket.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/process.h"

int opfs_cleanup_start(struct opfs_cleanup *cleaner,
                       int (*clean_up)(const void *argument, struct op_error *err),
                       const void *argument, struct op_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(err, "cannot make a pair of sockets");
	AUTO_CLOSE int trigger = ends[0];
	AUTO_CLOSE int other_end = ends[1];
	const pid_t pid = opfs_fork_sheltered(err);

	if (pid < 0)
		return pid;
	if (pid == 0) {
		/* Polling for no event reports only the hang-up, and leaves any data to opfs. */
		struct pollfd hang_up = { .fd = other_end };

		op_close(&trigger);
		TEMP_FAILURE_RETRY(poll(&hang_up, 1, -1));
		_exit(clean_up(argument, err) < 0 ? opfs_failed(err) : EXIT_SUCCESS);
	}
	*cleaner = (struct opfs_cleanup){ pid, op_take_fd(&trigger), op_take_fd(&other_end) };
	return 0;
}

void opfs_cleanup_finish(struct opfs_cleanup *cleaner)
{
	if (!cleaner->pid)
		return;
	op_close(&cleaner->trigger);
	op_close(&cleaner->other_end);
	opfs_wait(cleaner->pid);
	cleaner->pid = 0;
}
