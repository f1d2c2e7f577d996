#include "profiler/run/warnings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "profiler/confine.h"
#include "profiler/run/pipeline.h"

static const struct {
	enum op_source_caveat caveat;
	const char *sentence;
} caveats[] = {
	{ OP_CAVEAT_UNSETTLED,
	  "Threads kept appearing while the run started, and some of them may be "
	  "missing; profile their cgroup instead." },
	{ OP_CAVEAT_CHILD_DENIED, "Some of the targets' children may not be profiled by this user, "
	                          "and are left out; mount as root." },
	{ OP_CAVEAT_SET_ID_LEFT_OUT,
	  "A target ran a privileged program, such as sudo, which is left out with its "
	  "children; as root, profile their cgroup." },
	{ OP_CAVEAT_SET_ID_LATE,
	  "A target ran a privileged program, such as sudo, whose first moment is missing, "
	  "perhaps with a child; profile their cgroup instead." },
	{ OP_CAVEAT_MEMBERS_ENTERED, "Tasks entered the cgroup during the run, and uprobes missed "
	                             "their first calls; start the run after they have entered." },
	{ OP_CAVEAT_MEMBERS_UNKNOWN,
	  "Not every task of the cgroup could be followed, so uprobes may "
	  "have missed calls; write its processes to pids." },
	{ OP_CAVEAT_UPROBE_EVERYWHERE,
	  "This kernel cannot keep a uprobe to the targets, so it slows "
	  "every process that calls the function; Linux 6.12 can." },
	{ OP_CAVEAT_NO_PATHS, "A system call's paths may be pointers or cut short, as reading them "
	                      "takes BPF; mount as root, on a kernel with CONFIG_BPF_EVENTS." },
	{ OP_CAVEAT_CPU_MISSED, "A CPU came online and could not be set up, so its samples may be "
	                        "missing; start the run again." },
	{ OP_CAVEAT_RATE_PER_TASK,
	  "Whole CPUs may not be sampled, so tasks shorter than one period "
	  "are missed; mount as root, or raise the rate." },
	{ OP_CAVEAT_REOPEN_FAILED,
	  "An event could not be replaced during the run, so samples may be "
	  "missing; write a size to backtrace_bytes." },
	{ OP_CAVEAT_UNREAD,
	  "A counter could not be read, so values and losses may be too low; start "
	  "the run again." },
	{ OP_CAVEAT_SMALL_RINGS,
	  "The rings are smaller than these rates call for; raise the limit on "
	  "locked memory (ulimit -l) if samples are lost." },
	{ OP_CAVEAT_NO_LOST_COUNT, "This kernel does not tell of samples lost at the very end of a "
	                           "run; Linux 6.0 does." },
	{ OP_CAVEAT_NO_CGROUP_IDS, "This kernel does not tell a sample's cgroup; Linux 5.7 with "
	                           "CONFIG_CGROUP_PERF does." },
};

void op_warn(struct op_run_stats *stats, const char *format, ...)
{
	va_list args;

	if (stats->warning_count == OP_WARNINGS_MAX)
		return;
	va_start(args, format);
	vsnprintf(stats->warnings[stats->warning_count++], sizeof(stats->warnings[0]), format,
	          args);
	va_end(args);
}

static bool children_remain(const struct op_pipeline *pipeline, const struct op_source_info *info)
{
	if (pipeline->recorder.plan->live.pid_count)
		return info->tasks_remain;
	return pipeline->merged_to == UINT64_MAX && op_tasks_alive(pipeline->recorder.tasks);
}

static void warn_of_tasks(const struct op_pipeline *pipeline, struct op_run_stats *stats)
{
	const struct op_plan *plan = pipeline->recorder.plan;
	const struct op_runtime_notes *notes = op_tasks_runtime_notes(pipeline->recorder.tasks);

	if (plan->pid_count < plan->settings.pids.count)
		op_warn(stats,
		        "%u of the processes in pids had gone, or were outside the cgroup, when "
		        "the run started.",
		        plan->settings.pids.count - plan->pid_count);
	for (uint32_t i = 0; i < notes->count; i++)
		op_warn(stats, "%s", notes->texts[i]);
	if (op_tasks_over_budget(pipeline->recorder.tasks))
		op_warn(stats,
		        "The run's %zu KiB for tasks and mappings were used up, so some are "
		        "[unknown]; %s.",
		        plan->tasks.max_bytes / KIB,
		        op_is_confined(&plan->limits) ? "raise the instance's limit max_memory"
		                                      : "profile fewer processes");
	if (op_tasks_unfollowed(pipeline->recorder.tasks))
		op_warn(stats,
		        "There was no memory to follow %" PRIu64
		        " of the new processes, so their samples are missing; profile fewer "
		        "processes, or a cgroup.",
		        op_tasks_unfollowed(pipeline->recorder.tasks));
}

void op_warnings_update(const struct op_pipeline *pipeline,
                        const struct op_run_conditions *conditions, struct op_run_stats *stats)
{
	const struct op_source_info *info = pipeline->source->ops->info(pipeline->source);

	stats->warning_count = 0;
	if (conditions->failure)
		op_warn(stats, "The run ended early: %s.", conditions->failure->text);
	if (conditions->throttled)
		op_warn(stats, "This instance used up its share of the CPU for following forks and "
		               "mappings "
		               "and for finding names, so samples may be lost, unnamed or cut; "
		               "start fewer "
		               "processes and map fewer files while it runs.");
	if (conditions->command_ended && children_remain(pipeline, info))
		op_warn(stats,
		        "Children of the command outlived the profile, which lacks the rest of "
		        "their work; keep them in the foreground, or profile them by pid.");
	if (op_source_has(pipeline->source, OP_SOURCE_HAS_PROC))
		warn_of_tasks(pipeline, stats);
	op_stages_warn(&pipeline->stages, stats);
	if (info->grown_copy_bytes && info->no_bpf)
		op_warn(stats,
		        "Stacks were deep, so their copy grew to %zu KiB during the run. BPF would "
		        "copy up "
		        "to 256 KiB from the start, but %s.",
		        info->grown_copy_bytes / KIB, info->no_bpf);
	if (info->always_has_stacks && !stats->depth)
		op_warn(stats,
		        "The recording has stacks; write a depth to backtrace_depth to keep them.");
	for (size_t i = 0; i < ARRAY_SIZE(caveats); i++)
		if (info->caveats & caveats[i].caveat)
			op_warn(stats, "%s", caveats[i].sentence);
}
