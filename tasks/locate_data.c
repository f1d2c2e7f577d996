#include "tasks/locate_data.h"

/* A fault below the stack comes before the record of its growth. */
static const uint64_t stack_growth_max = 8 * MIB;

/* The part of a file's variables that is all zeroes lies in anonymous memory after its mapping. */
static const struct op_mapping *find_bss(struct walk *walk, const struct op_vma *vma,
                                         uint64_t address)
{
	const struct op_address_space *space = walk->process->space;
	size_t next = op_address_space_below(space, address) + 1;
	bool pending;

	while (vma->anonymous && next < space->count &&
	       op_address_space_at(space, next)->mapping.end == vma->mapping.start)
		vma = op_address_space_at(space, next++);
	if (vma->anonymous)
		return NULL;
	const struct op_mapping *file = &op_walk_find_vma(walk, vma->mapping.start)->mapping;
	const struct op_index *index =
		op_walk_index_of(walk, file->image, OP_INDEX_KIND_SYMBOLS, &pending);

	return index && frame_in(walk, file, address, OP_FRAME_DATA).offset <
	                               op_index_info(index)->data_end
	               ? file
	               : NULL;
}

static const struct op_vma *find_stack_above(const struct walk *walk, uint64_t address)
{
	const struct op_address_space *space = walk->process ? walk->process->space : NULL;
	const size_t below = op_address_space_below(space, address);
	const struct op_vma *above = space && below ? op_address_space_at(space, below - 1) : NULL;

	return above && above->mapping.image == walk->tasks->pseudo_images[OP_PSEUDO_STACK] &&
	                       above->mapping.start - address <= stack_growth_max
	               ? above
	               : NULL;
}

struct op_frame op_walk_locate_data(struct walk *walk)
{
	const uint64_t address = op_memory_access_of(walk->sample->sections).addr;

	if (is_kernel_address(address))
		return (struct op_frame){ walk->tasks->pseudo_images[OP_PSEUDO_KERNEL_DATA],
			                  address, OP_FRAME_DATA };
	const struct op_vma *vma = op_walk_find_vma(walk, address);
	const struct op_mapping *bss = vma && vma->anonymous ? find_bss(walk, vma, address) : NULL;

	if (!vma && !(vma = find_stack_above(walk, address)))
		return (struct op_frame){ .role = OP_FRAME_UNKNOWN };
	return frame_in(walk, bss ? bss : &vma->mapping, address, OP_FRAME_DATA);
}

struct op_frame op_tasks_locate_data(struct op_tasks *tasks, const struct op_sample *sample)
{
	struct walk walk = { .tasks = tasks,
		             .sample = sample,
		             .process = op_map_get(&tasks->processes, sample->pid) };

	return op_walk_locate_data(&walk);
}
