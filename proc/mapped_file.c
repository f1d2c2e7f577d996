#include "proc/mapped_file.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/error.h"
#include "base/table.h"

enum {
	PROC_PATH_MAX = 80,
	HEAD_BYTES = 4096,
	RACE_TRIES = 4,
};

static int opened(long fd)
{
	return fd < 0 ? op_negative(errno) : (int)fd;
}

static int open_of_task(uint32_t tid, const char *name)
{
	char path[PROC_PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/%s", tid, name);
	return tid ? opened(open(path, O_PATH | O_CLOEXEC)) : -ESRCH;
}

int op_open_root(const struct op_map_origin *map_origin, enum op_open_route route)
{
	if (route == OP_ROUTE_OUR_ROOT)
		return opened(open("/", O_PATH | O_CLOEXEC));
	return open_of_task(route == OP_ROUTE_ROOT ? map_origin->tid : map_origin->parent, "root");
}

/* For kernels before 5.6, and filters that forbid openat2. It follows no link at all. */
static int open_step_by_step(int root, const char *path, int flags)
{
	AUTO_FREE char *copy = strdup(path);
	AUTO_CLOSE int at = -1;
	char *rest = copy;

	if (!copy)
		return -ENOMEM;
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (!strcmp(name, ".."))
			return -EXDEV;
		const int next = opened(
			openat(at < 0 ? root : at, *name ? name : ".",
		               O_PATH | O_CLOEXEC | O_NOFOLLOW | (rest ? O_DIRECTORY : flags)));

		if (next < 0)
			return next;
		op_close(&at);
		at = next;
	}
	return op_take_fd(&at);
}

int op_open_in_root(int root, const char *path, int flags)
{
	const struct open_how how = { .flags = (uint32_t)(O_PATH | O_CLOEXEC | flags),
		                      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = -EAGAIN; /* as when a rename raced with the walk */

	for (int i = 0; i < RACE_TRIES && fd == -EAGAIN; i++)
		fd = opened(syscall(SYS_openat2, root, path, &how, sizeof(how)));
	return fd == -ENOSYS || fd == -EPERM ? open_step_by_step(root, path, flags) : fd;
}

int op_only_regular(int fd, struct stat *status)
{
	if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode)))
		return fd;
	close(fd);
	return -EINVAL;
}

int op_open_mapped_file(const struct op_map_origin *map_origin, enum op_open_route route,
                        const char *path, struct stat *status)
{
	if (route == OP_ROUTE_MAPPING) {
		char name[PROC_PATH_MAX];

		snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, map_origin->start,
		         map_origin->end);
		return op_only_regular(open_of_task(map_origin->tid, name), status);
	}
	if (route == OP_ROUTE_EXE)
		return op_only_regular(open_of_task(map_origin->tid, "exe"), status);
	AUTO_CLOSE int root = op_open_root(map_origin, route);

	return root < 0 ? root : op_only_regular(op_open_in_root(root, path, 0), status);
}

bool op_has_base_name(int fd, const char *path)
{
	char link[PROC_PATH_MAX];
	char target[PATH_MAX] = "";
	const size_t length = strlen(basename(path));

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, target, sizeof(target) - 1) < 0)
		return false;
	const char *name = basename(target);

	return !strncmp(name, basename(path), length) &&
	       (!name[length] || !strcmp(name + length, OP_DELETED_NOTE));
}

/* These filesystems' files look regular, but a read can block or consume another reader's data. */
static bool is_kernel_interface(const struct statfs *filesystem)
{
	switch (filesystem->f_type) {
	case PROC_SUPER_MAGIC:
	case SYSFS_MAGIC:
	case DEBUGFS_MAGIC:
	case TRACEFS_MAGIC:
	case SECURITYFS_MAGIC:
		return true;
	default:
		return false;
	}
}

int op_open_to_read(int fd)
{
	char path[PROC_PATH_MAX];
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) == 0 && is_kernel_interface(&filesystem))
		return -EINVAL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	/* With O_NONBLOCK, a lease on the file is an error and not a wait. */
	return opened(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

/* These filesystems reuse inode numbers, and report the generation that MMAP records have. */
static bool tells_generation(uint32_t type)
{
	return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

static enum op_filesystem filesystem_of(uint32_t type)
{
	if (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC)
		return OP_FILESYSTEM_LOCAL;
	return type == OVERLAYFS_SUPER_MAGIC ? OP_FILESYSTEM_OVERLAY : OP_FILESYSTEM_OTHER;
}

int op_file_stat_read(int fd, struct op_file_stat *file_stat)
{
	uint8_t head[HEAD_BYTES];
	struct stat status;
	/* The call is declared with a long, and filesystems store an int. */
	uint32_t generation[2] = { 0 };
	const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, head, sizeof(head), 0));

	if (got < 0 || fstat(fd, &status))
		return op_negative(errno);
	struct statfs filesystem;
	const uint32_t type = fstatfs(fd, &filesystem) ? 0 : (uint32_t)filesystem.f_type;

	*file_stat = (struct op_file_stat){
		.file_id = { status.st_dev, status.st_ino, (uint64_t)status.st_size,
		             op_timespec_ns(status.st_mtim), op_hash_bytes(head, (size_t)got) },
		.changed = op_timespec_ns(status.st_ctim),
		.has_generation =
			tells_generation(type) && !ioctl(fd, FS_IOC_GETVERSION, generation),
		.is_elf = got >= SELFMAG && !memcmp(head, ELFMAG, SELFMAG),
		.filesystem = filesystem_of(type),
	};
	file_stat->generation = generation[0];
	return 0;
}

bool op_file_ids_equal(const struct op_file_id *a, const struct op_file_id *b)
{
	return !memcmp(a, b, sizeof(*a));
}

bool op_has_file_id(int fd, const struct op_file_id *file_id)
{
	struct op_file_stat file_stat = { 0 };

	return op_file_stat_read(fd, &file_stat) == 0 &&
	       op_file_ids_equal(&file_stat.file_id, file_id);
}

int op_open_same_file(int fd, const struct op_file_id *file_id)
{
	AUTO_CLOSE int readable = op_open_to_read(fd);

	return readable < 0 || op_has_file_id(readable, file_id) ? op_take_fd(&readable) : -ESTALE;
}
