#include "symbols/file.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"

static void free_file(struct op_idle *idle)
{
	struct op_file *file = CONTAINER_OF(idle, struct op_file, idle);
	const struct op_file_index *symbols = &file->indexes[OP_INDEX_KIND_SYMBOLS];
	struct op_index *unwind = file->indexes[OP_INDEX_KIND_UNWIND].index;

	if (symbols->index != unwind)
		op_index_free(symbols->index);
	if (symbols->replaced != unwind)
		op_index_free(symbols->replaced);
	op_index_free(unwind);
	op_index_free(file->indexes[OP_INDEX_KIND_CALLS].index);
	free(file);
}

/*
 * No process can map it as it was again, if it has been deleted or written to. Without a pin, or
 * where fstat may wait, it counts as unchanged.
 */
static bool has_changed(const struct op_file *file)
{
	struct stat status;

	return file->pin && file->filesystem == OP_FILESYSTEM_LOCAL &&
	       fstat(file->pin->fd, &status) == 0 &&
	       op_timespec_ns(status.st_ctim) != file->changed;
}

/*
 * One that no run has ended with was dropped by a run that goes on, and whose memory is to stay
 * level. A failure, or a shortage, may not recur.
 */
static bool is_worth_keeping(const struct op_file *file)
{
	for (size_t i = 0; i < OP_INDEX_KINDS; i++)
		if (file->indexes[i].state == OP_FILE_INDEX_FAILED ||
		    (i == OP_INDEX_KIND_SYMBOLS &&
		     (file->indexes[i].cause || file->indexes[i].replaced)))
			return false;
	return file->indexes[OP_INDEX_KIND_SYMBOLS].index &&
	       file->source != OP_FILE_FROM_RECORDING &&
	       file->runs_ended != file->symbolizer->runs_ended && !has_changed(file);
}

static uint64_t inode_hash_of(const struct op_file *file)
{
	return op_hash_mix(file->file_id.device, file->file_id.inode);
}

static void release(struct op_ref *ref)
{
	struct op_file *file = CONTAINER_OF(ref, struct op_file, ref);
	struct op_symbolizer *symbolizer = file->symbolizer;

	pthread_mutex_lock(&symbolizer->lock);
	const bool is_kept = is_worth_keeping(file);

	op_map_withdraw(&symbolizer->files, file->hash, file);
	op_map_withdraw(&symbolizer->files_by_inode, inode_hash_of(file), file);
	op_pin_release(&file->pin);
	op_pin_release(&file->copy.pin);
	op_pin_release(&file->debug.pin);
	op_quota_uncharge(symbolizer, op_file_quota(file), file->bytes);
	file->idle = (struct op_idle){ .key = file->hash, .bytes = file->bytes, .free = free_file };
	if (is_kept)
		op_idle_add(symbolizer, &file->idle);
	pthread_mutex_unlock(&symbolizer->lock);
	if (!is_kept)
		free_file(&file->idle);
	op_ref_put(&symbolizer->ref);
}

static uint64_t hash_of(const struct op_file *like)
{
	return op_hash_mix(op_hash_bytes(&like->file_id, sizeof(like->file_id)) + like->source,
	                   op_hash_bytes(like->recorded_id.bytes, like->recorded_id.size));
}

static bool is_like(const struct op_file *file, const struct op_file *like)
{
	return file->source == like->source && op_file_ids_equal(&file->file_id, &like->file_id) &&
	       op_build_ids_match(&like->recorded_id, &file->recorded_id);
}

/* Nothing has pinned an idle file, so only its ctime shows that no other has taken its inode. */
static struct op_file *take_idle(const struct op_file *like, const char *path, uint64_t hash)
{
	struct op_idle *idle = op_idle_take(like->symbolizer, hash);

	if (!idle)
		return NULL;
	struct op_file *file = CONTAINER_OF(idle, struct op_file, idle);

	if (is_like(file, like) && file->changed == like->changed && file->owner == like->owner &&
	    !strcmp(file->path, path) &&
	    op_quota_charge(like->symbolizer, op_file_quota(file), file->bytes))
		return file;
	free_file(idle);
	return NULL;
}

static struct op_file *new_file(const struct op_file *like, const char *path, uint64_t hash)
{
	const size_t path_size = strlen(path) + 1;
	struct op_file *file = malloc(sizeof(*file) + path_size);

	if (!file)
		return NULL;
	*file = (struct op_file){ .source = like->source,
		                  .file_id = like->file_id,
		                  .recorded_id = like->recorded_id,
		                  .owner = like->owner,
		                  .runs_ended = like->symbolizer->runs_ended,
		                  .hash = hash };
	memcpy(file->path, path, path_size);
	return file;
}

struct op_file *op_file_intern(const struct op_file *like, const char *path)
{
	struct op_symbolizer *symbolizer = like->symbolizer;
	const uint64_t hash = hash_of(like);
	LOCKED(&symbolizer->lock);
	struct op_file *file = op_map_get(&symbolizer->files, hash);

	if (file && is_like(file, like) && op_ref_revive(&file->ref))
		return file;
	file = take_idle(like, path, hash) ?: new_file(like, path, hash);
	if (!file)
		return NULL;
	if (!op_map_put(&symbolizer->files, hash, file)) {
		op_quota_uncharge(symbolizer, op_file_quota(file), file->bytes);
		free_file(&file->idle);
		return NULL;
	}
	file->symbolizer = op_symbolizer_get(symbolizer);
	file->map_origin = like->map_origin;
	/* A new run asks debuginfod again. */
	file->indexes[OP_INDEX_KIND_SYMBOLS].downloads = 0;
	file->indexes[OP_INDEX_KIND_SYMBOLS].download_due = 0;
	op_ref_init(&file->ref, release);
	return file;
}

bool op_file_idle_debug(const struct op_file *like, struct op_idle_debug *debug)
{
	LOCKED(&like->symbolizer->lock);
	struct op_idle *idle = op_map_get(&like->symbolizer->idle_by_key, hash_of(like));

	if (!idle)
		return false;
	const struct op_file *file = CONTAINER_OF(idle, struct op_file, idle);

	debug->info = *op_index_info(file->indexes[OP_INDEX_KIND_SYMBOLS].index);
	debug->found = file->debug;
	if (debug->info.debug_link)
		debug->info.debug_link = memcpy(debug->link, debug->info.debug_link,
		                                strlen(debug->info.debug_link) + 1);
	return true;
}

void op_file_forget_idle(const struct op_file *like)
{
	LOCKED(&like->symbolizer->lock);
	struct op_idle *idle = op_idle_take(like->symbolizer, hash_of(like));

	if (idle)
		free_file(idle);
}

struct op_file *op_file_get(struct op_file *file)
{
	if (file)
		op_ref_get(&file->ref);
	return file;
}

void op_file_put(struct op_file *file)
{
	if (file)
		op_ref_put(&file->ref);
}

/* A pinned file, with references to both. While it is pinned, no other can get its number. */
struct pinned {
	struct op_file *file;
	struct op_pin *pin;
	uint64_t changed;
};

static void pinned_put(struct pinned *pinned)
{
	op_pin_drop(&pinned->pin);
	op_file_put(pinned->file);
}

static struct pinned find_pinned(struct op_symbolizer *symbolizer, const struct op_inode *inode,
                                 uint64_t time, enum op_filesystem slowest)
{
	LOCKED(&symbolizer->lock);
	struct op_file *file =
		op_map_get(&symbolizer->files_by_inode, op_hash_mix(inode->device, inode->number));

	if (!file || !file->pin || file->filesystem > slowest || file->changed > time ||
	    file->file_id.device != inode->device || file->file_id.inode != inode->number ||
	    (inode->generation && file->generation &&
	     (uint32_t)inode->generation != file->generation) ||
	    !op_ref_revive(&file->ref))
		return (struct pinned){ 0 };
	return (struct pinned){ file, op_pin_use(&file->pin), file->changed };
}

static struct op_file *take_if_unchanged(struct pinned *pinned, uint64_t changed, uint64_t size)
{
	return pinned->file && changed == pinned->changed && size == pinned->file->file_id.size
	               ? TAKE(pinned->file)
	               : NULL;
}

struct op_file *op_file_recall(struct op_symbolizer *symbolizer, const struct op_inode *inode,
                               uint64_t time, enum op_filesystem slowest)
{
	CLEANUP(pinned_put) struct pinned pinned = find_pinned(symbolizer, inode, time, slowest);
	const int flags = AT_EMPTY_PATH | (slowest < OP_FILESYSTEM_OTHER ? AT_STATX_DONT_SYNC : 0);
	struct statx status;

	if (!pinned.file || statx(pinned.pin->fd, "", flags, STATX_CTIME | STATX_SIZE, &status) < 0)
		return NULL;
	return take_if_unchanged(
		&pinned, (uint64_t)status.stx_ctime.tv_sec * NS_PER_SEC + status.stx_ctime.tv_nsec,
		status.stx_size);
}

struct op_file *op_file_recall_open(struct op_symbolizer *symbolizer, const struct stat *status,
                                    uint64_t generation, uint64_t time)
{
	const struct op_inode inode = { status->st_dev, status->st_ino, generation };
	CLEANUP(pinned_put)
	struct pinned pinned = find_pinned(symbolizer, &inode, time, OP_FILESYSTEM_OTHER);

	return take_if_unchanged(&pinned, op_timespec_ns(status->st_ctim),
	                         (uint64_t)status->st_size);
}

void op_file_pin(struct op_file *file, int fd, const struct op_file_stat *file_stat)
{
	struct op_symbolizer *symbolizer = file->symbolizer;
	AUTO_PIN struct op_pin *pin = op_pin_new(symbolizer, fd, file->file_id.device);
	LOCKED(&symbolizer->lock);

	if (!pin)
		return;
	op_pin_keep(&file->pin, pin, op_file_quota(file));
	file->changed = file_stat->changed;
	file->generation = file_stat->generation;
	file->filesystem = file_stat->filesystem;
	/* Without the entry, the next mapping of the file has to open it again. */
	(void)op_map_put(&symbolizer->files_by_inode, inode_hash_of(file), file);
}

/* The kernel maps the same vDSO into every process of our word size. */
static int open_vdso(void)
{
	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);

	if (!header)
		return -ENOENT;
	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (fd < 0)
		return op_negative(errno);
	/* The section headers come last. */
	const int status = op_write_all(
		fd, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);

	return status < 0 ? status : op_take_fd(&fd);
}

int op_file_open(struct op_file *file)
{
	if (file->source == OP_FILE_FROM_VDSO)
		return open_vdso();
	pthread_mutex_lock(&file->symbolizer->lock);
	AUTO_PIN struct op_pin *pin = op_pin_use(&file->pin);
	const struct op_map_origin map_origin = file->map_origin;

	pthread_mutex_unlock(&file->symbolizer->lock);
	if (pin)
		return op_open_same_file(pin->fd, &file->file_id);
	for (enum op_open_route route = 0; route < OP_ROUTES; route++) {
		struct stat status;
		AUTO_CLOSE int found = op_open_mapped_file(&map_origin, route, file->path, &status);

		if (op_shortage(found))
			return found;
		if (found >= 0 && status.st_dev == file->file_id.device &&
		    status.st_ino == file->file_id.inode)
			return op_open_same_file(found, &file->file_id);
	}
	return -ENOENT;
}

/* Older recordings pad a short id with zeroes. */
bool op_build_ids_match(const struct op_build_id *recorded, const struct op_build_id *found)
{
	static const uint8_t zeroes[OP_BUILD_ID_MAX];

	if (recorded->size != found->size && (!found->size || recorded->size != OP_BUILD_ID_MAX))
		return false;
	return !memcmp(recorded->bytes, found->bytes, found->size) &&
	       !memcmp(recorded->bytes + found->size, zeroes, (size_t)recorded->size - found->size);
}
