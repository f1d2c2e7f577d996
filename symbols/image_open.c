#include "symbols/image_open.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "proc/memory.h"
#include "symbols/async.h"
#include "symbols/debug_file.h"

#ifndef BCACHEFS_SUPER_MAGIC
#define BCACHEFS_SUPER_MAGIC 0xca451a4e
#endif

/*
 * On these filesystems, MMAP records have the device of the whole filesystem or of a layer, and
 * stat returns that of a subvolume or of the overlay. Inode numbers repeat among subvolumes and
 * among layers.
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

static bool has_inode(const struct op_file_image *elf, int fd, const struct stat *status,
                      enum op_open_route route, bool *ambiguous)
{
	const struct op_inode *inode = &elf->opening.inode;

	if (!op_inode_numbers_match(status->st_ino, inode->number))
		return false;
	*ambiguous = status->st_dev != inode->device || status->st_ino != inode->number;
	return !*ambiguous ||
	       (has_many_devices(fd) && (route != OP_ROUTE_EXE || op_has_base_name(fd, elf->path)));
}

/*
 * Whether the file is still what it was when it was mapped, and not a successor with its number.
 * Even the mapping may be a later one at the same address, of the file as it has been rewritten
 * since.
 */
static bool is_unchanged(const struct op_image_open *opening, const struct op_file_stat *file_stat,
                         enum op_open_route route, bool mtime_tells)
{
	/* What is mapped right now is what a sample ran, unless an overlay has copied it up. */
	const bool is_direct =
		route <= OP_ROUTE_EXE && file_stat->filesystem != OP_FILESYSTEM_OVERLAY;
	const uint64_t mapped = op_file_time(MAX(opening->time, is_direct ? opening->sampled : 0));
	const uint64_t modified = file_stat->file_id.modified;

	if (opening->inode.generation && file_stat->has_generation &&
	    (uint32_t)opening->inode.generation != file_stat->generation)
		return false;
	if (file_stat->changed <= mapped || route > OP_ROUTE_EXE)
		return file_stat->changed <= mapped;
	/* A JIT writes to its file all the time, and another clock's times tell nothing. */
	if (!file_stat->is_elf || file_stat->changed > op_clock_ns(CLOCK_REALTIME))
		return true;
	/* A chmod moves only the ctime. So may cp -p, unless `mtime_tells` rules that out. */
	return (route == OP_ROUTE_EXE || mtime_tells) &&
	       (modified <= mapped || modified > file_stat->changed);
}

/* Returns whether `status` is an error, and records it if the daemon ran out of a resource. */
static bool failed(struct op_file_image *elf, int status)
{
	elf->opening.shortage = op_shortage(status) ?: elf->opening.shortage;
	return status < 0;
}

/*
 * Records the missing permission that blocked a route. Only the ptrace check guards /proc/PID/exe,
 * so once that has failed, a failure through /proc/PID/root adds nothing.
 */
static void note_denial(struct op_image_open *opening, enum op_open_route route, int status)
{
	if (route == OP_ROUTE_MAPPING && status == -EPERM)
		opening->denial = OP_CAUSE_NO_MAP_FILES;
	else if (route == OP_ROUTE_EXE && status == -EACCES)
		opening->denial = op_cause_of_proc(status);
	else if (route == OP_ROUTE_ROOT && status == -EACCES &&
	         (!opening->denial || opening->denial == OP_CAUSE_NO_MAP_FILES))
		opening->denial = op_cause_of_open(status);
}

/* Whether a search would end as it did for the idle file. */
static bool finds_the_same(const struct op_debug_search *search, const struct op_found *found)
{
	struct stat status;

	if (found->candidate == OP_FOUND_BY_DEBUGINFOD)
		return true;
	if (found->candidate) {
		AUTO_CLOSE int path = op_debug_search_open(search, found->candidate, &status);
		AUTO_CLOSE int fd = path < 0 ? path : op_open_same_file(path, &found->file_id);

		return fd >= 0;
	}
	for (uint32_t i = 1; i <= op_debug_search_count(search); i++) {
		AUTO_CLOSE int path = op_debug_search_open(search, i, &status);

		if (path >= 0 || op_shortage(path))
			return false;
	}
	return true;
}

/* A debug file may have come or gone since an idle file was indexed. */
static void review_idle(const struct op_file *like, const char *path)
{
	struct op_idle_debug debug;

	if (!op_file_idle_debug(like, &debug))
		return;
	const size_t path_size = strlen(path) + 1;
	AUTO_FREE struct op_file *named = malloc(sizeof(*named) + path_size);

	if (named) {
		*named = *like;
		memcpy(named->path, path, path_size);
	}
	if (!named ||
	    !finds_the_same(&(struct op_debug_search){ named, like->map_origin, &debug.info },
	                    &debug.found))
		op_file_forget_idle(like);
}

/* The numbers that stat gives are not ambiguous, so a pinned file need not be read again. */
static bool recall_ambiguous(struct op_file_image *elf, enum op_open_route route,
                             const struct stat *status)
{
	const struct op_image_open *opening = &elf->opening;

	if (opening->is_older || route == OP_ROUTE_OUR_ROOT)
		return false;
	elf->file = op_file_recall_open(elf->image.symbolizer, status, opening->inode.generation,
	                                op_file_time(opening->time));
	return elf->ambiguous = elf->file;
}

static bool try_route(struct op_file_image *elf, enum op_open_route route)
{
	struct op_image_open *opening = &elf->opening;
	struct stat status;
	struct op_file_stat file_stat;
	bool ambiguous = false;
	AUTO_CLOSE int path = op_open_mapped_file(&opening->map_origin, route, elf->path, &status);

	note_denial(opening, route, path);
	if (failed(elf, path) || !has_inode(elf, path, &status, route, &ambiguous))
		return false;
	if (ambiguous && recall_ambiguous(elf, route, &status))
		return true;
	AUTO_CLOSE int fd = op_open_to_read(path);

	if (fd == -EACCES || fd == -EPERM)
		opening->denial = op_cause_of_open(fd);
	if (failed(elf, fd) || op_file_stat_read(fd, &file_stat) < 0)
		return false;
	/* A write to a layer's file makes a copy with its number. Mappings keep the original. */
	const bool may_be_copy = opening->is_older && file_stat.is_elf &&
	                         file_stat.filesystem == OP_FILESYSTEM_OVERLAY;
	const enum op_header_match header =
		may_be_copy
			? op_proc_match_header(opening->map_origin.tid,
	                                       opening->map_origin.start - opening->header_distance,
	                                       fd)
			: OP_HEADER_UNREAD;

	if (header == OP_HEADER_OTHER ||
	    !is_unchanged(opening, &file_stat, route, !status.st_nlink || header == OP_HEADER_SAME))
		return false;
	/* Outside the process's own view, the number alone may be that of another layer's file. */
	if (ambiguous && route == OP_ROUTE_OUR_ROOT &&
	    !(file_stat.has_generation && opening->inode.generation))
		return false;
	elf->ambiguous = ambiguous || may_be_copy;
	elf->not_elf = !file_stat.is_elf;
	if (elf->not_elf)
		return true;
	const struct op_file like = { .symbolizer = elf->image.symbolizer,
		                      .source = OP_FILE_FROM_LIVE,
		                      .file_id = file_stat.file_id,
		                      .owner = status.st_uid,
		                      .changed = file_stat.changed,
		                      .map_origin = opening->map_origin };

	review_idle(&like, elf->path);
	elf->file = op_file_intern(&like, elf->path);
	if (elf->file)
		op_file_pin(elf->file, op_take_fd(&path), &file_stat);
	else
		opening->shortage = op_shortage(-ENOMEM);
	return true;
}

/* An older mapping may be of an overlay's original, while the pin is of its copy. */
static struct op_file *recall(const struct op_file_image *elf, enum op_filesystem slowest)
{
	const struct op_image_open *opening = &elf->opening;

	return op_file_recall(elf->image.symbolizer, &opening->inode, op_file_time(opening->time),
	                      opening->is_older ? OP_FILESYSTEM_LOCAL : slowest);
}

static void find_file(struct op_file_image *elf)
{
	elf->file = recall(elf, OP_FILESYSTEM_OTHER);
	for (enum op_open_route route = 0;
	     route < OP_ROUTES && !elf->file && !try_route(elf, route); route++)
		continue;
	if (elf->file)
		elf->same = op_file_image_intern(elf);
}

static void run(struct op_work *job, bool cancelled)
{
	struct op_file_image *elf = CONTAINER_OF(job, struct op_file_image, opening.job);
	struct op_symbolizer *symbolizer = elf->image.symbolizer;

	/* If only the job holds a reference, the processes have exited without a sample. */
	if (!cancelled && atomic_load(&elf->image.ref.owners) > 1)
		find_file(elf);
	pthread_mutex_lock(&symbolizer->lock);
	if (elf->not_elf)
		elf->cause = OP_CAUSE_NOT_ELF;
	else if (!elf->file)
		elf->cause = elf->opening.shortage ?: elf->opening.denial ?: OP_CAUSE_FILE_GONE;
	elf->state = OP_IMAGE_RESOLVED;
	op_symbolizer_announce(symbolizer);
	pthread_mutex_unlock(&symbolizer->lock);
	op_image_put(&elf->image);
}

struct op_image *op_image_open_new(struct op_symbolizer *symbolizer, const char *path,
                                   const struct op_image_open *opening)
{
	struct op_file_image *elf = op_file_image_new(symbolizer, OP_IMAGE_FILE, path);

	if (!elf)
		return NULL;
	elf->state = OP_IMAGE_IDLE;
	elf->opening = *opening;
	elf->opening.job.run = run;
	return &elf->image;
}

static bool submit(struct op_file_image *elf, bool speculative)
{
	struct op_image_open *opening = &elf->opening;

	opening->queued_at = op_now();
	opening->job.speculative = speculative;
	elf->state = OP_IMAGE_PENDING;
	op_image_get(&elf->image);
	if (op_workqueue_submit(elf->image.symbolizer->workqueue,
	                        op_queue_key(OP_QUEUE_PIN, opening->inode.device), &opening->job))
		return true;
	elf->state = OP_IMAGE_IDLE;
	op_image_put(&elf->image);
	return false;
}

/* A build maps the same few files again and again, and a job for each would wake a thread. */
static bool resolve_if_pinned(struct op_file_image *elf)
{
	elf->file = recall(elf, OP_FILESYSTEM_OVERLAY);
	if (!elf->file)
		return false;
	elf->same = op_file_image_intern(elf);
	elf->state = OP_IMAGE_RESOLVED;
	return true;
}

void op_image_open_start(struct op_image *image)
{
	struct op_file_image *elf = op_file_image_of(image);

	if (elf && elf->state == OP_IMAGE_IDLE && !resolve_if_pinned(elf))
		submit(elf, true);
}

void op_image_open_expedite(struct op_file_image *elf)
{
	if (op_file_image_is_resolved(elf) || elf->opening.expedited)
		return;
	elf->opening.expedited = true;
	if (elf->state != OP_IMAGE_IDLE || submit(elf, false)) {
		op_workqueue_expedite(elf->image.symbolizer->workqueue, &elf->opening.job);
	} else {
		elf->cause = op_workqueue_refusal(elf->image.symbolizer->workqueue);
		elf->state = OP_IMAGE_RESOLVED;
	}
}
