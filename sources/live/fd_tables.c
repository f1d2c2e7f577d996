/* Spreads the live source's events over descriptor tables, and reaches them there. */
#include <sys/resource.h>

#include "sources/live/internal.h"

enum {
	MAX_TABLES = 1024,
	RINGS_PER_CPU = 4,
	SPARE_FDS = 9, /* in each table: to read /proc with, and the BPF program */
};

struct visit {
	struct op_live *live;
	op_live_visitor *visitor;
	void *argument;
	size_t at;
	bool stopped;
};

/* Visits events for as long as they share a table. */
static void visit_table(void *argument)
{
	struct visit *visit = argument;
	struct op_live *live = visit->live;
	const struct op_fd_table *table = live->events.items[visit->at].table;

	for (; visit->at < live->events.count && live->events.items[visit->at].table == table;
	     visit->at++)
		if (!visit->visitor(live, &live->events.items[visit->at], visit->argument)) {
			visit->stopped = true;
			return;
		}
}

size_t op_live_visit(struct op_live *live, size_t first, op_live_visitor *visitor, void *argument)
{
	struct visit visit = { live, visitor, argument, first };

	while (!visit.stopped && visit.at < live->events.count)
		op_fd_table_call(live->events.items[visit.at].table, visit_table, &visit);
	return visit.at;
}

struct op_fd_table *op_live_newest_table(const struct op_live *live)
{
	return live->tables.count ? live->tables.items[live->tables.count - 1] : NULL;
}

/*
 * Half of the daemon's own table is left to pinned files, requests and other runs. The kernel hands
 * out the lowest free number, so that of the newest event tells how full it is.
 */
size_t op_live_table_room(const struct op_live *live, size_t per_thread)
{
	const struct op_fd_table *table = op_live_newest_table(live);
	const struct op_live_event *events = live->events.items;
	struct rlimit limit = { 0 };
	size_t used = SPARE_FDS;
	size_t at = live->events.count;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (table) {
		used += RINGS_PER_CPU * (size_t)live->cpu_end;
		for (; at && events[at - 1].table == table; at--)
			used += events[at - 1].leader < 0 ? 1 : 2;
	} else {
		used += limit.rlim_cur / 2 + (size_t)(at ? events[at - 1].fd : live->source.fd);
	}
	const size_t room = (limit.rlim_cur - MIN(limit.rlim_cur, used)) / per_thread;
	const bool has_no_thread = table ? at == live->events.count : !at || !events[at - 1].tid;

	/* If even one thread is too much for a table, the attempt tells the cause. */
	return MAX(room, has_no_thread);
}

int op_live_add_table(struct op_live *live, struct op_error *err)
{
	AUTO_FREE int *rings = calloc(RINGS_PER_CPU * (size_t)live->cpu_end + 1, sizeof(*rings));
	struct op_fd_table *table;
	size_t count = 0;

	if (live->tables.count == MAX_TABLES)
		return op_fail_system(err, EMFILE, "cannot open perf event number %zu",
		                      live->events.count + 1);
	if (!rings || !OP_VECTOR_RESERVE(&live->tables, live->tables.count + 1))
		return op_fail_memory(err);
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		if (live->cpus[cpu].sideband.page)
			rings[count++] = live->cpus[cpu].sideband.fd;
		if (live->cpus[cpu].samples.page)
			rings[count++] = live->cpus[cpu].samples.fd;
		if (live->cpus[cpu].coverage.page)
			rings[count++] = live->cpus[cpu].coverage.fd;
		if (live->cpus[cpu].doorbell.ring.page)
			rings[count++] = live->cpus[cpu].doorbell.ring.fd;
	}
	if (live->bpf && op_bpf_sampler_program(live->bpf, OP_BPF_AT_OVERFLOW) >= 0)
		rings[count++] = op_bpf_sampler_program(live->bpf, OP_BPF_AT_OVERFLOW);

	const int result = op_fd_table_new(&table, rings, count, err);

	if (result == 0)
		live->tables.items[live->tables.count++] = table;
	return result;
}

void op_live_free_tables(struct op_live *live)
{
	while (live->tables.count)
		op_fd_table_free(live->tables.items[--live->tables.count]);
	free(live->tables.items);
}
