#include "profile/gaps.h"

#include <string.h>

static bool same_cause(const struct op_gap *a, const struct op_gap *b)
{
	return a->kind == b->kind && a->cause == b->cause;
}

bool op_gaps_add(struct op_gaps *gaps, enum op_gap_kind kind, enum op_cause cause, const char *path,
                 uint64_t weight)
{
	const struct op_gap gap = { kind, cause, path, weight };
	const uint64_t hash = op_hash_mix(op_hash_bytes(gap.path, strlen(gap.path)),
	                                  (uint64_t)kind * OP_CAUSES + cause);
	struct op_probe probe = op_table_probe(&gaps->table, hash);

	for (uint32_t id; (id = op_table_next(&gaps->table, &probe));) {
		struct op_gap *known = &gaps->list.items[id - 1];

		if (same_cause(known, &gap) && strcmp(known->path, gap.path) == 0) {
			known->weight += weight;
			return true;
		}
	}
	return OP_VECTOR_PUSH(&gaps->list, gap) &&
	       op_table_add(&gaps->table, hash, (uint32_t)gaps->list.count);
}

static int compare_gaps(const void *left, const void *right)
{
	const struct op_gap *a = left;
	const struct op_gap *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (a->cause_weight != b->cause_weight)
		return a->cause_weight > b->cause_weight ? -1 : 1;
	if (a->cause != b->cause)
		return a->cause < b->cause ? -1 : 1;
	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	return strcmp(a->path, b->path);
}

void op_gaps_sort(struct op_gaps *gaps)
{
	uint64_t weights[OP_GAP_NO_STACK + 1][OP_CAUSES] = { 0 };
	struct op_gap *list = gaps->list.items;

	if (!gaps->list.count)
		return;
	for (size_t i = 0; i < gaps->list.count; i++)
		weights[list[i].kind][list[i].cause] += list[i].weight;
	for (size_t i = 0; i < gaps->list.count; i++)
		list[i].cause_weight = weights[list[i].kind][list[i].cause];
	qsort(list, gaps->list.count, sizeof(*list), compare_gaps);
}

size_t op_gaps_cause_end(const struct op_gaps *gaps, size_t first)
{
	size_t end = first + 1;

	while (end < gaps->list.count &&
	       same_cause(&gaps->list.items[end], &gaps->list.items[first]))
		end++;
	return end;
}

void op_gaps_free(struct op_gaps *gaps)
{
	free(gaps->list.items);
	op_table_free(&gaps->table);
}
