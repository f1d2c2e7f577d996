#include "profiler/run/extras.h"

#include "base/table.h"

enum {
	USUAL_BRANCHES = 32,
	USUAL_FIELD_BYTES = 256,
	/* Past this many values, a number is a pointer or a time, and would crowd out the rest. */
	NUMBERS_PER_FIELD = 4096,
	/* Samples that have given up some fields may add a further 1/16 of the store's cap. */
	RESERVE_PARTS = 16,
	ENDS = 64,
};

struct op_extras {
	const struct op_plan *plan;
	struct op_results *results;
	struct op_tasks *tasks;

	struct op_text labels;
	struct op_text fewer_labels;
	struct op_map values; /* the hashes of those that have been counted, with their field */
	uint32_t value_counts[OP_COUNTERS][OP_TRACE_FIELDS_MAX];
	size_t reserve_used[OP_COUNTERS][OP_TRACE_FIELDS_MAX]; /* by the fields given up */

	struct op_sample stripped;
	struct op_section_buffer section_buffer;
	struct op_stack_trace found;  /* for one address */
	struct op_stack_trace branch; /* its two frames, and the mappings of the whole sample */
	struct end {
		uint64_t address; /* 0 if the slot is empty */
		struct op_frame frame;
	} ends[ENDS]; /* of this sample's branches, which mostly repeat */
};

size_t op_extras_bytes(const struct op_plan *plan)
{
	size_t max = 0;

	for (size_t i = 0; i < plan->live.evsel_count; i++) {
		const struct op_evsel *evsel = &plan->evsels[i];
		size_t bytes = evsel->format.count ? OP_SECTION_BYTES(USUAL_FIELD_BYTES) : 0;

		if (evsel->reads)
			bytes += OP_SECTION_BYTES((size_t)__builtin_popcount(evsel->reads) *
			                          sizeof(struct op_group_count));
		if (evsel->attrs[0].attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
			bytes += OP_SECTION_BYTES(USUAL_BRANCHES * sizeof(struct op_branch));
		max = MAX(max, bytes);
	}
	return max ? sizeof(struct op_sections) + max : 0;
}

struct op_extras *op_extras_new(const struct op_plan *plan, struct op_results *results,
                                struct op_tasks *tasks)
{
	struct op_extras *extras = calloc(1, sizeof(*extras));

	if (extras) {
		extras->plan = plan;
		extras->results = results;
		extras->tasks = tasks;
	}
	return extras;
}

void op_extras_forget(struct op_extras *extras)
{
	if (!extras)
		return;
	op_text_free(&extras->labels);
	op_text_free(&extras->fewer_labels);
	op_map_free(&extras->values);
	memset(extras->value_counts, 0, sizeof(extras->value_counts));
	memset(extras->reserve_used, 0, sizeof(extras->reserve_used));
}

void op_extras_free(struct op_extras *extras)
{
	op_extras_forget(extras);
	free(extras);
}

const struct op_sample *op_extras_strip(struct op_extras *extras, const struct op_sample *sample)
{
	extras->stripped = *sample;
	extras->stripped.sections =
		op_sections_types(sample->sections) & ~OP_EXTRA_SECTIONS
			? op_sections_select(sample->sections, ~OP_EXTRA_SECTIONS,
	                                     &extras->section_buffer)
			: NULL;
	return &extras->stripped;
}

/* ---- Fields */

/* Counts the value that the labels end with, from `start` on. Returns false if it is too many. */
static bool count_value(struct op_extras *extras, uint32_t *count, size_t start)
{
	const struct op_text *labels = &extras->labels;
	const uint64_t key = op_hash_mix(op_hash_bytes(labels->data + start, labels->size - start),
	                                 (uintptr_t)count);

	if (op_map_get(&extras->values, key))
		return true;
	if (*count == NUMBERS_PER_FIELD || !op_map_put(&extras->values, key, count))
		return false;
	++*count;
	return true;
}

static const char *make_labels(struct op_extras *extras, uint32_t counter,
                               struct op_section section)
{
	const struct op_trace_format *format =
		&extras->results->current.stats.counters[counter].format;
	struct op_text *labels = &extras->labels;

	labels->size = 0;
	for (uint32_t i = 0; i < format->count; i++) {
		const struct op_trace_field *field = &format->fields[i];

		if (i)
			op_text_char(labels, '\t');
		op_text_add(labels, field->name);
		op_text_char(labels, '=');
		const size_t start = labels->size;

		op_trace_format_value(labels, field, section);
		if (labels->failed ||
		    count_value(extras, &extras->value_counts[counter][i], start) ||
		    field->kind == OP_TRACE_STRING || field->kind == OP_TRACE_PATH)
			continue;
		labels->size = start;
		op_text_add(labels, OP_LABEL_OVER_LIMIT);
	}
	const char *string = op_text_string(labels);

	return labels->failed ? NULL : string;
}

/* Adds the field with the most values to `given_up`, and returns the labels without those. */
static const char *give_up_field(struct op_extras *extras, uint32_t counter, uint32_t field_count,
                                 uint32_t *given_up)
{
	const uint32_t *counts = extras->value_counts[counter];
	const char *labels = op_text_string(&extras->labels);
	struct op_text *fewer = &extras->fewer_labels;
	struct op_label label;
	uint32_t most = (uint32_t)__builtin_ctz(~*given_up);

	for (uint32_t i = most; i < field_count; i++)
		if (!(*given_up >> i & 1) && counts[i] >= counts[most])
			most = i;
	*given_up |= 1U << most;
	fewer->size = 0;
	for (uint32_t i = 0; op_labels_next(&labels, &label); i++) {
		op_text_add(fewer, i ? "\t" : "");
		op_text_bytes(fewer, label.name, label.name_size + 1);
		if (*given_up >> i & 1)
			op_text_add(fewer, OP_LABEL_OVER_LIMIT);
		else
			op_text_bytes(fewer, label.value, label.value_size);
	}
	labels = op_text_string(fewer);
	return fewer->failed ? NULL : labels;
}

/*
 * A sample whose fields have no room gives them up one by one, and keeps its task in any case. Each
 * step has its own part of the reserve, so that the fields with the fewest values last longest.
 */
static void label_task(struct op_extras *extras, struct op_section section,
                       struct op_buffered_sample *buffered)
{
	const uint32_t counter = buffered->counter;
	const uint32_t count = extras->results->current.stats.counters[counter].format.count;
	struct op_stack_store *store = extras->results->store;
	struct op_task_info task = *op_stack_store_task_info(store, buffered->task_info);

	if (buffered->task_info == OP_OVER_LIMIT ||
	    !(task.fields = make_labels(extras, counter, section)))
		return;
	uint32_t id = op_stack_store_add_task_info(store, &task);

	for (uint32_t step = 1, given_up = 0; id == OP_OVER_LIMIT && step < count; step++) {
		const size_t part = op_stack_store_max_bytes(store) / RESERVE_PARTS / (count - 1);
		const size_t before = op_stack_store_bytes(store);
		size_t *used = &extras->reserve_used[counter][step];

		if (!(task.fields = give_up_field(extras, counter, count, &given_up)))
			return;
		id = op_stack_store_add_fields(store, &task, before + part - MIN(*used, part));
		*used += op_stack_store_bytes(store) - before;
	}
	if (id != OP_OVER_LIMIT)
		buffered->task_info = id;
}

/* ---- Branches */

static void keep_mapping(struct op_stack_trace *trace, const struct op_mapping *mapping)
{
	for (uint32_t i = 0; i < trace->mapping_count; i++)
		if (trace->mappings[i].start == mapping->start)
			return;
	if (trace->mapping_count < OP_STACK_TRACE_MAPPINGS)
		trace->mappings[trace->mapping_count++] = *mapping;
}

/* An end of a branch is found as the leaf of a sample at that address would be. */
static int locate(struct op_extras *extras, const struct op_sample *sample, uint64_t address,
                  bool may_wait, struct op_frame *frame)
{
	struct end *end = &extras->ends[op_hash_mix(address, 0) % ENDS];
	const bool in_kernel = address >> 63;
	const struct op_sample there = {
		.time = sample->time,
		.pc = address,
		.pid = sample->pid,
		.tid = sample->tid,
		.cpu = sample->cpu,
		.flags = in_kernel ? OP_SAMPLE_KERNEL : 0,
	};
	const struct op_task *task;

	*frame = (struct op_frame){ .role = address && in_kernel ? OP_FRAME_KERNEL
		                                                 : OP_FRAME_UNKNOWN };
	if (!address || (in_kernel && op_is_confined(&extras->plan->limits)))
		return 0;
	if (end->address != address) {
		const int result =
			op_tasks_resolve(extras->tasks, &there, may_wait, &task, &extras->found);

		if (result < 0)
			return result;
		if (extras->found.mapping_count)
			keep_mapping(&extras->branch, &extras->found.mappings[0]);
		*end = (struct end){ address, extras->found.frames[0] };
	}
	*frame = end->frame;
	return 0;
}

/* As op_hide_addresses does with a sample's own. */
static uint64_t shown_when_confined(const struct op_frame *frame)
{
	return frame->image && (op_image_kind(frame->image) == OP_IMAGE_FILE ||
	                        op_image_kind(frame->image) == OP_IMAGE_VDSO)
	               ? frame->offset
	               : 0;
}

static void hide_branches(const struct op_stack_store *store, struct op_branch *branches,
                          size_t count)
{
	for (struct op_branch *branch = branches; branch < branches + count; branch++) {
		const struct op_stack stack = op_stack_store_stack(store, branch->stack);

		branch->from = shown_when_confined(op_stack_store_frame(store, stack.frames[0]));
		branch->to = shown_when_confined(
			op_stack_store_frame(store, stack.frames[stack.count - 1]));
	}
}

static int resolve_branches(struct op_extras *extras, const struct op_sample *sample,
                            struct op_section section, bool may_wait,
                            struct op_buffered_sample *buffered)
{
	struct op_stack_store *store = extras->results->store;
	struct op_branch *branches = (struct op_branch *)(uintptr_t)section.data;
	const size_t count = section.size / sizeof(*branches);
	const struct op_mapping_set known =
		op_stack_store_mapping_set(store, buffered->mapping_set);
	struct op_stack_trace *trace = &extras->branch;

	memset(extras->ends, 0, sizeof(extras->ends));
	trace->count = 2;
	trace->mapping_count = 0;
	for (uint32_t i = 0; i < known.count; i++)
		keep_mapping(trace, &known.mappings[i]);
	for (struct op_branch *branch = branches; branch < branches + count; branch++) {
		int result = locate(extras, sample, branch->from, may_wait, &trace->frames[0]);

		if (result < 0 ||
		    (result = locate(extras, sample, branch->to, may_wait, &trace->frames[1])) < 0)
			return result;
		branch->stack = op_stack_store_add_stack(store, trace);
		branch->is_empty = !branch->from && !branch->to;
	}
	if (op_is_confined(&extras->plan->limits))
		hide_branches(store, branches, count);
	else if (extras->plan->settings.buffer_size)
		buffered->mapping_set = op_stack_store_add_mapping_set(store, trace);
	return 0;
}

int op_extras_resolve(struct op_extras *extras, const struct op_sample *sample, bool may_wait,
                      struct op_buffered_sample *buffered)
{
	const struct op_section fields = op_sections_find(sample->sections, OP_SECTION_FIELDS);
	const struct op_section branches = op_sections_find(sample->sections, OP_SECTION_BRANCHES);

	if (fields.data && !op_is_confined(&extras->plan->limits))
		label_task(extras, fields, buffered);
	return branches.data ? resolve_branches(extras, sample, branches, may_wait, buffered) : 0;
}

void op_extras_commit(struct op_results *results, const struct op_buffered_sample *buffered,
                      const struct op_sections *sections, uint64_t time_in_run)
{
	struct op_profile *profile = results->current.profiles[buffered->counter];
	const struct op_section counts = op_sections_find(sections, OP_SECTION_COUNTS);
	const struct op_section branches = op_sections_find(sections, OP_SECTION_BRANCHES);

	for (size_t i = 0; i < counts.size / sizeof(struct op_group_count); i++) {
		const struct op_group_count *count = (const struct op_group_count *)counts.data + i;

		if (count->counter != buffered->counter)
			results->current.stats.counters[count->counter].weight += count->value;
		if (count->value)
			op_profile_add_extra(
				profile,
				&(struct op_profile_extra){ .counter = (uint32_t)count->counter },
				count->value, buffered->tid, time_in_run);
	}
	for (size_t i = 0; i < branches.size / sizeof(struct op_branch); i++) {
		const struct op_branch *branch = (const struct op_branch *)branches.data + i;
		const struct op_profile_extra extra = {
			.is_branch = true,
			.has_prediction = branch->flags & (OP_BRANCH_MISSED | OP_BRANCH_PREDICTED),
			.stack = branch->stack,
		};

		if (!branch->is_empty)
			op_profile_add_extra(profile, &extra, branch->flags & OP_BRANCH_MISSED,
			                     buffered->tid, time_in_run);
	}
}
