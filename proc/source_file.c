#include "proc/source_file.h"

#include <errno.h>
#include <linux/magic.h>
#include <strings.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "proc/mapped_file.h"

static const char not_source[] = "is not read: it does not look like a source file";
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
	return code == -EINVAL ? not_source : code == -EFBIG ? too_large : "cannot be read";
}

/*
 * A program may name any file, and root may send a report on. So a file that is not named like
 * source, also after its links are followed, must be one that all may read. Nor may it be on FUSE:
 * even a stat of one of our own reports would make it.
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

static int read_file(int root, int cwd, size_t max_bytes, struct op_source_file *file)
{
	const char *path = file->path;
	struct stat status = { 0 };

	/* Below `cwd`, .. would stop there, and so could lead to another file of the same name. */
	if (*path != '/' && (op_starts_with(path, "../") || strstr(path, "/../")))
		return -ENOENT;
	AUTO_CLOSE int found = op_open_in_root(*path == '/' ? root : cwd, path, 0);
	AUTO_CLOSE int fd = found < 0 ? found : open_source(found, path, &status);

	if (fd < 0)
		return fd;
	file->modified_ns = op_timespec_ns(status.st_mtim);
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
