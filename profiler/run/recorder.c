#include "profiler/run/recorder.h"

#include "base/table.h"
#include "profiler/confine.h"

enum trait {
	TRAIT_CUT = 1 << 0,
	TRAIT_NO_MAPPING = 1 << 1,
	TRAIT_NO_MEMORY = 1 << 2,
	TRAIT_INVALID_PC = 1 << 3,
};

static const struct op_known_context *find_context(struct op_recorder *recorder,
                                                   const struct op_sample *sample,
                                                   const struct op_task *task, uint32_t pid)
{
	const struct op_plan *plan = recorder->plan;
	struct op_known_context *known = &recorder->contexts[task->version % OP_CONTEXT_CACHE];

	if (known->version == task->version && known->cgroup == sample->cgroup)
		return known;

	const char *cgroup = op_tasks_cgroup(recorder->tasks, sample);
	const struct op_context context = {
		.comm = task->comm,
		.process_comm = task->process_comm,
		.cgroup = cgroup ? op_cgroup_within(plan->limits.cgroup, cgroup) : NULL,
		.program = task->program,
		.pid = pid,
	};

	/* A cgroup's path may yet turn up, so its absence is not remembered. */
	known->version = cgroup || !sample->cgroup || plan->tasks.replay ? task->version : 0;
	known->cgroup = sample->cgroup;
	/* A cgroup's events start a moment before its task does, and stop a moment after. */
	known->wanted = !(recorder->filters_cgroup || op_is_confined(&plan->limits)) || !cgroup ||
	                op_cgroup_within(plan->cgroup, cgroup);
	if (known->wanted)
		known->id = op_catalog_add_context(recorder->ledger->catalog, &context);
	return known;
}

static uint8_t traits_of(const struct op_sample *sample, const struct op_task *task,
                         const struct op_trace *trace)
{
	uint8_t traits = trace->frames[trace->count - 1].kind == OP_FRAME_CUT ? TRAIT_CUT : 0;

	if (trace->frames[0].kind == OP_FRAME_UNKNOWN)
		traits |= task->program ? TRAIT_NO_MAPPING : TRAIT_NO_MEMORY;
	if (sample->pc == UINT64_MAX)
		traits |= TRAIT_INVALID_PC;
	return traits;
}

/* `place` is where to remember the answer, or NULL. */
static NOINLINE int describe_afresh(struct op_recorder *recorder, const struct op_sample *sample,
                                    bool may_wait, struct op_recent_slot *place,
                                    struct op_described *described)
{
	const struct op_plan *plan = recorder->plan;
	const bool confined = op_is_confined(&plan->limits);
	struct op_catalog *catalog = recorder->ledger->catalog;
	struct op_trace *trace = &recorder->trace;
	struct op_event *event = &described->event;
	const struct op_task *task;
	const int result = op_tasks_trace(recorder->tasks, sample, may_wait, &task, trace);

	if (result < 0)
		return result;
	const uint32_t pid = confined ? task->inner_pid : sample->pid;
	const struct op_known_context *context = find_context(recorder, sample, task, pid);

	/* Its cgroup could not be found out, so it may be a neighbour's. */
	if (confined && !context->version)
		return -EACCES;
	if (!context->wanted)
		return -ESRCH;
	if (plan->kernel_hidden >> sample->slot & 1)
		op_hide_kernel_frames(trace);
	described->repeats = 0;
	described->traits = traits_of(sample, task, trace);
	*event = (struct op_event){
		.time = sample->time,
		.pc = sample->pc,
		.period = sample->period,
		.pid = pid,
		.tid = confined ? task->inner_tid : sample->tid,
		.context = context->id,
		.stack = op_catalog_add_stack(catalog, trace),
		.cpu = sample->cpu & 0xffffU,
		.slot = sample->slot & 0xfU,
		.flags = sample->flags & 0xfffU,
	};
	if (confined)
		op_hide_addresses(event, trace);
	else if (recorder->keeps)
		event->layout = op_catalog_add_layout(catalog, trace);
	/* An answer that was hurried, or that lacks something, may be better next time. */
	if (place && may_wait && context->version && !(described->traits & ~TRAIT_CUT))
		op_recent_add(&recorder->recent, place, sample,
		              &(struct op_description){ event->pc, 0, event->pid, event->tid,
		                                        event->context, event->stack, event->layout,
		                                        event->flags, described->traits });
	return 0;
}

static inline void describe_as(const struct op_description *known, const struct op_sample *sample,
                               struct op_described *described)
{
	described->repeats = 0;
	described->traits = known->traits;
	described->event = (struct op_event){
		.time = sample->time,
		.pc = known->pc,
		.period = sample->period,
		.pid = known->pid,
		.tid = known->tid,
		.context = known->context,
		.stack = known->stack,
		.layout = known->layout,
		.cpu = sample->cpu & 0xffffU,
		.slot = sample->slot & 0xfU,
		.flags = known->flags & 0xfffU,
	};
}

int op_recorder_describe(struct op_recorder *recorder, const struct op_sample *sample,
                         bool may_wait, struct op_described *described)
{
	struct op_recent_slot *place = NULL;
	const struct op_description *known =
		op_recent_suits(sample) ? op_recent_find(&recorder->recent, sample, &place) : NULL;

	if (!known)
		return describe_afresh(recorder, sample, may_wait, place, described);
	describe_as(known, sample, described);
	return 0;
}

int op_recorder_sum(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait)
{
	struct op_recent_slot *place = NULL;
	struct op_description *known =
		op_recent_suits(sample) ? op_recent_find(&recorder->recent, sample, &place) : NULL;

	if (known && known->batched > recorder->entered) {
		struct op_described *like =
			&recorder->batch[known->batched - recorder->entered - 1];

		if (like->event.cpu == sample->cpu) {
			like->repeats++;
			like->event.period += sample->period;
			return 0;
		}
	}
	struct op_described *next = op_recorder_next(recorder);

	if (known) {
		describe_as(known, sample, next);
		known->batched = recorder->entered + recorder->count + 1;
	} else {
		const int result = describe_afresh(recorder, sample, may_wait, place, next);

		if (result < 0)
			return result;
	}
	op_recorder_add(recorder, next, sample);
	return 0;
}

static void count_traits(struct op_ledger *ledger, const struct op_event *event, uint8_t traits,
                         uint64_t samples)
{
	const uint64_t cut = traits & TRAIT_CUT ? samples : 0;

	ledger->current.facts.slots[event->slot].cut += cut;
	ledger->cpus[event->cpu].cut += cut;
	ledger->cpus[event->cpu].invalid_pc += traits & TRAIT_INVALID_PC ? samples : 0;
	ledger->unmapped.no_mapping += traits & TRAIT_NO_MAPPING ? samples : 0;
	ledger->unmapped.no_memory += traits & TRAIT_NO_MEMORY ? samples : 0;
	if (ledger->current.facts.depth && (traits & (TRAIT_NO_MAPPING | TRAIT_NO_MEMORY)))
		ledger->unmapped.with_stack += samples;
}

/* Needs the lock. */
static inline void enter(struct op_recorder *recorder, struct op_ref *catalog,
                         const struct op_described *described,
                         const struct op_sample_detail *detail)
{
	struct op_ledger *ledger = recorder->ledger;
	struct op_facts *facts = &ledger->current.facts;
	const struct op_event *event = &described->event;
	const uint64_t samples = (uint64_t)described->repeats + 1;

	op_profile_add_row(
		ledger->current.profiles[event->slot],
		&(struct op_row){ event->context, event->stack, samples, event->period });
	if (recorder->keeps)
		op_event_buffer_put(&ledger->buffer, event, detail, catalog);
	else
		op_event_buffer_drop(&ledger->buffer, samples);
	facts->slots[event->slot].samples += samples;
	facts->slots[event->slot].weight += event->period;
	facts->received += samples;
	ledger->cpus[event->cpu].received += samples;
	if (described->traits)
		count_traits(ledger, event, described->traits, samples);
}

/* Needs the lock. */
static void enter_batch(struct op_recorder *recorder)
{
	struct op_ref *catalog = op_catalog_ref(recorder->ledger->catalog);

	for (uint32_t i = 1; i < recorder->count; i++) {
		const struct op_event *event = &recorder->batch[i].event;

		if (event->stack != recorder->batch[i - 1].event.stack)
			op_profile_expect(recorder->ledger->current.profiles[event->slot],
			                  event->context, event->stack);
	}
	for (uint32_t i = 0; i < recorder->count; i++)
		enter(recorder, catalog, &recorder->batch[i], NULL);
	recorder->entered += recorder->count;
	recorder->count = 0;
}

/* Needs the lock. What was described while the buffer took nothing has no layout. */
static void check_room(struct op_recorder *recorder)
{
	const bool keeps = op_event_buffer_takes(&recorder->ledger->buffer);

	if (keeps && !recorder->keeps)
		op_recent_clear(&recorder->recent);
	recorder->keeps = keeps;
}

void op_recorder_flush(struct op_recorder *recorder)
{
	LOCKED(&recorder->ledger->lock);

	enter_batch(recorder);
	check_room(recorder);
}

/* A data frame borrows its image, so such a sample cannot wait for the rest of a batch. */
static void add_detailed(struct op_recorder *recorder, const struct op_described *described,
                         const struct op_sample *sample)
{
	struct op_ledger *ledger = recorder->ledger;
	const bool has_address = sample->flags & OP_SAMPLE_ADDR;
	const struct op_frame data = has_address ? op_tasks_locate_data(recorder->tasks, sample)
	                                         : (struct op_frame){ 0 };
	LOCKED(&ledger->lock);

	enter_batch(recorder);
	enter(recorder, op_catalog_ref(ledger->catalog), described, &sample->detail);
	if (has_address)
		op_profile_add_access(ledger->current.profiles[sample->slot], &data, sample);
	check_room(recorder);
}

void op_recorder_add(struct op_recorder *recorder, const struct op_described *described,
                     const struct op_sample *sample)
{
	if (sample && (described->event.flags & OP_SAMPLE_DETAIL)) {
		add_detailed(recorder, described, sample);
		return;
	}
	if (described != op_recorder_next(recorder))
		*op_recorder_next(recorder) = *described;
	if (++recorder->count == OP_BATCH)
		op_recorder_flush(recorder);
}

void op_recorder_add_loss(struct op_recorder *recorder, const struct op_loss *loss)
{
	struct op_ledger *ledger = recorder->ledger;
	LOCKED(&ledger->lock);

	enter_batch(recorder);
	op_event_buffer_skip(&ledger->buffer, loss->count);
	ledger->cpus[loss->cpu].received += loss->count;
	ledger->cpus[loss->cpu].lost += loss->count;
	ledger->current.facts.received += loss->count;
	ledger->current.facts.lost_ring += loss->count;
}

void op_recorder_carry(struct op_recorder *recorder, const struct op_catalog *from,
                       const struct op_frame *leaf, struct op_described *described)
{
	struct op_catalog *catalog = recorder->ledger->catalog;
	struct op_event *event = &described->event;
	const struct op_stack stack = op_catalog_stack(from, event->stack);
	const struct op_layout layout = op_catalog_layout(from, event->layout);
	struct op_trace *trace = &recorder->trace;

	trace->count = 0;
	if (leaf)
		trace->frames[trace->count++] = *leaf;
	for (uint32_t i = 0; i < stack.count && trace->count < ARRAY_SIZE(trace->frames); i++)
		trace->frames[trace->count++] = *op_catalog_frame(from, stack.frames[i]);
	event->stack = op_catalog_add_stack(catalog, trace);
	if (from == catalog)
		return;
	for (trace->mapping_count = 0; trace->mapping_count < layout.count; trace->mapping_count++)
		trace->mappings[trace->mapping_count] = layout.mappings[trace->mapping_count];
	event->layout = layout.count ? op_catalog_add_layout(catalog, trace) : 0;
	event->context = op_catalog_add_context(catalog, op_catalog_context(from, event->context));
}

void op_recorder_forget(struct op_recorder *recorder)
{
	memset(recorder->contexts, 0, sizeof(recorder->contexts));
	op_recent_clear(&recorder->recent);
}
