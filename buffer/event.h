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
	uint32_t task_info; /* these three are ids in the stack store of the sample's span */
	uint32_t stack;
	uint32_t mapping_set;
	uint32_t cpu : 16;
	uint32_t counter : 4;
	uint32_t flags : 12; /* enum op_sample_flag */
};

/* Returns the sections that follow a sample in the event buffer, or NULL. */
static inline const struct op_sections *
op_buffered_sections(const struct op_buffered_sample *buffered)
{
	return buffered->flags & OP_SAMPLE_SECTIONS ? (const struct op_sections *)(buffered + 1)
	                                            : NULL;
}

static inline size_t op_buffered_sample_size(const struct op_buffered_sample *buffered)
{
	return sizeof(*buffered) + op_sections_size(op_buffered_sections(buffered));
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
