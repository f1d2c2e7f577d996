/* perf's names for the kernel's own events, and the search for the one that was meant. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/spelling.h"
#include "pmu/event.h"

#define HARDWARE(event) OP_EVENT_HARDWARE, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(class, event) OP_EVENT_##class, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event

static const struct op_perf_name names[] = {
	{ "cpu-clock", "CPU time, by a timer on each CPU", SOFTWARE(CLOCK, CPU_CLOCK) },
	{ "task-clock", "CPU time, by a timer on each task", SOFTWARE(CLOCK, TASK_CLOCK) },
	{ "off-cpu", "Time spent blocked or waiting for a CPU",
	  SOFTWARE(OFF_CPU, CONTEXT_SWITCHES) },
	{ "wall", "Elapsed time of each thread: running, runnable or blocked",
	  SOFTWARE(CLOCK, CPU_CLOCK) },
	{ "page-faults", "Page faults", SOFTWARE(SOFTWARE, PAGE_FAULTS) },
	{ "minor-faults", "Page faults served from memory", SOFTWARE(SOFTWARE, PAGE_FAULTS_MIN) },
	{ "major-faults", "Page faults that waited for storage",
	  SOFTWARE(SOFTWARE, PAGE_FAULTS_MAJ) },
	{ "context-switches", "Switches from one task to another",
	  SOFTWARE(SOFTWARE, CONTEXT_SWITCHES) },
	{ "cpu-migrations", "Moves of a task to another CPU", SOFTWARE(SOFTWARE, CPU_MIGRATIONS) },
	{ "cgroup-switches", "Switches to a task of another cgroup",
	  SOFTWARE(SOFTWARE, CGROUP_SWITCHES) },
	{ "alignment-faults", "Unaligned accesses that the kernel fixed up",
	  SOFTWARE(SOFTWARE, ALIGNMENT_FAULTS) },
	{ "emulation-faults", "Instructions that the kernel emulated",
	  SOFTWARE(SOFTWARE, EMULATION_FAULTS) },
	{ "cycles", "Core clock cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", "Instructions retired", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", "Cache accesses, usually at the last level",
	  HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", "Cache misses, usually at the last level", HARDWARE(CACHE_MISSES) },
	{ "branches", "Branches retired", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", "Mispredicted branches", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", "Bus clock cycles", HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", "Cycles at the nominal frequency", HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", "Cycles in which nothing was issued",
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "Cycles in which nothing was executed",
	  HARDWARE(STALLED_CYCLES_BACKEND) },
};

/* In the order of perf_hw_cache_id. */
static const struct {
	const char *name;
	const char *description;
} caches[] = {
	{ "L1-dcache", "Level 1 data cache" },
	{ "L1-icache", "Level 1 instruction cache" },
	{ "LLC", "Last-level cache" },
	{ "dTLB", "Data TLB" },
	{ "iTLB", "Instruction TLB" },
	{ "branch", "Branch predictor" },
	{ "node", "Local memory" },
};

/* By operation, then result. */
static const char *const cache_events[] = {
	"loads", "load-misses", "stores", "store-misses", "prefetches", "prefetch-misses",
};

bool op_perf_name_at(size_t index, struct op_perf_name *name)
{
	if (index < ARRAY_SIZE(names)) {
		*name = names[index];
		name->alias = op_event_alias(name->name);
		return true;
	}
	const size_t cache = (index - ARRAY_SIZE(names)) / ARRAY_SIZE(cache_events);
	const size_t event = (index - ARRAY_SIZE(names)) % ARRAY_SIZE(cache_events);

	if (cache >= ARRAY_SIZE(caches))
		return false;
	*name = (struct op_perf_name){
		.description = caches[cache].description,
		.class = OP_EVENT_HARDWARE,
		.type = PERF_TYPE_HW_CACHE,
		.config = cache | event / 2 << 8 | event % 2 << 16,
	};
	snprintf(name->name, sizeof(name->name), "%s-%s", caches[cache].name, cache_events[event]);
	return true;
}

bool op_perf_name_find(const char *spelling, struct op_perf_name *name)
{
	for (size_t i = 0; op_perf_name_at(i, name); i++)
		if (strcasecmp(spelling, name->name) == 0 ||
		    (name->alias && strcasecmp(spelling, name->alias) == 0))
			return true;
	return false;
}

const char *op_generic_file(uint64_t config)
{
	const bool by_alias =
		config == PERF_COUNT_HW_CPU_CYCLES || config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i].type == PERF_TYPE_HARDWARE && names[i].config == config)
			return by_alias ? op_event_alias(names[i].name) : names[i].name;
	return "";
}

static bool same_letter(char a, char b)
{
	return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* Returns the edit distance, up to `limit`; a transposition counts as one. `b` fits a line. */
static size_t edit_distance(const char *a, const char *b, size_t limit)
{
	size_t rows[3][OP_DEVICE_LINE_MAX];
	const size_t length = strlen(b);
	size_t i;

	for (size_t j = 0; j <= length; j++)
		rows[0][j] = j;
	for (i = 0; a[i]; i++) {
		const size_t *older = rows[(i + 2) % 3];
		const size_t *old = rows[i % 3];
		size_t *row = rows[(i + 1) % 3];
		size_t min = row[0] = i + 1;

		for (size_t j = 0; j < length; j++) {
			size_t best = MIN(old[j + 1], row[j]) + 1;

			best = MIN(best, old[j] + !same_letter(a[i], b[j]));
			if (i && j && same_letter(a[i], b[j - 1]) && same_letter(a[i - 1], b[j]))
				best = MIN(best, older[j - 1] + 1);
			row[j + 1] = best;
			min = MIN(min, best);
		}
		if (min >= limit)
			return limit;
	}
	return rows[i % 3][length];
}

int op_nearest_offer(void *nearest, const char *candidate)
{
	struct op_nearest *so_far = nearest;
	const size_t wanted = strlen(so_far->wanted);
	const size_t length = strlen(candidate);
	const size_t limit = so_far->best[0] ? so_far->distance : MIN(wanted / 4, 3) + 2;

	if (length >= sizeof(so_far->best) || MAX(length, wanted) - MIN(length, wanted) >= limit)
		return 0;
	const size_t distance = edit_distance(so_far->wanted, candidate, limit);

	if (distance < limit) {
		so_far->distance = distance;
		memcpy(so_far->best, candidate, length + 1);
	}
	return 0;
}

int op_nearest_fail(const struct op_nearest *nearest, const char *kind, const char *advice,
                    struct op_error *err)
{
	if (nearest->best[0])
		return op_fail(err, EINVAL, "unknown %s '%.100s'; did you mean '%s'?", kind,
		               nearest->wanted, nearest->best);
	return op_fail(err, EINVAL, "unknown %s '%.100s'; %s", kind, nearest->wanted, advice);
}
