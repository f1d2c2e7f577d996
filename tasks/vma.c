/* Which image a mapping stands for. */
#include <limits.h>
#include <sys/sysmacros.h>

#include "symbols/file_index.h"
#include "symbols/perf_map.h"
#include "tasks/internal.h"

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
	struct op_image *image = op_image_new(tasks->symbols, kind, path, NULL);

	if (image)
		image->cause = cause;
	return image;
}

struct op_image *op_region_claim(struct op_tasks *tasks, const struct op_change *change)
{
	const struct op_change_map *map = &change->map;
	const struct op_process *process = op_map_get(&tasks->processes, change->pid);
	const struct op_claim claim = {
		.inode = { makedev(map->major, map->minor), map->inode, map->generation },
		.place = { change->tid, process ? process->parent : 0, map->start,
		           map->start + map->size },
		.time = change->time,
	};
	char path[PATH_MAX];

	return op_claim_new(tasks->symbols, plain_path(change->name, path), &claim);
}

static struct op_image *recorded_image(struct op_tasks *tasks, const struct op_change *change,
                                       bool vdso)
{
	char path[PATH_MAX];
	const struct op_file like = {
		.symbols = tasks->symbols,
		.origin = vdso ? OP_ORIGIN_VDSO : OP_ORIGIN_RECORDING,
		.stamp.head = op_hash_bytes(change->name, strlen(change->name)),
		.recorded_id = change->map.build_id,
	};

	return op_image_of_known(&like, plain_path(change->name, path));
}

/* Images with no names are shared too, or each process would add its own frames to a profile. */
static struct op_image *shared_nameless(struct op_tasks *tasks, enum op_image_kind kind,
                                        const char *name, enum op_cause cause)
{
	char path[PATH_MAX];

	return op_image_share(nameless(tasks, kind, plain_path(name, path), cause));
}

static struct op_image *live_vdso(struct op_tasks *tasks, const struct op_change *change)
{
	const struct op_file like = { .symbols = tasks->symbols, .origin = OP_ORIGIN_VDSO };

	if (sizeof(void *) == sizeof(uint64_t) && change->map.start <= UINT32_MAX)
		return shared_nameless(tasks, OP_IMAGE_VDSO, change->name, OP_CAUSE_VDSO_32);
	if (!tasks->vdso)
		tasks->vdso = op_image_of_known(&like, change->name);
	return op_image_get(tasks->vdso);
}

static struct op_image *image_of(struct op_tasks *tasks, const struct op_change *change)
{
	const bool vdso = !strcmp(change->name, "[vdso]");

	if (op_is_anonymous(change->name))
		return op_image_get(
			tasks->labels[!strcmp(change->name, "[heap]")          ? OP_LABEL_HEAP
		                      : op_starts_with(change->name, "[stack") ? OP_LABEL_STACK
		                                                               : OP_LABEL_ANON]);
	if (change->map.build_id.size)
		return recorded_image(tasks, change, vdso);
	if (tasks->options.replay)
		return shared_nameless(tasks, vdso ? OP_IMAGE_VDSO : OP_IMAGE_FILE, change->name,
		                       OP_CAUSE_NO_BUILD_ID);
	return vdso ? live_vdso(tasks, change) : op_region_claim(tasks, change);
}

struct op_region op_region_of(struct op_tasks *tasks, const struct op_change *change,
                              struct op_image *claim)
{
	const struct op_change_map *map = &change->map;
	const bool wanted = map->executable || tasks->options.data_maps;
	struct op_image *image = claim || !wanted ? claim : image_of(tasks, change);
	const bool anonymous = image && image->kind == OP_IMAGE_ANON;
	const uint64_t offset = anonymous ? map->start : map->offset;

	struct op_region region = { .mapping = { image, map->start, map->start + map->size,
		                                 offset },
		                    .executable = map->executable,
		                    .anonymous = anonymous };

	if (image && map->executable)
		op_claim_ask(image);
	if (image && op_image_is_settled(image) && image->same) {
		region.mapping.image = op_image_get(image->same);
		op_image_put(image);
	} else if (image && image->kind == OP_IMAGE_FILE && !tasks->options.replay) {
		region.weight = op_image_bytes(image);
	}
	return region;
}

struct op_image *op_region_jit(struct op_tasks *tasks, uint32_t pid, uint64_t time,
                               const struct op_image *inherited)
{
	struct op_image *image = nameless(tasks, OP_IMAGE_ANON, "[anon]", OP_CAUSE_RECORDED_JIT);

	if (!image || tasks->options.replay)
		return image;
	image->jit = op_jit_new(tasks->symbols, pid, time, inherited ? inherited->jit : NULL);
	if (!image->jit) {
		op_image_put(image);
		return NULL;
	}
	op_jit_ask(image->jit, OP_JIT_LOCATE);
	return image;
}

/* Takes over `image`. The old one stays until the next change, as a trace may have borrowed it. */
static bool replace(struct op_tasks *tasks, struct op_region *region, struct op_image *image)
{
	if (!image || !OP_VECTOR_PUSH(&tasks->replaced, region->mapping.image)) {
		op_image_put(image);
		return false;
	}
	region->mapping.image = image;
	return true;
}

void op_region_share(struct op_tasks *tasks, struct op_region *region)
{
	const struct op_image *image = region->mapping.image;

	if (op_image_is_settled(image) &&
	    !(image->ambiguous && region->borrowed && !region->retried) &&
	    replace(tasks, region, op_image_get(image->same))) {
		tasks->budget.left += region->weight;
		region->weight = 0;
	}
}

uint64_t op_region_settle(struct op_tasks *tasks, const struct op_process *process, uint32_t tid,
                          struct op_region *region)
{
	const struct op_place place = { tid, process->parent, region->mapping.start,
		                        region->mapping.end };
	struct op_image *image = region->mapping.image;

	op_claim_expedite(image);
	if (!op_image_is_settled(image))
		return image->claim.asked;
	/* By now more is known: a thread that lives, and the parent, which may have the same root.
	 */
	if (image->claim.asked && !region->retried &&
	    ((!image->file && !image->not_elf) || (image->ambiguous && region->borrowed))) {
		const struct op_claim claim = { .inode = image->claim.inode,
			                        .place = place,
			                        .time = image->claim.time,
			                        .refusal = image->claim.refusal };

		if (!replace(tasks, region, op_claim_new(tasks->symbols, image->path, &claim)))
			return 0;
		region->retried = true;
		return op_region_settle(tasks, process, tid, region);
	}
	region->retried = true;
	region->anonymous |= image->not_elf && region->executable;
	region->checked = tasks->epoch;
	if (image->file && region->executable && tasks->options.depth)
		op_part_want(image->file, OP_PART_UNWIND, &place);
	if (image->file)
		op_part_want(image->file, OP_PART_SYMBOLS, &place);
	op_region_share(tasks, region);
	return 0;
}
