/*
 * Opens files that an untrusted process controls. They are first opened with O_PATH, which runs no
 * driver and waits for no FIFO, and are read only once they are known to be regular. All of this
 * may block on a stalled filesystem. Functions that open return a descriptor or -errno.
 */
#pragma once

#include <sys/stat.h>

#include "base/cause.h"
#include "base/sample.h"

/* What the kernel appends to the path of a file that has been unlinked. */
#define OP_DELETED_NOTE " (deleted)"

/* Where a file was seen mapped. */
struct op_map_origin {
	uint32_t tid; /* a thread of the process, or 0 */
	uint32_t parent;
	uint64_t start;
	uint64_t end;
};

/* The routes to a mapped file, in the order in which they are tried. */
enum op_open_route {
	OP_ROUTE_MAPPING, /* these two lead to what the process has mapped right now */
	OP_ROUTE_EXE,
	OP_ROUTE_ROOT,
	OP_ROUTE_PARENT_ROOT,
	OP_ROUTE_OUR_ROOT,
	OP_ROUTES,
};

/* Opens the root directory that one of the last three routes starts from. */
int op_open_root(const struct op_map_origin *map_origin, enum op_open_route route);
/* O_PATH. No link and no `..` leads out of `root`. */
int op_open_in_root(int root, const char *path, int flags);
/* O_PATH, and only a regular file, which need not be the one that was mapped. */
int op_open_mapped_file(const struct op_map_origin *map_origin, enum op_open_route route,
                        const char *path, struct stat *status);
/* Passes on an O_PATH descriptor if it is that of a regular file; else closes it. */
int op_only_regular(int fd, struct stat *status);
/* Whether the path by which a file was opened ends as `path` does. */
bool op_has_base_name(int fd, const char *path);
/* Reopens an O_PATH descriptor for reading. */
int op_open_to_read(int fd);

/* Tells a file from all others, and from what it was before it was rewritten. */
struct op_file_id {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t modified;
	uint64_t head; /* a hash of the first page, where the build id is */
};

/* In order of how much a stat may cost. */
enum op_filesystem {
	OP_FILESYSTEM_LOCAL,   /* it waits for no disk or server */
	OP_FILESYSTEM_OVERLAY, /* likewise with AT_STATX_DONT_SYNC, which FUSE and NFS heed */
	OP_FILESYSTEM_OTHER,
};

struct op_file_stat {
	struct op_file_id file_id;
	uint64_t changed; /* ctime, which a rename moves too, but which cannot be set back */
	uint32_t generation;
	bool has_generation;
	bool is_elf;
	enum op_filesystem filesystem;
};

/* Reads a file's first page. `fd` is open for reading. Returns 0 or -errno. */
int op_file_stat_read(int fd, struct op_file_stat *file_stat);
bool op_file_ids_equal(const struct op_file_id *a, const struct op_file_id *b);
bool op_has_file_id(int fd, const struct op_file_id *file_id);
/* As op_open_to_read, but -ESTALE unless the file still has this file id. */
int op_open_same_file(int fd, const struct op_file_id *file_id);

static inline uint64_t op_timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
}

/* Converts a time on the samples' clock to that of file timestamps. */
static inline uint64_t op_file_time(uint64_t time)
{
	return time + (op_clock_ns(CLOCK_REALTIME) - op_now());
}
