/* Which image a mapping stands for. */
#include "tasks/vma.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "symbols/file_index.h"
#include "symbols/fixed_image.h"
#include "symbols/perf_map.h"

/* How far perf's own clock may be behind ours. */
static const uint64_t clock_drift_ns = 60 * NS_PER_SEC;

bool op_is_anonymous(const char *name)
{
	return !name[0] || (name[0] == '[' && strcmp(name, "[vdso]") != 0) ||
	       !strcmp(name, "//anon") || op_starts_with(name, "/anon_hugepage") ||
	       !strcmp(name, "/dev/zero") || !strcmp(name, "/dev/zero" OP_DELETED_NOTE) ||
	       op_starts_with(name, "/SYSV");
}

static const char *plain_path(const char *name, char path[PATH_MAX])
{
	static const char note[] = OP_DELETED_NOTE;
	size_t length = strnlen(name, PATH_MAX - 1);

	if (length > strlen(note) && !strcmp(name + length - strlen(note), note))
		length -= strlen(note);
	memcpy(path, name, length);
	path[length] = '\0';
	return path;
}

struct op_image *op_vma_open_image(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const struct op_mmap *map = &sideband->map;
	const struct op_process *process = op_map_get(&tasks->processes, sideband->pid);
	const struct op_image_open opening = {
		.inode = { makedev(map->major, map->minor), map->inode, map->generation },
		.map_origin = { sideband->tid, process ? process->parent : 0, map->start,
		                map->start + map->size },
		.time = sideband->time,
		.is_older = map->header,
		.header_distance = map->start - map->header,
	};
	char path[PATH_MAX];

	return op_image_open_new(tasks->symbolizer, plain_path(sideband->name, path), &opening);
}

static struct op_image *recorded_image(struct op_tasks *tasks, const struct op_sideband *sideband,
                                       bool vdso)
{
	char path[PATH_MAX];
	const struct op_file like = {
		.symbolizer = tasks->symbolizer,
		.source = vdso ? OP_FILE_FROM_VDSO : OP_FILE_FROM_RECORDING,
		.file_id.head = op_hash_bytes(sideband->name, strlen(sideband->name)),
		.recorded_id = sideband->map.build_id,
	};

	return op_file_image_known(&like, plain_path(sideband->name, path));
}

/*
 * A file without a build id is known by its inode, if that has not changed since it was mapped. The
 * recording's clock tells when that was only within one boot; its own file's time is a bound in
 * any.
 */
static struct op_image *recorded_inode(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const struct op_mmap *map = &sideband->map;
	const uint64_t mapped = op_file_time(sideband->time ?: tasks->options.recording_began);
	/* Converting between the clocks is not exact, and must not take a time of 0 below that. */
	const uint64_t saved = MAX(tasks->options.recording_saved, NS_PER_SEC);
	const struct op_image_open opening = {
		.inode = { makedev(map->major, map->minor), map->inode, map->generation },
		.time = MIN(mapped + clock_drift_ns, saved) - op_file_time(0),
		.denial = OP_CAUSE_NO_BUILD_ID,
	};
	char path[PATH_MAX];

	return op_image_open_new(tasks->symbolizer, plain_path(sideband->name, path), &opening);
}

/* Images with no names are shared too, or each process would add its own frames to a profile. */
static struct op_image *missing_image(struct op_tasks *tasks, enum op_image_kind kind,
                                      const char *name, enum op_cause cause)
{
	char path[PATH_MAX];

	return op_file_image_missing(tasks->symbolizer, kind, plain_path(name, path), cause);
}

static struct op_image *live_vdso(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const struct op_file like = { .symbolizer = tasks->symbolizer,
		                      .source = OP_FILE_FROM_VDSO };

	if (sizeof(void *) == sizeof(uint64_t) && sideband->map.start <= UINT32_MAX)
		return missing_image(tasks, OP_IMAGE_VDSO, sideband->name, OP_CAUSE_VDSO_32);
	if (!tasks->vdso)
		tasks->vdso = op_file_image_known(&like, sideband->name);
	return op_image_get(tasks->vdso);
}

static struct op_image *image_of(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const bool vdso = !strcmp(sideband->name, "[vdso]");

	if (op_is_anonymous(sideband->name))
		return op_image_get(
			tasks->pseudo_images[!strcmp(sideband->name, "[heap]") ? OP_PSEUDO_HEAP
		                             : op_starts_with(sideband->name, "[stack")
		                                     ? OP_PSEUDO_STACK
		                                     : OP_PSEUDO_ANON]);
	if (sideband->map.build_id.size)
		return recorded_image(tasks, sideband, vdso);
	if (tasks->options.replay && sideband->map.inode && !vdso)
		return recorded_inode(tasks, sideband);
	if (tasks->options.replay)
		return missing_image(tasks, vdso ? OP_IMAGE_VDSO : OP_IMAGE_FILE, sideband->name,
		                     OP_CAUSE_NO_BUILD_ID);
	return vdso ? live_vdso(tasks, sideband) : op_vma_open_image(tasks, sideband);
}

struct op_vma op_vma_of(struct op_tasks *tasks, const struct op_sideband *sideband,
                        struct op_image *opening)
{
	const struct op_mmap *map = &sideband->map;
	const bool wanted = map->executable || tasks->options.data_maps;
	struct op_image *image = opening || !wanted ? opening : image_of(tasks, sideband);
	const bool anonymous = image && image->kind == OP_IMAGE_ANON;
	const uint64_t offset = anonymous ? map->start : map->offset;

	struct op_vma vma = { .mapping = { image, map->start, map->start + map->size, offset },
		              .executable = map->executable,
		              .anonymous = anonymous,
		              /* A recording's pids are not this machine's. */
		              .retried = tasks->options.replay };

	if (image && map->executable)
		op_image_open_start(image);
	struct op_image *same = op_file_image_same(image);

	if (same) {
		vma.mapping.image = op_image_get(same);
		op_image_put(image);
	} else if (image && image->kind == OP_IMAGE_FILE && !tasks->options.replay) {
		vma.weight = (uint16_t)op_file_image_bytes(image->path);
	}
	return vma;
}

struct op_image *op_vma_perf_map(struct op_tasks *tasks, uint32_t pid, uint64_t time,
                                 struct op_image *inherited)
{
	if (tasks->options.replay)
		return op_fixed_image_unknown(tasks->symbolizer, OP_IMAGE_ANON, "[anon]",
		                              OP_CAUSE_RECORDED_JIT);
	struct op_image *image = op_perf_map_new(tasks->symbolizer, pid, time, inherited);

	if (image)
		op_perf_map_request(image, OP_PERF_MAP_LOCATE);
	return image;
}

/* Takes over `image`. The old one stays a while longer, as a stack trace may have borrowed it. */
static bool replace(struct op_tasks *tasks, struct op_vma *vma, struct op_image *image)
{
	if (!image || !OP_VECTOR_PUSH(&tasks->replaced, vma->mapping.image)) {
		op_image_put(image);
		return false;
	}
	vma->mapping.image = image;
	return true;
}

void op_vma_share(struct op_tasks *tasks, struct op_vma *vma)
{
	const struct op_file_image *elf = op_file_image_of(vma->mapping.image);

	if (elf && op_file_image_is_resolved(elf) &&
	    !(elf->ambiguous && vma->borrowed && !vma->retried) &&
	    replace(tasks, vma, op_image_get(elf->same))) {
		tasks->budget.left += vma->weight;
		vma->weight = 0;
	}
}

uint64_t op_vma_resolve(struct op_tasks *tasks, const struct op_process *process,
                        const struct op_sample *sample, struct op_vma *vma)
{
	const struct op_map_origin map_origin = { sample->tid, process->parent, vma->mapping.start,
		                                  vma->mapping.end };
	struct op_file_image *elf = op_file_image_of(vma->mapping.image);

	if (!elf) {
		vma->checked = tasks->epoch;
		return 0;
	}
	op_image_open_expedite(elf);
	if (!op_file_image_is_resolved(elf))
		return elf->opening.queued_at;
	/* Retry with what is known by now: the sample, and the parent, whose root may do. */
	if (elf->opening.queued_at && !vma->retried &&
	    ((!elf->file && !elf->not_elf) || (elf->ambiguous && vma->borrowed))) {
		const struct op_image_open opening = { .inode = elf->opening.inode,
			                               .map_origin = map_origin,
			                               .time = elf->opening.time,
			                               .sampled = sample->time,
			                               .is_older = elf->opening.is_older,
			                               .header_distance =
			                                       elf->opening.header_distance,
			                               .denial = elf->opening.denial };

		if (!replace(tasks, vma, op_image_open_new(tasks->symbolizer, elf->path, &opening)))
			return 0;
		vma->retried = true;
		return op_vma_resolve(tasks, process, sample, vma);
	}
	vma->retried = true;
	vma->anonymous |= elf->not_elf && vma->executable;
	vma->checked = tasks->epoch;
	if (elf->file && vma->executable && tasks->options.depth)
		op_file_index_want(elf->file, OP_INDEX_KIND_UNWIND, &map_origin);
	if (elf->file)
		op_file_index_want(elf->file, OP_INDEX_KIND_SYMBOLS, &map_origin);
	/* A new process may soon be gone, and with it the way to its container's debug files. */
	if (elf->file && !process->read_at)
		op_file_index_hurry(elf->file);
	op_vma_share(tasks, vma);
	return 0;
}
