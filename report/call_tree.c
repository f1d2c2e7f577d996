#include "report/call_tree.h"

/* A sample on its way down the tree. */
struct item {
	const uint32_t *locations;
	uint32_t sample;
	uint32_t key; /* the rank of its key at this level, or 0 if its stack has ended */
	uint32_t locations_left;
	uint32_t lines_done; /* of the last of the locations that are left */
};

struct walk {
	struct op_call_tree *tree;
	const struct op_symbolized_profile *profile;
	/* These two hold key ids, and then ranks once rank_keys has run. */
	uint32_t *by_line;
	uint32_t *by_task;
	uint32_t *by_rank; /* key ids; rank 0 has none */
	struct item *items;
	uint64_t draws;
};

static void walk_free(struct walk *walk)
{
	free(walk->by_line);
	free(walk->by_task);
	free(walk->by_rank);
	free(walk->items);
}

static int compare_keys(const void *left, const void *right, void *keys)
{
	return op_group_key_compare(op_group_keys_at(keys, *(const uint32_t *)left),
	                            op_group_keys_at(keys, *(const uint32_t *)right));
}

static void renumber(uint32_t *ids, size_t count, const uint32_t *numbers)
{
	for (size_t i = 0; i < count; i++)
		ids[i] = numbers[ids[i]];
}

static bool rank_keys(struct walk *walk)
{
	struct op_group_keys *keys = &walk->tree->keys;
	const size_t count = keys->list.count;
	AUTO_FREE uint32_t *ranks = calloc(count + 1, sizeof(*ranks));

	walk->by_rank = calloc(count + 1, sizeof(*walk->by_rank));
	if (!ranks || !walk->by_rank)
		return false;
	for (uint32_t id = 1; id <= count; id++)
		walk->by_rank[id] = id;
	qsort_r(walk->by_rank + 1, count, sizeof(*walk->by_rank), compare_keys, keys);
	for (uint32_t rank = 1; rank <= count; rank++)
		ranks[walk->by_rank[rank]] = rank;
	renumber(walk->by_line, walk->profile->lines.count, ranks);
	renumber(walk->by_task, walk->profile->tasks.count + 1, ranks);
	return true;
}

static void swap(struct item *a, struct item *b)
{
	const struct item kept = *a;

	*a = *b;
	*b = kept;
}

/* A three-way quicksort, which is linear where a level has few distinct keys, as most do. */
static void sort_items(struct walk *walk, struct item *items, size_t count)
{
	while (count > 1) {
		const uint32_t pivot = items[op_hash_mix(walk->draws++, 0) % count].key;
		size_t below = 0;
		size_t above = count;

		for (size_t at = 0; at < above;) {
			if (items[at].key < pivot)
				swap(&items[at++], &items[below++]);
			else if (items[at].key > pivot)
				swap(&items[at], &items[--above]);
			else
				at++;
		}
		/* Recursion takes the smaller side, so it is at most 32 deep. */
		if (below < count - above) {
			sort_items(walk, items, below);
			items += above;
			count -= above;
		} else {
			sort_items(walk, items + above, count - above);
			count = below;
		}
	}
}

/* Adds an item to its node, and sets its key to that of the level below. */
static void descend(const struct walk *walk, struct item *item, struct op_call_tree_node *node)
{
	const struct op_symbolized_sample *sample = &walk->profile->samples.items[item->sample];

	node->samples += sample->samples;
	node->weight += sample->weight;
	if (!item->locations_left) {
		item->key = 0;
		node->self_samples += sample->samples;
		node->self_weight += sample->weight;
		return;
	}
	const struct op_symbolized_location *location =
		op_symbolized_location(walk->profile, item->locations[item->locations_left - 1]);

	item->lines_done++;
	item->key = walk->by_line[location->first_line + location->line_count - item->lines_done];
	if (item->lines_done == location->line_count) {
		item->lines_done = 0;
		item->locations_left--;
	}
}

/* Recursion is as deep as a stack, which OP_SYMBOLIZED_MAX_DEPTH bounds. */
static void walk_level(struct walk *walk, struct item *items, size_t count, uint32_t depth)
{
	size_t at = 0;

	sort_items(walk, items, count);
	while (at < count && !items[at].key)
		at++;
	while (at < count) {
		const size_t first = at;
		const uint32_t key = items[first].key;
		struct op_call_tree_node node = { .key = walk->by_rank[key], .depth = depth };

		while (at < count && items[at].key == key)
			descend(walk, &items[at++], &node);
		if (walk->tree->visit(walk->tree, &node))
			walk_level(walk, items + first, at - first, depth + 1);
	}
}

static bool key_threads(struct walk *walk)
{
	const struct op_symbolized_profile *profile = walk->profile;

	walk->by_task = calloc(profile->tasks.count + 1, sizeof(*walk->by_task));
	for (uint32_t id = 1; walk->by_task && id <= profile->tasks.count; id++) {
		const struct op_group_key key = { op_symbolized_task(profile, id)->comm,
			                          .number = walk->tree->thread_number };

		walk->by_task[id] = op_group_keys_add(&walk->tree->keys, key);
		if (!walk->by_task[id])
			return false;
	}
	return walk->by_task != NULL;
}

bool op_call_tree_walk(struct op_call_tree *tree, const struct op_symbolized_profile *profile)
{
	const size_t count = profile->samples.count;
	CLEANUP(walk_free) struct walk walk = { .tree = tree, .profile = profile };

	if (!count)
		return true;
	if (!(walk.by_line = op_group_frames(&tree->keys, profile, tree->frame_key)) ||
	    !key_threads(&walk) || !rank_keys(&walk) ||
	    !(walk.items = calloc(count, sizeof(*walk.items))))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		const struct op_symbolized_stack stack =
			op_symbolized_stack(profile, sample->stack);

		walk.items[i] = (struct item){
			.locations = stack.locations,
			.sample = i,
			.key = walk.by_task[sample->task],
			.locations_left = stack.count,
		};
	}
	walk_level(&walk, walk.items, count, 0);
	return true;
}
