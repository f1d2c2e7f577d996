#include "cli/opfs/ancestor.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/thread.h"
#include "base/worker_socket.h"
#include "cli/opfs/files.h"

static void *serve(void *argument)
{
	const struct opfs_ancestor *ancestor = argument;
	int fds[OP_WORKER_FDS_MAX];
	uint32_t tid;

	while (op_worker_receive(ancestor->socket, &tid, sizeof(tid), fds) == 1) {
		AUTO_CLOSE int asker = fds[0];
		AUTO_CLOSE int memory = open(OPFS_PATH("/proc/%u/mem", tid), O_RDONLY | O_CLOEXEC);

		if (memory >= 0)
			op_worker_send(asker, &tid, sizeof(tid), &memory, 1);
	}
	/* Later questions then fail at once. */
	shutdown(ancestor->socket, SHUT_RDWR);
	return NULL;
}

int opfs_ancestor_start(struct opfs_ancestor *ancestor, struct op_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(err, "cannot make a pair of sockets");
	AUTO_CLOSE int theirs = ends[1];

	ancestor->socket = ends[0];
	ancestor->started = op_thread_start(&ancestor->thread, serve, ancestor, err) == 0;
	if (ancestor->started)
		return op_take_fd(&theirs);
	op_close(&ancestor->socket);
	return op_negative(err->code);
}

void opfs_ancestor_finish(struct opfs_ancestor *ancestor)
{
	if (!ancestor->started)
		return;
	shutdown(ancestor->socket, SHUT_RDWR);
	pthread_join(ancestor->thread, NULL);
	op_close(&ancestor->socket);
	ancestor->started = false;
}
