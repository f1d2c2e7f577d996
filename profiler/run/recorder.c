#include "profiler/run/recorder.h"

#include "base/table.h"
#include "profiler/confine.h"

#define EARLY_READ_NS (5 * NS_PER_MS) /* between two, on average */

enum sample_status {
	STATUS_CUT = 1 << 0,
	STATUS_NO_MAPPING = 1 << 1,
	STATUS_NO_MEMORY = 1 << 2,
	STATUS_INVALID_PC = 1 << 3,
};

static const struct op_known_task_info *find_task_info(struct op_recorder *recorder,
                                                       const struct op_sample *sample,
                                                       const struct op_task *task, uint32_t pid)
{
	const struct op_plan *plan = recorder->plan;
	struct op_known_task_info *known =
		&recorder->task_infos[task->version % OP_TASK_INFO_CACHE];

	if (known->version == task->version && known->cgroup == sample->cgroup)
		return known;

	const char *cgroup = op_tasks_cgroup(recorder->tasks, sample);
	const struct op_task_info task_info = {
		.comm = task->comm,
		.process_comm = task->process_comm,
		.cgroup = cgroup ? op_cgroup_within(plan->limits.cgroup, cgroup) : NULL,
		.exe = task->exe,
		.pid = pid,
		.invocation = task->invocation,
	};

	/* A cgroup's path may yet turn up, so its absence is not remembered. */
	known->version = cgroup || !sample->cgroup || plan->tasks.replay ? task->version : 0;
	known->cgroup = sample->cgroup;
	/* A cgroup's events start a moment before its task does, and stop a moment after. */
	known->wanted = !(recorder->filters_cgroup || op_is_confined(&plan->limits)) || !cgroup ||
	                op_cgroup_within(plan->cgroup, cgroup);
	if (known->wanted)
		known->id = op_stack_store_add_task_info(recorder->results->store, &task_info);
	return known;
}

static void refresh_invocation(const struct op_recorder *recorder, const struct op_sample *sample,
                               uint32_t id)
{
	const struct op_plan *plan = recorder->plan;
	const struct op_task_info *info = op_stack_store_task_info(recorder->results->store, id);

	if (info->invocation && sample->time >= info->invocation->due && info->exe &&
	    !plan->tasks.replay)
		op_invocation_refresh(info->invocation, plan->symbolizer,
		                      &(struct op_invoker){ sample->pid, sample->time,
		                                            info->process_comm,
		                                            plan->limits.cgroup });
}

void op_recorder_see_exec(struct op_recorder *recorder, const struct op_sideband *exec)
{
	const struct op_plan *plan = recorder->plan;

	if (plan->tasks.replay || !op_plan_has_samples(plan) ||
	    recorder->early_reads_until > exec->time + NS_PER_SEC)
		return;
	recorder->early_reads_until = MAX(recorder->early_reads_until, exec->time) + EARLY_READ_NS;
	struct op_invocation *invocation = op_tasks_expect_invocation(recorder->tasks, exec);

	if (invocation)
		op_invocation_read_early(invocation, plan->symbolizer,
		                         &(struct op_invoker){ exec->pid, exec->time, exec->name,
		                                               plan->limits.cgroup });
}

static uint8_t status_of(const struct op_sample *sample, const struct op_task *task,
                         const struct op_stack_trace *trace)
{
	uint8_t status = trace->frames[trace->count - 1].role == OP_FRAME_CUT ? STATUS_CUT : 0;

	if (trace->frames[0].role == OP_FRAME_UNKNOWN)
		status |= task->exe ? STATUS_NO_MAPPING : STATUS_NO_MEMORY;
	if (sample->pc == UINT64_MAX)
		status |= STATUS_INVALID_PC;
	return status;
}

/* Returns the sample, or a copy in `copy` without the sections that the instance may not get. */
static const struct op_sample *allowed_of(struct op_recorder *recorder,
                                          const struct op_sample *sample, struct op_sample *copy)
{
	if (!sample->sections)
		return sample;
	*copy = *sample;
	copy->sections =
		op_sections_select(sample->sections, op_confine_sections(&recorder->plan->limits),
	                           &recorder->selected);
	return copy;
}

/* `vacant` is the slot of the stack cache for the result, or NULL. */
static NOINLINE int resolve_uncached(struct op_recorder *recorder, const struct op_sample *sample,
                                     bool may_wait, struct op_stack_cache_slot *vacant,
                                     struct op_resolved_sample *resolved)
{
	const struct op_plan *plan = recorder->plan;
	const bool confined = op_is_confined(&plan->limits);
	struct op_stack_store *store = recorder->results->store;
	struct op_stack_trace *trace = &recorder->trace;
	struct op_buffered_sample *buffered = &resolved->buffered;
	const struct op_task *task;
	struct op_sample allowed;
	const int result = op_tasks_resolve(recorder->tasks, allowed_of(recorder, sample, &allowed),
	                                    may_wait, &task, trace);

	if (result < 0)
		return result;
	const uint32_t pid = confined ? task->inner_pid : sample->pid;
	const struct op_known_task_info *task_info = find_task_info(recorder, sample, task, pid);

	/* Its cgroup could not be found out, so it may be a neighbour's. */
	if (confined && !task_info->version)
		return -EACCES;
	if (!task_info->wanted)
		return -ESRCH;
	refresh_invocation(recorder, sample, task_info->id);
	if (plan->kernel_hidden >> sample->counter & 1)
		op_hide_kernel_frames(trace);
	recorder->copies_ended += trace->frames[trace->count - 1].role == OP_FRAME_CUT &&
	                          trace->frames[trace->count - 1].cause == OP_CAUSE_COPY_ENDED;
	resolved->held_ms = 0;
	resolved->repeats = 0;
	resolved->status = status_of(sample, task, trace);
	*buffered = (struct op_buffered_sample){
		.time = sample->time,
		.pc = sample->pc,
		.period = sample->period,
		.pid = pid,
		.tid = confined ? task->inner_tid : sample->tid,
		.task_info = task_info->id,
		.stack = op_stack_store_add_stack(store, trace),
		.cpu = sample->cpu & 0xffffU,
		.counter = sample->counter & 0xfU,
		.flags = sample->flags & 0xfffU,
	};
	if (confined)
		op_hide_addresses(buffered, trace);
	else if (recorder->buffers)
		buffered->mapping_set = op_stack_store_add_mapping_set(store, trace);
	/* A result that could not wait for an index, or is incomplete, may be better next time. */
	if (vacant && may_wait && !trace->dated && task_info->version &&
	    !(resolved->status & ~STATUS_CUT))
		op_stack_cache_add(
			&recorder->cache, vacant, sample,
			&(struct op_stack_cache_value){ buffered->pc, 0, buffered->pid,
		                                        buffered->tid, buffered->task_info,
		                                        buffered->stack, buffered->mapping_set,
		                                        buffered->flags, resolved->status });
	return 0;
}

/* What the stack cache has for a sample. Both are NULL if the sample cannot be cached. */
struct lookup {
	struct op_stack_cache_value *hit;
	struct op_stack_cache_slot *vacant; /* after a miss */
};

static ALWAYS_INLINE struct lookup look_up(struct op_recorder *recorder,
                                           const struct op_sample *sample)
{
	struct lookup lookup = { 0 };

	if (op_stack_cache_suits(sample))
		lookup.hit = op_stack_cache_find(&recorder->cache, sample, &lookup.vacant);
	return lookup;
}

static ALWAYS_INLINE int resolve(struct op_recorder *recorder, const struct op_sample *sample,
                                 bool may_wait, struct lookup lookup,
                                 struct op_resolved_sample *resolved)
{
	const struct op_stack_cache_value *hit = lookup.hit;

	if (!hit)
		return resolve_uncached(recorder, sample, may_wait, lookup.vacant, resolved);
	resolved->held_ms = 0;
	resolved->repeats = 0;
	resolved->status = hit->status;
	resolved->buffered = (struct op_buffered_sample){
		.time = sample->time,
		.pc = hit->pc,
		.period = sample->period,
		.pid = hit->pid,
		.tid = hit->tid,
		.task_info = hit->task_info,
		.stack = hit->stack,
		.mapping_set = hit->mapping_set,
		.cpu = sample->cpu & 0xffffU,
		.counter = sample->counter & 0xfU,
		.flags = hit->flags & 0xfffU,
	};
	return 0;
}

static void count_status(struct op_results *results, const struct op_buffered_sample *buffered,
                         uint8_t status, uint64_t samples)
{
	const uint64_t cut = status & STATUS_CUT ? samples : 0;

	results->current.stats.counters[buffered->counter].cut += cut;
	results->cpus[buffered->cpu].cut += cut;
	results->cpus[buffered->cpu].invalid_pc += status & STATUS_INVALID_PC ? samples : 0;
	results->unmapped.no_mapping += status & STATUS_NO_MAPPING ? samples : 0;
	results->unmapped.no_memory += status & STATUS_NO_MEMORY ? samples : 0;
	if (results->current.stats.depth && (status & (STATUS_NO_MAPPING | STATUS_NO_MEMORY)))
		results->unmapped.with_stack += samples;
}

/* Only the run's thread writes the start, so this needs no lock. */
static inline uint64_t time_in_run(const struct op_recorder *recorder, uint64_t time)
{
	return time - MIN(time, recorder->results->current.stats.start_ns);
}

static uint64_t end_of_span(const struct op_buffered_sample *buffered,
                            const struct op_sections *sections)
{
	return buffered->time - MIN(buffered->time, op_held_ns_of(sections));
}

/* Needs the lock. */
static inline void commit(struct op_recorder *recorder, struct op_ref *store,
                          const struct op_resolved_sample *resolved,
                          const struct op_sections *sections)
{
	struct op_results *results = recorder->results;
	struct op_run_stats *stats = &results->current.stats;
	const struct op_buffered_sample *buffered = &resolved->buffered;
	const uint64_t samples = (uint64_t)resolved->repeats + 1;
	struct op_profile *profile = results->current.profiles[buffered->counter];
	const struct op_profile_entry entry = { buffered->task_info, buffered->stack, samples,
		                                buffered->period };

	if (op_unit_has_waits(stats->counters[buffered->counter].unit))
		op_profile_add_span(profile, &entry, buffered->tid,
		                    time_in_run(recorder, end_of_span(buffered, sections)));
	else
		op_profile_add_at(profile, &entry, buffered->tid,
		                  time_in_run(recorder, buffered->time));
	if (recorder->buffers)
		op_event_buffer_put(&results->buffer, buffered, sections, store);
	else
		op_event_buffer_drop(&results->buffer, samples);
	stats->counters[buffered->counter].samples += samples;
	stats->counters[buffered->counter].weight += buffered->period;
	stats->received += samples;
	results->cpus[buffered->cpu].received += samples;
	if (resolved->status)
		count_status(results, buffered, resolved->status, samples);
}

/* Needs the lock. */
static NOINLINE void commit_held(struct op_recorder *recorder, struct op_ref *store,
                                 const struct op_resolved_sample *resolved)
{
	struct {
		struct op_sections sections;
		uint64_t words[OP_SECTION_BYTES(sizeof(uint64_t)) / sizeof(uint64_t)];
	} block = { { .capacity = ARRAY_SIZE(block.words) } };

	op_sections_add_held(&block.sections, resolved->held_ms * NS_PER_MS);
	commit(recorder, store, resolved, &block.sections);
}

/* Needs the lock. */
static void commit_batch(struct op_recorder *recorder)
{
	struct op_ref *store = op_stack_store_ref(recorder->results->store);

	for (uint32_t i = 1; i < recorder->count; i++) {
		const struct op_buffered_sample *buffered = &recorder->batch[i].buffered;

		if (buffered->stack != recorder->batch[i - 1].buffered.stack)
			op_profile_expect(recorder->results->current.profiles[buffered->counter],
			                  buffered->task_info, buffered->stack);
	}
	for (uint32_t i = 0; i < recorder->count; i++)
		if (recorder->batch[i].held_ms)
			commit_held(recorder, store, &recorder->batch[i]);
		else
			commit(recorder, store, &recorder->batch[i], NULL);
	for (size_t i = 0; i < OP_COUNTERS; i++)
		if (recorder->results->current.profiles[i])
			op_profile_fit_timeline(recorder->results->current.profiles[i]);
	recorder->committed += recorder->count;
	recorder->count = 0;
}

/* Needs the lock. Samples that were cached while the buffer was full have no mapping set. */
static void check_room(struct op_recorder *recorder)
{
	const bool buffers = op_event_buffer_takes(&recorder->results->buffer);

	if (buffers && !recorder->buffers)
		op_stack_cache_clear(&recorder->cache);
	recorder->buffers = buffers;
}

void op_recorder_flush(struct op_recorder *recorder)
{
	LOCKED(&recorder->results->lock);

	commit_batch(recorder);
	check_room(recorder);
}

/* Returns the types of a sample's sections that stay with it once its stack is resolved. */
static uint32_t kept_sections(const struct op_recorder *recorder, const struct op_sample *sample)
{
	const uint32_t types = op_sections_types(sample->sections) & ~OP_STACK_SECTIONS;

	return types ? types & op_confine_sections(&recorder->plan->limits) : 0;
}

/* Sections and the image of a data frame are borrowed, so their sample cannot wait in a batch. */
static NOINLINE void commit_with_sections(struct op_recorder *recorder,
                                          const struct op_resolved_sample *resolved,
                                          const struct op_sample *sample)
{
	struct op_results *results = recorder->results;
	const struct op_sections *kept = op_sections_select(
		sample->sections, kept_sections(recorder, sample), &recorder->selected);
	const bool has_address = op_memory_access_of(kept).addr;
	const struct op_frame data = has_address ? op_tasks_locate_data(recorder->tasks, sample)
	                                         : (struct op_frame){ 0 };
	LOCKED(&results->lock);

	commit_batch(recorder);
	commit(recorder, op_stack_store_ref(results->store), resolved, kept);
	if (op_sections_types(kept) & OP_EXTRA_SECTIONS)
		op_extras_commit(results, &resolved->buffered, kept,
		                 time_in_run(recorder, sample->time));
	if (has_address)
		op_profile_add_access(results->current.profiles[sample->counter], &data, sample);
	check_room(recorder);
}

/* The batch's next entry has been filled in. */
static inline void advance(struct op_recorder *recorder)
{
	if (++recorder->count == OP_BATCH)
		op_recorder_flush(recorder);
}

/*
 * Adds a sample to an equal one in the batch. Returns false if it needs the next entry, as it
 * always does unless the recorder coalesces.
 */
static inline bool coalesce(struct op_recorder *recorder, struct op_stack_cache_value *hit,
                            const struct op_sample *sample)
{
	if (hit->batched > recorder->committed) {
		struct op_resolved_sample *equal =
			&recorder->batch[hit->batched - recorder->committed - 1];

		if (equal->buffered.cpu == sample->cpu &&
		    time_in_run(recorder, equal->buffered.time) / OP_MIN_SLICE_NS ==
		            time_in_run(recorder, sample->time) / OP_MIN_SLICE_NS) {
			equal->repeats++;
			equal->buffered.period += sample->period;
			return true;
		}
	}
	/* A span of time has a place of its own in the timeline. */
	if (recorder->coalesces &&
	    !op_unit_has_waits(recorder->results->current.stats.counters[sample->counter].unit))
		hit->batched = recorder->committed + recorder->count + 1;
	return false;
}

/* The stack does not depend on these sections, so it may come from the cache. */
static NOINLINE int add_with_extras(struct op_recorder *recorder, const struct op_sample *sample,
                                    bool may_wait)
{
	struct op_resolved_sample resolved;
	int result = op_recorder_resolve(recorder, op_extras_strip(recorder->extras, sample),
	                                 may_wait, &resolved);

	if (result == 0)
		result = op_extras_resolve(recorder->extras, sample, may_wait, &resolved.buffered);
	if (result == 0)
		commit_with_sections(recorder, &resolved, sample);
	return result;
}

int op_recorder_add(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait)
{
	if (op_sections_types(sample->sections) & OP_EXTRA_SECTIONS)
		return add_with_extras(recorder, sample, may_wait);
	const struct lookup lookup = look_up(recorder, sample);

	if (lookup.hit && coalesce(recorder, lookup.hit, sample))
		return 0;
	struct op_resolved_sample *next = &recorder->batch[recorder->count];
	const int result = resolve(recorder, sample, may_wait, lookup, next);

	if (result < 0)
		return result;
	if (!lookup.hit && kept_sections(recorder, sample))
		commit_with_sections(recorder, next, sample);
	else
		advance(recorder);
	return 0;
}

int op_recorder_resolve(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait,
                        struct op_resolved_sample *resolved)
{
	return resolve(recorder, sample, may_wait, look_up(recorder, sample), resolved);
}

void op_recorder_append(struct op_recorder *recorder, const struct op_resolved_sample *resolved)
{
	recorder->batch[recorder->count] = *resolved;
	advance(recorder);
}

void op_recorder_add_loss(struct op_recorder *recorder, const struct op_loss *loss)
{
	struct op_results *results = recorder->results;
	LOCKED(&results->lock);

	commit_batch(recorder);
	op_event_buffer_skip(&results->buffer, loss->count);
	results->cpus[loss->cpu].received += loss->count;
	results->cpus[loss->cpu].lost += loss->count;
	results->current.stats.received += loss->count;
	results->current.stats.lost_ring += loss->count;
}

void op_recorder_reintern(struct op_recorder *recorder, const struct op_stack_store *from,
                          const struct op_frame *leaf, struct op_resolved_sample *resolved)
{
	struct op_stack_store *store = recorder->results->store;
	struct op_buffered_sample *buffered = &resolved->buffered;
	const struct op_stack stack = op_stack_store_stack(from, buffered->stack);
	const struct op_mapping_set mapping_set =
		op_stack_store_mapping_set(from, buffered->mapping_set);
	struct op_stack_trace *trace = &recorder->trace;

	trace->count = 0;
	if (leaf)
		trace->frames[trace->count++] = *leaf;
	for (uint32_t i = 0; i < stack.count && trace->count < ARRAY_SIZE(trace->frames); i++)
		trace->frames[trace->count++] = *op_stack_store_frame(from, stack.frames[i]);
	buffered->stack = op_stack_store_add_stack(store, trace);
	if (from == store)
		return;
	for (trace->mapping_count = 0; trace->mapping_count < mapping_set.count;
	     trace->mapping_count++)
		trace->mappings[trace->mapping_count] = mapping_set.mappings[trace->mapping_count];
	buffered->mapping_set =
		mapping_set.count ? op_stack_store_add_mapping_set(store, trace) : 0;
	buffered->task_info = op_stack_store_add_task_info(
		store, op_stack_store_task_info(from, buffered->task_info));
}

void op_recorder_forget(struct op_recorder *recorder)
{
	memset(recorder->task_infos, 0, sizeof(recorder->task_infos));
	op_extras_forget(recorder->extras);
	op_stack_cache_clear(&recorder->cache);
}
