/* A sample as the event buffer keeps it. */
#pragma once

#include "base/ref.h"
#include "base/sample.h"

struct op_buffered_sample {
	uint64_t number; /* among all samples of the run, lost ones too: a gap is a loss */
	uint64_t time;
	uint64_t pc;
	uint64_t period;
	uint32_t pid;
	uint32_t tid;
	uint32_t task_info; /* these three are ids in the catalog of the event's span */
	uint32_t stack;
	uint32_t mapping_set;
	uint32_t cpu : 16;
	uint32_t counter : 4;
	uint32_t flags : 12;              /* enum op_sample_flag */
	struct op_sample_detail detail[]; /* one, if a flag of OP_SAMPLE_DETAIL is set */
};

static inline size_t op_buffered_sample_size(const struct op_buffered_sample *buffered)
{
	return sizeof(*buffered) +
	       (buffered->flags & OP_SAMPLE_DETAIL ? sizeof(buffered->detail[0]) : 0);
}

static inline const struct op_buffered_sample *
op_buffered_sample_next(const struct op_buffered_sample *buffered)
{
	return (const struct op_buffered_sample *)((const uint8_t *)buffered +
	                                           op_buffered_sample_size(buffered));
}

/* Events that lie side by side. They do not change while `memory` is held. */
struct op_span {
	const struct op_buffered_sample *first;
	const struct op_buffered_sample *end;
	struct op_ref *store; /* what their ids refer to; kept alive by `memory` */
	struct op_ref *memory;
};
