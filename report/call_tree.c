#include "report/call_tree.h"

/* A row on its way down the tree. */
struct item {
	const uint32_t *frames;
	uint32_t row;
	uint32_t key; /* the rank of its label at this level, or 0 if its stack has ended */
	uint32_t left;
};

struct walk {
	struct op_call_tree *tree;
	const struct op_profile_entry *rows;
	struct op_id_map by_frame; /* ranks, once rank_labels has run */
	struct op_id_map by_task_info;
	uint32_t *by_rank; /* label ids; rank 0 has none */
	struct item *items;
	uint64_t draws;
};

static void walk_free(struct walk *walk)
{
	op_id_map_free(&walk->by_frame);
	op_id_map_free(&walk->by_task_info);
	free(walk->by_rank);
	free(walk->items);
}

static int compare_keys(const void *left, const void *right, void *keys)
{
	return op_group_key_compare(op_group_keys_at(keys, *(const uint32_t *)left),
	                            op_group_keys_at(keys, *(const uint32_t *)right));
}

static void renumber(struct op_id_map *ids, const uint32_t *numbers)
{
	for (size_t i = 0; i < ids->capacity; i++)
		ids->values[i] = numbers[ids->values[i]];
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
	renumber(&walk->by_frame, ranks);
	renumber(&walk->by_task_info, ranks);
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

/* Adds an item to its node, and gives it the key of the level below. */
static void descend(const struct walk *walk, struct item *item, struct op_call_tree_node *node)
{
	const struct op_profile_entry *row = &walk->rows[item->row];

	node->samples += row->samples;
	node->weight += row->weight;
	if (item->left) {
		item->key = walk->by_frame.values[item->frames[--item->left]];
		return;
	}
	item->key = 0;
	node->self_samples += row->samples;
	node->self_weight += row->weight;
}

/* Recursion is as deep as a stack, which OP_MAX_DEPTH bounds. */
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

static bool key_threads(struct walk *walk, const struct op_sums *sums)
{
	for (size_t i = 0; i < sums->row_count; i++) {
		const uint32_t task_info = sums->rows[i].task_info;
		uint32_t *id = op_id_map_at(&walk->by_task_info, task_info);

		if (id && !*id)
			*id = op_group_keys_add(
				&walk->tree->keys,
				(struct op_group_key){
					op_stack_store_task_info(sums->store, task_info)->comm,
					.number = walk->tree->thread_number });
		if (!id || !*id)
			return false;
	}
	return true;
}

bool op_call_tree_walk(struct op_call_tree *tree, const struct op_symbolized_profile *profile)
{
	const struct op_sums *sums = &profile->sums;
	CLEANUP(walk_free) struct walk walk = { .tree = tree, .rows = sums->rows };

	if (!sums->row_count)
		return true;
	if (!op_symbolized_group(profile, tree->frame_key, &tree->keys, &walk.by_frame) ||
	    !key_threads(&walk, sums) || !rank_keys(&walk) ||
	    !(walk.items = calloc(sums->row_count, sizeof(*walk.items))))
		return false;
	for (uint32_t i = 0; i < sums->row_count; i++) {
		const struct op_stack stack =
			op_stack_store_stack(sums->store, sums->rows[i].stack);

		walk.items[i] = (struct item){
			.frames = stack.frames,
			.row = i,
			.key = walk.by_task_info.values[sums->rows[i].task_info],
			.left = stack.count,
		};
	}
	walk_level(&walk, walk.items, sums->row_count, 0);
	return true;
}
