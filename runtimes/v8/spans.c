#include "runtimes/v8/spans.h"

enum {
	PAGE_BYTES = 4096
};

static bool fetch(struct op_v8_spans *spans, struct op_memory *memory, struct op_v8_span *span)
{
	const uint32_t size = (uint32_t)(span->end - span->start);

	span->batch = 0;
	if (!op_memory_read(memory, span->page + span->start, spans->bytes + spans->used, size))
		return false;
	span->batch = spans->batch;
	span->at = spans->used;
	spans->used += size;
	return true;
}

bool op_v8_spans_read(struct op_v8_spans *spans, struct op_memory *memory, uint64_t batch,
                      uint64_t address, void *into, size_t size)
{
	struct op_v8_span *span = &spans->of[address / PAGE_BYTES % ARRAY_SIZE(spans->of)];
	const uint16_t start = address % PAGE_BYTES;
	const uint16_t end = (uint16_t)(start + size);

	if (spans->batch != batch)
		spans->used = 0;
	spans->batch = batch;
	if (size > PAGE_BYTES - (size_t)start || spans->used > sizeof(spans->bytes) - PAGE_BYTES)
		return op_memory_read(memory, address, into, size);
	if (span->page != address - start)
		*span = (struct op_v8_span){ address - start, .start = start, .end = end };
	if (span->batch != batch || start < span->start || end > span->end) {
		span->start = MIN(span->start, start);
		span->end = MAX(span->end, end);
		if (!fetch(spans, memory, span))
			return false;
	}
	memcpy(into, spans->bytes + span->at + (start - span->start), size);
	return true;
}
