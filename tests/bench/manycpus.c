/*
 * manycpus CPUS flat|fp|auto COMMAND...: feeds the daemon's pipeline from CPUS simulated CPUs at
 * 999hz, in real time. The command is really sampled; for each of its samples, every simulated CPU
 * stages a different one of its latest, with the time of this one. Prints the samples entered, the
 * samples cut or lost, and the CPU seconds that the draining thread used.
 */
#include <sys/wait.h>

#include "profiler/instance.h"
#include "profiler/run/pipeline.h"
#include "profiler/settings/pids.h"
#include "tests/bench/held.h"

enum {
	/* Far more bytes than a core's caches hold, as the rings of other CPUs would be. */
	HISTORY = 2048,
	MAX_REGISTERS = 64,
	STACK_BYTES = 16 * 1024,
	RING_BYTES = 1024 * 1024, /* of each CPU, on a machine of that size */
	PASS_US = 16000,          /* about when so many rings would wake us */
};

struct copy {
	struct op_sample sample;
	uint64_t chain[OP_MAX_DEPTH + 16];
	uint64_t regs[MAX_REGISTERS];
	uint8_t stack[STACK_BYTES];
};

struct multiplier {
	struct op_source source;
	struct op_source *live;
	struct op_sink tap;
	uint32_t cpus;
	uint32_t pid; /* of the program that began last; whole CPUs also show others */
	uint64_t turn;
	uint64_t unstaged;
	uint64_t copied; /* since a program last began or ended */
	struct copy history[HISTORY];
};

static struct multiplier *multiplier_of(struct op_source *source)
{
	return CONTAINER_OF(source, struct multiplier, source);
}

static const void *keep(void *into, const void *bytes, size_t size)
{
	return size ? memcpy(into, bytes, size) : into;
}

static void multiply(struct multiplier *many, struct op_sink *sink, const struct op_sample *real)
{
	struct copy *copy = &many->history[many->copied++ % HISTORY];
	struct op_capture *capture = &copy->sample.capture;

	copy->sample = *real;
	capture->chain = keep(copy->chain, capture->chain, capture->chain_count * sizeof(uint64_t));
	capture->regs = keep(copy->regs, capture->regs, capture->reg_count * sizeof(uint64_t));
	capture->stack = keep(copy->stack, capture->stack, capture->stack_size);
	for (uint32_t cpu = 0; cpu < many->cpus; cpu++) {
		struct op_sample *sample =
			&many->history[many->turn++ % MIN(many->copied, HISTORY)].sample;

		sample->time = real->time;
		sample->cpu = cpu;
		if (op_merge_queue_add_borrowed(sink->merge_queue, sample))
			sink->received[cpu]++;
		else
			many->unstaged++;
	}
}

static int drain(struct op_source *source, struct op_sink *sink, struct op_progress *progress,
                 struct op_error *err)
{
	struct multiplier *many = multiplier_of(source);
	const int result = many->live->ops->drain(many->live, &many->tap, progress, err);
	struct op_item item;

	for (; op_merge_queue_peek(many->tap.merge_queue, progress->horizon, &item);
	     op_merge_queue_pop(many->tap.merge_queue)) {
		if (item.kind == OP_ITEM_SAMPLE && item.sample.pid == many->pid)
			multiply(many, sink, &item.sample);
		if (item.kind == OP_ITEM_LOSS)
			many->unstaged += item.loss.count * many->cpus;
		if (item.kind != OP_ITEM_SIDEBAND)
			continue;
		if (item.sideband.kind == OP_SIDEBAND_EXEC ||
		    item.sideband.kind == OP_SIDEBAND_EXIT)
			many->copied = 0;
		if (item.sideband.kind == OP_SIDEBAND_EXEC)
			many->pid = item.sideband.pid;
		item.sideband.cpu = 0;
		sink->on_sideband(sink, &item.sideband);
		require(op_merge_queue_add_sideband(sink->merge_queue, &item.sideband),
		        "queueing a side-band record");
	}
	op_merge_queue_compact(many->tap.merge_queue);
	many->live->ops->release(many->live);
	return result;
}

static int start(struct op_source *source, struct op_error *err)
{
	return multiplier_of(source)->live->ops->start(multiplier_of(source)->live, err);
}

static const struct op_source_info *info(struct op_source *source UNUSED)
{
	static const struct op_source_info simulated = { .ring_bytes = RING_BYTES };

	return &simulated;
}

static void check(int result, const struct op_error *err)
{
	if (result < 0) {
		fprintf(stderr, "manycpus: %s\n", err->text);
		exit(1);
	}
}

static void make_plan(struct op_plan *plan, const char *stacks, pid_t target)
{
	struct op_settings *settings = &plan->settings;
	struct op_counter_config *counter = &settings->config.counters[0];
	struct op_error err;

	op_settings_init(settings, plan->machine);
	snprintf(counter->event, sizeof(counter->event), "cpu-clock");
	counter->enabled = true;
	settings->config.system.backtrace_depth = strcmp(stacks, "flat") ? 256 : 0;
	settings->config.system.backtrace_mode =
		strcmp(stacks, "fp") ? OP_BACKTRACE_AUTO : OP_BACKTRACE_FP;
	settings->config.system.backtrace_bytes = STACK_BYTES;
	settings->buffer_size = 0;
	settings->pids = (struct op_pids){ .count = 1 };
	plan->live.cgroup = -1;
	plan->tasks.wake_fd = plan->machine->wake_fd;
	check(op_pid_find(&(struct op_pid_view){ 0 }, (uint32_t)target, settings->pids.items, &err),
	      &err);
	check(op_plan_make(plan, &err), &err);
}

int main(int argc, char **argv)
{
	static const struct op_source_ops ops = { .start = start, .drain = drain, .info = info };
	static struct multiplier many;
	static struct op_plan plan;
	static struct op_results results = { .profile_bytes = 64 * MIB };
	struct op_machine *machine;
	struct op_pipeline *pipeline;
	struct op_error err;
	int gate;

	require(argc > 3, "usage: manycpus CPUS flat|fp|auto COMMAND...");
	const pid_t child = start_held(argv + 3, &gate);

	check(op_machine_new(&machine, NULL, NULL, &err), &err);
	plan.machine = machine;
	plan.symbolizer = machine->symbolizer;
	make_plan(&plan, argv[2], child);
	check(op_live_new(&many.live, machine->pmu, &plan.live, machine->cpu_end, &err), &err);
	many.source.ops = &ops;
	many.source.flags = many.live->flags;
	many.tap.merge_queue = op_merge_queue_new(machine->cpu_end, 64 * MIB);
	many.tap.received = calloc(machine->cpu_end, sizeof(uint64_t));
	machine->cpu_end = many.cpus = (uint32_t)argument(argc, argv, 1, 0);
	memset(many.history, 1, sizeof(many.history));
	require(many.tap.merge_queue && many.tap.received && op_results_open(&results, many.cpus),
	        "memory");
	check(op_pipeline_new(&pipeline, &plan, &results, &many.source, &err), &err);
	check(op_tasks_scan_proc(pipeline->recorder.tasks, plan.pids, plan.pid_count, &err), &err);
	results.current.stats.counters[0].rate = 999;
	require(op_results_rotate(&results, 0, NULL), "memory");
	check(op_pipeline_start(pipeline, &err), &err);
	close(gate);

	const uint64_t before = thread_cpu_ns();

	for (uint64_t due = op_now(); pipeline->merged_to != UINT64_MAX;
	     due += PASS_US * NS_PER_US) {
		const uint64_t now = op_now();

		usleep((useconds_t)((due - MIN(due, now)) / NS_PER_US));
		check(op_pipeline_pass(pipeline, UINT64_MAX, true, &err), &err);
	}
	printf("%llu %llu %llu %f\n", (unsigned long long)results.current.stats.counters[0].samples,
	       (unsigned long long)results.current.stats.counters[0].cut,
	       (unsigned long long)many.unstaged, (double)(thread_cpu_ns() - before) / 1e9);
	require(waitpid(child, NULL, 0) == child, "waitpid");
	return 0;
}
