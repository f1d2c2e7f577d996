#include "proc/source_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/uapi.h"
#include "proc/mapped_file.h"

static const char not_source[] = "is not read: it does not look like a source file";
static const char private_file[] =
	"is not read: it is private, and may not be for the program that "
	"named it; see opfs report --trust-paths";
static const char too_large[] = "is not read: it is too large";

static bool has_source_ending(const char *path)
{
	static const char *const endings[] = {
		"asm", "c",   "c++", "cc",  "cjs", "clj", "cpp", "cppm", "cr",  "cs",    "cu",
		"cuh", "cxx", "d",   "def", "erb", "f",   "f03", "f90",  "f95", "go",    "groovy",
		"h",   "h++", "hh",  "hpp", "hs",  "hxx", "inc", "inl",  "ipp", "java",  "jl",
		"js",  "jsx", "kt",  "l",   "lua", "m",   "mjs", "ml",   "mm",  "nim",   "pas",
		"php", "pl",  "pm",  "pxd", "py",  "pyx", "rb",  "rs",   "s",   "scala", "swift",
		"tcc", "ts",  "tsx", "y",   "zig", "adb", "ads",
	};
	const char *dot = strrchr(path, '.');

	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++)
		if (strcasecmp(dot + 1, endings[i]) == 0)
			return true;
	return false;
}

static const char *problem_of(int code)
{
	if (code == -ENOENT || code == -ENOTDIR)
		return "is missing";
	if (code == -EACCES || code == -EPERM)
		return "is not readable by you";
	if (code == -EKEYREJECTED)
		return private_file;
	return code == -EINVAL ? not_source : code == -EFBIG ? too_large : "cannot be read";
}

/*
 * A program may name any file, and root may send a report on. So a file that is not named like
 * source, also after its links are followed, must be one that all may read. Nor may it be on FUSE:
 * even a stat of another daemon's report would make it.
 */
static int open_source(int fd, const char *path, struct stat *status)
{
	const bool named = has_source_ending(path) && op_has_base_name(fd, path);
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) < 0)
		return -errno;
	if (!named && filesystem.f_type == FUSE_SUPER_MAGIC)
		return -EINVAL;
	if (fstat(fd, status) < 0)
		return -errno;
	if (!S_ISREG(status->st_mode) || (!named && !(status->st_mode & S_IROTH)))
		return -EINVAL;
	return op_open_to_read(fd);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* `bit` is that of others. Groups are not known, so they give no right. */
static bool mode_allows(const struct stat *status, uid_t uid, mode_t bit)
{
	return status->st_mode & (status->st_uid == uid ? bit << 6 : bit);
}

static bool real_path_of(int fd, char path[PATH_MAX])
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	const ssize_t size = readlink(link, path, PATH_MAX - 1);

	path[MAX(size, 0)] = '\0';
	return size > 0;
}

/* Opens the directory that the file really lies in, and counts how far that is below `root`. */
static int open_directory_of(int root, int fd, const struct stat *file, size_t *depth)
{
	char top[PATH_MAX];
	char whole[PATH_MAX];
	struct stat found;

	if (!real_path_of(root, top) || !real_path_of(fd, whole) || !op_starts_with(whole, top))
		return -ENOENT;
	char *path = whole + (top[1] ? strlen(top) : 0);
	char *last = strrchr(path, '/');

	if (!last)
		return -ENOENT;
	*last = '\0';
	for (const char *at = path; *at; at++)
		*depth += *at == '/';
	AUTO_CLOSE int dir = op_open_in_root(root, *path ? path : "/", O_DIRECTORY);

	if (dir < 0 || fstatat(dir, last + 1, &found, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !is_same_file(&found, file))
		return -ENOENT;
	return op_take_fd(&dir);
}

/*
 * Whether the process that named a file could have read it; for an unknown one, whether anyone
 * could. The directories are climbed from the file, so that no link or rename can skip one.
 */
static bool could_read(const struct op_process_user *user, int root, int fd,
                       const struct stat *file)
{
	struct stat top;
	struct stat status;
	size_t depth = 0;

	if (fstat(root, &top) < 0)
		return false;
	const bool is_known = user->root_inode && user->root_inode == top.st_ino &&
	                      user->root_device == top.st_dev;
	const uid_t uid = is_known ? user->uid : (uid_t)-1;

	if (uid == 0)
		return true;
	if (!mode_allows(file, uid, S_IROTH))
		return false;
	AUTO_CLOSE int dir = open_directory_of(root, fd, file, &depth);

	while (dir >= 0 && fstat(dir, &status) == 0 && mode_allows(&status, uid, S_IXOTH)) {
		if (!depth--)
			return is_same_file(&status, &top);
		const int above = openat(dir, "..", O_PATH | O_CLOEXEC);

		op_close(&dir);
		dir = above;
	}
	return false;
}

int op_source_file_open(int root, int cwd, const char *path, struct stat *status)
{
	/* Below `cwd`, .. would stop there, and so could lead to another file of the same name. */
	if (*path != '/' && (op_starts_with(path, "../") || strstr(path, "/../")))
		return -ENOENT;
	AUTO_CLOSE int found = op_open_in_root(*path == '/' ? root : cwd, path, 0);

	return found < 0 ? found : open_source(found, path, status);
}

static int read_file(int root, int cwd, size_t max_bytes, struct op_source_file *file)
{
	struct stat status = { 0 };
	AUTO_CLOSE int fd = op_source_file_open(root, cwd, file->path, &status);

	if (fd < 0)
		return fd;
	if (!file->is_trusted && !could_read(&file->named_by, root, fd, &status))
		return -EKEYREJECTED;
	file->modified_ns = op_timespec_ns(status.st_mtim);
	file->changed_ns = op_timespec_ns(status.st_ctim);
	return (uint64_t)status.st_size > max_bytes ? -EFBIG
	                                            : op_read_all(fd, max_bytes, &file->text);
}

bool op_source_files_read(int root, int cwd, size_t max_bytes, struct op_source_file *files,
                          size_t count)
{
	for (struct op_source_file *file = files; file < files + count; file++) {
		const int result =
			read_file(root, cwd, MIN(max_bytes, OP_SOURCE_MAX_FILE_BYTES), file);

		if (result == -ENOMEM)
			return false;
		max_bytes -= MIN(max_bytes, file->text.size);
		if (result < 0) {
			file->problem = problem_of(result);
			op_text_free(&file->text);
		}
	}
	return true;
}
