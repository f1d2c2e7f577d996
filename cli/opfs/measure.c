#include "cli/opfs/measure.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "cli/opfs/child.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/counts.h"
#include "cli/opfs/files.h"
#include "cli/opfs/foresee.h"
#include "cli/opfs/instance.h"
#include "cli/opfs/progress.h"
#include "cli/opfs/signals.h"

#define SAMPLE_BUFFER "524288"
/* More than a command's start and exit take. */
#define UNCOUNTED_NS (10 * NS_PER_MS)

/* The default events of stat; those that do not work here are left out. */
static const char *const stat_events[OP_NUMBERED_COUNTERS] = {
	"task-clock", "context-switches", "cpu-migrations", "page-faults",
	"cycles",     "instructions",     "branches",       "branch-misses",
};
enum {
	STAT_SOFTWARE_EVENTS = 4,
};

struct run {
	struct opfs_options options;
	const struct opfs_outputs *outputs;
	char *const *command;
	struct opfs_child child;
	struct opfs_instance instance;
	struct opfs_counts shown; /* with -I: as of the last interval */
	uint64_t interval_ends;
	int signals;
	int buffer; /* open only if samples are kept, or nothing else tells of the run's end */
	struct opfs_sample_files samples;
};

static void run_close(struct run *run)
{
	op_close(&run->buffer);
	opfs_sample_files_close(&run->samples);
	opfs_instance_close(&run->instance);
	/* After a failure of ours the command goes on, and still gets its signals. */
	while (run->child.gate < 0 && !opfs_child_poll(&run->child) &&
	       poll(&(struct pollfd){ run->signals, POLLIN }, 1, -1) > 0)
		opfs_signals_take(run->signals, run->child.pid);
	opfs_child_finish(&run->child);
	op_close(&run->signals);
}

static int set_up_default_counts(struct opfs_options *options, int dir, struct op_error *err)
{
	int result = opfs_holds(dir, "cpu_type", "timer", err);

	if (result < 0)
		return result;
	memcpy(options->events, stat_events, sizeof(stat_events));
	options->event_count = result ? STAT_SOFTWARE_EVENTS : OP_NUMBERED_COUNTERS;
	result = opfs_options_apply(options, dir, err);
	/* The first stays, so that `enable` gives the cause if nothing can be counted. */
	for (uint32_t i = 1; i < options->event_count && result >= 0; i++) {
		result = opfs_holds(dir, OPFS_PATH("%u/valid", i), "0", err);
		if (result > 0)
			result = opfs_set(dir, OPFS_PATH("%u/enabled", i), "0", err);
	}
	return MIN(result, 0);
}

static int set_up(struct run *run, struct op_error *err)
{
	const int dir = run->instance.dir;
	const char *format = opfs_sample_files_format(&run->samples);
	int result = run->outputs->counts_only && !run->options.event_count
	                     ? set_up_default_counts(&run->options, dir, err)
	                     : opfs_options_apply(&run->options, dir, err);

	if (result == 0 && run->outputs->counts_only)
		result = opfs_events_group_ratios(&run->options, dir, err);
	if (result == 0 && format) {
		result = opfs_set(dir, "buffer_format", format, err);
		/* Unless --set has chosen a size. */
		if (result == 0 && (result = opfs_holds(dir, "buffer_size", "0", err)) > 0)
			result = opfs_set(dir, "buffer_size", SAMPLE_BUFFER, err);
	}
	if (result < 0 || !run->command || opfs_options_has_target(&run->options))
		return result;
	result = opfs_set(dir, "pids", OPFS_PATH("%d", run->child.pid), err);
	return result < 0 ? result : opfs_set(dir, "start_on_exec", "1", err);
}

static int hold_command(struct run *run, struct op_error *err)
{
	CLEANUP(opfs_foreseen_unmap) struct opfs_foreseen foreseen = { 0 };

	if (!run->outputs->counts_only)
		opfs_foresee(&foreseen, run->command);
	return opfs_child_hold(&run->child, run->command, err);
}

static int start(struct run *run, struct op_error *err)
{
	int result = opfs_outputs_check(run->outputs, err);

	if (result == 0 && run->command)
		result = hold_command(run, err);
	if (result == 0)
		result = run->signals = opfs_signals_catch(run->command, err);
	if (result >= 0)
		result = opfs_instance_open(
			&run->instance, run->options.mount,
			&(struct opfs_watch){ run->child.pid, OPFS_EXIT_NO_PROFILE }, err);
	if (result == 0)
		result = set_up(run, err);
	if (result == 0)
		result = opfs_outputs_check_only(run->outputs, run->instance.dir, err);
	if (result == 0)
		result = opfs_start(run->instance.dir, err);
	if (result == 0 && (opfs_sample_files_format(&run->samples) || !run->command))
		result = run->buffer = opfs_open_buffer(run->instance.dir, err);
	return MIN(result, 0);
}

static int print_interval(struct run *run, struct op_error *err)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct opfs_counts now;
	int result = opfs_counts_read(&now, run->instance.dir, err);

	if (result < 0 || now.elapsed_ns <= run->shown.elapsed_ns)
		return result;
	opfs_counts_format_interval(&text, &run->shown, &now);
	run->shown = now;
	result = op_write_all(run->outputs->print_to, text.data, text.size);
	return result < 0 ? op_fail_system(err, -result, "cannot print the counts") : 0;
}

/* Prints an interval that has ended. Returns the milliseconds to the next, or -errno. */
static int keep_intervals(struct run *run, struct op_error *err)
{
	const uint64_t length = run->outputs->interval_ms * NS_PER_MS;
	const int result =
		run->interval_ends && op_now() >= run->interval_ends ? print_interval(run, err) : 0;
	const uint64_t now = op_now();

	if (!run->interval_ends)
		run->interval_ends = now;
	if (run->interval_ends <= now)
		run->interval_ends += ((now - run->interval_ends) / length + 1) * length;
	return result < 0 ? result : (int)((run->interval_ends - now + NS_PER_MS - 1) / NS_PER_MS);
}

/* Goes on until the command has ended or, without one, until the run has or a signal comes. */
static int follow(struct run *run, struct op_error *err)
{
	CLEANUP(opfs_progress_end) struct opfs_progress progress = { 0 };
	struct pollfd waits[] = { { run->signals, POLLIN }, { run->buffer, POLLIN } };

	const bool has_intervals = run->outputs->interval_ms;

	if (!run->command && !has_intervals)
		opfs_progress_start(&progress, !run->outputs->counts_only);
	while (!run->command || !opfs_child_poll(&run->child)) {
		const int timeout = has_intervals
		                            ? keep_intervals(run, err)
		                            : opfs_progress_update(&progress, run->instance.dir);

		if (has_intervals && timeout < 0)
			return timeout;
		if (poll(waits, ARRAY_SIZE(waits), timeout) < 0 && errno != EINTR)
			return op_fail_errno(err, "cannot wait for the run");
		if (opfs_signals_take(run->signals, run->child.pid)) {
			opfs_watchdog_arm(run->instance.watchdog);
			if (!run->command)
				break;
		}
		const int ended =
			waits[1].revents ? opfs_drain_buffer(run->buffer, &run->samples, err) : 0;

		if (ended < 0 || (ended && !run->command))
			return MIN(ended, 0);
		if (ended)
			waits[1].fd = -1;
	}
	return 0;
}

static int keep_last_samples(struct run *run, struct op_error *err)
{
	int result = 0;

	if (fcntl(run->buffer, F_SETFL, 0) < 0)
		return op_fail_errno(err, "buffer");
	while (result == 0)
		result = opfs_drain_buffer(run->buffer, &run->samples, err);
	return result < 0 ? result : opfs_sample_files_finish(&run->samples, run->command, err);
}

/* Returns the counters that have a profile, or -errno. */
static int see_through(struct run *run, struct op_error *err)
{
	int result = opfs_sample_files_open(&run->samples, err);

	if (result == 0)
		result = follow(run, err);
	if (result == 0)
		result = opfs_set(run->instance.dir, "enable", "0", err);
	if (result == 0 && run->outputs->interval_ms)
		result = print_interval(run, err);
	if (result == 0 && opfs_sample_files_format(&run->samples))
		result = keep_last_samples(run, err);
	return result < 0 ? result : opfs_options_sampling(&run->options, run->instance.dir, err);
}

static int keep_counts(const struct run *run, struct op_error *err)
{
	const int result = opfs_counts_read(run->outputs->counts, run->instance.dir, err);

	return result < 0 ? result
	                  : opfs_counts_read_notes(run->outputs->counts, run->instance.dir, err);
}

/* A run that only counts has no records, so the daemon cannot tell that an exec took its events. */
static void warn_of_uncounted_time(const struct run *run)
{
	const struct opfs_options *options = &run->options;
	struct opfs_counts counts;

	if (!run->outputs->counts_only || !run->command || opfs_options_has_target(options) ||
	    options->cpus || options->children || options->duration || options->setting_count ||
	    opfs_counts_read(&counts, run->instance.dir, NULL) < 0)
		return;
	for (const struct opfs_count *at = counts.counters;
	     at < counts.counters + OP_NUMBERED_COUNTERS; at++) {
		if (!strstr(at->event, "-clock") ||
		    at->value + UNCOUNTED_NS >= run->child.cpu_ns / 10 * 9)
			continue;
		opfs_say("the counts cover only %.0f of the command's %.0f ms of CPU time; they "
		         "leave out a "
		         "privileged program, such as sudo, with its children, and the end of an "
		         "exit",
		         (double)at->value / NS_PER_MS, (double)run->child.cpu_ns / NS_PER_MS);
		return;
	}
}

/* Prints its failures. Returns true if opfs should exit with the command's status. */
static bool measure(struct run *run)
{
	struct op_error err;
	int result = start(run, &err);

	if (result == 0 && run->command &&
	    (result = opfs_child_release(&run->child, run->instance.daemon)) < 0) {
		op_error_set_system(&err, -result, "cannot run %s", run->command[0]);
		opfs_failed(&err);
		return true;
	}
	if (result == 0)
		result = see_through(run, &err);
	if (result >= 0)
		warn_of_uncounted_time(run);
	if (result >= 0 && run->outputs->counts && (result = keep_counts(run, &err)) == 0)
		return true;
	if (result >= 0)
		return opfs_outputs_write(run->outputs, run->instance.dir, (uint32_t)result);
	opfs_failed(&err);
	return false;
}

/* A shell leaves a loop on Ctrl-C only if what it ran died of that signal. */
static void die_of_interrupt(void)
{
	sigset_t interrupt;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	signal(SIGINT, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
	raise(SIGINT);
}

int opfs_measure(const struct opfs_options *options, const struct opfs_outputs *outputs,
                 char *const *command)
{
	struct run run = { .options = *options,
		           .outputs = outputs,
		           .command = command,
		           .child = { .gate = -1 },
		           .instance = { .dir = -1 },
		           .signals = -1,
		           .buffer = -1,
		           .samples = { outputs->samples, { -1, -1 } } };
	const bool good = measure(&run);

	run_close(&run);
	if (!good)
		return OPFS_EXIT_NO_PROFILE;
	if (WIFEXITED(run.child.status))
		return WEXITSTATUS(run.child.status);
	if (WTERMSIG(run.child.status) == SIGINT)
		die_of_interrupt();
	return 128 + WTERMSIG(run.child.status);
}
