/*
 * Keeps events of task scope on every task of a cgroup, exactly once. Tasks that are born there
 * inherit them. The kernel tells nobody of a task that is moved in, so those are found by their
 * side-band records, or in the cgroup's lists, and are attached to late. One that leaves again
 * within about 0.1 s may be missed.
 *
 * A thread is "covered" if it has the events, its own or inherited. The channel OP_ROLE_COVERAGE
 * goes wherever they go, and writes the forks, execs and exits of those threads to rings of its
 * own.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "base/parse.h"
#include "sources/live/internal.h"
#include "sources/perf_record.h"

#define MAX_LEVELS 64
/* Longer than it takes for the cgroup's own records of a thread to be read. */
#define REMEMBER_EXITS_NS (2 * NS_PER_SEC)

struct op_covered_thread {
	uint32_t tid;
	uint64_t seen_at; /* the time of its latest record */
	bool exited;      /* as that record says; the exec of a setuid program does too */
};

/* ---- Listing */

typedef bool visit_id(struct op_live *live, uint32_t id);

static bool visit_file(struct op_live *live, int dir, const char *name, visit_id *visit)
{
	AUTO_TEXT struct op_text list = { 0 };
	const int result = op_read_file(dir, name, 64 * MIB, &list);

	/* A threaded cgroup lists no processes. */
	if (result == -EOPNOTSUPP && strcmp(name, "cgroup.threads") != 0)
		return visit_file(live, dir, "cgroup.threads", visit);
	if (result < 0)
		return result == -ENOENT || result == -ENODEV;
	if (*op_text_string(&list))
		for (char *rest = list.data, *item; (item = op_next_item(&rest));)
			if (!visit(live, (uint32_t)strtoul(item, NULL, 10)))
				return false;
	return true;
}

/* Returns false if some ids may have been left out. A cgroup that has gone has none. */
static bool visit_tree(struct op_live *live, int parent, const char *cgroup, const char *file,
                       int levels, visit_id *visit)
{
	AUTO_CLOSE int fd = openat(parent, cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT || errno == ENODEV;
	AUTO_CLOSEDIR DIR *dir = levels ? fdopendir(fd) : NULL;

	if (!dir)
		return false;
	bool whole = visit_file(live, op_take_fd(&fd), file, visit);

	for (const struct dirent *entry; (entry = readdir(dir));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			whole &= visit_tree(live, dirfd(dir), entry->d_name, file, levels - 1,
			                    visit);
	return whole;
}

static void visit_members(struct op_live *live, const char *file, visit_id *visit)
{
	if (!visit_tree(live, live->plan.cgroup, ".", file, MAX_LEVELS, visit))
		live->info.caveats |= OP_CAVEAT_MEMBERS_UNKNOWN;
}

/* Tasks of a pid namespace that the daemon cannot see are listed as 0. */
static bool add_process(struct op_live *live, uint32_t pid)
{
	return pid && op_process_tree_add(&live->processes, pid);
}

void op_live_list_members(struct op_live *live)
{
	visit_members(live, "cgroup.procs", add_process);
}

/* ---- Which threads are covered */

/* From here on, attaching to a thread could count it twice. */
static void lose_track(struct op_live *live)
{
	live->members.lost_track = true;
	live->info.caveats |= OP_CAVEAT_MEMBERS_UNKNOWN;
}

/* Records of different CPUs come in any order. */
void op_live_note_covered(struct op_live *live, uint32_t tid, uint64_t time, bool exited)
{
	struct op_covered_thread *thread = op_map_get(&live->members.covered, tid);

	if (!thread) {
		thread = calloc(1, sizeof(*thread));
		if (!thread || !op_map_put(&live->members.covered, tid, thread)) {
			free(thread);
			lose_track(live);
			return;
		}
	}
	if (time >= thread->seen_at)
		*thread = (struct op_covered_thread){ tid, time, exited };
}

static bool is_covered(const struct op_live *live, uint32_t tid)
{
	const struct op_covered_thread *thread = op_map_get(&live->members.covered, tid);

	return thread && !thread->exited;
}

static void read_coverage_ring(struct op_live *live, uint32_t cpu)
{
	struct op_ring *ring = &live->cpus[cpu].coverage;
	const uint64_t released = ring->tail;
	struct op_record record;

	if (!op_ring_begin(ring))
		return;
	for (struct op_cursor bytes; (bytes = op_ring_peek(ring, live->scratch)).left;
	     ring->tail += bytes.left)
		if (op_record_parse(&live->channels[OP_COVERAGE_CHANNEL].attr, bytes, cpu,
		                    &record) &&
		    record.kind == OP_RECORD_SIDEBAND)
			op_live_note_covered(live, record.sideband.tid, record.time,
			                     record.sideband.kind == OP_SIDEBAND_EXIT);
	op_ring_end(ring);
	/* The kernel tells of a loss only with the next record, so a full ring counts as one. */
	op_ring_begin(ring);
	if (ring->head - released > ring->size - KIB)
		lose_track(live);
}

void op_live_read_coverage(struct op_live *live)
{
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		read_coverage_ring(live, cpu);
}

static void forget_exited(struct op_live_members *members)
{
	const uint64_t now = op_now();
	OP_VECTOR(uint32_t) tids = { 0 };
	const struct op_covered_thread *thread;

	for (size_t at = 0; (thread = op_map_next(&members->covered, &at));)
		if (thread->exited &&
		    thread->seen_at + REMEMBER_EXITS_NS < MIN(now, members->read_to) &&
		    !OP_VECTOR_PUSH(&tids, thread->tid))
			break;
	for (size_t i = 0; i < tids.count; i++)
		free(op_map_remove(&members->covered, tids.items[i]));
	free(tids.items);
}

/* ---- Attaching to those that enter */

static int attach_entrant(struct op_live *live, uint32_t tid)
{
	const uint64_t began = op_now();
	const int result = op_live_attach_late(live, tid);

	if (result != -ESRCH)
		op_live_note_covered(live, tid, began, false);
	return result;
}

static void admit(struct op_live *live, struct op_sighting sighting)
{
	if (live->members.lost_track || is_covered(live, sighting.tid))
		return;
	const bool was_covered = op_map_get(&live->members.covered, sighting.tid);
	const int result =
		live->stopped || sighting.exited ? -ESRCH : attach_entrant(live, sighting.tid);

	if (result == 0 || !was_covered)
		live->info.caveats |= OP_CAVEAT_MEMBERS_ENTERED;
	if (result < 0 && result != -ESRCH)
		live->info.caveats |= OP_CAVEAT_MEMBERS_UNKNOWN;
}

/* A new thread is listed before its FORK record is written, but does not run until then. */
static bool is_newborn(uint32_t tid)
{
	char path[32];
	char times[80];

	snprintf(path, sizeof(path), "/proc/%u/schedstat", tid);
	return op_read_line(AT_FDCWD, path, times, sizeof(times)) == 0 &&
	       strcmp(times, "0 0 0") == 0;
}

/* It is judged once the coverage rings have been read again. */
static bool add_sighting(struct op_live *live, uint32_t tid, bool exited)
{
	return tid && OP_VECTOR_PUSH(&live->members.sightings, (struct op_sighting){ tid, exited });
}

static bool add_listed(struct op_live *live, uint32_t tid)
{
	return is_covered(live, tid) || is_newborn(tid) || add_sighting(live, tid, false);
}

void op_live_note_member(struct op_live *live, const struct op_sideband *sideband)
{
	bool noted = true;

	live->members.read_to = sideband->time;
	if (sideband->kind == OP_SIDEBAND_FORK)
		noted = add_sighting(live, sideband->parent.tid, false);
	else if (sideband->kind == OP_SIDEBAND_EXEC || sideband->kind == OP_SIDEBAND_EXIT)
		noted = add_sighting(live, sideband->tid, sideband->kind == OP_SIDEBAND_EXIT);
	if (!noted || sideband->kind == OP_SIDEBAND_LOST)
		live->info.caveats |= OP_CAVEAT_MEMBERS_UNKNOWN;
}

void op_live_look_for_entrants(struct op_live *live)
{
	forget_exited(&live->members);
	visit_members(live, "cgroup.threads", add_listed);
}

void op_live_admit_entrants(struct op_live *live)
{
	struct op_live_members *members = &live->members;

	op_live_read_coverage(live);
	for (size_t i = 0; i < members->sightings.count; i++)
		admit(live, members->sightings.items[i]);
	members->sightings.count = 0;
}

void op_live_free_members(struct op_live *live)
{
	void *thread;

	for (size_t at = 0; (thread = op_map_next(&live->members.covered, &at));)
		free(thread);
	op_map_free(&live->members.covered);
	free(live->members.sightings.items);
}
