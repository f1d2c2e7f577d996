#include "report/view.h"

static inline bool want_frame(struct op_view *view, uint32_t id)
{
	uint32_t *place = op_ids_at(&view->places, id);

	if (!place || *place)
		return place != NULL;
	*place = (uint32_t)view->frames.count + 1;
	return OP_VECTOR_PUSH(&view->frames, *op_catalog_frame(view->sums.catalog, id));
}

static bool read_rows(struct op_view *view, enum op_view_detail detail)
{
	const struct op_catalog *catalog = view->sums.catalog;

	for (size_t i = 0; i < view->sums.row_count; i++) {
		const struct op_row *row = &view->sums.rows[i];
		const struct op_stack stack = op_catalog_stack(catalog, row->stack);
		const uint32_t root = stack.frames[stack.count - 1];
		uint32_t wanted = detail == OP_VIEW_LEAF_NAMES ? 1 : stack.count;

		view->samples += row->samples;
		view->weight += row->weight;
		if (row->context == OP_OVER_LIMIT || root == OP_OVER_LIMIT) {
			view->gaps.over_limit += row->weight;
			view->gaps.over_limit_samples += row->samples;
		}
		if (op_catalog_frame(catalog, root)->kind == OP_FRAME_CUT)
			view->gaps.cut += row->weight;
		while (detail != OP_VIEW_TOTALS && wanted)
			if (!want_frame(view, stack.frames[--wanted]))
				return false;
	}
	return true;
}

static bool read_accesses(struct op_view *view)
{
	for (size_t i = 0; i < view->sums.access_count; i++) {
		const struct op_access *access = &view->sums.accesses[i];

		view->samples += access->samples;
		view->weight += access->weight;
		if (access->frame == OP_OVER_LIMIT)
			view->gaps.over_limit += access->weight;
		if (!want_frame(view, access->frame))
			return false;
	}
	return true;
}

static int heavier_first(const void *left, const void *right)
{
	const struct op_remedy *a = left;
	const struct op_remedy *b = right;

	return (a->weight < b->weight) - (a->weight > b->weight);
}

static void find_unnamed(struct op_view *view, bool lines)
{
	/* Remedies are constant sentences, of which there are few. */
	struct op_remedy remedies[32] = { 0 };

	for (size_t i = 0; i < view->sums.row_count; i++) {
		const struct op_row *row = &view->sums.rows[i];
		const uint32_t leaf = op_catalog_stack(view->sums.catalog, row->stack).frames[0];
		const struct op_name *name = &view->names[view->places.values[leaf] - 1];
		size_t at = 0;

		if (lines && !name->file)
			view->gaps.lineless += row->weight;
		if (name->quality == OP_NAME_SYMBOL)
			continue;
		view->gaps.unnamed += row->weight;
		while (at < ARRAY_SIZE(remedies) && remedies[at].sentence &&
		       remedies[at].sentence != name->remedy)
			at++;
		if (name->remedy && at < ARRAY_SIZE(remedies)) {
			remedies[at].sentence = name->remedy;
			remedies[at].weight += row->weight;
		}
	}
	qsort(remedies, ARRAY_SIZE(remedies), sizeof(*remedies), heavier_first);
	memcpy(view->gaps.remedies, remedies, sizeof(view->gaps.remedies));
}

bool op_view_make(struct op_view *view, const struct op_report_input *input, uint32_t slot,
                  enum op_view_detail detail)
{
	const bool lines = detail == OP_VIEW_LINES;

	*view = (struct op_view){
		.facts = input->facts,
		.slot = &input->facts->slots[slot],
		.slot_number = slot,
		.sums = op_profile_sums(input->profiles[slot]),
	};
	if (!(detail == OP_VIEW_DATA ? read_accesses(view) : read_rows(view, detail)))
		return false;
	if (detail == OP_VIEW_FRAMES || !view->frames.count)
		return true;
	view->names = calloc(view->frames.count, sizeof(*view->names));
	if (!view->names || op_symbols_name(input->symbols, view->frames.items, view->frames.count,
	                                    lines ? OP_NAMES_AND_LINES : OP_NAMES_ONLY, view->names,
	                                    &view->strings) < 0)
		return false;
	if (detail != OP_VIEW_DATA)
		find_unnamed(view, lines);
	return true;
}

void op_view_free(struct op_view *view)
{
	op_ids_free(&view->places);
	free(view->frames.items);
	free(view->names);
	op_arena_free(&view->strings);
}

bool op_view_label(const struct op_view *view, op_frame_label *label, struct op_labels *labels,
                   struct op_ids *by_frame)
{
	for (uint32_t id = 0; id < view->places.capacity; id++) {
		if (!view->places.values[id])
			continue;
		const uint32_t index = view->places.values[id] - 1;
		const struct op_name *name = view->names ? &view->names[index] : NULL;
		uint32_t *place = op_ids_at(by_frame, id);

		if (!place ||
		    !(*place = op_labels_add(labels, label(&view->frames.items[index], name))))
			return false;
	}
	return true;
}
