#include "report/symbolized.h"

/* A wait whose stack was taken ends in the kernel. Returns why this one's was not, if so. */
static enum op_cause why_stackless(const struct op_symbolized_profile *profile,
                                   struct op_stack stack)
{
	const struct op_stack_store *store = profile->sums.store;

	if (profile->counter->unit != OP_UNIT_OFF_CPU_NS)
		return OP_CAUSE_NONE;
	const bool runnable =
		stack.count > 1 &&
		op_stack_store_frame(store, stack.frames[0])->role == OP_FRAME_RUNNABLE;
	const struct op_frame *leaf = op_stack_store_frame(store, stack.frames[runnable]);

	return leaf->role == OP_FRAME_UNKNOWN ? leaf->cause : OP_CAUSE_NONE;
}

/* The cause of a cut was met in the last frame before it, unless it is the size of the stack. */
static const struct op_image *image_of_cut(const struct op_stack_store *store,
                                           struct op_stack stack, enum op_cause cause)
{
	switch (cause) {
	case OP_CAUSE_DEPTH:
	case OP_CAUSE_DEPTH_MAX:
	case OP_CAUSE_COPY_ENDED:
	case OP_CAUSE_COPY_SHORT:
	case OP_CAUSE_MAX_STACK:
	case OP_CAUSE_SIGNAL_IN_CHAIN:
	case OP_CAUSE_SIGNAL_STACK:
	case OP_CAUSE_NO_CALLERS:
	case OP_CAUSE_RECORDED_CUT:
		return NULL;
	default:
		return stack.count > 1
		               ? op_stack_store_frame(store, stack.frames[stack.count - 2])->image
		               : NULL;
	}
}

static bool add_stack_gap(struct op_symbolized_profile *profile, struct op_stack stack,
                          uint64_t weight)
{
	const struct op_stack_store *store = profile->sums.store;
	const struct op_frame *root = op_stack_store_frame(store, stack.frames[stack.count - 1]);
	const enum op_cause stackless = why_stackless(profile, stack);

	if (stackless)
		return op_gaps_add(&profile->gaps, OP_GAP_NO_STACK, stackless, NULL, weight);
	return root->role != OP_FRAME_CUT ||
	       op_gaps_add(&profile->gaps, OP_GAP_CUT, root->cause,
	                   image_of_cut(store, stack, root->cause), weight);
}

static bool read_rows(struct op_symbolized_profile *profile, enum op_symbolized_detail detail)
{
	const struct op_stack_store *store = profile->sums.store;

	for (size_t i = 0; i < profile->sums.row_count; i++) {
		const struct op_profile_entry *row = &profile->sums.rows[i];
		const struct op_stack stack = op_stack_store_stack(store, row->stack);
		const uint32_t root = stack.frames[stack.count - 1];
		uint32_t wanted = detail == OP_SYMBOLIZED_LEAF_NAMES ? 1 : stack.count;

		profile->samples += row->samples;
		profile->weight += row->weight;
		if (row->task_info == OP_OVER_LIMIT || root == OP_OVER_LIMIT) {
			profile->gaps.over_limit += row->weight;
			profile->gaps.over_limit_samples += row->samples;
		}
		if (detail == OP_SYMBOLIZED_TOTALS)
			continue;
		if (!add_stack_gap(profile, stack, row->weight))
			return false;
		while (wanted)
			if (!op_frame_table_add(&profile->table, store, stack.frames[--wanted]))
				return false;
	}
	return true;
}

static bool read_accesses(struct op_symbolized_profile *profile)
{
	for (size_t i = 0; i < profile->sums.access_count; i++) {
		const struct op_access *access = &profile->sums.accesses[i];

		profile->samples += access->samples;
		profile->weight += access->weight;
		if (op_data_is_over_limit(op_stack_store_frame(profile->sums.store, access->frame)))
			profile->gaps.over_limit += access->weight;
		if (!op_frame_table_add(&profile->table, profile->sums.store, access->frame))
			return false;
	}
	return true;
}

static enum op_cause why_no_line(const struct op_frame *frame, const struct op_name *name)
{
	if (frame->role == OP_FRAME_UNKNOWN)
		return name->cause;
	if (!frame->image || op_image_kind(frame->image) != OP_IMAGE_FILE)
		return OP_CAUSE_LINES_UNSUPPORTED;
	return name->line_cause ?: OP_CAUSE_NO_LINE_TABLE;
}

static bool add_leaf_gaps(struct op_symbolized_profile *profile, bool lines)
{
	for (size_t i = 0; i < profile->sums.row_count; i++) {
		const struct op_profile_entry *row = &profile->sums.rows[i];
		const struct op_stack stack = op_stack_store_stack(profile->sums.store, row->stack);
		const uint32_t index = op_frame_table_index(&profile->table, stack.frames[0]);
		const struct op_frame *leaf = &profile->table.frames.items[index];
		const struct op_name *name = &profile->table.names.items[index];

		if (leaf->role == OP_FRAME_OVER_LIMIT || why_stackless(profile, stack))
			continue;
		if (lines && !op_name_location(name, 0)->file &&
		    !op_gaps_add(&profile->gaps, OP_GAP_NO_LINE, why_no_line(leaf, name),
		                 leaf->image, row->weight))
			return false;
		if (name->quality != OP_NAME_SYMBOL &&
		    !op_gaps_add(&profile->gaps, OP_GAP_UNNAMED, name->cause, leaf->image,
		                 row->weight))
			return false;
	}
	return true;
}

static bool name_frames(struct op_symbolized_profile *profile, struct op_symbolizer *symbolizer,
                        enum op_symbolized_detail detail)
{
	const bool lines = detail == OP_SYMBOLIZED_LINES;

	if (detail == OP_SYMBOLIZED_FRAMES || !profile->table.frames.count)
		return true;
	if (!op_frame_table_symbolize(&profile->table, symbolizer,
	                              lines ? OP_NAMES_AND_LINES : OP_NAMES_ONLY))
		return false;
	return detail == OP_SYMBOLIZED_DATA || add_leaf_gaps(profile, lines);
}

bool op_symbolized_make(struct op_symbolized_profile *profile, const struct op_report_input *input,
                        uint32_t counter, enum op_symbolized_detail detail)
{
	*profile = (struct op_symbolized_profile){
		.stats = input->stats,
		.counter = &input->stats->counters[counter],
		.counter_number = counter,
		.sums = op_profile_sums(input->profiles[counter]),
	};
	if (!(detail == OP_SYMBOLIZED_DATA ? read_accesses(profile) : read_rows(profile, detail)) ||
	    !name_frames(profile, input->symbolizer, detail))
		return false;
	op_gaps_sort(&profile->gaps);
	return true;
}

void op_symbolized_free(struct op_symbolized_profile *profile)
{
	op_gaps_free(&profile->gaps);
	op_frame_table_free(&profile->table);
}

bool op_symbolized_group(const struct op_symbolized_profile *profile, op_frame_key *key,
                         struct op_group_keys *keys, struct op_id_map *by_frame)
{
	for (uint32_t id = 0; id < profile->table.index.capacity; id++) {
		if (!profile->table.index.values[id])
			continue;
		const uint32_t index = profile->table.index.values[id] - 1;
		const struct op_name *name =
			profile->table.names.count ? &profile->table.names.items[index] : NULL;
		uint32_t *place = op_id_map_at(by_frame, id);

		if (!place || !(*place = op_group_keys_add(
					keys, key(&profile->table.frames.items[index], name))))
			return false;
	}
	return true;
}
