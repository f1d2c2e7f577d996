/* Follows forks while the live source attaches, and closes the events that they put in doubt. */
#include "sources/live/attacher.h"
#include "sources/perf_record.h"

static struct op_channel sideband_channel(const struct op_live *live, enum op_scope scope)
{
	const struct perf_event_attr *model = &live->channels[0].attr;
	struct op_channel channel = { op_dummy_attr(), .role = OP_ROLE_SIDEBAND, .scope = scope };

	channel.attr.disabled = 0;
	channel.attr.sample_id_all = 1;
	channel.attr.inherit = scope == OP_SCOPE_TASK;
	channel.attr.inherit_thread = channel.attr.inherit && model->inherit_thread;
	channel.attr.sample_type = model->sample_type;
	return channel;
}

/* ---- Closing */

struct closing {
	const struct op_attacher *attacher;
	bool (*matches)(const struct op_attacher *attacher, const struct op_live_event *event,
	                uint32_t tid);
	uint32_t tid;
};

static bool close_if_matching(struct op_live *live UNUSED, struct op_live_event *event,
                              void *argument)
{
	const struct closing *closing = argument;

	if (closing->matches(closing->attacher, event, closing->tid)) {
		op_close(&event->fd);
		op_close(&event->leader);
	}
	return true;
}

static void close_matching(struct closing closing)
{
	struct op_live *live = closing.attacher->live;

	op_live_visit(live, 0, close_if_matching, &closing);
	op_live_drop_closed(live);
}

/* A `tid` of 0 stands for every thread. */
static bool is_on_thread(const struct op_attacher *attacher UNUSED,
                         const struct op_live_event *event, uint32_t tid)
{
	return event->tid && (!tid || event->tid == tid);
}

static bool is_spent_sentinel(const struct op_attacher *attacher, const struct op_live_event *event,
                              uint32_t tid UNUSED)
{
	if (event->channel != &attacher->sentinel)
		return false;
	const struct op_target_thread *thread =
		op_map_get(&attacher->inheritance.by_tid, event->tid);

	return !thread->has_sentinel;
}

static bool is_temporary(const struct op_attacher *attacher, const struct op_live_event *event,
                         uint32_t tid UNUSED)
{
	return event->channel == &attacher->forks || event->channel == &attacher->sentinel;
}

void op_attacher_close_sentinels(struct op_attacher *attacher)
{
	close_matching((struct closing){ attacher, is_spent_sentinel });
}

void op_attacher_close_temporary(struct op_attacher *attacher)
{
	close_matching((struct closing){ attacher, is_temporary });
}

void op_attacher_detach(struct op_attacher *attacher, const struct op_target_thread *root)
{
	close_matching((struct closing){ attacher, is_on_thread, root ? root->tid : 0 });
	op_inheritance_uncover(&attacher->inheritance, root);
}

/* ---- Records of forks */

static int take_fork(struct op_attacher *attacher, const struct op_sideband *fork)
{
	struct op_process_tree *tree = &attacher->live->processes;
	struct op_target_thread *root = NULL;

	if (fork->pid == fork->tid && tree->filter.children == OP_CHILDREN_NONE)
		return 0;
	const enum op_coverage coverage =
		op_inheritance_of_fork(&attacher->inheritance, fork, &root);

	if (coverage == OP_COVERAGE_NONE)
		return 0;
	struct op_target_thread *child =
		op_inheritance_thread(&attacher->inheritance, fork->pid, fork->tid);

	if (!child || !op_process_tree_add(tree, fork->pid))
		return op_fail_memory(attacher->err);
	/* /proc shows a thread before its record is written. */
	if (child->coverage == OP_COVERAGE_OWN) {
		op_attacher_detach(attacher, child);
		attacher->inheritance.switches_from = op_now();
	}
	*child = (struct op_target_thread){ fork->pid, fork->tid, coverage, root, fork->time };
	return 0;
}

/* Takes the records up to a time. Returns -ENOBUFS if the ring may have lost some. */
static int read_ring(struct op_attacher *attacher, uint32_t cpu, uint64_t until)
{
	struct op_live *live = attacher->live;
	struct op_ring *ring = &live->cpus[cpu].sideband;
	const uint64_t released = ring->tail;
	struct op_record record;

	if (!op_ring_begin(ring))
		return 0;
	for (struct op_cursor bytes; (bytes = op_ring_peek(ring, live->scratch)).left;
	     ring->tail += bytes.left) {
		if (!op_record_parse(&live->channels[0].attr, bytes, cpu, &record))
			return -EPROTO;
		if (record.time > until)
			break;
		if (record.kind == OP_RECORD_SIDEBAND &&
		    (record.sideband.kind == OP_SIDEBAND_FORK ||
		     record.sideband.kind == OP_SIDEBAND_SWITCH_IN) &&
		    !OP_VECTOR_PUSH(&attacher->records, record.sideband))
			return -ENOMEM;
	}
	op_ring_end(ring);
	/* A loss is reported only with the next record, so a ring near full counts as one. */
	op_ring_begin(ring);
	return ring->head - released > ring->size - MIN(ring->size / 2, 8 * KIB) ? -ENOBUFS : 0;
}

static int compare_times(const void *a, const void *b)
{
	const uint64_t left = ((const struct op_sideband *)a)->time;
	const uint64_t right = ((const struct op_sideband *)b)->time;

	return (left > right) - (left < right);
}

/* The run needs none of these records: it reads its processes from /proc afterwards. */
int op_attacher_take_records(struct op_attacher *attacher)
{
	/* A fork is on record before its child runs, so all that led to these records is here. */
	const uint64_t until = op_now();
	bool overflowed = false;
	int result = 0;

	if (attacher->live->follows_members)
		op_live_read_coverage(attacher->live);
	attacher->records.count = 0;
	for (uint32_t cpu = 0; attacher->sees_forks && cpu < attacher->live->cpu_end; cpu++) {
		const int code = -read_ring(attacher, cpu, until);

		overflowed |= code == ENOBUFS;
		if (code && code != ENOBUFS)
			return op_fail_system(attacher->err, code, "cannot read records of forks");
	}
	if (attacher->records.count)
		qsort(attacher->records.items, attacher->records.count, sizeof(struct op_sideband),
		      compare_times);
	for (size_t i = 0; i < attacher->records.count && result == 0; i++) {
		const struct op_sideband *sideband = &attacher->records.items[i];

		if (sideband->kind == OP_SIDEBAND_FORK)
			result = take_fork(attacher, sideband);
		else
			op_inheritance_take_switch(&attacher->inheritance, sideband);
	}
	if (overflowed)
		op_attacher_detach(attacher, NULL);
	return result;
}

int op_attacher_watch_forks(struct op_attacher *attacher)
{
	struct op_live *live = attacher->live;
	struct op_channel *forks = &attacher->forks;
	int result = 0;

	attacher->sentinel = sideband_channel(live, OP_SCOPE_TASK);
	attacher->sentinel.attr.context_switch = 1;
	*forks = sideband_channel(live, OP_SCOPE_CPU);
	forks->attr.task = 1;
	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++)
		if (op_cpuset_has(attacher->online, cpu))
			result = op_live_open_event(live, forks, -1, cpu);
	attacher->sees_forks = result == 0;
	if (result == 0)
		return 0;
	if (result != -EACCES && result != -EPERM)
		return op_live_refuse_event(live, forks, -1, -result, attacher->err);
	op_attacher_close_temporary(attacher);
	*forks = sideband_channel(live, OP_SCOPE_TASK);
	forks->attr.task = 1;
	return 0;
}
