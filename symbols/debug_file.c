#include "symbols/debug_file.h"

#include <elf.h>
#include <limits.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "base/uapi.h"
#include "elf/worker_protocol.h"

#define DEBUG_FOLDER "/usr/lib/debug"

enum debug_location {
	BY_BUILD_ID,
	BESIDE,
	IN_SUBFOLDER,
	IN_DEBUG_FOLDER,
	DEBUG_LOCATIONS,
};

enum copy_location {
	AT_ITS_PATH,
	IN_PERF_CACHE,
	BY_BUILD_ID_LINK,
	COPY_LOCATIONS,
};

/* Our root comes first: other containers may share the file, and so the symbols found for it. */
static const enum op_open_route debug_roots[OP_DEBUG_ROOTS] = { OP_ROUTE_OUR_ROOT, OP_ROUTE_ROOT,
	                                                        OP_ROUTE_PARENT_ROOT };

struct op_build_id op_guess_build_id(int fd)
{
	enum {
		SHA1_BYTES = 20
	};
	static const struct {
		Elf32_Nhdr header;
		char name[4];
	} note = { { sizeof(ELF_NOTE_GNU), SHA1_BYTES, NT_GNU_BUILD_ID }, ELF_NOTE_GNU };
	uint8_t page[4 * KIB];
	const ssize_t size = pread(fd, page, sizeof(page), 0);
	const uint8_t *found =
		size > SHA1_BYTES ? memmem(page, (size_t)size - SHA1_BYTES, &note, sizeof(note))
				  : NULL;
	struct op_build_id id = { .size = found ? SHA1_BYTES : 0 };

	if (found)
		memcpy(id.bytes, found + sizeof(note), SHA1_BYTES);
	return id;
}

uint32_t op_debug_search_count(const struct op_debug_search *search)
{
	if (search->only_first)
		return 1;
	return search->info ? DEBUG_LOCATIONS * ARRAY_SIZE(debug_roots) : COPY_LOCATIONS;
}

static void add_build_id_path(struct op_text *path, const struct op_build_id *id,
                              const char *ending)
{
	op_text_add(path, "/.build-id/");
	for (size_t i = 0; i < id->size; i++)
		op_text_printf(path, "%02x%s", id->bytes[i], i ? "" : "/");
	op_text_add(path, ending);
}

static bool debug_path(const struct op_debug_search *search, enum debug_location location,
                       struct op_text *path)
{
	const char *image = search->file->path;
	const char *slash = strrchr(image, '/');

	if (location == BY_BUILD_ID || location == IN_DEBUG_FOLDER)
		op_text_add(path, DEBUG_FOLDER);
	if (location == BY_BUILD_ID) {
		add_build_id_path(path, &search->info->build_id, ".debug");
		return search->info->build_id.size;
	}
	if (!slash || !search->info->debug_link)
		return false;
	op_text_bytes(path, image, (size_t)(slash - image));
	op_text_add(path, location == IN_SUBFOLDER ? "/.debug/" : "/");
	op_text_add(path, search->info->debug_link);
	return true;
}

static bool copy_path(const struct op_file *file, enum copy_location location, struct op_text *path)
{
	const char *home = secure_getenv("HOME");

	if (location == AT_ITS_PATH) {
		op_text_add(path, file->path);
	} else if (location == BY_BUILD_ID_LINK) {
		op_text_add(path, DEBUG_FOLDER);
		add_build_id_path(path, &file->recorded_id, "");
	} else if (home) {
		op_text_printf(path, "%s/.debug", home);
		add_build_id_path(path, &file->recorded_id, "/elf");
	}
	return path->size;
}

/*
 * Anyone can copy a build id. A user must not plant names for another's program, nor learn through
 * a link of theirs what is in a file that they cannot read.
 */
static bool may_use_as_debug(const struct op_file *file, enum op_open_route route,
                             const struct stat *status)
{
	if (status->st_dev == file->file_id.device && status->st_ino == file->file_id.inode)
		return false;
	/* Root in a container owns its own files, but not ours. */
	if (file->source != OP_FILE_FROM_LIVE ||
	    (status->st_uid == file->owner && (file->owner || route != OP_ROUTE_OUR_ROOT)))
		return true;
	return (status->st_uid == 0 || status->st_uid == geteuid()) && (status->st_mode & S_IROTH);
}

/* A link may lead into another daemon's mount, where opening a file has effects, and may wait. */
static bool is_on_other_fuse(const struct op_file *file, int fd, const struct stat *status)
{
	struct statfs filesystem;

	return status->st_dev != file->file_id.device && fstatfs(fd, &filesystem) == 0 &&
	       filesystem.f_type == FUSE_SUPER_MAGIC;
}

static int open_debug_file(const struct op_debug_search *search, enum op_open_route route,
                           const char *path, struct stat *status)
{
	AUTO_CLOSE int fd = op_open_mapped_file(&search->map_origin, route, path, status);

	if (fd >= 0 && (!may_use_as_debug(search->file, route, status) ||
	                is_on_other_fuse(search->file, fd, status)))
		return -EPERM;
	return op_take_fd(&fd);
}

int op_debug_search_open(const struct op_debug_search *search, uint32_t candidate,
                         struct stat *status)
{
	AUTO_TEXT struct op_text path = { .limit = PATH_MAX };
	const uint32_t index = candidate - 1;
	const enum op_open_route route =
		search->info ? debug_roots[index / DEBUG_LOCATIONS] : OP_ROUTE_OUR_ROOT;

	if (!(search->info ? debug_path(search, index % DEBUG_LOCATIONS, &path)
	                   : copy_path(search->file, index, &path)) ||
	    path.failed)
		return -ENOENT;
	if (search->info)
		return open_debug_file(search, route, op_text_string(&path), status);
	return op_open_mapped_file(&search->map_origin, route, op_text_string(&path), status);
}

int op_supplement_open(const struct op_debug_search *search, uint32_t root, const char *wanted,
                       const struct op_build_id *id)
{
	AUTO_TEXT struct op_text path = { .limit = PATH_MAX };
	const char *image = search->file->path;
	const char *slash = strrchr(image, '/');
	struct stat status;

	if (id) {
		op_text_add(&path, DEBUG_FOLDER);
		add_build_id_path(&path, id, ".debug");
	} else if (*wanted == OP_WANT_SUFFIX) {
		op_text_printf(&path, "%s%s", image, wanted + 1);
	} else {
		op_text_bytes(&path, image,
		              slash && *wanted != '/' ? (size_t)(slash - image) + 1 : 0);
		op_text_add(&path, wanted);
	}
	return path.failed
	               ? -ENOENT
	               : open_debug_file(search, debug_roots[root], op_text_string(&path), &status);
}
