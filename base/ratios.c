#include "base/ratios.h"

#include <linux/perf_event.h>
#include <strings.h>

#include "base/spelling.h"

#define HARDWARE(name, config)                                                                     \
	{                                                                                          \
		name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config                                   \
	}
#define CACHE(name, cache, result)                                                                 \
	{                                                                                          \
		name, PERF_TYPE_HW_CACHE,                                                          \
			PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16    \
	}
#define CYCLES HARDWARE("cycles", CPU_CYCLES)

static const struct op_ratio ratios[] = {
	{ HARDWARE("instructions", INSTRUCTIONS), CYCLES, 1, " instructions per cycle", "IPC" },
	{ HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND), CYCLES, 100,
	  "% of cycles idle in the front end", "frontend-idle%" },
	{ HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND), CYCLES, 100,
	  "% of cycles idle in the back end", "backend-idle%" },
	{ HARDWARE("branch-misses", BRANCH_MISSES), HARDWARE("branches", BRANCH_INSTRUCTIONS), 100,
	  "% of branches", "branch-miss%" },
	{ HARDWARE("cache-misses", CACHE_MISSES), HARDWARE("cache-references", CACHE_REFERENCES),
	  100, "% of cache references", "cache-miss%" },
	{ CACHE("L1-dcache-load-misses", L1D, MISS), CACHE("L1-dcache-loads", L1D, ACCESS), 100,
	  "% of L1 data loads", "L1-miss%" },
	{ CACHE("LLC-load-misses", LL, MISS), CACHE("LLC-loads", LL, ACCESS), 100,
	  "% of last-level loads", "LLC-miss%" },
	{ CACHE("dTLB-load-misses", DTLB, MISS), CACHE("dTLB-loads", DTLB, ACCESS), 100,
	  "% of data TLB loads", "dTLB-miss%" },
};

/* Whether `spelling` is `name`: alone, with modifiers, or as PMU/name/. */
static bool is_spelled(const char *spelling, const char *name)
{
	const char *slash = strchr(spelling, '/');
	const char *start = slash ? slash + 1 : spelling;
	const size_t length = strlen(name);

	return strncasecmp(start, name, length) == 0 &&
	       (slash ? start[length] == '/' : !start[length] || start[length] == ':');
}

static bool is_event(struct op_event_id event, struct op_event_id generic)
{
	const char *alias = op_event_alias(generic.name);

	/* The upper half of a generic config names the kind of core. */
	return is_spelled(event.name, generic.name) || (alias && is_spelled(event.name, alias)) ||
	       (event.type == generic.type && (uint32_t)event.config == generic.config);
}

bool op_event_is_cycles(struct op_event_id event)
{
	return is_event(event, (struct op_event_id)CYCLES);
}

const struct op_ratio *op_ratio_between(struct op_event_id part, struct op_event_id whole)
{
	for (const struct op_ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++)
		if (is_event(part, ratio->part) && is_event(whole, ratio->whole))
			return ratio;
	return NULL;
}
