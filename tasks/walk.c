#include "tasks/walk.h"

#include "tasks/proc_scan.h"
#include "tasks/vma.h"

static const uint64_t index_wait_ns = 10 * NS_PER_SEC;

struct op_vma *op_walk_find_vma(struct walk *walk, uint64_t address)
{
	struct op_vma *vma =
		walk->process ? op_address_space_find(walk->process->space, address) : NULL;

	/*
	 * A library's code may have been copied to huge pages, or the library unloaded and its
	 * place taken by a JIT. No record tells which, but /proc shows whether the rest of it is
	 * still there.
	 */
	if (vma && vma->may_be_copy && vma->executable &&
	    op_proc_rescan(walk->tasks, walk->process, walk->sample->time)) {
		vma->may_be_copy = false;
		walk->waiting = true;
	}
	if (vma && vma->checked != walk->tasks->epoch)
		op_walk_wait_for(walk,
		                 op_vma_resolve(walk->tasks, walk->process, walk->sample, vma),
		                 OP_JOB_WAIT_NS);
	return vma;
}

const struct op_index *op_walk_index_of(struct walk *walk, const struct op_image *image,
                                        enum op_index_kind kind, bool *pending)
{
	const struct op_file_image *elf = op_file_image_of(image);

	if (!elf)
		return NULL;
	if (!op_file_image_is_resolved(elf)) {
		*pending = op_walk_wait_for(walk, elf->opening.queued_at, OP_JOB_WAIT_NS);
		return NULL;
	}
	if (!elf->file)
		return NULL;
	const struct op_file_index *file_index = &elf->file->indexes[kind];

	*pending = file_index->state == OP_FILE_INDEX_PENDING &&
	           op_walk_wait_for(walk, file_index->since, index_wait_ns);
	return *pending ? NULL : op_file_index_get(file_index);
}

struct op_unwind_target op_walk_find_calls(struct op_unwind_space *space,
                                           const struct op_mapping *mapping)
{
	struct walk *walk = CONTAINER_OF(space, struct walk, space);
	struct op_file *file = op_file_image_of(mapping->image)->file;
	const struct op_file_index *calls = &file->indexes[OP_INDEX_KIND_CALLS];
	struct op_unwind_target found = { mapping };

	op_file_index_want(file, OP_INDEX_KIND_CALLS, NULL);
	found.index = op_walk_index_of(walk, mapping->image, OP_INDEX_KIND_CALLS, &found.pending);
	if (!found.index)
		found.cause = found.pending || calls->state != OP_FILE_INDEX_FAILED
		                      ? OP_CAUSE_RULES_LATE
		                      : calls->cause;
	return found;
}
