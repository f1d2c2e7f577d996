/*
 * Saves reads of the objects that every batch looks at again. One read fetches all of a page that
 * has been asked for before, and serves the rest of the batch.
 */
#pragma once

#include "runtimes/jit/worker/memory.h"

/* Start from zeroes. */
struct op_v8_spans {
	uint64_t batch;
	uint32_t used; /* of `bytes` */
	struct op_v8_span {
		uint64_t page;
		uint64_t batch; /* in which it was read */
		uint32_t at;    /* in `bytes` */
		uint16_t start; /* in the page */
		uint16_t end;
	} of[1021];
	uint8_t bytes[256 << 10];
};

/*
 * Gives the bytes as they were at some time since the batch began. So it cannot show that an object
 * has outlasted another read. `batch` is not 0, and differs from one to the next.
 */
bool op_v8_spans_read(struct op_v8_spans *spans, struct op_memory *memory, uint64_t batch,
                      uint64_t address, void *into, size_t size);
