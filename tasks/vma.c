/* Which image a mapping stands for. */
#include "tasks/vma.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "symbols/file_index.h"
#include "symbols/perf_map.h"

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

static struct op_image *nameless(struct op_tasks *tasks, enum op_image_kind kind, const char *path,
                                 enum op_cause cause)
{
	struct op_image *image = op_image_new(tasks->symbolizer, kind, path, NULL);

	if (image)
		image->cause = cause;
	return image;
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

	return op_image_of_known(&like, plain_path(sideband->name, path));
}

/* Images with no names are shared too, or each process would add its own frames to a profile. */
static struct op_image *shared_nameless(struct op_tasks *tasks, enum op_image_kind kind,
                                        const char *name, enum op_cause cause)
{
	char path[PATH_MAX];

	return op_image_share(nameless(tasks, kind, plain_path(name, path), cause));
}

static struct op_image *live_vdso(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const struct op_file like = { .symbolizer = tasks->symbolizer,
		                      .source = OP_FILE_FROM_VDSO };

	if (sizeof(void *) == sizeof(uint64_t) && sideband->map.start <= UINT32_MAX)
		return shared_nameless(tasks, OP_IMAGE_VDSO, sideband->name, OP_CAUSE_VDSO_32);
	if (!tasks->vdso)
		tasks->vdso = op_image_of_known(&like, sideband->name);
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
	if (tasks->options.replay)
		return shared_nameless(tasks, vdso ? OP_IMAGE_VDSO : OP_IMAGE_FILE, sideband->name,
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
		              .anonymous = anonymous };

	if (image && map->executable)
		op_image_open_start(image);
	if (image && op_image_is_resolved(image) && image->same) {
		vma.mapping.image = op_image_get(image->same);
		op_image_put(image);
	} else if (image && image->kind == OP_IMAGE_FILE && !tasks->options.replay) {
		vma.weight = op_image_bytes(image);
	}
	return vma;
}

struct op_image *op_vma_perf_map(struct op_tasks *tasks, uint32_t pid, uint64_t time,
                                 const struct op_image *inherited)
{
	struct op_image *image = nameless(tasks, OP_IMAGE_ANON, "[anon]", OP_CAUSE_RECORDED_JIT);

	if (!image || tasks->options.replay)
		return image;
	image->perf_map = op_perf_map_new(tasks->symbolizer, pid, time,
	                                  inherited ? inherited->perf_map : NULL);
	if (!image->perf_map) {
		op_image_put(image);
		return NULL;
	}
	op_perf_map_request(image->perf_map, OP_PERF_MAP_LOCATE);
	return image;
}

/* Takes over `image`. The old one stays until the next change, as a trace may have borrowed it. */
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
	const struct op_image *image = vma->mapping.image;

	if (op_image_is_resolved(image) && !(image->ambiguous && vma->borrowed && !vma->retried) &&
	    replace(tasks, vma, op_image_get(image->same))) {
		tasks->budget.left += vma->weight;
		vma->weight = 0;
	}
}

uint64_t op_vma_resolve(struct op_tasks *tasks, const struct op_process *process, uint32_t tid,
                        struct op_vma *vma)
{
	const struct op_map_origin map_origin = { tid, process->parent, vma->mapping.start,
		                                  vma->mapping.end };
	struct op_image *image = vma->mapping.image;

	op_image_open_expedite(image);
	if (!op_image_is_resolved(image))
		return image->opening.queued_at;
	/* By now more is known: a thread that lives, and the parent, which may have the same root.
	 */
	if (image->opening.queued_at && !vma->retried &&
	    ((!image->file && !image->not_elf) || (image->ambiguous && vma->borrowed))) {
		const struct op_image_open opening = { .inode = image->opening.inode,
			                               .map_origin = map_origin,
			                               .time = image->opening.time,
			                               .refusal = image->opening.refusal };

		if (!replace(tasks, vma,
		             op_image_open_new(tasks->symbolizer, image->path, &opening)))
			return 0;
		vma->retried = true;
		return op_vma_resolve(tasks, process, tid, vma);
	}
	vma->retried = true;
	vma->anonymous |= image->not_elf && vma->executable;
	vma->checked = tasks->epoch;
	if (image->file && vma->executable && tasks->options.depth)
		op_file_index_want(image->file, OP_INDEX_KIND_UNWIND, &map_origin);
	if (image->file)
		op_file_index_want(image->file, OP_INDEX_KIND_SYMBOLS, &map_origin);
	op_vma_share(tasks, vma);
	return 0;
}
