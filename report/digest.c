#include "report/digest.h"

static inline bool want_frame(struct op_digest *digest, uint32_t id)
{
	uint32_t *place = op_ids_at(&digest->places, id);

	if (!place || *place)
		return place != NULL;
	*place = (uint32_t)digest->frames.count + 1;
	return OP_VECTOR_PUSH(&digest->frames, *op_catalog_frame(digest->sums.catalog, id));
}

/* A wait whose stack was taken ends in the kernel, before any [runnable]. */
static bool is_stackless(const struct op_digest *digest, struct op_stack stack)
{
	const struct op_catalog *catalog = digest->sums.catalog;

	if (digest->slot->unit != OP_UNIT_OFF_CPU_NS)
		return false;
	const bool runnable = stack.count > 1 &&
	                      op_catalog_frame(catalog, stack.frames[0])->kind == OP_FRAME_RUNNABLE;

	return op_catalog_frame(catalog, stack.frames[runnable])->kind == OP_FRAME_UNKNOWN;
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
		const bool cut = op_catalog_frame(catalog, root)->kind == OP_FRAME_CUT;

		if (is_stackless(digest, stack))
			digest->gaps.stackless += row->weight;
		else if (cut && stack.count > digest->facts->depth + 1)
			digest->gaps.too_deep += row->weight;
		else if (cut)
			digest->gaps.cut += row->weight;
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
		if (access->frame == OP_OVER_LIMIT)
			digest->gaps.over_limit += access->weight;
		if (!want_frame(digest, access->frame))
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

static void find_unnamed(struct op_digest *digest, bool lines)
{
	/* Remedies are constant sentences, of which there are few. */
	struct op_remedy remedies[32] = { 0 };

	for (size_t i = 0; i < digest->sums.row_count; i++) {
		const struct op_row *row = &digest->sums.rows[i];
		const struct op_stack stack = op_catalog_stack(digest->sums.catalog, row->stack);
		const struct op_name *name =
			&digest->names[digest->places.values[stack.frames[0]] - 1];
		size_t at = 0;

		if (lines && !name->file)
			digest->gaps.lineless += row->weight;
		if (name->quality == OP_NAME_SYMBOL || is_stackless(digest, stack))
			continue;
		digest->gaps.unnamed += row->weight;
		while (at < ARRAY_SIZE(remedies) && remedies[at].sentence &&
		       remedies[at].sentence != name->remedy)
			at++;
		if (name->remedy && at < ARRAY_SIZE(remedies)) {
			remedies[at].sentence = name->remedy;
			remedies[at].weight += row->weight;
		}
	}
	qsort(remedies, ARRAY_SIZE(remedies), sizeof(*remedies), heavier_first);
	memcpy(digest->gaps.remedies, remedies, sizeof(digest->gaps.remedies));
}

bool op_digest_make(struct op_digest *digest, const struct op_report_input *input, uint32_t slot,
                    enum op_digest_detail detail)
{
	const bool lines = detail == OP_DIGEST_LINES;

	*digest = (struct op_digest){
		.facts = input->facts,
		.slot = &input->facts->slots[slot],
		.slot_number = slot,
		.sums = op_profile_sums(input->profiles[slot]),
	};
	if (!(detail == OP_DIGEST_DATA ? read_accesses(digest) : read_rows(digest, detail)))
		return false;
	if (detail == OP_DIGEST_FRAMES || !digest->frames.count)
		return true;
	digest->names = calloc(digest->frames.count, sizeof(*digest->names));
	if (!digest->names ||
	    op_symbols_name(input->symbols, digest->frames.items, digest->frames.count,
	                    lines ? OP_NAMES_AND_LINES : OP_NAMES_ONLY, digest->names,
	                    &digest->strings) < 0)
		return false;
	if (detail != OP_DIGEST_DATA)
		find_unnamed(digest, lines);
	return true;
}

void op_digest_free(struct op_digest *digest)
{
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
