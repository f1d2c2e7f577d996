/* What to measure and where: the options that run, stat and push have in common. */
#pragma once

#include <getopt.h>

#include "base/sample.h"
#include "base/settings_file.h"

enum {
	OPFS_SETTINGS_MAX = 64,
};

struct opfs_event_options {
	const char *filter;
	const char *group_modifiers; /* what follows the braces around it */
	uint32_t leader;
	bool is_member;
};

/* The strings belong to argv. NULL means that the option was not given. */
struct opfs_options {
	const char *mount;
	const char *events[OP_NUMBERED_COUNTERS];
	uint32_t event_count;
	struct opfs_event_options of_events[OP_NUMBERED_COUNTERS];
	uint32_t last_list; /* the first event of the last -e */
	bool has_groups;
	const char *branches;
	const char *count;
	const char *frequency;
	const char *depth;
	const char *unwinder;
	const char *stack_bytes;
	const char *pids;
	const char *children;
	const char *cgroup;
	const char *cpus;
	const char *duration;
	bool everything;
	struct op_setting settings[OPFS_SETTINGS_MAX];
	uint32_t setting_count;
};

enum {
	OPFS_OPTION_MOUNT = 256,
	OPFS_OPTION_DEPTH,
	OPFS_OPTION_CALL_GRAPH,
	OPFS_OPTION_CHILDREN,
	OPFS_OPTION_FILTER,
	OPFS_OPTION_SET,
	OPFS_OPTION_OWN, /* the first that a command may define */
};

#define OPFS_SHORT_OPTIONS "abc:C:d:e:F:gG:j:p:"

/* clang-format off */
#define OPFS_LONG_OPTIONS                                                                          \
	{ "all-cpus", no_argument, NULL, 'a' },                                                    \
	{ "branch-any", no_argument, NULL, 'b' },                                                   \
	{ "branch-filter", required_argument, NULL, 'j' },                                          \
	{ "call-graph", required_argument, NULL, OPFS_OPTION_CALL_GRAPH },                         \
	{ "cgroup", required_argument, NULL, 'G' },                                                \
	{ "children", required_argument, NULL, OPFS_OPTION_CHILDREN },                             \
	{ "count", required_argument, NULL, 'c' },                                                 \
	{ "cpu", required_argument, NULL, 'C' },                                                   \
	{ "depth", required_argument, NULL, OPFS_OPTION_DEPTH },                                   \
	{ "duration", required_argument, NULL, 'd' },                                              \
	{ "event", required_argument, NULL, 'e' },                                                 \
	{ "filter", required_argument, NULL, OPFS_OPTION_FILTER },                                  \
	{ "freq", required_argument, NULL, 'F' },                                                  \
	{ "mount", required_argument, NULL, OPFS_OPTION_MOUNT },                                   \
	{ "pid", required_argument, NULL, 'p' },                                                   \
	{ "set", required_argument, NULL, OPFS_OPTION_SET }
/* clang-format on */

#define OPFS_DEFAULT_DEPTH "256"

#define OPFS_TARGET_HELP                                                                           \
	"  -p, --pid PIDS          these processes, with their threads and children\n"             \
	"      --children WHICH    all, new (started during the run) or none\n"                    \
	"  -G, --cgroup PATH       this cgroup, with those below it\n"                             \
	"  -a, --all-cpus          the whole machine\n"                                            \
	"  -C, --cpu LIST          only on these CPUs, such as 0-3,8\n"                            \
	"  -d, --duration SECONDS  stop after this long\n"                                         \
	"  -e, --event EVENTS      up to 8, by commas or repeated; NAME:u is user mode only\n"     \
	"                          '{a,b}' is a group; '{a,b}:S' reads b at the samples of a\n"    \
	"      --filter FILTER     for the tracepoints of the last -e, such as 'count > 4096'\n"   \
	"      --set PATH=VALUE    write any other setting\n"                                      \
	"      --mount DIR         use this mount or instance, not a private mount\n"

#define OPFS_SAMPLING_HELP(rate)                                                                   \
	"  -F, --freq HZ           samples a second (" rate ")\n"                                  \
	"  -c, --count N           or one sample every N events\n"                                 \
	"      --depth N           callers to keep (" OPFS_DEFAULT_DEPTH "); 0 keeps none\n"       \
	"  -g                      keep stacks, as is done anyway\n"                               \
	"  -b, --branch-any        keep the CPU's branch stack\n"                                  \
	"  -j, --branch-filter KINDS  or only such branches: call, return, cond, u, ...\n"         \
	"      --call-graph MODE   auto, fp, or dwarf[,BYTES]\n"

/* Ignores any other option. May modify `value`. */
int opfs_options_take(struct opfs_options *options, int option, char *value, struct op_error *err);

/* Refuses options that contradict each other. */
int opfs_options_check(const struct opfs_options *options, struct op_error *err);

static inline bool opfs_options_has_target(const struct opfs_options *options)
{
	return options->everything || options->pids || options->cgroup;
}

/* Sets up a new instance, without a sample buffer; `enable` is left to the caller. */
int opfs_options_apply(const struct opfs_options *options, int dir, struct op_error *err);

/* Returns a bit for each counter that has a profile, or -errno. */
int opfs_options_sampling(const struct opfs_options *options, int dir, struct op_error *err);

/* event_list.c. The first modifies the list. */
int opfs_events_add(struct opfs_options *options, char *list, struct op_error *err);
int opfs_events_filter(struct opfs_options *options, const char *filter, struct op_error *err);
/* Sets up one counter. Without an event or a count, the file keeps its default. */
int opfs_events_apply(const struct opfs_options *options, uint32_t counter, const char *count,
                      int dir, struct op_error *err);
/* Groups the two events of each ratio, unless the user has made groups. */
int opfs_events_group_ratios(const struct opfs_options *options, int dir, struct op_error *err);
