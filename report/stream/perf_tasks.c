#include "report/stream/perf_tasks.h"

#include "base/vector.h"

enum {
	/* Past either, all is forgotten, which only makes the stream longer. */
	THREADS_MAX = 1 << 15,
	MAPPINGS_MAX = 1 << 17,
};

struct op_perf_process {
	const struct op_image *exe;
	uint64_t birth;
	OP_VECTOR(struct op_mapping) mappings; /* in order of address, and disjoint */
};

struct thread {
	uint64_t birth; /* of its process, which has been born again if they differ */
	const char *comm;
};

void op_perf_tasks_empty(struct op_perf_tasks *tasks)
{
	struct op_perf_process *process;
	struct thread *thread;

	for (size_t at = 0; (process = op_map_next(&tasks->processes, &at));) {
		free(process->mappings.items);
		free(process);
	}
	for (size_t at = 0; (thread = op_map_next(&tasks->threads, &at));)
		free(thread);
	op_map_free(&tasks->processes);
	op_map_free(&tasks->threads);
	tasks->mapping_count = 0;
}

/* Zeroed if it is new; NULL when out of memory. */
static void *find_or_add(struct op_map *map, uint32_t id, size_t size)
{
	void *item = op_map_get(map, id);

	if (!item && (item = calloc(1, size)) && !op_map_put(map, id, item)) {
		free(item);
		return NULL;
	}
	return item;
}

/* The index of the first mapping that ends after `address`. */
static size_t first_after(const struct op_perf_process *process, uint64_t address)
{
	size_t low = 0;

	for (size_t high = process->mappings.count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (process->mappings.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_mapped(const struct op_perf_process *process, uint64_t address)
{
	const size_t at = first_after(process, address);

	return at < process->mappings.count && process->mappings.items[at].start <= address;
}

static bool name_thread(struct op_perf_tasks *tasks, const struct op_perf_process *process,
                        const struct op_perf_sample_id *sample_id, const char *comm)
{
	struct thread *thread = find_or_add(&tasks->threads, sample_id->tid, sizeof(*thread));

	if (!thread)
		return false;
	/* The idle task is in every reader's books from the start, and is its own parent. */
	if (thread->birth != process->birth && sample_id->tid)
		op_perf_fork(sample_id);
	if (thread->birth != process->birth ||
	    (thread->comm != comm && strcmp(thread->comm, comm) != 0))
		op_perf_comm(sample_id, comm);
	*thread = (struct thread){ process->birth, comm };
	return true;
}

struct op_perf_process *op_perf_tasks_enter(struct op_perf_tasks *tasks,
                                            const struct op_perf_sample_id *sample_id,
                                            const struct op_task_info *task_info, uint64_t unmapped)
{
	if (tasks->threads.count >= THREADS_MAX || tasks->mapping_count >= MAPPINGS_MAX)
		op_perf_tasks_empty(tasks);
	struct op_perf_process *process =
		find_or_add(&tasks->processes, sample_id->pid, sizeof(*process));
	struct op_perf_sample_id leader = *sample_id;

	if (!process)
		return NULL;
	/* No record unmaps, and perf keeps mappings across exec: only a new process has none. */
	if (!process->birth || process->exe != task_info->exe ||
	    (unmapped && is_mapped(process, unmapped))) {
		tasks->mapping_count -= process->mappings.count;
		process->mappings.count = 0;
		process->exe = task_info->exe;
		process->birth = ++tasks->births;
	}
	leader.tid = sample_id->pid;
	if (sample_id->tid != leader.tid &&
	    !name_thread(tasks, process, &leader, task_info->process_comm))
		return NULL;
	return name_thread(tasks, process, sample_id, task_info->comm) ? process : NULL;
}

bool op_perf_tasks_map(struct op_perf_tasks *tasks, struct op_perf_process *process,
                       const struct op_perf_sample_id *sample_id, const struct op_mapping *mapping)
{
	const size_t count = process->mappings.count;
	const size_t first = first_after(process, mapping->start);
	size_t last = first;

	if (first < count) {
		const struct op_mapping *known = &process->mappings.items[first];

		if (known->image == mapping->image && known->start <= mapping->start &&
		    known->end >= mapping->end &&
		    known->start - known->offset == mapping->start - mapping->offset)
			return true;
	}
	if (!OP_VECTOR_RESERVE(&process->mappings, count + 2))
		return false;
	struct op_mapping *items = process->mappings.items;
	struct op_mapping pieces[3];
	size_t piece_count = 0;

	/* As in a reader, what it overlaps keeps the parts that stick out. */
	while (last < count && items[last].start < mapping->end)
		last++;
	if (first < last && items[first].start < mapping->start) {
		pieces[piece_count] = items[first];
		pieces[piece_count++].end = mapping->start;
	}
	pieces[piece_count++] = *mapping;
	if (first < last && items[last - 1].end > mapping->end) {
		const struct op_mapping *cut = &items[last - 1];

		pieces[piece_count++] =
			(struct op_mapping){ cut->image, mapping->end, cut->end,
			                     cut->offset + mapping->end - cut->start };
	}
	memmove(items + first + piece_count, items + last, (count - last) * sizeof(*items));
	memcpy(items + first, pieces, piece_count * sizeof(*items));
	process->mappings.count = count + piece_count - (last - first);
	tasks->mapping_count += process->mappings.count - count;
	op_perf_map(sample_id, mapping);
	return true;
}
