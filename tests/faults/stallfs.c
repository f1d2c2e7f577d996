/*
 * stallfs FILE GATE DIR: shows FILE as DIR/program. While the file GATE exists, it takes requests
 * and does not answer them, as a dead file server would, so that not even SIGKILL frees the asker.
 * Those of the process whose pid GATE holds are still answered. It prints each request that it
 * holds.
 */
#define FUSE_USE_VERSION 35

#include <fcntl.h>
#include <fuse.h>
#include <limits.h>
#include <stdio.h>

#include "base/error.h"
#include "base/file.h"

struct stallfs {
	int fd;
	const char *gate;
};

static const struct stallfs *pass_gate(const char *request)
{
	const struct fuse_context *context = fuse_get_context();
	const struct stallfs *fs = context->private_data;
	int64_t spared;

	for (bool told = false; op_read_number(AT_FDCWD, fs->gate, &spared) == 0; told = true) {
		if (spared == context->pid)
			break;
		if (!told)
			dprintf(STDOUT_FILENO, "%s %d\n", request, context->pid);
		usleep(20000);
	}
	return fs;
}

static int stall_getattr(const char *path, struct stat *status, struct fuse_file_info *file UNUSED)
{
	if (fstat(pass_gate("getattr")->fd, status) < 0)
		return -errno;
	if (strcmp(path, "/") == 0)
		status->st_mode = S_IFDIR | 0755;
	else if (strcmp(path, "/program") != 0)
		return -ENOENT;
	return 0;
}

static int stall_open(const char *path UNUSED, struct fuse_file_info *file)
{
	pass_gate("open");
	file->keep_cache = 1;
	return 0;
}

static int stall_read(const char *path UNUSED, char *into, size_t size, off_t offset,
                      struct fuse_file_info *file UNUSED)
{
	const ssize_t got = pread(pass_gate("read")->fd, into, size, offset);

	return got < 0 ? -errno : (int)got;
}

static int stall_flush(const char *path UNUSED, struct fuse_file_info *file UNUSED)
{
	pass_gate("flush");
	return 0;
}

static int stall_statfs(const char *path UNUSED, struct statvfs *status)
{
	return fstatvfs(pass_gate("statfs")->fd, status) < 0 ? -errno : 0;
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.getattr = stall_getattr,
		.open = stall_open,
		.read = stall_read,
		.flush = stall_flush,
		.statfs = stall_statfs,
	};
	char foreground[] = "-f";
	char options[] = "-oallow_other,attr_timeout=0,entry_timeout=0,max_threads=1000";

	if (argc != 4) {
		fputs("usage: stallfs FILE GATE DIR\n", stderr);
		return 2;
	}

	struct stallfs fs = { open(argv[1], O_RDONLY | O_CLOEXEC), argv[2] };
	char *arguments[] = { argv[0], foreground, options, argv[3] };

	if (fs.fd < 0) {
		perror(argv[1]);
		return 1;
	}
	return fuse_main(ARRAY_SIZE(arguments), arguments, &operations, &fs);
}
