#include "report/group_keys.h"

#include <string.h>

static int compare_strings(const char *a, const char *b)
{
	if (a == b)
		return 0;
	if (a && b)
		return strcmp(a, b);
	return a ? 1 : -1;
}

int op_label_compare(const struct op_label *a, const struct op_label *b)
{
	int order = compare_strings(a->name, b->name);

	if (!order)
		order = compare_strings(a->image, b->image);
	if (!order)
		order = compare_strings(a->file, b->file);
	return order ? order : (a->number > b->number) - (a->number < b->number);
}

static uint64_t hash_string(uint64_t hash, const char *string)
{
	return op_hash_mix(hash, string ? op_hash_bytes(string, strlen(string)) : 0);
}

static uint64_t hash_label(const struct op_label *label)
{
	return hash_string(hash_string(hash_string(label->number, label->name), label->image),
	                   label->file);
}

static uint32_t find(const struct op_labels *labels, const struct op_label *label, uint64_t hash)
{
	struct op_probe probe = op_table_probe(&labels->table, hash);

	for (uint32_t id; (id = op_table_next(&labels->table, &probe));)
		if (op_label_compare(op_labels_at(labels, id), label) == 0)
			return id;
	return 0;
}

uint32_t op_labels_find(const struct op_labels *labels, struct op_label label)
{
	return find(labels, &label, hash_label(&label));
}

uint32_t op_labels_add(struct op_labels *labels, struct op_label label)
{
	const uint64_t hash = hash_label(&label);
	uint32_t id = find(labels, &label, hash);

	if (id)
		return id;
	id = (uint32_t)labels->list.count + 1;
	if (!OP_VECTOR_RESERVE(&labels->list, id) || !op_table_add(&labels->table, hash, id))
		return 0;
	labels->list.items[labels->list.count++] = label;
	return id;
}

void op_labels_free(struct op_labels *labels)
{
	free(labels->list.items);
	op_table_free(&labels->table);
	*labels = (struct op_labels){ 0 };
}
