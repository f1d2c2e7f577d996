#include "sources/bpf/target_clock.h"

#include <sys/mman.h>

#include "base/bpf.h"
#include "proc/task.h"
#include "sources/bpf/object.h"

#if OP_HAVE_BPF
#include "sources/target_clock.bpf.skel.h"
#endif

struct op_target_clock {
	struct op_bpf_object object;
	const struct op_cpuset *cpus;
	uint32_t cpu_end;
	struct op_bpf_targets *targets;
	struct op_bpf_target_clock *clocks; /* by CPU */
	int on_switch;
	int on_new_task;
	uint64_t taken_ns;
};

static bool attach(struct op_target_clock *clock)
{
	const struct op_bpf_config config = { .cpu_end = clock->cpu_end };
	struct op_bpf_object *object = &clock->object;
	int result = op_bpf_object_load(object, OP_BPF_IMAGE(target_clock), &config, NULL);

	if (result < 0)
		return false;
	clock->targets = op_bpf_object_share(object, "marks", sizeof(*clock->targets), &result);
	clock->clocks = op_bpf_object_share(object, "clocks",
	                                    clock->cpu_end * sizeof(*clock->clocks), &result);
	return result == 0 &&
	       (clock->on_switch = op_bpf_attach(object->program, "sched_switch")) >= 0 &&
	       (clock->on_new_task = op_bpf_attach(object->others[0], OP_BPF_NEW_TASK_HOOK)) >= 0;
}

struct op_target_clock *op_target_clock_new(const struct op_cpuset *cpus, uint32_t cpu_end)
{
	struct op_target_clock *made = op_own_pid_namespace() ? NULL : malloc(sizeof(*made));

	if (!made)
		return NULL;
	*made = (struct op_target_clock){
		.cpus = cpus, .cpu_end = cpu_end, .on_switch = -1, .on_new_task = -1
	};
	if (attach(made))
		return made;
	op_target_clock_free(made);
	return NULL;
}

void op_target_clock_stop(struct op_target_clock *clock)
{
	op_close(&clock->on_switch);
	op_close(&clock->on_new_task);
}

void op_target_clock_free(struct op_target_clock *clock)
{
	if (!clock)
		return;
	op_target_clock_stop(clock);
	if (clock->targets)
		munmap(clock->targets, sizeof(*clock->targets));
	if (clock->clocks)
		munmap(clock->clocks, clock->cpu_end * sizeof(*clock->clocks));
	op_bpf_object_close(&clock->object);
	free(clock);
}

struct op_bpf_targets *op_target_clock_targets(const struct op_target_clock *clock)
{
	return clock->targets;
}

/* A CPU that is offline has counted all that it ran. */
static bool catch_up(const struct op_target_clock *clock, uint32_t cpu)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->test.prog_fd = (uint32_t)clock->object.program;
	attr.test.flags = BPF_F_TEST_RUN_ON_CPU;
	attr.test.cpu = cpu;

	const int result = op_bpf(BPF_PROG_TEST_RUN, &attr);

	return result == 0 || result == -ENXIO;
}

bool op_target_clock_take(struct op_target_clock *clock, uint64_t *ns)
{
	uint64_t sum = 0;
	bool is_whole = true;

	for (uint32_t cpu = 0; cpu < clock->cpu_end; cpu++) {
		if (clock->cpus && !op_cpuset_has(clock->cpus, cpu))
			continue;
		is_whole &= catch_up(clock, cpu);
		sum += __atomic_load_n(&clock->clocks[cpu].ns, __ATOMIC_RELAXED);
	}
	*ns = sum - clock->taken_ns;
	clock->taken_ns = sum;
	return is_whole;
}
