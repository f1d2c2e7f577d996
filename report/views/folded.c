/* `folded`: one line a stack, as flame graph tools take it. */
#include "base/id_map.h"
#include "report/call_tree.h"
#include "report/format.h"
#include "report/notes.h"
#include "report/views/views.h"

struct folder {
	struct op_call_tree tree;
	struct op_text *text;
	struct op_text names;   /* escaped, each with a NUL */
	struct op_id_map index; /* by key id: one more than its offset in `names` */
	struct op_text path;
	size_t ends[OP_SYMBOLIZED_MAX_DEPTH + 2]; /* of `path`, above each depth */
	/* A line's number is its weight times `numerator` over `denominator`. */
	uint64_t numerator;
	uint64_t denominator;
	uint64_t weight_so_far;
	uint64_t written_so_far;
	bool failed;
};

static struct op_group_key by_symbol(const struct op_symbolized_mapping *mapping UNUSED,
                                     const struct op_symbolized_function *function,
                                     uint32_t line UNUSED)
{
	return (struct op_group_key){ function->name };
}

static const char *escaped_name(struct folder *folder, uint32_t key)
{
	uint32_t *offset = op_id_map_at(&folder->index, key);

	if (offset && !*offset) {
		const struct op_group_key *named = op_group_keys_at(&folder->tree.keys, key);
		/* A line that starts with # is a note. */
		const bool hash = named->number && *named->name == '#';

		*offset = (uint32_t)folder->names.size + 1;
		op_format_name(&folder->names, named->name, hash ? ";#" : ";");
		op_text_char(&folder->names, '\0');
	}
	folder->failed |= !offset || folder->names.failed;
	return folder->failed ? "" : folder->names.data + *offset - 1;
}

/* Rounds the running total and not each line, so that rounding errors do not add up. */
static uint64_t line_number(struct folder *folder, uint64_t weight)
{
	const uint64_t before = folder->written_so_far;

	folder->weight_so_far += weight;
	folder->written_so_far =
		(uint64_t)(((unsigned __int128)folder->weight_so_far * folder->numerator +
	                    folder->denominator / 2) /
	                   folder->denominator);
	return folder->written_so_far - before;
}

static bool visit(struct op_call_tree *tree, const struct op_call_tree_node *node)
{
	struct folder *folder = CONTAINER_OF(tree, struct folder, tree);

	folder->path.size = folder->ends[node->depth];
	if (node->depth)
		op_text_char(&folder->path, ';');
	op_text_add(&folder->path, escaped_name(folder, node->key));
	folder->ends[node->depth + 1] = folder->path.size;
	if (node->self_samples || node->self_weight) {
		op_text_bytes(folder->text, folder->path.data, folder->path.size);
		op_text_char(folder->text, ' ');
		op_text_decimal(folder->text, line_number(folder, node->self_weight));
		op_text_char(folder->text, '\n');
	}
	return !folder->text->failed;
}

/*
 * Appends only the notes that the frames cannot show. Not every reader of this format knows
 * comments, so a note is both a comment and a well-formed stack of one frame, with no weight.
 */
static bool format_notes(struct op_text *text, const struct op_symbolized_profile *profile)
{
	AUTO_TEXT struct op_text notes = { 0 };
	size_t at = 0;

	op_format_empty_note(&notes, "", profile);
	op_format_counter_notes(&notes, "", profile);
	op_format_run_notes(&notes, "", &profile->stats);
	for (const char *note; (note = op_next_note(&notes, &at));) {
		op_text_add(text, "# [");
		for (; *note; note++)
			op_text_bytes(text, *note == ';' ? "," : note, 1);
		op_text_add(text, "] 0\n");
	}
	return !notes.failed;
}

bool op_render_folded(const struct op_symbolized_profile *profile, struct op_text *text)
{
	const enum op_unit unit = op_symbolized_counter(profile)->unit;
	/* Otherwise in mean periods: the samples themselves, unless the period varies. */
	const bool by_weight = op_unit_has_waits(unit) || profile->lacks_period;
	struct folder folder = {
		.tree = { .frame_key = by_symbol, .thread_number = 1, .visit = visit },
		.text = text,
		.names.limit = UINT32_MAX / 2,
		.numerator = by_weight ? 1 : profile->total.samples,
		.denominator = !by_weight               ? MAX(profile->total.weight, 1)
		               : unit == OP_UNIT_EVENTS ? 1
		                                        : NS_PER_US,
	};
	const bool done = format_notes(text, profile) && op_call_tree_walk(&folder.tree, profile) &&
	                  !folder.failed && !folder.path.failed;

	op_group_keys_free(&folder.tree.keys);
	op_id_map_free(&folder.index);
	op_text_free(&folder.names);
	op_text_free(&folder.path);
	return done;
}
