#include "symbols/image_internal.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#ifndef BCACHEFS_SUPER_MAGIC
#define BCACHEFS_SUPER_MAGIC 0xca451a4e
#endif

/*
 * On these, records give the device of the whole filesystem or of a layer, and stat gives that of a
 * subvolume or of the overlay. Inode numbers repeat among subvolumes and among layers.
 */
static bool has_many_devices(int fd)
{
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem))
		return false;
	const uint32_t type = (uint32_t)filesystem.f_type;

	return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
	       type == BCACHEFS_SUPER_MAGIC;
}

static bool has_inode(const struct op_image *image, int fd, const struct stat *status,
                      enum op_way way, bool *ambiguous)
{
	const struct op_inode *inode = &image->claim.inode;
	/* An overlay may put the number of the layer into the top bits. */
	const uint64_t low_bits = UINT64_MAX >> 16;

	if ((status->st_ino ^ inode->number) & low_bits)
		return false;
	*ambiguous = status->st_dev != inode->device || status->st_ino != inode->number;
	return !*ambiguous || (has_many_devices(fd) &&
	                       (way != OP_WAY_PROGRAM || op_has_base_name(fd, image->path)));
}

/* Whether the file is still what it was when it was mapped, and not a successor with its number. */
static bool is_unchanged(const struct op_claim *claim, const struct op_look *look, enum op_way way)
{
	if (claim->inode.generation && look->has_generation &&
	    (uint32_t)claim->inode.generation != look->generation)
		return false;
	return way <= OP_WAY_PROGRAM || look->changed <= op_file_time(claim->time);
}

/* Keeps the cause, if it is our own. */
static bool failed(struct op_image *image, int status)
{
	image->claim.shortage = op_shortage(status) ?: image->claim.shortage;
	return status < 0;
}

/*
 * Keeps the permission whose lack closed a way. Only the ptrace check guards the link to the
 * program, and once that has failed the way through the process's root tells nothing more.
 */
static void note_refusal(struct op_claim *claim, enum op_way way, int status)
{
	if (way == OP_WAY_MAPPING && status == -EPERM)
		claim->refusal = OP_CAUSE_NO_MAP_FILES;
	else if (way == OP_WAY_PROGRAM && status == -EACCES)
		claim->refusal = op_cause_of_proc(status);
	else if (way == OP_WAY_ROOT && status == -EACCES &&
	         (!claim->refusal || claim->refusal == OP_CAUSE_NO_MAP_FILES))
		claim->refusal = op_cause_of_open(status);
}

static bool try_way(struct op_image *image, enum op_way way)
{
	struct op_claim *claim = &image->claim;
	struct stat status;
	struct op_look look;
	bool ambiguous = false;
	AUTO_CLOSE int path = op_open_place(&claim->place, way, image->path, &status);

	note_refusal(claim, way, path);
	if (failed(image, path) || !has_inode(image, path, &status, way, &ambiguous))
		return false;
	AUTO_CLOSE int fd = op_open_to_read(path);

	if (fd == -EACCES || fd == -EPERM)
		claim->refusal = op_cause_of_open(fd);
	if (failed(image, fd) || op_look_at(fd, &look) < 0 || !is_unchanged(claim, &look, way))
		return false;
	/* Outside the process's own view, the number alone may be that of another layer's file. */
	if (ambiguous && way == OP_WAY_OUR_ROOT &&
	    !(look.has_generation && claim->inode.generation))
		return false;
	image->ambiguous = ambiguous;
	image->not_elf = !look.is_elf;
	if (image->not_elf)
		return true;
	const struct op_file like = { .symbols = image->symbols,
		                      .origin = OP_ORIGIN_LIVE,
		                      .stamp = look.stamp,
		                      .owner = status.st_uid,
		                      .place = claim->place };

	image->file = op_file_intern(&like, image->path);
	if (image->file)
		op_file_pin(image->file, op_take_fd(&path), &look,
		            ambiguous ? NULL : &claim->inode);
	else
		claim->shortage = op_shortage(-ENOMEM);
	return true;
}

static void find_file(struct op_image *image)
{
	const struct op_claim *claim = &image->claim;

	image->file = op_file_recall(image->symbols, &claim->inode, op_file_time(claim->time));
	for (enum op_way way = 0; way < OP_WAYS && !image->file && !try_way(image, way); way++)
		continue;
	if (image->file)
		image->same = op_image_intern(image);
}

static void run(struct op_pool_job *job, bool cancelled)
{
	struct op_image *image = CONTAINER_OF(job, struct op_image, claim.job);
	struct op_symbols *symbols = image->symbols;

	/* With the job's reference the only one, its processes have gone without a sample. */
	if (!cancelled && atomic_load(&image->ref.owners) > 1)
		find_file(image);
	pthread_mutex_lock(&symbols->lock);
	if (image->not_elf)
		image->cause = OP_CAUSE_NOT_ELF;
	else if (!image->file)
		image->cause = image->claim.shortage ?: image->claim.refusal ?: OP_CAUSE_FILE_GONE;
	image->state = OP_IMAGE_SETTLED;
	op_symbols_announce(symbols);
	pthread_mutex_unlock(&symbols->lock);
	op_image_put(image);
}

struct op_image *op_claim_new(struct op_symbols *symbols, const char *path,
                              const struct op_claim *claim)
{
	struct op_image *image = op_image_new(symbols, OP_IMAGE_FILE, path, NULL);

	if (image) {
		image->state = OP_IMAGE_UNASKED;
		image->claim = *claim;
		image->claim.job.run = run;
	}
	return image;
}

static bool submit(struct op_image *image, bool speculative)
{
	struct op_claim *claim = &image->claim;

	claim->asked = op_now();
	claim->job.speculative = speculative;
	image->state = OP_IMAGE_PENDING;
	op_image_get(image);
	if (op_pool_submit(image->symbols->pool, op_lane(OP_LANE_PIN, claim->inode.device),
	                   &claim->job))
		return true;
	image->state = OP_IMAGE_UNASKED;
	op_image_put(image);
	return false;
}

void op_claim_ask(struct op_image *image)
{
	if (image->state == OP_IMAGE_UNASKED)
		submit(image, true);
}

void op_claim_expedite(struct op_image *image)
{
	if (op_image_is_settled(image) || image->claim.expedited)
		return;
	image->claim.expedited = true;
	if (image->state != OP_IMAGE_UNASKED || submit(image, false)) {
		op_pool_expedite(image->symbols->pool, &image->claim.job);
	} else {
		image->cause = op_pool_refusal(image->symbols->pool);
		image->state = OP_IMAGE_SETTLED;
	}
}
