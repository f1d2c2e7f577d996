/* Opens the events of task scope on each thread of the targets. */
#include <stdio.h>

#include "pmu/live_state.h"

#define SETTLE_NS (500 * NS_PER_MS)

struct threads {
	OP_VECTOR(uint32_t) ids; /* sorted */
};

static int compare_ids(const void *a, const void *b)
{
	const uint32_t left = *(const uint32_t *)a;
	const uint32_t right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static int list_threads(const struct op_live_plan *plan, struct threads *threads,
                        struct op_error *err)
{
	threads->ids.count = 0;
	for (size_t i = 0; i < plan->pid_count; i++) {
		char path[32];

		snprintf(path, sizeof(path), "/proc/%u/task", plan->pids[i]);

		AUTO_CLOSEDIR DIR *dir = opendir(path);

		if (!dir && errno != ENOENT && errno != ESRCH)
			return op_fail_errno(err, "cannot list %s", path);
		for (const struct dirent *entry; dir && (errno = 0, entry = readdir(dir));) {
			const uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);

			if (tid && !OP_VECTOR_PUSH(&threads->ids, tid))
				return op_fail_memory(err);
		}
		if (errno && errno != ENOENT && errno != ESRCH)
			return op_fail_errno(err, "cannot list %s", path);
	}
	if (threads->ids.count)
		qsort(threads->ids.items, threads->ids.count, sizeof(uint32_t), compare_ids);
	return 0;
}

static bool has_newcomer(const struct threads *before, const struct threads *after)
{
	for (size_t i = 0; i < after->ids.count; i++)
		if (!before->ids.count ||
		    !bsearch(&after->ids.items[i], before->ids.items, before->ids.count,
		             sizeof(uint32_t), compare_ids))
			return true;
	return false;
}

static int attach_thread(struct op_live *live, uint32_t tid, const struct op_cpuset *cpus,
                         const struct op_cpuset *online, struct op_error *err)
{
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];

		for (uint32_t cpu = 0; channel->scope == OP_SCOPE_TASK && cpu < live->cpu_end;
		     cpu++) {
			if (!op_cpuset_has(cpus, cpu) || !op_live_belongs_on(live, channel, cpu))
				continue;
			const int result = op_live_open_event(live, channel, (int)tid, cpu);

			if (result == -ESRCH)
				return 0;
			/* Some drivers know nothing of a CPU that is offline. */
			if (result < 0 && op_cpuset_has(online, cpu))
				return op_live_refuse_event(live, channel, (int)tid, -result, err);
		}
	}
	return 0;
}

/*
 * A thread born while we attach has inherited all, some or none of its parent's events, and
 * nothing tells which. So when one appears we start again, and give up only on a process that
 * never rests; its newcomers are then left alone, since counting twice is the worse mistake.
 */
int op_live_attach_tasks(struct op_live *live, const struct op_cpuset *cpus,
                         const struct op_cpuset *online, struct op_error *err)
{
	const size_t first = live->events.count;
	const uint64_t deadline = op_now() + SETTLE_NS;
	struct threads before = { 0 };
	struct threads after = { 0 };
	int result;

	for (;;) {
		result = list_threads(&live->plan, &before, err);
		for (size_t i = 0; i < before.ids.count && result == 0; i++)
			result = attach_thread(live, before.ids.items[i], cpus, online, err);
		if (result < 0 || (result = list_threads(&live->plan, &after, err)) < 0 ||
		    !has_newcomer(&before, &after))
			break;
		if (op_now() > deadline) {
			live->info.caveats |= OP_LIVE_UNSETTLED;
			break;
		}
		op_live_close_events(live, first);
	}
	free(before.ids.items);
	free(after.ids.items);
	if (result == 0 && live->events.count == first)
		return op_fail(err, ESRCH, "the processes in pids have gone; write others");
	return result;
}
