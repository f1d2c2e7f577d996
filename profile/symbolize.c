#include "profile/symbolize.h"

#include "profile/builder.h"

static void builder_free(struct builder *builder)
{
	op_frame_table_free(&builder->table);
	op_id_map_free(&builder->locations);
	op_id_map_free(&builder->stacks);
	op_id_map_free(&builder->tasks);
	op_map_free(&builder->commands);
	free(builder->lines.items);
}

/* Returns the entry of an extra's samples, or NULL if the view has no use for the extra. */
static const struct op_profile_entry *wanted_extra(const struct builder *builder,
                                                   const struct op_profile_entry *entry,
                                                   struct op_profile_extra *extra)
{
	const struct op_profile_entry *owner = op_profile_extra_of(builder->profile, entry, extra);

	return builder->extras & (extra->is_branch ? OP_EXTRA_BRANCHES : OP_EXTRA_COUNTS) ? owner
	                                                                                  : NULL;
}

static bool scan_extra(struct builder *builder, const struct op_profile_entry *entry)
{
	const struct op_stack_store *store = builder->sums.store;
	struct op_profile_extra extra;
	const struct op_profile_entry *owner = wanted_extra(builder, entry, &extra);

	if (!owner || builder->detail == OP_SYMBOLIZED_TASKS)
		return true;
	const struct op_stack ends = op_stack_store_stack(store, extra.stack);

	for (uint32_t i = 0; extra.is_branch && i < ends.count; i++)
		if (!op_frame_table_add(&builder->table, store, ends.frames[i]))
			return false;
	if (owner->task_info == OP_OVER_LIMIT && extra.is_branch)
		builder->result->has_unplaced_branches = true;
	return owner->stack != OP_OVER_LIMIT ||
	       op_frame_table_add(&builder->table, store, OP_OVER_LIMIT);
}

/* Finds the frames that the view needs, and the gaps that show without names. */
static bool scan_entries(struct builder *builder)
{
	const enum op_symbolized_detail detail = builder->detail;
	const struct op_stack_store *store = builder->sums.store;
	struct op_gaps *gaps = &builder->result->gaps;

	for (size_t i = 0; i < builder->sums.entry_count; i++) {
		const struct op_profile_entry *entry = &builder->sums.entries[i];

		if (op_entry_is_extra(entry)) {
			if (!scan_extra(builder, entry))
				return false;
			continue;
		}
		const struct op_stack stack = op_stack_store_stack(store, entry->stack);
		uint32_t wanted = detail == OP_SYMBOLIZED_GAPS ? 1 : stack.count;

		if (entry->task_info == OP_OVER_LIMIT ||
		    stack.frames[stack.count - 1] == OP_OVER_LIMIT) {
			gaps->over_limit += entry->weight;
			gaps->over_limit_samples += entry->samples;
		}
		if (detail == OP_SYMBOLIZED_TOTALS || detail == OP_SYMBOLIZED_TASKS)
			continue;
		if (!op_builder_add_stack_gap(builder, stack, entry->weight))
			return false;
		while (wanted)
			if (!op_frame_table_add(&builder->table, store, stack.frames[--wanted]))
				return false;
	}
	return true;
}

/* Names the frames that were found, and adds the gaps of leaves without a name or a line. */
static bool name_frames(struct builder *builder, struct op_symbolizer *symbolizer)
{
	const bool lines = builder->detail == OP_SYMBOLIZED_LINES || builder->inline_frames;

	if (builder->detail == OP_SYMBOLIZED_IMAGES || !builder->table.frames.count)
		return true;
	if (!op_frame_table_symbolize(&builder->table, symbolizer,
	                              lines ? OP_NAMES_AND_LINES : OP_NAMES_ONLY))
		return false;
	for (size_t i = 0; !builder->inline_frames && i < builder->table.names.count; i++)
		builder->table.names.items[i].inlined_count = 0;
	for (size_t i = 0; i < builder->sums.entry_count; i++) {
		const struct op_profile_entry *entry = &builder->sums.entries[i];

		if (!op_entry_is_extra(entry) &&
		    !op_builder_add_leaf_gaps(
			    builder, op_stack_store_stack(builder->sums.store, entry->stack),
			    entry->weight))
			return false;
	}
	return true;
}

static enum op_mapping_kind mapping_kind(const struct op_image *image)
{
	const enum op_image_kind kind = op_image_kind(image);

	if (kind == OP_IMAGE_KERNEL)
		return OP_MAPPING_KERNEL;
	if (kind == OP_IMAGE_RUNTIME)
		return OP_MAPPING_RUNTIME;
	return kind == OP_IMAGE_ANON ? OP_MAPPING_JIT : OP_MAPPING_USER;
}

/* Called after symbolization, which is when a build id is certain to be known. */
static uint32_t add_image(struct builder *builder, const struct op_image *image)
{
	if (image != builder->last_image) {
		const struct op_symbolized_mapping mapping = {
			.path = op_image_path(image),
			.kind = mapping_kind(image),
			.build_id = op_image_build_id(image),
			.modified_ns = op_image_modified(image),
		};

		builder->last_image = image;
		builder->last_mapping = op_symbolized_add_mapping(builder->result, mapping);
	}
	return builder->last_mapping;
}

static uint32_t add_mapping(struct builder *builder, const struct op_frame *frame)
{
	if (frame->image)
		return add_image(builder, frame->image);
	const struct op_symbolized_mapping marker = {
		.path = op_frame_image(frame),
		.kind = frame->role == OP_FRAME_KERNEL ? OP_MAPPING_KERNEL : OP_MAPPING_NONE,
		.is_marker = true,
	};

	return op_symbolized_add_mapping(builder->result, marker);
}

/* Offsets in the kernel and in anonymous memory are run-time addresses. */
static uint64_t address_of(const struct builder *builder, const struct op_frame *frame)
{
	if (!frame->image || (builder->result->stats.hide_addresses &&
	                      mapping_kind(frame->image) != OP_MAPPING_USER))
		return 0;
	return frame->offset - (frame->role == OP_FRAME_RETURN && frame->offset);
}

static uint32_t add_location(struct builder *builder, const struct op_frame *frame,
                             const struct op_name *name)
{
	const uint32_t count = op_name_count(name);

	if (!OP_VECTOR_RESERVE(&builder->lines, count) || !builder->lines.items)
		return 0;
	for (uint32_t i = 0; i < count; i++) {
		const struct op_location *source = op_name_location(name, i);
		const char *file = builder->detail == OP_SYMBOLIZED_LINES ? source->file : NULL;
		const struct op_symbolized_function function = { source->function, file };

		builder->lines.items[i] = (struct op_symbolized_line){
			op_symbolized_add_function(builder->result, function),
			file ? source->line : 0,
		};
	}
	return op_symbolized_add_location(builder->result, add_mapping(builder, frame),
	                                  address_of(builder, frame), builder->lines.items, count);
}

static bool add_locations(struct builder *builder)
{
	const struct op_frame_table *table = &builder->table;
	const struct op_name unknown = op_name_of("[unknown]");

	for (uint32_t id = 0; id < table->index.capacity; id++) {
		if (!op_frame_table_has(table, id))
			continue;
		const uint32_t index = op_frame_table_index(table, id);
		uint32_t *location = op_id_map_at(&builder->locations, id);

		if (!location)
			return false;
		*location =
			add_location(builder, &table->frames.items[index],
		                     table->names.count ? &table->names.items[index] : &unknown);
		if (!*location)
			return false;
	}
	return true;
}

/* Replaces with [cut] the callers that inlined functions leave no room for. Returns the count. */
static uint32_t fit_stack(struct builder *builder, uint32_t *locations, uint32_t count)
{
	const struct op_name cut = op_name_of("[cut]");
	uint32_t depth = 0;

	for (uint32_t i = 0; builder->inline_frames && i < count; i++) {
		depth += op_symbolized_location(builder->result, locations[i])->line_count;
		if (depth >= OP_SYMBOLIZED_MAX_DEPTH) {
			locations[i] = add_location(
				builder, &(struct op_frame){ .role = OP_FRAME_CUT }, &cut);
			return i + 1;
		}
	}
	return count;
}

static uint32_t add_stack(struct builder *builder, uint32_t id)
{
	uint32_t *known = op_id_map_at(&builder->stacks, id);

	if (!known || *known)
		return known ? *known : 0;
	const struct op_stack stack = op_stack_store_stack(builder->sums.store, id);
	uint32_t locations[ARRAY_SIZE(((struct op_stack_trace *)NULL)->frames)];

	for (uint32_t i = 0; i < stack.count; i++)
		locations[i] = op_id_map_get(&builder->locations, stack.frames[i]);
	*known = op_symbolized_add_stack(builder->result, locations,
	                                 fit_stack(builder, locations, stack.count));
	return *known;
}

/*
 * A line may be read again meanwhile, and all threads of a process must show the same.
 * Returns "" if it is not known, and NULL when out of memory.
 */
static const char *command_of(struct builder *builder, struct op_invocation *invocation)
{
	char text[OP_COMMAND_LINE_MAX];
	const char *command =
		invocation ? op_map_get(&builder->commands, (uintptr_t)invocation) : "";

	if (!command) {
		op_invocation_command_line(invocation, text);
		command = op_symbolized_add_string(builder->result, text);
		if (command &&
		    !op_map_put(&builder->commands, (uintptr_t)invocation, (void *)command))
			return NULL;
	}
	return command;
}

static uint32_t add_task(struct builder *builder, uint32_t id)
{
	uint32_t *known = op_id_map_at(&builder->tasks, id);

	if (!known || *known)
		return known ? *known : 0;
	const struct op_task_info *info = op_stack_store_task_info(builder->sums.store, id);
	const char *command = command_of(builder, info->invocation);
	const struct op_symbolized_task task = {
		.command = command && *command ? command : NULL,
		.comm = info->comm,
		.process_comm = info->process_comm,
		.cgroup = info->cgroup,
		.exe = info->exe ? add_image(builder, info->exe) : 0,
		.pid = info->pid,
		.fields = info->fields,
		.started_ns = op_invocation_started(info->invocation),
		.user = op_invocation_user(info->invocation,
		                           info->exe ? op_image_path(info->exe) : ""),
	};

	if (!command || (info->exe && !task.exe))
		return 0;
	*known = op_symbolized_add_task(builder->result, task);
	return *known;
}

/* Moves a sample's figures into a new extra. */
static bool make_extra(struct builder *builder, const struct op_profile_extra *from,
                       struct op_symbolized_sample *sample)
{
	struct op_symbolized_extra extra = { .counter = from->counter, .count = sample->weight };

	if (from->is_branch)
		extra = (struct op_symbolized_extra){ .branch = add_stack(builder, from->stack),
			                              .count = sample->samples,
			                              .missed = sample->weight,
			                              .has_prediction = from->has_prediction };
	sample->samples = sample->weight = 0;
	sample->extra = op_symbolized_add_extra(builder->result, &extra);
	return sample->extra && (extra.branch || !from->is_branch);
}

/* `sample` has all but the entry's stack and task. */
static bool add_sample(struct builder *builder, const struct op_profile_entry *entry,
                       struct op_symbolized_sample sample)
{
	struct op_profile_extra extra;

	if (op_entry_is_extra(entry)) {
		if (!(entry = wanted_extra(builder, entry, &extra)))
			return true;
		if (!make_extra(builder, &extra, &sample))
			return false;
	}
	if (builder->detail != OP_SYMBOLIZED_TASKS) {
		sample.stack = add_stack(builder, entry->stack);
		if (!sample.stack)
			return false;
	}
	sample.task = add_task(builder, entry->task_info);
	return op_symbolized_add_sample(builder->result, &sample);
}

static bool add_entries(struct builder *builder)
{
	for (size_t i = 0; i < builder->sums.entry_count; i++) {
		const struct op_profile_entry *entry = &builder->sums.entries[i];

		if (!add_sample(builder, entry,
		                (struct op_symbolized_sample){ .samples = entry->samples,
		                                               .weight = entry->weight }))
			return false;
	}
	return true;
}

static bool add_timeline(struct builder *builder, const struct op_profile *profile)
{
	const struct op_timeline *timeline = builder->sums.timeline;

	builder->result->slice_ns = timeline->slice_ns;
	for (uint32_t i = 0; i < timeline->count; i++) {
		const struct op_timeline_record *record = &timeline->records[i];

		if (!add_sample(builder, op_profile_entry_of(profile, record),
		                (struct op_symbolized_sample){ .tid = record->tid,
		                                               .slice = record->slice,
		                                               .samples = record->samples,
		                                               .weight = record->weight }))
			return false;
	}
	return true;
}

static bool add_samples(struct builder *builder, const struct op_symbolize_request *request)
{
	if (builder->detail == OP_SYMBOLIZED_TOTALS || builder->detail == OP_SYMBOLIZED_GAPS) {
		for (size_t i = 0; i < builder->sums.entry_count; i++) {
			if (op_entry_is_extra(&builder->sums.entries[i]))
				continue;
			builder->result->total.samples += builder->sums.entries[i].samples;
			builder->result->total.weight += builder->sums.entries[i].weight;
		}
		return true;
	}
	if (!add_locations(builder))
		return false;
	return request->by_thread_and_time && builder->sums.timeline
	               ? add_timeline(builder, request->profile)
	               : add_entries(builder);
}

static bool add_access(struct builder *builder, const struct op_access *access)
{
	const uint32_t index = op_frame_table_index(&builder->table, access->frame);
	const struct op_frame *frame = &builder->table.frames.items[index];
	const bool over_limit = op_data_is_over_limit(frame);
	struct op_name name = builder->table.names.items[index];

	if (over_limit)
		builder->result->gaps.over_limit += access->weight;
	if (frame->offset == OP_ANYWHERE || name.quality != OP_NAME_SYMBOL)
		name = op_name_of(over_limit ? "[over limit]" : "[unknown]");
	const struct op_symbolized_access symbolized = {
		.location = add_location(builder, frame, &name),
		.data_src = access->data_src,
		.samples = access->samples,
		.weight = access->weight,
		.timed = access->timed,
		.latency = access->latency,
	};

	return op_symbolized_add_access(builder->result, &symbolized);
}

static bool add_accesses(struct builder *builder, struct op_symbolizer *symbolizer)
{
	const struct op_sums *sums = &builder->sums;

	builder->result->lacks_data_addresses = sums->entry_count && !sums->access_count;
	for (size_t i = 0; i < sums->access_count; i++)
		if (!op_frame_table_add(&builder->table, sums->store, sums->accesses[i].frame))
			return false;
	if (!op_frame_table_symbolize(&builder->table, symbolizer, OP_NAMES_ONLY))
		return false;
	for (size_t i = 0; i < sums->access_count; i++)
		if (!add_access(builder, &sums->accesses[i]))
			return false;
	return true;
}

bool op_profile_symbolize(struct op_symbolized_profile *result,
                          const struct op_symbolize_request *request)
{
	CLEANUP(builder_free)
	struct builder builder = {
		.result = result,
		.detail = request->detail,
		.inline_frames =
			!request->real_functions_only && (request->detail == OP_SYMBOLIZED_NAMES ||
		                                          request->detail == OP_SYMBOLIZED_LINES),
		.sums = op_profile_sums(request->profile),
		.profile = request->profile,
		.extras = request->extras,
	};

	*result = (struct op_symbolized_profile){ .stats = *request->stats,
		                                  .counter_number = request->counter };
	if (request->detail == OP_SYMBOLIZED_DATA)
		return add_accesses(&builder, request->symbolizer);
	if (!scan_entries(&builder) || !name_frames(&builder, request->symbolizer) ||
	    !add_samples(&builder, request))
		return false;
	op_gaps_sort(&result->gaps);
	return true;
}
