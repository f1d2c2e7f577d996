#include "cli/opfs/private_mount.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fuse_errors.h"
#include "cli/opfs/cleanup.h"
#include "cli/opfs/files.h"
#include "cli/opfs/process.h"
#include "proc/memory.h"

struct connection {
	int device; /* the daemon's end */
	int root;
};

static void connection_close(struct connection *connection)
{
	op_close(&connection->device);
	op_close(&connection->root);
}

static bool configure(int context, const char *key, const char *value)
{
	return syscall(SYS_fsconfig, context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key,
	               value, 0) == 0;
}

static int fail_to_mount(struct op_error *err)
{
	const int result = op_fail_fuse_mount(NULL, err);

	op_error_prefix(err,
	                "cannot make a private mount (--mount with a shared instance needs none)");
	return result;
}

/* Takes a context from fsopen, which needs CAP_SYS_ADMIN. */
static int mount_directly(int context, struct connection *connection, struct op_error *err)
{
	connection->device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	if (connection->device < 0)
		return fail_to_mount(err);
	if (configure(context, "source", "oprofilefs") &&
	    configure(context, "subtype", "oprofilefs") &&
	    configure(context, "fd", OPFS_PATH("%d", connection->device)) &&
	    configure(context, "rootmode", OPFS_PATH("%o", S_IFDIR)) &&
	    configure(context, "user_id", OPFS_PATH("%u", geteuid())) &&
	    configure(context, "group_id", OPFS_PATH("%u", getegid())) &&
	    configure(context, "default_permissions", NULL) &&
	    syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		connection->root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
		                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	if (connection->root < 0 && (errno == EPERM || errno == EACCES))
		return fail_to_mount(err);
	return connection->root < 0 ? op_fail_errno(err, "cannot make a private mount") : 0;
}

static int detach_and_remove(const void *argument, struct op_error *err)
{
	const char *dir = argument;
	const char *const argv[] = { "fusermount3", "-u", "-z", "--", dir, NULL };

	if (rmdir(dir) == 0 || errno != EBUSY)
		return 0;
	const int result =
		opfs_spawn_and_wait(&(struct opfs_spawn){ .argv = argv, .pass = -1 }, err);

	if (result < 0)
		return result;
	return rmdir(dir) < 0 ? op_fail_errno(err, "cannot remove %s", dir) : 0;
}

static const char *scratch_folder(void)
{
	static const char *const variables[] = { "TMPDIR", "XDG_RUNTIME_DIR" };

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *folder = getenv(variables[i]);

		if (folder && *folder == '/' && access(folder, W_OK | X_OK) == 0)
			return folder;
	}
	return "/tmp";
}

static int receive_descriptor(int socket, struct op_error *err)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	char byte;
	struct iovec data = { &byte, 1 };
	struct msghdr message = { .msg_iov = &data,
		                  .msg_iovlen = 1,
		                  .msg_control = &control,
		                  .msg_controllen = sizeof(control) };
	int fd;

	if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return op_fail_errno(err, "fusermount3 sent nothing");
	if (!CMSG_FIRSTHDR(&message) || control.header.cmsg_type != SCM_RIGHTS)
		return op_fail_system(err, message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO,
		                      "got no descriptor from fusermount3");
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

/*
 * fusermount3 needs a directory, so the mount is visible for a moment, until the cleanup process
 * detaches it. fusermount3 answers over the trigger socket, which keeps that process from acting
 * before the mount is made.
 */
static int mount_as_user(struct connection *connection, struct op_error *err)
{
	AUTO_TEXT struct op_text path = { 0 };
	CLEANUP(opfs_cleanup_finish) struct opfs_cleanup cleaner = { 0 };

	op_text_printf(&path, "%s/opfs-%d-%" PRIx64, scratch_folder(), getpid(), op_now());
	if (path.failed)
		return op_fail_memory(err);
	const char *dir = op_text_string(&path);
	int result = opfs_cleanup_start(&cleaner, detach_and_remove, dir, err);

	if (result < 0)
		return result;
	if (mkdir(dir, S_IRWXU) < 0 || chmod(dir, S_IRWXU) < 0)
		return op_fail_errno(err, "cannot make %s (TMPDIR says where)", dir);
	const char *options = "default_permissions,fsname=oprofilefs,subtype=oprofilefs";
	const char *const argv[] = { "fusermount3", "-o", options, "--", dir, NULL };
	const struct opfs_spawn how = { .argv = argv,
		                        .variable = OPFS_PATH("_FUSE_COMMFD=%d", OPFS_PASSED_FD),
		                        .pass = cleaner.trigger };

	result = opfs_spawn_and_wait(&how, err);
	if (result < 0)
		return result == -EIO ? fail_to_mount(err) : result;
	result = receive_descriptor(cleaner.other_end, err);
	if (result < 0)
		return result;
	connection->device = result;
	connection->root = open(dir, O_PATH | O_CLOEXEC);
	return connection->root < 0 ? op_fail_errno(err, "cannot open %s", dir) : 0;
}

int opfs_private_mount(const char *options, struct opfs_ancestor *ancestor, pid_t *daemon,
                       struct op_error *err)
{
	CLEANUP(connection_close) struct connection connection = { -1, -1 };
	AUTO_TEXT struct op_text program = { 0 };
	int result = opfs_find_daemon(&program, err);

	if (result < 0)
		return result;
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "fuse", FSOPEN_CLOEXEC);

	result = context >= 0 ? mount_directly(context, &connection, err)
	                      : mount_as_user(&connection, err);
	if (result < 0)
		return result;
	const char *const argv[] = {
		op_text_string(&program), "-f",    OPFS_PATH("/dev/fd/%d", OPFS_PASSED_FD),
		options ? "-o" : NULL,    options, NULL
	};
	AUTO_CLOSE int input = ancestor ? opfs_ancestor_start(ancestor, err) : -1;

	if (ancestor && input < 0)
		return input;
	const struct opfs_spawn how = { .argv = argv,
		                        .variable = ancestor ? OP_ANCESTOR_VARIABLE "=1" : NULL,
		                        .pass = connection.device,
		                        .input = ancestor ? &input : NULL,
		                        .tied = true };
	const pid_t pid = opfs_spawn(&how, err);

	if (pid < 0)
		return pid;
	/* No need to wait: the first request does, and fails if the daemon has given up. */
	*daemon = pid;
	return op_take_fd(&connection.root);
}
