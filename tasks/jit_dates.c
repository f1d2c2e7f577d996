#include "tasks/jit_dates.h"

#include <fnmatch.h>

#include "symbols/perf_map.h"
#include "tasks/vma.h"

/* How often a process that has no perf map, or whose writer buffers, is looked at. */
#define IDLE_READ_NS NS_PER_SEC
/* A line is dated by the readings before and after it, so a growing map is read this often. */
#define GROWING_READ_NS (10 * NS_PER_MS)
/* For this long a map counts as growing, and a process as being sampled. */
#define RECENT_NS NS_PER_SEC

static bool must_be_current(struct op_perf_map_state state)
{
	return !state.read_to || (state.exists && !state.lags);
}

/* Other processes' samples come next, and would each hold up the merge in turn. */
static void read_all_in_use(struct op_tasks *tasks, uint64_t time)
{
	const struct op_process *process;

	if (time <= tasks->perf_maps_asked_at)
		return;
	tasks->perf_maps_asked_at = op_now();
	for (size_t at = 0; (process = op_map_next(&tasks->processes, &at));)
		if (process->perf_map && process->jit_sampled_at &&
		    process->jit_sampled_at + RECENT_NS > time &&
		    must_be_current(op_perf_map_state(process->perf_map)))
			op_perf_map_catch_up(process->perf_map, time);
}

static bool has_frame_of(const struct op_stack_trace *trace, const struct op_image *image)
{
	for (uint32_t i = 0; i < trace->count; i++)
		if (trace->frames[i].image == image)
			return true;
	return false;
}

void op_date_jit_frames(struct walk *walk, struct op_stack_trace *trace)
{
	struct op_process *process = walk->process;
	const uint64_t time = walk->sample->time;

	trace->dated = false;
	if (!process || !process->perf_map || walk->tasks->options.replay ||
	    !has_frame_of(trace, process->perf_map))
		return;
	const struct op_perf_map_state state = op_perf_map_state(process->perf_map);

	process->jit_sampled_at = time;
	if (state.read_to < time && must_be_current(state)) {
		read_all_in_use(walk->tasks, time);
		op_walk_wait_for(walk, op_perf_map_catch_up(process->perf_map, time),
		                 OP_JOB_WAIT_NS);
	} else if (state.read_to < time - MIN(time, IDLE_READ_NS)) {
		op_perf_map_catch_up(process->perf_map, time - IDLE_READ_NS);
	}
	if (state.exists && !state.lags)
		walk->tasks->perf_map_grew_at = MAX(walk->tasks->perf_map_grew_at, state.grew_at);
	trace->dated = state.exists || !state.read_to;
	op_perf_map_date(process->perf_map, time, trace->frames, trace->count);
}

uint64_t op_tasks_perf_maps_due(const struct op_tasks *tasks, uint64_t now)
{
	return tasks->perf_map_grew_at && tasks->perf_map_grew_at + RECENT_NS > now
	               ? now + GROWING_READ_NS
	               : UINT64_MAX;
}

void op_look_for_jitdump(struct op_tasks *tasks, struct op_process *process,
                         const struct op_mapping *code)
{
	const char *path = op_image_path(code->image);
	const char *name = basename(path);

	if (tasks->options.replay || name[0] != 'j' || fnmatch("jit-[0-9]*.dump", name, 0) != 0)
		return;
	if (!process->perf_map)
		process->perf_map = op_vma_perf_map(
			tasks, process->pid, MAX(process->born, process->known_at) ?: op_now(),
			process->inherited_perf_map);
	if (process->perf_map)
		op_perf_map_use_jitdump(process->perf_map, path, code->start, code->end);
}
