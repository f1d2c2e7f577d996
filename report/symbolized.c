#include "report/symbolized.h"

static inline bool want_frame(struct op_digest *digest, uint32_t id)
{
	uint32_t *place = op_ids_at(&digest->places, id);

	if (!place || *place)
		return place != NULL;
	*place = (uint32_t)digest->frames.count + 1;
	return OP_VECTOR_PUSH(&digest->frames, *op_catalog_frame(digest->sums.catalog, id));
}

/* A wait whose stack was taken ends in the kernel. Returns why this one's was not, if so. */
static enum op_cause why_stackless(const struct op_digest *digest, struct op_stack stack)
{
	const struct op_catalog *catalog = digest->sums.catalog;

	if (digest->slot->unit != OP_UNIT_OFF_CPU_NS)
		return OP_CAUSE_NONE;
	const bool runnable = stack.count > 1 &&
	                      op_catalog_frame(catalog, stack.frames[0])->kind == OP_FRAME_RUNNABLE;
	const struct op_frame *leaf = op_catalog_frame(catalog, stack.frames[runnable]);

	return leaf->kind == OP_FRAME_UNKNOWN ? leaf->cause : OP_CAUSE_NONE;
}

/* The cause of a cut was met in the last frame before it, unless it is the size of the stack. */
static const struct op_image *image_of_cut(const struct op_catalog *catalog, struct op_stack stack,
                                           enum op_cause cause)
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
		               ? op_catalog_frame(catalog, stack.frames[stack.count - 2])->image
		               : NULL;
	}
}

static bool add_stack_gap(struct op_digest *digest, struct op_stack stack, uint64_t weight)
{
	const struct op_catalog *catalog = digest->sums.catalog;
	const struct op_frame *root = op_catalog_frame(catalog, stack.frames[stack.count - 1]);
	const enum op_cause stackless = why_stackless(digest, stack);

	if (stackless)
		return op_gaps_add(&digest->gaps, OP_GAP_NO_STACK, stackless, NULL, weight);
	return root->kind != OP_FRAME_CUT ||
	       op_gaps_add(&digest->gaps, OP_GAP_CUT, root->cause,
	                   image_of_cut(catalog, stack, root->cause), weight);
}

static bool read_rows(struct op_digest *digest, enum op_digest_detail detail)
{
	const struct op_catalog *catalog = digest->sums.catalog;

	for (size_t i = 0; i < digest->sums.row_count; i++) {
		const struct op_row *row = &digest->sums.rows[i];
		const struct op_stack stack = op_catalog_stack(catalog, row->stack);
		const uint32_t root = stack.frames[stack.count - 1];
		uint32_t wanted = detail == OP_DIGEST_LEAF_NAMES ? 1 : stack.count;

		digest->samples += row->samples;
		digest->weight += row->weight;
		if (row->context == OP_OVER_LIMIT || root == OP_OVER_LIMIT) {
			digest->gaps.over_limit += row->weight;
			digest->gaps.over_limit_samples += row->samples;
		}
		if (detail == OP_DIGEST_TOTALS)
			continue;
		if (!add_stack_gap(digest, stack, row->weight))
			return false;
		while (wanted)
			if (!want_frame(digest, stack.frames[--wanted]))
				return false;
	}
	return true;
}

static bool read_accesses(struct op_digest *digest)
{
	for (size_t i = 0; i < digest->sums.access_count; i++) {
		const struct op_access *access = &digest->sums.accesses[i];

		digest->samples += access->samples;
		digest->weight += access->weight;
		if (op_data_is_over_limit(op_catalog_frame(digest->sums.catalog, access->frame)))
			digest->gaps.over_limit += access->weight;
		if (!want_frame(digest, access->frame))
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

static bool add_leaf_gaps(struct op_digest *digest, bool lines)
{
	for (size_t i = 0; i < digest->sums.row_count; i++) {
		const struct op_row *row = &digest->sums.rows[i];
		const struct op_stack stack = op_catalog_stack(digest->sums.catalog, row->stack);
		const uint32_t index = digest->places.values[stack.frames[0]] - 1;
		const struct op_frame *leaf = &digest->frames.items[index];
		const struct op_name *name = &digest->names[index];

		if (leaf->kind == OP_FRAME_OVER_LIMIT || why_stackless(digest, stack))
			continue;
		if (lines && !name->file &&
		    !op_gaps_add(&digest->gaps, OP_GAP_NO_LINE, why_no_line(leaf, name),
		                 leaf->image, row->weight))
			return false;
		if (name->quality != OP_NAME_SYMBOL &&
		    !op_gaps_add(&digest->gaps, OP_GAP_UNNAMED, name->cause, leaf->image,
		                 row->weight))
			return false;
	}
	return true;
}

static bool name_frames(struct op_digest *digest, struct op_symbols *symbols,
                        enum op_digest_detail detail)
{
	const bool lines = detail == OP_DIGEST_LINES;

	if (detail == OP_DIGEST_FRAMES || !digest->frames.count)
		return true;
	digest->names = calloc(digest->frames.count, sizeof(*digest->names));
	if (!digest->names || op_symbols_name(symbols, digest->frames.items, digest->frames.count,
	                                      lines ? OP_NAMES_AND_LINES : OP_NAMES_ONLY,
	                                      digest->names, &digest->strings) < 0)
		return false;
	return detail == OP_DIGEST_DATA || add_leaf_gaps(digest, lines);
}

bool op_digest_make(struct op_digest *digest, const struct op_report_input *input, uint32_t slot,
                    enum op_digest_detail detail)
{
	*digest = (struct op_digest){
		.facts = input->facts,
		.slot = &input->facts->slots[slot],
		.slot_number = slot,
		.sums = op_profile_sums(input->profiles[slot]),
	};
	if (!(detail == OP_DIGEST_DATA ? read_accesses(digest) : read_rows(digest, detail)) ||
	    !name_frames(digest, input->symbols, detail))
		return false;
	op_gaps_sort(&digest->gaps);
	return true;
}

void op_digest_free(struct op_digest *digest)
{
	op_gaps_free(&digest->gaps);
	op_ids_free(&digest->places);
	free(digest->frames.items);
	free(digest->names);
	op_arena_free(&digest->strings);
}

bool op_digest_label(const struct op_digest *digest, op_frame_label *label,
                     struct op_labels *labels, struct op_ids *by_frame)
{
	for (uint32_t id = 0; id < digest->places.capacity; id++) {
		if (!digest->places.values[id])
			continue;
		const uint32_t index = digest->places.values[id] - 1;
		const struct op_name *name = digest->names ? &digest->names[index] : NULL;
		uint32_t *place = op_ids_at(by_frame, id);

		if (!place ||
		    !(*place = op_labels_add(labels, label(&digest->frames.items[index], name))))
			return false;
	}
	return true;
}
