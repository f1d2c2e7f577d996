#include "report/symbolized.h"

static inline bool want_frame(struct op_symbolized_profile *profile, uint32_t id)
{
	uint32_t *place = op_id_map_at(&profile->index, id);

	if (!place || *place)
		return place != NULL;
	*place = (uint32_t)profile->frames.count + 1;
	return OP_VECTOR_PUSH(&profile->frames, *op_stack_store_frame(profile->sums.store, id));
}

/* A wait whose stack was taken ends in the kernel. Returns why this one's was not, if so. */
static enum op_cause why_stackless(const struct op_symbolized_profile *profile,
                                   struct op_stack stack)
{
	const struct op_stack_store *store = profile->sums.store;

	if (profile->counter->unit != OP_UNIT_OFF_CPU_NS)
		return OP_CAUSE_NONE;
	const bool runnable =
		stack.count > 1 &&
		op_stack_store_frame(store, stack.frames[0])->kind == OP_FRAME_RUNNABLE;
	const struct op_frame *leaf = op_stack_store_frame(store, stack.frames[runnable]);

	return leaf->kind == OP_FRAME_UNKNOWN ? leaf->cause : OP_CAUSE_NONE;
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
	return root->kind != OP_FRAME_CUT ||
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
			if (!want_frame(profile, stack.frames[--wanted]))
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
		if (!want_frame(profile, access->frame))
			return false;
	}
	return true;
}

static enum op_cause why_no_line(const struct op_frame *frame, const struct op_name *name)
{
	if (frame->kind == OP_FRAME_UNKNOWN)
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
		const uint32_t index = profile->index.values[stack.frames[0]] - 1;
		const struct op_frame *leaf = &profile->frames.items[index];
		const struct op_name *name = &profile->names[index];

		if (leaf->kind == OP_FRAME_OVER_LIMIT || why_stackless(profile, stack))
			continue;
		if (lines && !name->file &&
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

	if (detail == OP_SYMBOLIZED_FRAMES || !profile->frames.count)
		return true;
	profile->names = calloc(profile->frames.count, sizeof(*profile->names));
	if (!profile->names ||
	    op_symbolize(symbolizer, profile->frames.items, profile->frames.count,
	                 lines ? OP_NAMES_AND_LINES : OP_NAMES_ONLY, profile->names,
	                 &profile->strings) < 0)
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
	op_id_map_free(&profile->index);
	free(profile->frames.items);
	free(profile->names);
	op_arena_free(&profile->strings);
}

bool op_symbolized_group(const struct op_symbolized_profile *profile, op_frame_key *key,
                         struct op_group_keys *keys, struct op_id_map *by_frame)
{
	for (uint32_t id = 0; id < profile->index.capacity; id++) {
		if (!profile->index.values[id])
			continue;
		const uint32_t index = profile->index.values[id] - 1;
		const struct op_name *name = profile->names ? &profile->names[index] : NULL;
		uint32_t *place = op_id_map_at(by_frame, id);

		if (!place ||
		    !(*place = op_group_keys_add(keys, key(&profile->frames.items[index], name))))
			return false;
	}
	return true;
}
