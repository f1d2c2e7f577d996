/* Every file, declared once. */
#include "fs/fs.h"
#include "fs/kinds.h"
#include "fs/narrowed_dirs.h"

#define MAX_SAMPLES (UINT64_C(1) << 30)
#define MAX_BYTES (UINT64_C(1) << 40)

static const char *const backtrace_modes[] = { "auto", "fp", "dwarf", NULL };
static const char *const buffer_formats[] = { "text", "oprofile", "perf", "text+perf", NULL };
static const char *const children[] = { "all", "new", "none", NULL };
static const char *const event_limits[] = { "software", "hardware", NULL };
static const char *const runtime_frames[] = { "auto", "all", "off", NULL };

static bool is_top(const struct op_node *node)
{
	return node->instance_dir == node->fs->top;
}

bool op_has_mmcr(const struct op_node *node)
{
	return op_pmu_features(node->fs->machine->pmu) & OP_PMU_MMCR;
}

bool op_has_ibs(const struct op_node *node)
{
	return op_pmu_features(node->fs->machine->pmu) &
	       (node->index == OP_COUNTER_IBS_OP ? OP_PMU_IBS_OP : OP_PMU_IBS_FETCH);
}

/* clang-format off */

static const struct op_file_row root[] = {
	{ "", "", &op_kind_traverse_only, .dir = OP_DIR_INSTANCE },
};

static const struct op_file_row instance[] = {
	{ OP_DIRECTORY("N", "Counters 0 to 7", OP_DIR_COUNTER), .dynamic_dir = &op_dynamic_dir_counters },
	{ OP_ACTION("enable", "1 starts a run and discards the last one's data; 0 returns once every sample is readable",
	            op_act_enable, op_format_enable) },
	{ OP_SETTING_FILE("duration", "Seconds after which a run stops itself; 0: never",
	               OP_SETTING(seconds, duration_ns)) },
	{ OP_ACTION("dump", "1 returns once all earlier samples are readable", op_act_dump, op_format_zero) },
	{ OP_ACTION("rotate", "1 moves each profile to `previous/` and starts an empty one",
	            op_act_rotate, op_format_zero) },
	{ OP_ACTION("reset", "1 stops the run and makes this instance as new", op_act_reset, op_format_zero),
	  .prepares_run = true },
	{ OP_SETTING_FILE("pids", "Processes, with their threads and `children`; the run ends when all have gone",
	               OP_SETTING(pids, pids)) },
	{ OP_SETTING_FILE("children", "Which descendants of `pids` count; `new`: those started during the run",
	               OP_SETTING(keyword, children), .words = children) },
	{ OP_SETTING_FILE("cgroup", "A cgroup, with those below it", OP_SETTING(cgroup, cgroup)) },
	{ OP_SETTING_FILE("cpus", "A list of CPUs, such as `0-3,8`", OP_SETTING(cpus, cpus)) },
	{ OP_SETTING_FILE("start_on_exec", "1: nothing counts until a process in `pids` calls exec",
	               OP_SETTING(switch, start_on_exec)) },
	{ OP_SETTING_FILE("enable_kernel", "0 leaves kernel mode out of every counter",
	               OP_SYSTEM(switch, enable_kernel)) },
	{ OP_SETTING_FILE("enable_user", "0 leaves user mode out of every counter", OP_SYSTEM(switch, enable_user)) },
	{ OP_SETTING_FILE("backtrace_depth", "Callers kept per sample",
	               OP_SYSTEM(number, backtrace_depth), .max = OP_MAX_DEPTH, .in_replay = true) },
	{ OP_SETTING_FILE("backtrace_mode", "Unwind by tables and frame pointers together, or by one of them",
	               OP_SYSTEM(keyword, backtrace_mode), .words = backtrace_modes, .in_replay = true) },
	{ OP_SETTING_FILE("backtrace_bytes", "Bytes of user stack copied per sample; `auto`: as many as its stack needs",
	               OP_SYSTEM(bytes_or_auto, backtrace_bytes), .min = 256, .max = 60 * KIB) },
	{ OP_SETTING_FILE("backtrace_spinlocks", "1 charges a sample in a kernel lock function to its caller",
	               OP_SYSTEM(switch, backtrace_spinlocks), .in_replay = true) },
	{ OP_SETTING_FILE("inline_frames", "1 shows inlined functions as frames in reports",
	               OP_SYSTEM(switch, inline_frames), .in_replay = true) },
	{ OP_SETTING_FILE("runtime_frames", "Whether a language's functions replace its interpreter's frames, join them, or are left out",
	               OP_SETTING(keyword, runtime_frames), .words = runtime_frames) },
	{ "buffer", "The samples, in time order; reading drains it", &op_kind_buffer },
	{ OP_GENERATED("snapshot", "What `buffer` holds now; drains nothing and never blocks", op_render_snapshot) },
	{ OP_SETTING_FILE("buffer_size", "Samples that `buffer` holds; 0 keeps profiles only",
	               OP_SETTING(number, buffer_size), .max = MAX_SAMPLES,
	               .unit_bytes = sizeof(struct op_buffered_sample), .in_replay = true) },
	{ OP_SETTING_FILE("cpu_buffer_size", "Samples that each CPU's ring holds, rounded up to a power of two pages",
	               OP_SETTING(number_or_auto, cpu_buffer_size), .min = 1, .max = 1 << 24,
	               .unit_bytes = 32, .in_replay = true) },
	{ OP_SETTING_FILE("buffer_watershed", "Room left at which a reader is woken at once; `auto`: a quarter",
	               OP_SETTING(number_or_auto, buffer_watershed), .max = MAX_SAMPLES, .in_replay = true) },
	{ OP_SETTING_FILE("buffer_overwrite", "When `buffer` is full, 0 drops the newest sample and 1 the oldest",
	               OP_SETTING(switch, buffer_overwrite), .in_replay = true) },
	{ OP_SETTING_FILE("buffer_format", "The format of `buffer` and `snapshot`",
	               OP_SETTING(keyword, buffer_format), .words = buffer_formats, .in_replay = true) },
	{ OP_SETTING_FILE("profile_memory", "Bytes of distinct stacks between rotations; the excess reads `[over limit]`",
	               OP_SETTING(bytes_or_auto, profile_memory), .min = 4 * KIB, .max = MAX_BYTES,
	               .unit_bytes = 1, .in_replay = true) },
	{ OP_LINK("profile", "The first sampling counter's `profile/`", op_format_first_sampler) },
	{ OP_LINK("previous", "The first sampling counter's `previous/`", op_format_first_sampler) },
	{ OP_REPORT("summary", "Counts, rates and warnings, for a person", OP_REPORT_SUMMARY) },
	{ OP_REPORT("metrics", "The same for Prometheus", OP_REPORT_METRICS) },
	{ OP_VALUE("error", "Why each refused value was, a line for each file", op_format_error) },
	{ OP_GENERATED("stacks", "What every thread of the targets is doing now; needs no run", op_render_stacks) },
	{ OP_GENERATED("events", "The events that work here: name, tab, description", op_render_events) },
	{ OP_VALUE("cpu_type", "The CPU's model, as OProfile names it", op_format_cpu_type) },
	{ OP_VALUE("pointer_size", "Bytes in a word of the `oprofile` format", op_format_pointer_size) },
	{ OP_VALUE("README", "A guide of one screen", op_format_help) },
	{ OP_DIRECTORY("stats", "What became of every sample", OP_DIR_STATS) },
	{ OP_DIRECTORY("cookies", "The files that the `oprofile` format refers to", OP_DIR_COOKIES) },
	{ OP_SETTING_FILE("mmcr0", "POWER only: the freeze bits", OP_SYSTEM(mmcr, mmcr0), .max = UINT64_MAX),
	  .exists = op_has_mmcr },
	{ OP_SETTING_FILE("mmcr1", "POWER only: the events of all counters", OP_SYSTEM(mmcr, mmcr1), .max = UINT64_MAX),
	  .exists = op_has_mmcr },
	{ OP_SETTING_FILE("mmcra", "POWER only: sampling and thresholds", OP_SYSTEM(mmcr, mmcra), .max = UINT64_MAX),
	  .exists = op_has_mmcr },
	{ OP_DIRECTORY("ibs_fetch", "AMD only: sampling of fetches, as counter 8", OP_DIR_IBS_FETCH),
	  .counter = OP_COUNTER_IBS_FETCH, .exists = op_has_ibs },
	{ OP_DIRECTORY("ibs_op", "AMD only: sampling of operations, as counter 9", OP_DIR_IBS_OP),
	  .counter = OP_COUNTER_IBS_OP, .exists = op_has_ibs },
	{ "instances", "Top only: `mkdir` here makes another profiler", &op_kind_traverse_only,
	  .dir = OP_DIR_INSTANCES, .exists = is_top },
	{ OP_DIRECTORY("limits", "Top only: what each instance may do", OP_DIR_ALL_LIMITS), .exists = is_top },
};

#define COUNTER_RESULTS \
	{ OP_GENERATED("valid", "1 if these settings can run here", op_render_valid), .is_quick = true }, \
	{ OP_GENERATED("attr", "What would be programmed, as `key=value` lines; `problem=` explains a `valid` of 0", \
	               op_render_attr), .is_quick = true }, \
	{ OP_GENERATED("value", "Events counted in this or the last run, scaled if multiplexed; or `not counted`", \
	               op_render_value), .is_quick = true }, \
	{ OP_DIRECTORY("profile", "The run so far, or since the last `rotate`", OP_DIR_PROFILE) }, \
	{ OP_DIRECTORY("previous", "The same files, for the interval that the last `rotate` ended", OP_DIR_PREVIOUS) }

static const struct op_file_row counter[] = {
	{ OP_SETTING_FILE("enabled", "1 takes part in the next run", OP_COUNTER_SETTING(switch, enabled), .in_replay = true) },
	{ OP_SETTING_FILE("event", "A name, such as one from `events`, or a number", OP_COUNTER_SETTING(event, event)) },
	{ OP_SETTING_FILE("count", "A sample every N events; `Nhz` for N a second; 0 counts without sampling",
	               OP_COUNTER_SETTING(count, count)) },
	{ OP_SETTING_FILE("unit_mask", "The unit mask of a numbered event", OP_COUNTER_SETTING(register, unit_mask), .max = UINT64_MAX) },
	{ OP_SETTING_FILE("extra", "Edge, inv and cmask, at bits 18, 23 and 24 to 31",
	               OP_COUNTER_SETTING(register, extra), .max = UINT64_MAX) },
	{ OP_SETTING_FILE("config1", "The event's second register, such as the load-latency threshold",
	               OP_COUNTER_SETTING(number, config1), .max = UINT64_MAX) },
	{ OP_SETTING_FILE("kernel", "1 counts in kernel mode; starts at 0 where that is not permitted",
	               OP_COUNTER_SETTING(switch, kernel)) },
	{ OP_SETTING_FILE("user", "1 counts in user mode", OP_COUNTER_SETTING(switch, user)) },
	{ OP_SETTING_FILE("precise", "0 to 3 or `max`; above 0, samples have the data address where there is one",
	               OP_COUNTER_SETTING(precise, precise), .max = 3) },
	{ OP_SETTING_FILE("leader", "The counter whose group this one joins; with `count` 0 it is read at that one's samples",
	               OP_COUNTER_SETTING(leader, leader)) },
	{ OP_SETTING_FILE("branches", "Keeps a branch stack: `any`, `call`, `return`, `cond`, and the rest of perf's `-j`",
	               OP_COUNTER_SETTING(branches, branches)) },
	{ OP_SETTING_FILE("filter", "A tracepoint's filter, in the kernel's syntax; an empty line removes it",
	               OP_COUNTER_SETTING(filter, filter)) },
	COUNTER_RESULTS,
};

#define IBS_SETTINGS \
	{ OP_SETTING_FILE("enable", "1 takes part in the next run", OP_IBS(switch, enable)) }, \
	{ OP_SETTING_FILE("max_count", "A sample every so many; a multiple of 16", OP_IBS(number, max_count), .max = INT64_MAX) }

static const struct op_file_row ibs_fetch[] = {
	IBS_SETTINGS,
	{ OP_SETTING_FILE("rand_enable", "1 varies the count's low bits", OP_IBS(switch, rand_enable)) },
	COUNTER_RESULTS,
};

static const struct op_file_row ibs_op[] = {
	IBS_SETTINGS,
	{ OP_SETTING_FILE("dispatched_ops", "1 counts operations, 0 cycles", OP_IBS(switch, dispatched_ops)) },
	{ OP_SETTING_FILE("branch_target", "1 adds a branch's target", OP_IBS(switch, branch_target)) },
	COUNTER_RESULTS,
};

static const struct op_file_row profile[] = {
	{ OP_REPORT("top", "Functions by their own share", OP_REPORT_TOP) },
	{ OP_REPORT("processes", "The same by process", OP_REPORT_PROCESSES) },
	{ OP_REPORT("threads", "The same by thread", OP_REPORT_THREADS) },
	{ OP_REPORT("images", "The same by file", OP_REPORT_IMAGES) },
	{ OP_REPORT("cgroups", "The same by cgroup", OP_REPORT_CGROUPS) },
	{ OP_REPORT("lines", "The same by source line", OP_REPORT_LINES) },
	{ OP_REPORT("tree", "What each function calls, from the roots down", OP_REPORT_TREE) },
	{ OP_REPORT("callers", "Who calls each function, from the leaves up", OP_REPORT_CALLERS) },
	{ OP_REPORT("source", "The hottest functions' source, with each line's share", OP_REPORT_SOURCE) },
	{ OP_REPORT("timeline", "Load and the top function, for each slice of time", OP_REPORT_TIMELINE) },
	{ OP_REPORT("diff", "Functions by their change since `previous/`", OP_REPORT_DIFF) },
	{ OP_REPORT("diff.svg", "A flame graph coloured by that change", OP_REPORT_DIFF_FLAMEGRAPH) },
	{ OP_REPORT("memory", "Data addresses by variable or mapping, level and latency", OP_REPORT_MEMORY) },
	{ OP_REPORT("branches", "Taken branches by source and target, with the share mispredicted", OP_REPORT_BRANCHES) },
	{ OP_DIRECTORY("fields", "Tracepoints only: for each field, its values by share and where they came from", OP_DIR_FIELDS),
	  .exists = op_has_fields },
	{ OP_REPORT("folded", "A line for each stack", OP_REPORT_FOLDED) },
	{ OP_REPORT("flamegraph.svg", "A flame graph, with zoom and search", OP_REPORT_FLAMEGRAPH) },
	{ OP_REPORT("report.html", "All of it in one page that loads nothing else", OP_REPORT_PAGE) },
	{ OP_REPORT("pprof", "The saved profile: gzipped `profile.proto`", OP_REPORT_PPROF) },
	{ OP_DIRECTORY("KEY=VALUE", "The same files for a part of the samples; never listed", OP_DIR_PROFILE),
	  .dynamic_dir = &op_dynamic_dir_narrowed },
};

static const struct op_file_row fields[] = {
	{ OP_REPORT("NAME", "The values of this field", OP_REPORT_FIELD), .dynamic_dir = &op_dynamic_dir_fields },
};

static const struct op_file_row stats[] = {
	{ OP_DIRECTORY("cpuN", "One for each possible CPU", OP_DIR_CPU_STATS), .dynamic_dir = &op_dynamic_dir_cpus },
	{ OP_STAT("sample_delivered", "Samples read from `buffer`", buffer.delivered) },
	{ OP_STAT("sample_buffered", "Samples waiting in `buffer`", buffer.buffered) },
	{ OP_STAT("event_lost_overflow", "Samples that `buffer` had no room for; profiles have them", buffer.lost) },
	{ OP_GENERATED("throttled", "Times that the kernel paused an event for sampling too often",
	               op_render_throttled), .is_quick = true },
	{ OP_STAT("sample_lost_no_mapping", "User samples in no known mapping; kept, except in the `oprofile` format",
	          unmapped.no_mapping) },
	{ OP_STAT("sample_lost_no_mm", "The same, in a task with no known program", unmapped.no_memory) },
	{ OP_STAT("bt_lost_no_mapping", "Those of both that were to have a stack", unmapped.with_stack) },
};

static const struct op_file_row cpu_stats[] = {
	{ OP_CPU_STAT("sample_received", "Samples taken, lost ones too", received) },
	{ OP_CPU_STAT("sample_lost_overflow", "Samples that the CPU's ring had no room for, or that the kernel dropped", lost) },
	{ OP_CPU_STAT("backtrace_aborted", "Stacks marked `[cut]`", cut) },
	{ OP_CPU_STAT("sample_invalid_eip", "Samples whose address is all ones", invalid_pc) },
};

static const struct op_file_row cookies[] = {
	{ OP_LINK("HEX", "The file that this cookie stands for", op_format_cookie), .dynamic_dir = &op_dynamic_dir_cookies },
};

static const struct op_file_row instances[] = {
	{ OP_DIRECTORY("NAME", "A profiler with all the files of the top", OP_DIR_INSTANCE),
	  .dynamic_dir = &op_dynamic_dir_instances },
};

static const struct op_file_row all_limits[] = {
	{ OP_DIRECTORY("NAME", "The limits of `instances/NAME`", OP_DIR_LIMITS), .dynamic_dir = &op_dynamic_dir_instances },
};

static const struct op_file_row limits[] = {
	{ OP_SETTING_FILE("cgroup", "Once set, the instance sees this cgroup only, and the other limits hold",
	               OP_LIMIT(confinement, cgroup)) },
	{ OP_SETTING_FILE("kernel", "1 shows the names of kernel functions; 0 shows one `[kernel]` frame",
	               OP_LIMIT(switch, kernel)) },
	{ OP_SETTING_FILE("events", "Clocks, software events and `off-cpu`; `hardware` adds the CPU's counters",
	               OP_LIMIT(keyword, events), .words = event_limits) },
	{ OP_SETTING_FILE("max_rate", "Samples a second on each CPU, of all counters together",
	               OP_LIMIT(number, max_rate), .min = 1, .max = NS_PER_SEC) },
	{ OP_SETTING_FILE("max_memory", "Bytes of buffers, rings, profiles and open files",
	               OP_LIMIT(bytes, max_memory), .min = MIB, .max = MAX_BYTES) },
	{ OP_SETTING_FILE("max_symbol_memory", "Bytes of symbol tables, unwind tables and perf maps",
	               OP_LIMIT(bytes, max_symbol_memory), .min = MIB, .max = MAX_BYTES) },
	{ OP_SETTING_FILE("owner", "`UID:GID` of the instance's files, as `chown` sets it", OP_LIMIT(owner, owner)) },
};

const struct op_personality op_standard_personality = {
	.standard = &op_standard_personality,
	.dirs = {
		[OP_DIR_ROOT] = OP_TABLE(root),
		[OP_DIR_INSTANCE] = OP_TABLE(instance),
		[OP_DIR_COUNTER] = OP_TABLE(counter),
		[OP_DIR_IBS_FETCH] = OP_TABLE(ibs_fetch),
		[OP_DIR_IBS_OP] = OP_TABLE(ibs_op),
		[OP_DIR_PROFILE] = OP_TABLE(profile),
		[OP_DIR_PREVIOUS] = OP_TABLE(profile),
		[OP_DIR_STATS] = OP_TABLE(stats),
		[OP_DIR_CPU_STATS] = OP_TABLE(cpu_stats),
		[OP_DIR_COOKIES] = OP_TABLE(cookies),
		[OP_DIR_INSTANCES] = OP_TABLE(instances),
		[OP_DIR_ALL_LIMITS] = OP_TABLE(all_limits),
		[OP_DIR_LIMITS] = OP_TABLE(limits),
		[OP_DIR_FIELDS] = OP_TABLE(fields),
		[OP_DIR_PREVIOUS_FIELDS] = OP_TABLE(fields),
	},
};

/* clang-format on */
