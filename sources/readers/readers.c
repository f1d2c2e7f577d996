#include "sources/readers/readers.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/queue.h>

#include "base/slice.h"
#include "base/table.h"
#include "base/thread.h"
#include "proc/memory.h"
#include "sources/readers/switches.h"

/* For how long after its sample a thread may have run. It mostly spends that in the kernel. */
#define LATENCY_MAX_NS (100 * NS_PER_US)
#define QUEUE_BYTES (8 * MIB)
#define PROCESS_BYTES_MAX 256

struct result {
	STAILQ_ENTRY(result) link;
	struct op_preemption preemption;
	size_t size;
	uint64_t data[];
};

struct reader {
	struct op_readers *readers; /* NULL if the CPU has no reader */
	pthread_t thread;
	uint32_t cpu;
	pid_t tid; /* 0 if it could not be pinned */
	void *state;
	pthread_mutex_t lock; /* of these two */
	STAILQ_HEAD(, result) results;
	size_t bytes;
};

struct process {
	struct op_switch_events *events; /* they outlast an exec; or NULL */
	uint64_t since;
	bool read; /* `description` is valid */
	uint64_t description[PROCESS_BYTES_MAX / 8];
};

struct op_readers {
	struct op_ref ref; /* each reader has one */
	const struct op_host_walker *walker;
	struct op_switches *switches;
	atomic_bool stopping;
	sem_t started;
	pthread_rwlock_t lock; /* held to change `processes`, and by readers */
	struct op_map processes;
	size_t read_count;
	uint32_t cpu_end;
	struct reader readers[];
};

/* ---- A reader's thread */

static bool pin(uint32_t cpu)
{
	cpu_set_t set[OP_MAX_CPUS / CPU_SETSIZE + 1] = { 0 };

	op_ask_to_run_first();
	CPU_SET_S(cpu, sizeof(set), set);
	return sched_setaffinity(0, sizeof(set), set) == 0;
}

static bool copy_description(struct op_readers *readers, uint32_t pid, void *description)
{
	pthread_rwlock_rdlock(&readers->lock);
	const struct process *process = op_map_get(&readers->processes, pid);
	const bool found = process && process->read;

	if (found)
		memcpy(description, process->description, readers->walker->process_bytes);
	pthread_rwlock_unlock(&readers->lock);
	return found;
}

/* Needs the reader's lock. */
static void drop_oldest(struct reader *reader)
{
	struct result *oldest = STAILQ_FIRST(&reader->results);

	STAILQ_REMOVE_HEAD(&reader->results, link);
	reader->bytes -= sizeof(*oldest) + oldest->size;
	free(oldest);
}

static void keep(struct reader *reader, const struct op_preemption *preemption,
                 struct op_section walked)
{
	LOCKED(&reader->lock);
	struct result *result =
		reader->bytes < QUEUE_BYTES ? malloc(sizeof(*result) + walked.size) : NULL;

	if (!result)
		return;
	*result = (struct result){ .preemption = *preemption, .size = walked.size };
	memcpy(result->data, walked.data, walked.size);
	STAILQ_INSERT_TAIL(&reader->results, result, link);
	reader->bytes += sizeof(*result) + walked.size;
}

static void read_preempted(struct reader *reader, uint64_t *last_time)
{
	struct op_readers *readers = reader->readers;
	uint64_t description[PROCESS_BYTES_MAX / 8];
	struct op_preemption preemption;
	uint64_t ended;

	if (!op_switches_last_preemption(readers->switches, reader->cpu, &preemption) ||
	    preemption.time == *last_time ||
	    !copy_description(readers, preemption.pid, description))
		return;
	*last_time = preemption.time;

	const struct op_section walked = readers->walker->walk(
		reader->state, description, preemption.pid, preemption.tid, &ended);

	if (walked.data && op_switches_still_preempted(readers->switches, &preemption, ended))
		keep(reader, &preemption, walked);
}

static void *run_reader(void *argument)
{
	struct reader *reader = argument;
	struct op_readers *readers = reader->readers;
	uint64_t last_time = 0;
	sigset_t sample;

	op_thread_name("reader");
	sigemptyset(&sample);
	sigaddset(&sample, SIGIO);
	reader->tid = pin(reader->cpu) ? gettid() : 0;
	sem_post(&readers->started);
	readers->walker->prepare(reader->state);
	while (!readers->stopping)
		if (sigwaitinfo(&sample, NULL) == SIGIO)
			read_preempted(reader, &last_time);
	/* This may wait, which the run's thread must not. */
	readers->walker->free_state(TAKE(reader->state));
	op_ref_put(&readers->ref);
	return NULL;
}

/* ---- The run's thread */

static void release(struct op_ref *ref)
{
	struct op_readers *readers = CONTAINER_OF(ref, struct op_readers, ref);

	for (uint32_t cpu = 0; cpu < readers->cpu_end; cpu++) {
		struct reader *reader = &readers->readers[cpu];

		while (!STAILQ_EMPTY(&reader->results))
			drop_oldest(reader);
		readers->walker->free_state(reader->state);
	}
	op_switches_free(readers->switches);
	op_map_free(&readers->processes);
	free(readers);
}

static int start_reader(struct op_readers *readers, uint32_t cpu, struct op_error *err)
{
	struct reader *reader = &readers->readers[cpu];

	*reader = (struct reader){ readers, .cpu = cpu, .state = readers->walker->new_state(),
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .results = STAILQ_HEAD_INITIALIZER(reader->results) };
	op_ref_get(&readers->ref);

	const int result = reader->state ? op_thread_start(&reader->thread, run_reader, reader, err)
	                                 : op_fail_memory(err);

	if (result < 0) {
		reader->readers = NULL;
		op_ref_put(&readers->ref);
	}
	return result;
}

int op_readers_new(struct op_readers **readers, const struct op_host_walker *walker,
                   const struct op_cpuset *online, const struct op_cpuset *sampled,
                   struct op_error *err)
{
	const uint32_t cpu_end = op_cpuset_end(online);
	struct op_readers *made =
		walker->process_bytes <= PROCESS_BYTES_MAX
			? calloc(1, sizeof(*made) + cpu_end * sizeof(struct reader))
			: NULL;
	uint32_t started = 0;

	if (!made)
		return op_fail_memory(err);
	*made = (struct op_readers){ .walker = walker,
		                     .lock = PTHREAD_RWLOCK_INITIALIZER,
		                     .cpu_end = cpu_end };
	op_ref_init(&made->ref, release);
	sem_init(&made->started, 0, 0);

	int result = op_switches_new(&made->switches, online);

	if (result < 0)
		op_error_set_system(err, -result, "there are no rings for context switches");
	for (uint32_t cpu = 0; cpu < cpu_end && result == 0; cpu++)
		if (op_cpuset_has(online, cpu) && op_cpuset_has(sampled, cpu))
			started += (result = start_reader(made, cpu, err)) == 0;
	while (started)
		started -= sem_wait(&made->started) == 0;
	if (result < 0)
		op_readers_free(made);
	else
		*readers = made;
	return result;
}

static void free_process(struct process *process)
{
	if (process)
		op_switch_events_put(process->events);
	free(process);
}

void op_readers_free(struct op_readers *readers)
{
	const uint64_t limit = op_clock_ns(CLOCK_REALTIME) + NS_PER_SEC;
	const struct timespec deadline = { (time_t)(limit / NS_PER_SEC),
		                           (long)(limit % NS_PER_SEC) };
	struct process *process;

	if (!readers)
		return;
	pthread_rwlock_wrlock(&readers->lock);
	for (size_t at = 0; (process = op_map_next(&readers->processes, &at));)
		free_process(process);
	op_map_free(&readers->processes);
	pthread_rwlock_unlock(&readers->lock);
	readers->stopping = true;
	for (uint32_t cpu = 0; cpu < readers->cpu_end; cpu++)
		if (readers->readers[cpu].readers)
			pthread_kill(readers->readers[cpu].thread, SIGIO);
	for (uint32_t cpu = 0; cpu < readers->cpu_end; cpu++)
		if (readers->readers[cpu].readers &&
		    pthread_timedjoin_np(readers->readers[cpu].thread, NULL, &deadline) != 0)
			pthread_detach(readers->readers[cpu].thread);
	op_ref_put(&readers->ref);
}

pid_t op_readers_tid(const struct op_readers *readers, uint32_t cpu)
{
	return cpu < readers->cpu_end ? readers->readers[cpu].tid : 0;
}

/* Takes over the events of `like`, which is NULL to remove the pid. False when out of memory. */
static bool replace(struct op_readers *readers, uint32_t pid, const struct process *like)
{
	struct process *made = like ? malloc(sizeof(*made)) : NULL;

	if (made)
		*made = *like;
	pthread_rwlock_wrlock(&readers->lock);
	struct process *old = op_map_remove(&readers->processes, pid);
	const bool kept = made && op_map_put(&readers->processes, pid, made);

	pthread_rwlock_unlock(&readers->lock);
	readers->read_count += (size_t)(kept && made->read) - (old && old->read);
	free_process(old);
	if (like && !kept) {
		op_switch_events_put(like->events);
		free(made);
	}
	return kept || !like;
}

int op_readers_set(struct op_readers *readers, uint32_t pid, const void *description,
                   struct op_error *err)
{
	const struct process *old = op_map_get(&readers->processes, pid);
	struct process process = { .since = op_now(), .read = description };

	if (description && op_proc_check_memory(pid, err) < 0)
		return -EPERM;
	process.events = op_switch_events_inherit(old ? old->events : NULL, UINT64_MAX);

	const int result =
		process.events ? 0 : op_switch_events_new(&process.events, readers->switches, pid);

	if (result == -ESRCH)
		return 0;
	if (result < 0)
		return op_fail_system(err, -result, "its context switches cannot be followed");
	if (description)
		memcpy(process.description, description, readers->walker->process_bytes);
	return replace(readers, pid, &process) ? 0 : op_fail_memory(err);
}

void op_readers_clear(struct op_readers *readers, uint32_t pid)
{
	if (op_map_get(&readers->processes, pid))
		replace(readers, pid, NULL);
}

/* The records of different CPUs come in any order. */
void op_readers_follow(struct op_readers *readers, const struct op_sideband *sideband)
{
	const struct process *own = op_map_get(&readers->processes, sideband->pid);
	const bool older = own && own->since < sideband->time;

	if (sideband->pid != sideband->tid)
		return;
	if (sideband->kind == OP_SIDEBAND_FORK && (!own || older)) {
		const struct process *parent =
			op_map_get(&readers->processes, sideband->parent.pid);
		struct process child = parent ? *parent : (struct process){ 0 };

		child.since = sideband->time;
		child.events = op_switch_events_inherit(child.events, sideband->time);
		if (own || child.events)
			replace(readers, sideband->pid, child.events ? &child : NULL);
	} else if (sideband->kind == OP_SIDEBAND_EXEC && older) {
		replace(readers, sideband->pid,
		        &(struct process){ op_switch_events_inherit(own->events, UINT64_MAX),
		                           sideband->time });
	} else if (sideband->kind == OP_SIDEBAND_EXIT && own) {
		replace(readers, sideband->pid, NULL);
	}
}

bool op_readers_have_work(const struct op_readers *readers)
{
	return readers->read_count;
}

struct op_section op_readers_find(struct op_readers *readers, const struct op_sample *sample)
{
	if (!op_readers_tid(readers, sample->cpu))
		return (struct op_section){ 0 };
	struct reader *reader = &readers->readers[sample->cpu];
	const struct result *next;
	LOCKED(&reader->lock);

	while ((next = STAILQ_FIRST(&reader->results)) && next->preemption.time < sample->time)
		drop_oldest(reader);
	if (!next || next->preemption.tid != sample->tid ||
	    next->preemption.time - sample->time > LATENCY_MAX_NS)
		return (struct op_section){ 0 };
	return (struct op_section){ next->data, next->size };
}
