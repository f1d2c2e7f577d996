#include "symbols/file.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"

static void release(struct op_ref *ref)
{
	struct op_file *file = CONTAINER_OF(ref, struct op_file, ref);
	struct op_symbols *symbols = file->symbols;

	if (file->parts[OP_PART_SYMBOLS].index == file->parts[OP_PART_UNWIND].index)
		file->parts[OP_PART_SYMBOLS].index = NULL;
	for (size_t i = 0; i < OP_PARTS; i++)
		op_index_free(file->parts[i].index);
	pthread_mutex_lock(&symbols->lock);
	op_map_withdraw(&symbols->files, file->hash, file);
	op_map_withdraw(&symbols->files_by_inode, file->inode_hash, file);
	op_pin_let_go(&file->pin);
	op_pin_let_go(&file->copy.pin);
	op_pin_let_go(&file->debug.pin);
	op_quota_uncharge(symbols, op_file_quota(file), file->bytes);
	pthread_mutex_unlock(&symbols->lock);
	free(file);
	op_ref_put(&symbols->ref);
}

struct op_file *op_file_intern(const struct op_file *like, const char *path)
{
	struct op_symbols *symbols = like->symbols;
	const size_t path_size = strlen(path) + 1;
	const uint64_t hash =
		op_hash_mix(op_hash_bytes(&like->stamp, sizeof(like->stamp)) + like->origin,
	                    op_hash_bytes(like->recorded_id.bytes, like->recorded_id.size));
	LOCKED(&symbols->lock);
	struct op_file *file = op_map_get(&symbols->files, hash);

	if (file && file->origin == like->origin && op_stamps_equal(&file->stamp, &like->stamp) &&
	    op_build_ids_match(&like->recorded_id, &file->recorded_id) && op_ref_revive(&file->ref))
		return file;
	file = malloc(sizeof(*file) + path_size);
	if (!file || !op_map_put(&symbols->files, hash, file)) {
		free(file);
		return NULL;
	}
	*file = (struct op_file){ .symbols = op_symbols_get(symbols),
		                  .origin = like->origin,
		                  .stamp = like->stamp,
		                  .recorded_id = like->recorded_id,
		                  .owner = like->owner,
		                  .hash = hash,
		                  .place = like->place };
	memcpy(file->path, path, path_size);
	op_ref_init(&file->ref, release);
	return file;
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

struct op_file *op_file_recall(struct op_symbols *symbols, const struct op_inode *inode,
                               uint64_t time)
{
	AUTO_PIN struct op_pin *pin = NULL;
	uint64_t changed = 0;
	struct stat status;

	pthread_mutex_lock(&symbols->lock);
	struct op_file *file =
		op_map_get(&symbols->files_by_inode, op_hash_mix(inode->device, inode->number));

	if (file && file->pin && file->changed <= time && op_ref_revive(&file->ref)) {
		pin = op_pin_use(&file->pin);
		changed = file->changed;
	}
	pthread_mutex_unlock(&symbols->lock);
	if (!pin)
		return NULL;
	/* While it is pinned, no other file can get its number. */
	if (fstat(pin->fd, &status) == 0 && status.st_dev == inode->device &&
	    status.st_ino == inode->number && op_timespec_ns(status.st_ctim) == changed &&
	    (uint64_t)status.st_size == file->stamp.size)
		return file;
	op_file_put(file);
	return NULL;
}

void op_file_pin(struct op_file *file, int fd, const struct op_look *look,
                 const struct op_inode *inode)
{
	struct op_symbols *symbols = file->symbols;
	AUTO_PIN struct op_pin *pin = op_pin_new(symbols, fd, file->stamp.device);
	LOCKED(&symbols->lock);

	if (!pin)
		return;
	op_pin_keep(&file->pin, pin, op_file_quota(file));
	file->changed = look->changed;
	if (inode) {
		op_map_withdraw(&symbols->files_by_inode, file->inode_hash, file);
		file->inode_hash = op_hash_mix(inode->device, inode->number);
		/* Without the entry, the next claim takes the long way. */
		(void)op_map_put(&symbols->files_by_inode, file->inode_hash, file);
	}
}

/* The kernel gives the same one to every process of our word size. */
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
	if (file->origin == OP_ORIGIN_VDSO)
		return open_vdso();
	pthread_mutex_lock(&file->symbols->lock);
	AUTO_PIN struct op_pin *pin = op_pin_use(&file->pin);
	const struct op_place place = file->place;

	pthread_mutex_unlock(&file->symbols->lock);
	if (pin)
		return op_open_stamped(pin->fd, &file->stamp);
	for (enum op_way way = 0; way < OP_WAYS; way++) {
		struct stat status;
		AUTO_CLOSE int found = op_open_place(&place, way, file->path, &status);

		if (op_shortage(found))
			return found;
		if (found >= 0 && status.st_dev == file->stamp.device &&
		    status.st_ino == file->stamp.inode)
			return op_open_stamped(found, &file->stamp);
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
