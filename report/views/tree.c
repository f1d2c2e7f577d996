/* `tree` and `callers`: stacks merged from their roots, or from their leaves, heaviest first. */
#include <inttypes.h>

#include "base/id_map.h"
#include "report/format.h"
#include "report/group_keys.h"
#include "report/notes.h"
#include "report/views/columns.h"
#include "report/views/views.h"
#include "report/waits.h"

enum {
	SHOWN_FROM_ONE_IN = 1000,
};

/* The samples of one stack, on their way along it. */
struct item {
	struct op_symbolized_stack stack;
	uint32_t locations_done;
	uint32_t lines_done; /* of the next location */
	uint32_t key;        /* of the frame that it is at; 0 past the end */
	int64_t to_self;     /* from the roots: the frames up to the one with the self time */
	bool began_at_self;  /* from the leaves */
	uint64_t samples;
	uint64_t weight;
};

struct node {
	const struct op_group_key *key;
	struct item *items;
	size_t count;
	uint64_t samples;
	uint64_t self;
	uint64_t total;
};

struct walk {
	const struct op_symbolized_profile *profile;
	struct op_text *text;
	bool from_leaves;
	struct op_waits waits;
	struct op_group_keys keys;
	uint32_t *by_line;
	OP_VECTOR(struct item) items;
	int image_width;
	uint64_t left_out;
};

static void walk_free(struct walk *walk)
{
	op_waits_free(&walk->waits);
	op_group_keys_free(&walk->keys);
	free(walk->by_line);
	free(walk->items.items);
}

/* Moves an item to its next frame, and returns that frame's function; 0 past the end. */
static uint32_t step(const struct walk *walk, struct item *item)
{
	const uint32_t done = item->locations_done;

	item->key = 0;
	if (done == item->stack.count)
		return 0;
	const struct op_symbolized_location *location = op_symbolized_location(
		walk->profile,
		item->stack.locations[walk->from_leaves ? done : item->stack.count - 1 - done]);
	const uint32_t line = location->first_line +
	                      (walk->from_leaves ? item->lines_done
	                                         : location->line_count - 1 - item->lines_done);

	if (++item->lines_done == location->line_count) {
		item->lines_done = 0;
		item->locations_done++;
	}
	item->key = walk->by_line[line];
	return walk->profile->lines.items[line].function;
}

static uint32_t count_frames(const struct op_symbolized_profile *profile,
                             struct op_symbolized_stack stack)
{
	uint32_t count = 0;

	for (uint32_t at = 0; at < stack.count; at++)
		count += op_symbolized_location(profile, stack.locations[at])->line_count;
	return count;
}

/* A path starts at the function that the profile was narrowed to, or else at a root or the self. */
static struct item first_frame(const struct walk *walk, uint32_t stack)
{
	const struct op_symbolized_profile *profile = walk->profile;
	struct item item = { op_symbolized_stack(profile, stack) };
	const uint32_t self = item.stack.count ? op_self_of(&walk->waits, item.stack).depth : 0;
	uint32_t passed = 0;

	for (uint32_t function; (function = step(walk, &item)); passed++)
		if (profile->has_focus ? op_symbolized_function(profile, function)->is_focus
		                       : !walk->from_leaves || passed == self)
			break;
	item.began_at_self = passed == self;
	item.to_self = (int64_t)count_frames(profile, item.stack) - self - passed;
	return item;
}

static bool gather_items(struct walk *walk)
{
	AUTO_ID_MAP struct op_id_map by_stack = { 0 };

	for (size_t i = 0; i < walk->profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &walk->profile->samples.items[i];
		uint32_t *number = op_id_map_at(&by_stack, sample->stack);

		if (!number ||
		    (!*number && !OP_VECTOR_PUSH(&walk->items, first_frame(walk, sample->stack))))
			return false;
		if (!*number)
			*number = (uint32_t)walk->items.count;
		walk->items.items[*number - 1].samples += sample->samples;
		walk->items.items[*number - 1].weight += sample->weight;
	}
	return true;
}

static int compare_items(const void *left, const void *right)
{
	const struct item *a = left;
	const struct item *b = right;

	return (a->key > b->key) - (a->key < b->key);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct node *a = left;
	const struct node *b = right;

	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return op_group_key_compare(a->key, b->key);
}

/* Sums the first of the sorted items and those at the same function, and moves them on. */
static struct node take_node(const struct walk *walk, struct item *items, size_t count)
{
	const uint32_t key = items->key;
	struct node node = { op_group_keys_at(&walk->keys, key), items };

	for (; node.count < count && items[node.count].key == key; node.count++) {
		struct item *item = &items[node.count];

		step(walk, item);
		node.samples += item->samples;
		node.total += item->weight;
		if (walk->from_leaves ? item->began_at_self : item->to_self-- == 1)
			node.self += item->weight;
	}
	return node;
}

static void format_node(const struct walk *walk, const struct node *node, uint32_t depth)
{
	const uint64_t total = walk->profile->total.weight;

	op_text_printf(walk->text, "%6.2f%% %6.2f%% %8" PRIu64 "  ", op_percent(node->self, total),
	               op_percent(node->total, total), node->samples);
	op_format_image_cell(walk->text, node->key->image, walk->image_width);
	op_text_printf(walk->text, "  %*s", 2 * (int)depth, "");
	op_format_name(walk->text, node->key->name, "");
	op_text_char(walk->text, '\n');
}

/* Recursion is as deep as a stack, which OP_SYMBOLIZED_MAX_DEPTH bounds. */
static bool format_level(struct walk *walk, struct item *items, size_t count, uint32_t depth)
{
	OP_VECTOR(struct node) nodes = { 0 };
	size_t at = 0;
	bool done = true;

	qsort(items, count, sizeof(*items), compare_items);
	while (at < count && !items[at].key)
		at++;
	while (done && at < count) {
		const struct node node = take_node(walk, items + at, count - at);

		at += node.count;
		if (node.total > (walk->profile->total.weight - 1) / SHOWN_FROM_ONE_IN)
			done = OP_VECTOR_PUSH(&nodes, node);
		else
			walk->left_out += node.samples > 0;
	}
	if (nodes.count)
		qsort(nodes.items, nodes.count, sizeof(*nodes.items), heaviest_first);
	for (size_t i = 0; done && !walk->text->failed && i < nodes.count; i++) {
		format_node(walk, &nodes.items[i], depth);
		done = format_level(walk, nodes.items[i].items, nodes.items[i].count, depth + 1);
	}
	free(nodes.items);
	return done;
}

static bool render(const struct op_symbolized_profile *profile, struct op_text *text,
                   bool from_leaves)
{
	CLEANUP(walk_free)
	struct walk walk = { profile, text, from_leaves,
		             .image_width = op_image_column_width(profile) };

	op_format_heading(text, profile);
	op_format_depth_note(text, "# ", profile);
	if (!profile->total.samples)
		return true;
	walk.by_line = op_group_frames(&walk.keys, profile, op_key_by_function);
	if (!walk.by_line || !op_waits_open(&walk.waits, profile) || !gather_items(&walk) ||
	    !walk.items.count)
		return false;
	op_text_printf(text, "# self%%  total%%  samples  %-*s  symbol, then %s\n",
	               walk.image_width, "image", from_leaves ? "its callers" : "what it calls");
	if (!format_level(&walk, walk.items.items, walk.items.count, 0))
		return false;
	if (walk.left_out) {
		op_text_add(text, "# Not shown: ");
		op_format_counted(text, walk.left_out, "call");
		op_text_add(text, " under 0.1% each; narrow by function= to see them.\n");
	}
	return true;
}

bool op_render_tree(const struct op_symbolized_profile *profile, struct op_text *text)
{
	return render(profile, text, false);
}

bool op_render_callers(const struct op_symbolized_profile *profile, struct op_text *text)
{
	return render(profile, text, true);
}
