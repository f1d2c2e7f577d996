/* One profile made ready to render: its totals, its distinct frames with names, and its gaps. */
#pragma once

#include "base/id_map.h"
#include "report/gaps.h"
#include "report/group_keys.h"
#include "report/report.h"

/* Naming may start workers and wait for them, so each report asks for no more than it shows. */
enum op_digest_detail {
	OP_DIGEST_TOTALS,     /* no frames */
	OP_DIGEST_LEAF_NAMES, /* only the leaves */
	OP_DIGEST_FRAMES,     /* every frame, with no names */
	OP_DIGEST_NAMES,
	OP_DIGEST_LINES,
	OP_DIGEST_DATA, /* the data addresses, named, in place of the stacks */
};

struct op_digest {
	const struct op_facts *facts;
	const struct op_slot_facts *slot;
	uint32_t slot_number;
	struct op_sums sums;
	uint64_t samples;
	uint64_t weight;
	struct op_gaps gaps;  /* sorted; of names and lines only if the digest has those */
	struct op_ids places; /* by frame id: one more than its index in `frames` and `names` */
	OP_VECTOR(struct op_frame) frames;
	struct op_name *names;
	struct op_arena strings;
};

#define AUTO_DIGEST CLEANUP(op_digest_free)

/* False when out of memory; the digest is to be freed either way. */
bool op_digest_make(struct op_digest *digest, const struct op_report_input *input, uint32_t slot,
                    enum op_digest_detail detail);
void op_digest_free(struct op_digest *digest);

/* `name` is NULL if the digest has no names. */
typedef struct op_label op_frame_label(const struct op_frame *frame, const struct op_name *name);

/* Labels each frame of the digest, and notes the label's id under the frame's. */
bool op_digest_label(const struct op_digest *digest, op_frame_label *label,
                     struct op_labels *labels, struct op_ids *by_frame);
