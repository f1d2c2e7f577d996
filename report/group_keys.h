/* Gives equal labels one id, from 1 up. It borrows their strings. Start from { 0 }. */
#pragma once

#include "base/table.h"
#include "base/vector.h"

/* What a report sums by: a function, a source line, a process. Any string may be NULL. */
struct op_label {
	const char *name;
	const char *image;
	const char *file;
	uint64_t number;
};

struct op_labels {
	OP_VECTOR(struct op_label) list;
	struct op_table table;
};

/* 0 when out of memory. */
uint32_t op_labels_add(struct op_labels *labels, struct op_label label);
/* 0 if it is not there. */
uint32_t op_labels_find(const struct op_labels *labels, struct op_label label);
void op_labels_free(struct op_labels *labels);

static inline const struct op_label *op_labels_at(const struct op_labels *labels, uint32_t id)
{
	return &labels->list.items[id - 1];
}

/* By name, then by the other fields. */
int op_label_compare(const struct op_label *a, const struct op_label *b);
