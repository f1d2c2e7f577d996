#include "sources/bpf/sampler.h"

#include "base/bpf.h"
#include "base/table.h"
#include "base/walkers.h"
#include "proc/task.h"

#if OP_HAVE_BPF
#include "sources/host_sampler.bpf.skel.h"
#include "sources/host_timer.bpf.skel.h"
#include "sources/probe.bpf.skel.h"
#include "sources/relay.bpf.skel.h"
#include "sources/sampler.bpf.skel.h"
#include "sources/scheduler.bpf.skel.h"
#include "sources/timer.bpf.skel.h"
#endif

enum {
	MAX_WALKERS = 16,
	/* Of a stack that is too deep to copy whole, this much is taken for each caller wanted. */
	FRAME_BYTES = 2 * KIB,
	/* From so many gaps and this share of the overflows on, dropped samples cost too much. */
	MIN_GAPS = 16,
	DROPPED_SHARE = 20,
	MAX_LINKS = OP_COUNTERS + 1,
};

struct walker {
	const struct op_bpf_walker *kind;
	/* One for each hook that is loaded, as one hook may interrupt another. */
	struct op_bpf_object objects[OP_BPF_HOOKS];
	struct op_error failure; /* loading is tried once */
};

struct process {
	const struct walker *walker;
	uint64_t since;
};

struct link {
	enum op_bpf_hook hook;
	const char *name;
	int fd;
};

struct op_bpf_sampler {
	struct op_bpf_config config;
	uint32_t guessed_bytes;
	bool only_relays; /* at overflows */
	struct op_bpf_object objects[OP_BPF_HOOKS];
	struct op_bpf_object *last[OP_BPF_HOOKS]; /* in each chain of tail calls */
	struct link links[MAX_LINKS];
	size_t link_count;
	struct walker walkers[MAX_WALKERS];
	size_t walker_count;
	struct op_map processes; /* by pid */
	int outputs[];           /* by CPU */
};

/* Goes through those of an array of objects by hook that are loaded. */
#define EACH_LOADED(object, objects)                                                               \
	for (typeof (&(objects)[0])(object) = (objects); (object) < (objects) + OP_BPF_HOOKS;      \
	     (object)++)                                                                           \
		if ((object)->image)

struct op_bpf_sampler *op_bpf_sampler_new(const struct op_bpf_plan *plan)
{
	struct op_bpf_sampler *made =
		calloc(1, sizeof(*made) + plan->cpu_end * sizeof(made->outputs[0]));
	const int64_t own = op_own_pid_namespace();

	if (!made)
		return NULL;
	made->config = (struct op_bpf_config){
		.pid_namespace = (uint32_t)MAX(own, 0),
		.cpu_end = plan->cpu_end,
		.copies_stacks = plan->depth > 0,
		.innermost_bytes = MIN(MAX(plan->depth * FRAME_BYTES, plan->guessed_bytes),
		                       OP_BPF_STACK_BYTES),
		.has_bystanders = plan->has_bystanders,
		.draws_waits = plan->draws_waits,
		.timer_tag = plan->timer_tag,
		.ibs_types = plan->ibs_types,
	};
	made->guessed_bytes = plan->guessed_bytes;
	made->only_relays = plan->samples_each_hit && !plan->depth && !plan->draws_waits;
	for (uint32_t cpu = 0; cpu < plan->cpu_end; cpu++)
		made->outputs[cpu] = -1;
	return made;
}

static void close_objects(struct op_bpf_object objects[OP_BPF_HOOKS])
{
	EACH_LOADED (object, objects)
		op_bpf_object_close(object);
}

void op_bpf_sampler_free(struct op_bpf_sampler *sampler)
{
	struct process *process;

	if (!sampler)
		return;
	op_bpf_sampler_detach(sampler);
	close_objects(sampler->objects);
	for (size_t i = 0; i < sampler->walker_count; i++)
		close_objects(sampler->walkers[i].objects);
	for (uint32_t cpu = 0; cpu < sampler->config.cpu_end; cpu++)
		op_close(&sampler->outputs[cpu]);
	for (size_t at = 0; (process = op_map_next(&sampler->processes, &at));)
		free(process);
	op_map_free(&sampler->processes);
	free(sampler);
}

static int connect_output(const struct op_bpf_sampler *sampler, const struct op_bpf_object *object,
                          uint32_t cpu)
{
	const int *event = &sampler->outputs[cpu];

	return *event < 0 ? 0 : op_bpf_element(BPF_MAP_UPDATE_ELEM, object, "output", cpu, event);
}

static int load_object(const struct op_bpf_sampler *sampler, struct op_bpf_object *object,
                       const struct op_bpf_image *image, enum op_bpf_hook hook,
                       struct op_error *err)
{
	struct op_bpf_config config = sampler->config;

	config.hook = hook;

	int result = op_bpf_object_load(object, image, &config, err);

	if (result < 0)
		return result;
	for (uint32_t cpu = 0; cpu < config.cpu_end && result == 0; cpu++)
		result = connect_output(sampler, object, cpu);
	if (result == 0)
		return 0;
	op_bpf_object_close(object);
	return op_fail_system(err, -result, "a BPF program cannot be connected");
}

int op_bpf_sampler_load(struct op_bpf_sampler *sampler, enum op_bpf_hook hook, struct op_error *err)
{
	const struct op_bpf_image *const images[OP_BPF_HOOKS][2] = {
		[OP_BPF_AT_OVERFLOW] = { OP_BPF_IMAGE(host_sampler), OP_BPF_IMAGE(sampler) },
		[OP_BPF_AT_TIMER] = { OP_BPF_IMAGE(host_timer), OP_BPF_IMAGE(timer) },
		[OP_BPF_AT_UPROBE] = { OP_BPF_IMAGE(probe), OP_BPF_IMAGE(probe) },
		[OP_BPF_AT_SWITCH] = { OP_BPF_IMAGE(scheduler) },
		[OP_BPF_AT_TRACEPOINT] = { OP_BPF_IMAGE(probe), OP_BPF_IMAGE(probe) },
	};
	struct op_bpf_object *object = &sampler->objects[hook];

	if (object->image)
		return 0;
	sampler->last[hook] = object;

	const struct op_bpf_image *image = images[hook][sampler->config.pid_namespace != 0];
	const bool relays = hook == OP_BPF_AT_OVERFLOW && sampler->only_relays;
	const int result =
		load_object(sampler, object, relays ? OP_BPF_IMAGE(relay) : image, hook, err);

	op_bpf_sampler_set_guess(sampler, sampler->guessed_bytes);
	return result;
}

int op_bpf_sampler_program(const struct op_bpf_sampler *sampler, enum op_bpf_hook hook)
{
	return sampler->objects[hook].image ? sampler->objects[hook].program : -1;
}

const struct op_bpf_object *op_bpf_sampler_object(const struct op_bpf_sampler *sampler,
                                                  enum op_bpf_hook hook)
{
	return &sampler->objects[hook];
}

int op_bpf_sampler_attach(struct op_bpf_sampler *sampler, enum op_bpf_hook hook, const char *name)
{
	for (size_t i = 0; i < sampler->link_count; i++)
		if (sampler->links[i].hook == hook && !strcmp(sampler->links[i].name, name))
			return 0;
	if (sampler->link_count == MAX_LINKS)
		return -ENOSPC;
	const int fd = op_bpf_attach(op_bpf_sampler_program(sampler, hook), name);

	if (fd < 0)
		return fd;
	sampler->links[sampler->link_count++] = (struct link){ hook, name, fd };
	return 0;
}

void op_bpf_sampler_detach(struct op_bpf_sampler *sampler)
{
	while (sampler->link_count)
		op_close(&sampler->links[--sampler->link_count].fd);
}

void op_bpf_sampler_set_ring_head(struct op_bpf_sampler *sampler, uint32_t cpu, uint64_t head)
{
	/* If the program has had a hit since, it knows better. */
	__sync_bool_compare_and_swap(&sampler->objects[OP_BPF_AT_TRACEPOINT].cpus[cpu].ring_head, 0,
	                             head);
}

int op_bpf_sampler_set_output(struct op_bpf_sampler *sampler, uint32_t cpu, int event)
{
	int result = 0;

	op_close(&sampler->outputs[cpu]);
	sampler->outputs[cpu] = event;
	EACH_LOADED (object, sampler->objects)
		result = result ?: connect_output(sampler, object, cpu);
	for (size_t i = 0; i < sampler->walker_count; i++)
		EACH_LOADED (object, sampler->walkers[i].objects)
			result = result ?: connect_output(sampler, object, cpu);
	return result;
}

void op_bpf_sampler_set_guess(struct op_bpf_sampler *sampler, uint32_t bytes)
{
	sampler->guessed_bytes = bytes;
	EACH_LOADED (object, sampler->objects)
		if (object->controls)
			__atomic_store_n(&object->controls->guessed_bytes, bytes, __ATOMIC_RELAXED);
}

void op_bpf_sampler_set_bystander(struct op_bpf_sampler *sampler, uint32_t pid, bool bystander)
{
	EACH_LOADED (object, sampler->objects) {
		if (!object->controls)
			continue;
		__u64 *word = &object->controls->bystanders[pid % OP_BPF_BYSTANDER_BITS / 64];

		/* Other CPUs read this line at every sample, so it is written only to change it. */
		if ((*word >> pid % 64 & 1) != bystander)
			__atomic_store_n(word, *word ^ UINT64_C(1) << pid % 64, __ATOMIC_RELAXED);
	}
}

void op_bpf_sampler_forget_bystanders(struct op_bpf_sampler *sampler)
{
	EACH_LOADED (object, sampler->objects)
		if (object->controls)
			memset(object->controls->bystanders, 0,
			       sizeof(object->controls->bystanders));
}

/* ---- Losses */

static uint64_t read_count(const __u64 *count)
{
	return __atomic_load_n(count, __ATOMIC_RELAXED);
}

uint64_t op_bpf_sampler_refused(const struct op_bpf_sampler *sampler, uint32_t cpu)
{
	uint64_t refused = 0;

	EACH_LOADED (object, sampler->objects)
		refused += read_count(&object->cpus[cpu].refused);
	for (size_t i = 0; i < sampler->walker_count; i++)
		EACH_LOADED (object, sampler->walkers[i].objects)
			refused += read_count(&object->cpus[cpu].refused);
	return refused;
}

uint64_t op_bpf_sampler_dropped(const struct op_bpf_sampler *sampler, uint32_t cpu)
{
	const struct op_bpf_object *object = &sampler->objects[OP_BPF_AT_OVERFLOW];

	return object->image ? read_count(&object->cpus[cpu].dropped) : 0;
}

bool op_bpf_sampler_drops_many(const struct op_bpf_sampler *sampler, uint32_t cpu)
{
	const struct op_bpf_object *object = &sampler->objects[OP_BPF_AT_OVERFLOW];

	return object->image && read_count(&object->cpus[cpu].gaps) >= MIN_GAPS &&
	       op_bpf_sampler_dropped(sampler, cpu) >=
	               read_count(&object->cpus[cpu].overflows) / DROPPED_SHARE;
}

/* ---- Walkers */

static int load_walker(struct op_bpf_sampler *sampler, struct walker *walker, enum op_bpf_hook hook)
{
	struct op_bpf_object *object = &walker->objects[hook];
	int result = load_object(sampler, object, walker->kind->image, hook, &walker->failure);

	if (result < 0)
		return result;
	result = op_bpf_element(BPF_MAP_UPDATE_ELEM, sampler->last[hook], "next", 0,
	                        &object->program);
	if (result < 0)
		return op_fail_system(&walker->failure, -result,
		                      "a BPF program cannot be connected");
	sampler->last[hook] = object;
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
	for (enum op_bpf_hook hook = 0; hook < OP_BPF_HOOKS; hook++)
		if (sampler->objects[hook].image && load_walker(sampler, walker, hook) < 0)
			break;
	return walker;
}

/* Runs a command on a process's entry, in the walker of each hook. */
static int access_process(const struct walker *walker, int command, uint32_t pid, const void *value)
{
	int result = 0;

	EACH_LOADED (object, walker->objects)
		result = op_bpf_element(command, object, "processes", pid, value) ?: result;
	return result;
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
	return access_process(entry.walker, BPF_MAP_UPDATE_ELEM, pid, description);
}

int op_bpf_sampler_set_walker(struct op_bpf_sampler *sampler, uint32_t pid,
                              const struct op_bpf_walker *walker, const void *process,
                              struct op_error *err)
{
	const struct walker *loaded = find_walker(sampler, walker);

	if (!loaded)
		return op_fail(err, ENOSPC, "a run has at most %d BPF walkers", MAX_WALKERS);
	if (loaded->failure.code)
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
		access_process(process->walker, BPF_MAP_DELETE_ELEM, pid, NULL);
}

bool op_bpf_sampler_has_walkers(const struct op_bpf_sampler *sampler)
{
	return sampler->walker_count;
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

	if (parent && access_process(parent->walker, BPF_MAP_LOOKUP_ELEM, sideband->parent.pid,
	                             description) == 0)
		enter_process(sampler, sideband->pid,
		              (struct process){ parent->walker, sideband->time }, description);
}
