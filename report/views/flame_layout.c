#include "report/views/flame_layout.h"

#include "report/call_tree.h"
#include "report/format.h"

struct gatherer {
	struct op_call_tree tree;
	struct op_flames *flames;
	bool failed;
};

static struct op_group_key by_function(const struct op_symbolized_mapping *mapping,
                                       const struct op_symbolized_function *function,
                                       uint32_t line UNUSED)
{
	static const enum op_flame_kind kinds[] = {
		[OP_MAPPING_USER] = OP_FLAME_USER,  [OP_MAPPING_KERNEL] = OP_FLAME_KERNEL,
		[OP_MAPPING_JIT] = OP_FLAME_JIT,    [OP_MAPPING_RUNTIME] = OP_FLAME_JIT,
		[OP_MAPPING_NONE] = OP_FLAME_OTHER,
	};

	if (mapping->is_marker && strcmp(function->name, "[runnable]") == 0)
		return (struct op_group_key){ function->name, .number = OP_FLAME_RUNNABLE };
	if (mapping->is_marker && strcmp(function->name, "[blocked]") == 0)
		return (struct op_group_key){ function->name, .number = OP_FLAME_BLOCKED };
	return (struct op_group_key){ function->name, mapping->is_marker ? NULL : mapping->path,
		                      .number = kinds[mapping->kind] };
}

/* Puts a box at `end`, the first unused element. Returns false if it was merged as too narrow. */
static bool append(struct op_flames *flames, struct op_flame *end, struct op_flame box)
{
	if (box.weight < flames->min)
		box.key = OP_FLAME_NARROW;
	if (box.key == OP_FLAME_NARROW && flames->boxes.count && end[-1].key == OP_FLAME_NARROW &&
	    end[-1].depth == box.depth) {
		end[-1].samples += box.samples;
		end[-1].weight += box.weight;
	} else {
		*end = box;
		flames->boxes.count++;
	}
	return box.key != OP_FLAME_NARROW;
}

void op_flames_prune(struct op_flames *flames, uint64_t min, size_t max)
{
	for (flames->min = MAX(flames->min, min);; flames->min *= 2) {
		const size_t count = flames->boxes.count;
		uint32_t deepest = UINT32_MAX;

		flames->boxes.count = 0;
		for (size_t i = 0; i < count; i++) {
			const struct op_flame box = flames->boxes.items[i];

			if (box.depth <= deepest)
				deepest = append(flames, &flames->boxes.items[flames->boxes.count],
				                 box)
				                  ? UINT32_MAX
				                  : box.depth;
		}
		if (flames->boxes.count <= max || !flames->min || flames->min > UINT64_MAX / 2)
			return;
	}
}

static bool visit(struct op_call_tree *tree, const struct op_call_tree_node *node)
{
	struct gatherer *gatherer = CONTAINER_OF(tree, struct gatherer, tree);
	struct op_flames *flames = gatherer->flames;

	if (flames->boxes.count >= OP_FLAMES_MAX)
		op_flames_prune(flames, MAX(flames->min * 2, 1), (size_t)OP_FLAMES_MAX / 4 * 3);
	/* Pruning may have merged an ancestor that the walk is still below. */
	const struct op_flame *last =
		flames->boxes.count ? &flames->boxes.items[flames->boxes.count - 1] : NULL;

	if (last && last->key == OP_FLAME_NARROW && last->depth < node->depth)
		return false;
	if (!OP_VECTOR_RESERVE(&flames->boxes, flames->boxes.count + 1) || !flames->boxes.items) {
		gatherer->failed = true;
		return false;
	}
	return append(flames, &flames->boxes.items[flames->boxes.count],
	              (struct op_flame){ node->key, node->depth, node->samples, node->weight });
}

bool op_flames_make(struct op_flames *flames, const struct op_symbolized_profile *profile)
{
	struct gatherer gatherer = {
		.tree = { .frame_key = by_function,
		          .thread_number = OP_FLAME_OTHER,
		          .visit = visit },
		.flames = flames,
	};
	const bool walked = op_call_tree_walk(&gatherer.tree, profile);

	flames->keys = gatherer.tree.keys;
	return walked && !gatherer.failed;
}

void op_flames_free(struct op_flames *flames)
{
	free(flames->boxes.items);
	op_group_keys_free(&flames->keys);
}
