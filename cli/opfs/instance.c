#include "cli/opfs/instance.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/opfs/files.h"
#include "cli/opfs/private_mount.h"
#include "cli/opfs/process.h"
#include "cli/opfs/settings.h"

enum {
	READ_SIZE = 128 * 1024,
};

struct made {
	int mount;
	const char *path;
};

struct borrowed {
	int dir;
	struct op_settings_file settings;
};

static int remove_instance(const void *argument, struct op_error *err)
{
	const struct made *made = argument;
	const int result = opfs_remove_instance(made->mount, made->path, err);

	return result == -ENOENT || result == -ENOTCONN ? 0 : result;
}

static int make_instance(struct opfs_instance *instance, int mount, struct op_error *err)
{
	/* The time tells apart equal pids of different namespaces. */
	const struct made made = { mount,
		                   OPFS_PATH("instances/opfs-%d-%" PRIx64, getpid(), op_now()) };
	const int result = opfs_cleanup_start(&instance->cleaner, remove_instance, &made, err);

	if (result < 0)
		return result;
	/* With the sticky bit the daemon removes it, should the cleaner be killed along with us. */
	if (mkdirat(mount, made.path, S_IRWXU | S_ISVTX) < 0)
		return opfs_fail_refused(mount, "instances", errno, err);
	instance->dir = openat(mount, made.path, O_PATH | O_CLOEXEC);
	return instance->dir < 0 ? op_fail_errno(err, "%s", made.path) : 0;
}

static int give_back(const void *argument, struct op_error *err)
{
	const struct borrowed *borrowed = argument;
	const int result = opfs_set(borrowed->dir, "reset", "1", err);

	if (result == 0)
		opfs_settings_restore(borrowed->dir, &borrowed->settings);
	return result;
}

/* The cleanup process shares the lock, and so holds it until the settings are back. */
static int borrow(struct opfs_instance *instance, const char *mount, struct op_error *err)
{
	struct borrowed borrowed = { .dir = instance->dir };

	if (flock(instance->dir, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return op_fail(err, EBUSY, "another opfs is using %s; wait for it", mount);
	int result = opfs_holds(instance->dir, "enable", "1", err);

	if (result > 0)
		return op_fail(err, EBUSY, "%s is in a run; stop it with 'echo 0 > %s/enable'",
		               mount, mount);
	if (result == 0)
		result = opfs_settings_take(instance->dir, &borrowed.settings, err);
	if (result == 0)
		result = opfs_cleanup_start(&instance->cleaner, give_back, &borrowed, err);
	op_settings_file_free(&borrowed.settings);
	return result < 0 ? result : opfs_set(instance->dir, "reset", "1", err);
}

static int open_private(struct opfs_instance *instance, const struct opfs_watch *watch,
                        struct op_error *err)
{
	/* What a file's capabilities or set-id bits let us read is not the user's to have. */
	const bool lends = watch && watch->command && geteuid() != 0 && !getauxval(AT_SECURE);
	const int dir = opfs_private_mount(NULL, lends ? &instance->ancestor : NULL,
	                                   &instance->daemon, err);

	if (dir < 0)
		return dir;
	instance->dir = dir;
	if (watch && !(instance->watchdog = opfs_watchdog_private(instance->daemon, dir, err)))
		return op_negative(err->code);
	return 0;
}

int opfs_instance_open(struct opfs_instance *instance, const char *mount,
                       const struct opfs_watch *watch, struct op_error *err)
{
	if (!mount)
		return open_private(instance, watch, err);
	if (watch && !(instance->watchdog = opfs_watchdog_shared(mount, watch, err)))
		return op_negative(err->code);
	AUTO_CLOSE int dir = opfs_open_dir(mount, err);

	if (dir < 0)
		return dir;
	if (faccessat(dir, "instances", F_OK, AT_EACCESS) == 0)
		return make_instance(instance, dir, err);
	if (errno != ENOENT)
		return op_fail_errno(err, "%s/instances", mount);
	instance->dir = op_take_fd(&dir);
	return borrow(instance, mount, err);
}

void opfs_instance_close(struct opfs_instance *instance)
{
	op_close(&instance->dir);
	opfs_cleanup_finish(&instance->cleaner);
	if (instance->daemon) {
		kill(instance->daemon, SIGTERM);
		opfs_wait(instance->daemon);
		instance->daemon = 0;
	}
	opfs_ancestor_finish(&instance->ancestor);
	opfs_watchdog_free(TAKE(instance->watchdog));
}

int opfs_open_buffer(int dir, struct op_error *err)
{
	const int fd = openat(dir, "buffer", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? opfs_fail_refused(dir, "buffer", errno, err) : fd;
}

int opfs_drain_buffer(int buffer, struct opfs_sample_files *files, struct op_error *err)
{
	char bytes[READ_SIZE];
	const ssize_t got = read(buffer, bytes, sizeof(bytes));

	if (got < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : opfs_fail_on("buffer", errno, err);
	const int result = files ? opfs_sample_files_write(files, bytes, (size_t)got, err) : 0;

	return result < 0 ? result : got == 0;
}
