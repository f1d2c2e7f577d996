/* One profile made ready to render: its totals, its distinct frames with names, and its gaps. */
#pragma once

#include "profile/frame_table.h"
#include "report/gaps.h"
#include "report/group_keys.h"
#include "report/report.h"

/* Naming may start workers and wait for them, so each report asks for no more than it shows. */
enum op_symbolized_detail {
	OP_SYMBOLIZED_TOTALS,     /* no frames */
	OP_SYMBOLIZED_LEAF_NAMES, /* only the leaves */
	OP_SYMBOLIZED_FRAMES,     /* every frame, with no names */
	OP_SYMBOLIZED_NAMES,
	OP_SYMBOLIZED_LINES,
	OP_SYMBOLIZED_DATA, /* the data addresses, named, in place of the stacks */
};

struct op_symbolized_profile {
	const struct op_run_stats *stats;
	const struct op_counter_stats *counter;
	uint32_t counter_number;
	struct op_sums sums;
	uint64_t samples;
	uint64_t weight;
	struct op_gaps gaps; /* sorted; of names and lines only if the digest has those */
	struct op_frame_table table;
};

#define AUTO_SYMBOLIZED CLEANUP(op_symbolized_free)

/* False when out of memory; the digest is to be freed either way. */
bool op_symbolized_make(struct op_symbolized_profile *profile, const struct op_report_input *input,
                        uint32_t counter, enum op_symbolized_detail detail);
void op_symbolized_free(struct op_symbolized_profile *profile);

/* `name` is NULL if the digest has no names. */
typedef struct op_group_key op_frame_key(const struct op_frame *frame, const struct op_name *name);

/* Labels each frame of the digest, and notes the label's id under the frame's. */
bool op_symbolized_group(const struct op_symbolized_profile *profile, op_frame_key *key,
                         struct op_group_keys *keys, struct op_id_map *by_frame);
