#include "sources/bpf/sampler.h"

#include <sys/stat.h>

#include "base/bpf.h"
#include "base/table.h"
#include "base/walkers.h"

#if OP_HAVE_BPF
#include "sources/host_sampler.bpf.skel.h"
#include "sources/sampler.bpf.skel.h"
#define SAMPLER_IMAGE(pid_namespace) ((pid_namespace) ? &sampler_image : &host_sampler_image)
#else
#define SAMPLER_IMAGE(pid_namespace) NULL
#endif

/* The inode number of the first pid namespace, which the kernel fixes. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

enum {
	MAX_WALKERS = 16,
	/* Of a stack that is too deep to copy whole, this much is taken for each caller wanted. */
	FRAME_BYTES = 2 * KIB,
	/*
	 * A virtual CPU that is paused just after the program has run leaves a gap too. So gaps
	 * without proof count once there are MIN_GAPS more than one in GAP_SHARE, in a window of
	 * overflows.
	 */
	MIN_GAPS = 4,
	GAP_SHARE = 500,
	GAP_WINDOW = 8192,
	/* So does one long gap. From so many gaps and this share on, they cost too much. */
	MIN_MISSED = 16,
	MISSED_SHARE = 20,
};

struct cpu {
	int output;
	bool misses;   /* its gaps are too many to be chance */
	uint64_t told; /* dropped and missed samples */
	uint64_t told_dropped;
	struct op_bpf_cpu settled; /* the counts when the window began, or were last told */
};

struct walker {
	const struct op_bpf_walker *kind;
	struct op_bpf_object object;
	struct op_error failure; /* loading is tried once */
};

struct process {
	const struct walker *walker;
	uint64_t since;
};

struct op_bpf_sampler {
	struct op_bpf_config config;
	struct op_bpf_object object;
	struct op_bpf_object *last; /* in the chain of tail calls */
	struct walker walkers[MAX_WALKERS];
	size_t walker_count;
	struct op_map processes; /* by pid */
	struct cpu cpus[];
};

int op_bpf_sampler_new(struct op_bpf_sampler **sampler, const struct op_bpf_plan *plan,
                       struct op_error *err)
{
	struct stat own;

	if (stat("/proc/self/ns/pid", &own) < 0)
		own.st_ino = FIRST_PID_NAMESPACE;
	AUTO_FREE struct op_bpf_sampler *made =
		calloc(1, sizeof(*made) + plan->cpu_end * sizeof(made->cpus[0]));

	if (!made)
		return op_fail_memory(err);
	made->config = (struct op_bpf_config){
		.pid_namespace = own.st_ino == FIRST_PID_NAMESPACE ? 0 : (uint32_t)own.st_ino,
		.cpu_end = plan->cpu_end,
		.copies_stacks = plan->depth > 0,
		.innermost_bytes = MIN(MAX(plan->depth * FRAME_BYTES, plan->guessed_bytes),
		                       OP_BPF_STACK_BYTES),
		.has_bystanders = plan->has_bystanders,
		.draws_waits = plan->draws_waits,
	};

	const int result = op_bpf_object_load(
		&made->object, SAMPLER_IMAGE(made->config.pid_namespace), &made->config, err);

	if (result < 0)
		return result;
	for (uint32_t cpu = 0; cpu < plan->cpu_end; cpu++)
		made->cpus[cpu].output = -1;
	made->last = &made->object;
	op_bpf_sampler_set_guess(made, plan->guessed_bytes);
	*sampler = TAKE(made);
	return 0;
}

void op_bpf_sampler_free(struct op_bpf_sampler *sampler)
{
	struct process *process;

	if (!sampler)
		return;
	op_bpf_object_close(&sampler->object);
	for (size_t i = 0; i < sampler->walker_count; i++)
		op_bpf_object_close(&sampler->walkers[i].object);
	for (uint32_t cpu = 0; cpu < sampler->config.cpu_end; cpu++)
		op_close(&sampler->cpus[cpu].output);
	for (size_t at = 0; (process = op_map_next(&sampler->processes, &at));)
		free(process);
	op_map_free(&sampler->processes);
	free(sampler);
}

int op_bpf_sampler_program(const struct op_bpf_sampler *sampler)
{
	return sampler->object.program;
}

static int access_element(const struct op_bpf_sampler *sampler, int command,
                          const struct op_bpf_object *object, const char *map, uint32_t key,
                          const void *value)
{
	__atomic_add_fetch(&sampler->object.controls->own_calls, 1, __ATOMIC_RELAXED);
	return op_bpf_element(command, object, map, key, value);
}

static int connect_output(const struct op_bpf_sampler *sampler, const struct op_bpf_object *object,
                          uint32_t cpu)
{
	const int *event = &sampler->cpus[cpu].output;

	if (!object->image || *event < 0)
		return 0;
	return access_element(sampler, BPF_MAP_UPDATE_ELEM, object, "output", cpu, event);
}

int op_bpf_sampler_set_output(struct op_bpf_sampler *sampler, uint32_t cpu, int event)
{
	op_close(&sampler->cpus[cpu].output);
	sampler->cpus[cpu].output = event;

	int result = connect_output(sampler, &sampler->object, cpu);

	for (size_t i = 0; i < sampler->walker_count && result == 0; i++)
		result = connect_output(sampler, &sampler->walkers[i].object, cpu);
	return result;
}

void op_bpf_sampler_set_guess(struct op_bpf_sampler *sampler, uint32_t bytes)
{
	__atomic_store_n(&sampler->object.controls->guessed_bytes, bytes, __ATOMIC_RELAXED);
}

void op_bpf_sampler_set_bystander(struct op_bpf_sampler *sampler, uint32_t pid, bool bystander)
{
	__u64 *word = &sampler->object.controls->bystanders[pid % OP_BPF_BYSTANDER_BITS / 64];

	/* Other CPUs read this line at every sample, so it is written only to change it. */
	if ((*word >> pid % 64 & 1) != bystander)
		__atomic_store_n(word, *word ^ UINT64_C(1) << pid % 64, __ATOMIC_RELAXED);
}

void op_bpf_sampler_forget_bystanders(struct op_bpf_sampler *sampler)
{
	memset(sampler->object.controls->bystanders, 0,
	       sizeof(sampler->object.controls->bystanders));
}

/* ---- Losses */

static uint64_t read_count(const __u64 *count)
{
	return __atomic_load_n(count, __ATOMIC_RELAXED);
}

uint64_t op_bpf_sampler_refused(const struct op_bpf_sampler *sampler, uint32_t cpu)
{
	uint64_t refused = read_count(&sampler->object.cpus[cpu].refused);

	for (size_t i = 0; i < sampler->walker_count; i++)
		if (sampler->walkers[i].object.image)
			refused += read_count(&sampler->walkers[i].object.cpus[cpu].refused);
	return refused;
}

uint64_t op_bpf_sampler_missed(struct op_bpf_sampler *sampler, uint32_t cpu)
{
	const struct op_bpf_cpu *shared = &sampler->object.cpus[cpu];
	struct cpu *state = &sampler->cpus[cpu];
	const struct op_bpf_cpu now = {
		.overflows = read_count(&shared->overflows),
		.gaps = read_count(&shared->gaps),
		.missed = read_count(&shared->missed),
	};
	const uint64_t overflows = now.overflows - state->settled.overflows;

	state->misses |= now.gaps - state->settled.gaps >= MIN_GAPS + overflows / GAP_SHARE ||
	                 now.missed - state->settled.missed >= MIN_MISSED + overflows / GAP_SHARE;
	if (!state->misses && overflows > GAP_WINDOW)
		state->settled = now;
	return read_count(&shared->dropped) - state->told_dropped +
	       (state->misses ? now.missed - state->settled.missed : 0);
}

bool op_bpf_sampler_misses_many(const struct op_bpf_sampler *sampler, uint32_t cpu)
{
	const struct op_bpf_cpu *shared = &sampler->object.cpus[cpu];
	const struct cpu *state = &sampler->cpus[cpu];

	return read_count(&shared->gaps) - state->settled.gaps >= MIN_MISSED &&
	       state->told >=
	               (read_count(&shared->overflows) - state->settled.overflows) / MISSED_SHARE;
}

void op_bpf_sampler_told_missed(struct op_bpf_sampler *sampler, uint32_t cpu, uint64_t count)
{
	struct cpu *state = &sampler->cpus[cpu];
	const uint64_t dropped =
		MIN(count, read_count(&sampler->object.cpus[cpu].dropped) - state->told_dropped);

	state->told_dropped += dropped;
	state->settled.missed += count - dropped;
	state->told += count;
}

/* ---- Walkers */

static int load_walker(struct op_bpf_sampler *sampler, struct walker *walker, struct op_error *err)
{
	struct op_bpf_object *object = &walker->object;
	int result = op_bpf_object_load(object, walker->kind->image, &sampler->config, err);

	if (result < 0)
		return result;
	for (uint32_t cpu = 0; cpu < sampler->config.cpu_end && result == 0; cpu++)
		result = connect_output(sampler, object, cpu);
	if (result == 0)
		result = access_element(sampler, BPF_MAP_UPDATE_ELEM, sampler->last, "next", 0,
		                        &object->program);
	if (result < 0) {
		op_bpf_object_close(object);
		return op_fail_system(err, -result, "a BPF program cannot be connected");
	}
	sampler->last = object;
	return 0;
}

static struct walker *find_walker(struct op_bpf_sampler *sampler, const struct op_bpf_walker *kind)
{
	for (size_t i = 0; i < sampler->walker_count; i++)
		if (sampler->walkers[i].kind == kind)
			return &sampler->walkers[i];
	if (sampler->walker_count == MAX_WALKERS)
		return NULL;
	struct walker *walker = &sampler->walkers[sampler->walker_count++];

	walker->kind = kind;
	load_walker(sampler, walker, &walker->failure);
	return walker;
}

static int enter_process(struct op_bpf_sampler *sampler, uint32_t pid, struct process entry,
                         const void *description)
{
	const struct process *old = op_map_get(&sampler->processes, pid);

	/* Several walkers may have an entry for any process, and only the last can be cleared. */
	if (old && old->walker != entry.walker && pid != OP_ANY_PROCESS)
		op_bpf_sampler_clear_walker(sampler, pid);
	struct process *process = op_map_get(&sampler->processes, pid);

	if (!process) {
		process = malloc(sizeof(*process));
		if (!process || !op_map_put(&sampler->processes, pid, process)) {
			free(process);
			return -ENOMEM;
		}
	}
	*process = entry;
	return access_element(sampler, BPF_MAP_UPDATE_ELEM, &entry.walker->object, "processes", pid,
	                      description);
}

int op_bpf_sampler_set_walker(struct op_bpf_sampler *sampler, uint32_t pid,
                              const struct op_bpf_walker *walker, const void *process,
                              struct op_error *err)
{
	const struct walker *loaded = find_walker(sampler, walker);

	if (!loaded)
		return op_fail(err, ENOSPC, "a run has at most %d BPF walkers", MAX_WALKERS);
	if (!loaded->object.image)
		return op_fail(err, loaded->failure.code, "%s", loaded->failure.text);
	const int result =
		enter_process(sampler, pid, (struct process){ loaded, op_now() }, process);

	if (result == -E2BIG)
		return op_fail(err, E2BIG, "BPF follows too many processes; profile fewer");
	return result < 0 ? op_fail_system(err, -result, "a BPF map cannot be written") : 0;
}

void op_bpf_sampler_clear_walker(struct op_bpf_sampler *sampler, uint32_t pid)
{
	AUTO_FREE struct process *process = op_map_remove(&sampler->processes, pid);

	if (process)
		access_element(sampler, BPF_MAP_DELETE_ELEM, &process->walker->object, "processes",
		               pid, NULL);
}

bool op_bpf_sampler_has_walkers(const struct op_bpf_sampler *sampler)
{
	return sampler->last != &sampler->object;
}

void op_bpf_sampler_follow(struct op_bpf_sampler *sampler, const struct op_sideband *sideband)
{
	const enum op_sideband_kind kind = sideband->kind;
	uint64_t description[OP_BPF_PROCESS_BYTES / sizeof(uint64_t)];

	if (!sampler->processes.count || sideband->pid != sideband->tid ||
	    sideband->pid == OP_ANY_PROCESS ||
	    (kind != OP_SIDEBAND_FORK && kind != OP_SIDEBAND_EXEC && kind != OP_SIDEBAND_EXIT))
		return;
	const struct process *process = op_map_get(&sampler->processes, sideband->pid);

	if (process && process->since > sideband->time && kind != OP_SIDEBAND_EXIT)
		return;
	op_bpf_sampler_clear_walker(sampler, sideband->pid);
	if (kind != OP_SIDEBAND_FORK || sideband->parent.pid == OP_ANY_PROCESS)
		return;
	const struct process *parent = op_map_get(&sampler->processes, sideband->parent.pid);

	if (parent && access_element(sampler, BPF_MAP_LOOKUP_ELEM, &parent->walker->object,
	                             "processes", sideband->parent.pid, description) == 0)
		enter_process(sampler, sideband->pid,
		              (struct process){ parent->walker, sideband->time }, description);
}
