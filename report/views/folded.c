/* `folded`: one line a stack, as flame graph tools take it. */
#include "report/call_tree.h"
#include "report/format.h"
#include "report/notes.h"
#include "report/views/views.h"

struct folder {
	struct op_tree tree;
	struct op_text *text;
	struct op_text names; /* escaped, each with a NUL */
	struct op_ids places; /* by label id: one more than its offset in `names` */
	struct op_text path;
	size_t ends[OP_MAX_DEPTH + 5]; /* of `path`, above each depth */
	/* A line's number is its weight times `numerator` over `denominator`. */
	uint64_t numerator;
	uint64_t denominator;
	uint64_t weight_so_far;
	uint64_t written_so_far;
	bool failed;
};

static struct op_label by_symbol(const struct op_frame *frame UNUSED, const struct op_name *name)
{
	return (struct op_label){ name->symbol };
}

static const char *escaped_name(struct folder *folder, uint32_t label)
{
	uint32_t *place = op_ids_at(&folder->places, label);

	if (place && !*place) {
		const struct op_label *named = op_labels_at(&folder->tree.labels, label);
		/* A line that starts with # is a note. */
		const bool hash = named->number && *named->name == '#';

		*place = (uint32_t)folder->names.size + 1;
		op_show_name(&folder->names, named->name, hash ? ";#" : ";");
		op_text_char(&folder->names, '\0');
	}
	folder->failed |= !place || folder->names.failed;
	return folder->failed ? "" : folder->names.data + *place - 1;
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

static bool visit(struct op_tree *tree, const struct op_tree_node *node)
{
	struct folder *folder = CONTAINER_OF(tree, struct folder, tree);

	folder->path.size = folder->ends[node->depth];
	if (node->depth)
		op_text_char(&folder->path, ';');
	op_text_add(&folder->path, escaped_name(folder, node->label));
	folder->ends[node->depth + 1] = folder->path.size;
	if (node->self_samples) {
		op_text_bytes(folder->text, folder->path.data, folder->path.size);
		op_text_char(folder->text, ' ');
		op_text_decimal(folder->text, line_number(folder, node->self_weight));
		op_text_char(folder->text, '\n');
	}
	return !folder->text->failed;
}

/*
 * Only what the frames themselves cannot show. Some readers of this format know comments and some
 * do not, so a note is both a comment and a well-formed stack of one frame, with no weight.
 */
static bool show_notes(struct op_text *text, const struct op_digest *digest)
{
	AUTO_TEXT struct op_text notes = { 0 };
	size_t at = 0;

	op_show_empty_note(&notes, "", digest);
	op_show_counter_notes(&notes, "", digest);
	op_show_run_notes(&notes, "", digest->facts);
	for (const char *note; (note = op_next_note(&notes, &at));) {
		op_text_add(text, "# [");
		for (; *note; note++)
			op_text_bytes(text, *note == ';' ? "," : note, 1);
		op_text_add(text, "] 0\n");
	}
	return !notes.failed;
}

bool op_render_folded(const struct op_digest *digest, struct op_text *text)
{
	const bool micros = digest->slot->unit == OP_UNIT_OFF_CPU_NS;
	/* In units of the mean period: the samples themselves, unless the period varies. */
	struct folder folder = {
		.tree = { .frame_label = by_symbol, .thread_number = 1, .visit = visit },
		.text = text,
		.names.limit = UINT32_MAX / 2,
		.numerator = micros ? 1 : digest->samples,
		.denominator = micros ? NS_PER_US : MAX(digest->weight, 1),
	};
	const bool done = show_notes(text, digest) && op_tree_walk(&folder.tree, digest) &&
	                  !folder.failed && !folder.path.failed;

	op_labels_free(&folder.tree.labels);
	op_ids_free(&folder.places);
	op_text_free(&folder.names);
	op_text_free(&folder.path);
	return done;
}
