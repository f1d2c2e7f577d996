#include "fs/loop.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "base/thread.h"
#include "fs/dispatch.h"

/* After a signal, runs get this long to end, and then readers this long to finish. */
#define CLOSING_NS (2 * NS_PER_SEC)

static void sweep(struct op_loop *loop)
{
	struct op_fs *fs = loop->fs;

	fs->sweep_due = false;
	fs->sweep_at = UINT64_MAX;
	for (size_t i = 0; i < fs->instance_dirs.count; i++) {
		op_instance_dir_update(fs->instance_dirs.items[i]);
		op_handles_revoke(fs, fs->instance_dirs.items[i]);
	}
	op_instance_dirs_reap(fs);
	op_fs_sweep_by(fs, op_requests_sweep(fs));
	for (size_t i = 0; i < fs->instance_dirs.count; i++) {
		struct op_handle *reader = fs->instance_dirs.items[i]->reader;

		if (!reader || !reader->waiter || !reader->node.file->ops->poll ||
		    !reader->node.file->ops->poll(reader))
			continue;
		fuse_lowlevel_notify_poll(reader->waiter);
		fuse_pollhandle_destroy(TAKE(reader->waiter));
	}
}

static int take_request(struct op_loop *loop, struct op_error *err)
{
	const int size = fuse_session_receive_buf(loop->session, &loop->buffer);

	if (size > 0)
		op_dispatch(loop->fs, loop->session, &loop->buffer);
	else if (size < 0 && size != -EINTR && size != -EAGAIN && size != -ENOMEM)
		return op_fail_system(err, -size, "cannot read a request");
	loop->unmounted = fuse_session_exited(loop->session);
	return 0;
}

static void begin_closing(struct op_loop *loop)
{
	struct signalfd_siginfo signal;

	if (read(loop->signals, &signal, sizeof(signal)) < 0)
		return;
	loop->fs->closing = loop->fs->sweep_due = true;
	for (size_t i = 0; i < loop->fs->instance_dirs.count; i++)
		op_instance_stop(loop->fs->instance_dirs.items[i]->instance);
}

/* In milliseconds, for poll. */
static int timeout_until(uint64_t time)
{
	if (time == UINT64_MAX)
		return -1;
	const uint64_t now = op_now();

	return time <= now ? 0 : (int)((time - now) / NS_PER_MS + 1);
}

static int turn(struct op_loop *loop, uint64_t deadline, struct op_error *err)
{
	struct op_fs *fs = loop->fs;
	struct pollfd fds[] = {
		{ fuse_session_fd(loop->session), POLLIN, 0 },
		{ fs->machine->wake_fd, POLLIN, 0 },
		{ loop->signals, POLLIN, 0 },
	};
	const uint64_t until =
		fs->sweep_due ? 0 : MIN(MIN(deadline, fs->sweep_at), op_dispatch_due_at(fs));

	if (poll(fds, ARRAY_SIZE(fds), timeout_until(until)) < 0 && errno != EINTR &&
	    errno != ENOMEM)
		return op_fail_errno(err, "cannot wait for requests");
	if (fds[1].revents) {
		/*
		 * The last request's quota was also charged for the wait, but must not be for this.
		 */
		op_fs_set_payer(fs, NULL);
		op_eventfd_clear(fs->machine->wake_fd);
		fs->sweep_due = true;
	}
	if (fds[2].revents)
		begin_closing(loop);

	const int result = fds[0].revents ? take_request(loop, err) : 0;

	if (!loop->unmounted)
		op_dispatch_deferred(fs, loop->session);
	if (!loop->unmounted &&
	    (fs->sweep_due || (fs->sweep_at != UINT64_MAX && op_now() >= fs->sweep_at)))
		sweep(loop);
	return result;
}

int op_loop_await_init(struct op_loop *loop, struct op_error *err)
{
	const int fd = fuse_session_fd(loop->session);
	int result = 0;

	/* A request that poll has promised may be withdrawn before we read it. */
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return op_fail_errno(err, "cannot set up /dev/fuse");
	loop->fs->sweep_at = UINT64_MAX;
	while (result == 0 && !loop->fs->answering && !loop->unmounted && !loop->fs->closing)
		result = turn(loop, UINT64_MAX, err);
	return result;
}

static bool has_runs(const struct op_fs *fs)
{
	for (size_t i = 0; i < fs->instance_dirs.count; i++)
		if (fs->instance_dirs.items[i]->instance->active)
			return true;
	return false;
}

static bool has_readers(const struct op_fs *fs)
{
	for (size_t i = 0; i < fs->instance_dirs.count; i++)
		if (fs->instance_dirs.items[i]->reader)
			return true;
	return fs->parked;
}

static int serve_while(struct op_loop *loop, bool (*busy)(const struct op_fs *),
                       struct op_error *err)
{
	const uint64_t deadline = op_now() + CLOSING_NS;
	int result = 0;

	while (result == 0 && !loop->unmounted && busy(loop->fs) && op_now() < deadline)
		result = turn(loop, deadline, err);
	return result;
}

int op_loop_serve(struct op_loop *loop, struct op_error *err)
{
	struct op_fs *fs = loop->fs;
	int result = 0;

	while (result == 0 && !loop->unmounted && !fs->closing)
		result = turn(loop, UINT64_MAX, err);
	if (result == 0)
		result = serve_while(loop, has_runs, err);
	for (size_t i = 0; i < fs->instance_dirs.count; i++)
		if (fs->instance_dirs.items[i]->instance->active)
			op_run_stop(fs->instance_dirs.items[i]->instance->active, true);
	return result < 0 ? result : serve_while(loop, has_readers, err);
}

void op_loop_free(struct op_loop *loop)
{
	struct op_handle *handle;

	op_dispatch_free(loop->fs);
	op_requests_abort(loop->fs, ENOTCONN);
	for (size_t at = 0; (handle = op_map_next(&loop->fs->handles, &at)); at--)
		op_handle_free(handle);
	free(loop->buffer.mem);
}
