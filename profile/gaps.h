/* What a profile's samples lack, summed by cause and by the file that the cause was met in. */
#pragma once

#include "base/cause.h"
#include "base/table.h"
#include "base/vector.h"

/* In the order of their notes. */
enum op_gap_kind {
	OP_GAP_UNNAMED,
	OP_GAP_NO_LINE,
	OP_GAP_NO_INLINING, /* only where a file has DWARF, and that could not be read */
	OP_GAP_NO_SCOPE,
	OP_GAP_CUT,
	OP_GAP_NO_CALLER,
	OP_GAP_NO_STACK, /* waits; they are not among the cut or the unnamed */
};

struct op_gap {
	enum op_gap_kind kind;
	enum op_cause cause;
	const char *path; /* of the image; "" unless that is a file */
	uint64_t weight;
	uint64_t cause_weight; /* of all with this kind and cause, once sorted */
};

/* Start from zeroes. */
struct op_gaps {
	OP_VECTOR(struct op_gap) list;
	struct op_table table;
	uint64_t over_limit; /* in weight */
	uint64_t over_limit_samples;
};

/* `path` must outlive the gaps. Returns false when out of memory. */
bool op_gaps_add(struct op_gaps *gaps, enum op_gap_kind kind, enum op_cause cause, const char *path,
                 uint64_t weight);
/* By kind, then heaviest cause, then heaviest file. Nothing may be added afterwards. */
void op_gaps_sort(struct op_gaps *gaps);
/* The index after the last gap that has the kind and cause of the one at `first`. */
size_t op_gaps_cause_end(const struct op_gaps *gaps, size_t first);
void op_gaps_free(struct op_gaps *gaps);
