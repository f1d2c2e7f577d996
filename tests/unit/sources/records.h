/* Builds ring records and recordings, word by word, for tests and fuzzer seeds. */
#pragma once

#include <assert.h>

#include "sources/perf_record.h"

struct builder {
	_Alignas(uint64_t) uint8_t bytes[64 * KIB];
	size_t size;
	size_t record; /* where the open record starts */
};

static inline void put_bytes(struct builder *out, const void *bytes, size_t size)
{
	assert(size <= sizeof(out->bytes) - out->size);
	memcpy(out->bytes + out->size, bytes, size);
	out->size += size;
}

#define PUT_WORDS(out, ...)                                                                        \
	put_bytes(out, (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))
#define PUT_HALVES(out, ...)                                                                       \
	put_bytes(out, (const uint32_t[]){ __VA_ARGS__ }, sizeof((const uint32_t[]){ __VA_ARGS__ }))

/* With its NUL, and padded so that the record so far is whole words. */
static inline void put_name(struct builder *out, const char *name)
{
	put_bytes(out, name, strlen(name) + 1);
	while ((out->size - out->record) % sizeof(uint64_t))
		put_bytes(out, "", 1);
}

static inline void begin_record(struct builder *out, uint32_t type, uint16_t misc)
{
	out->record = out->size;
	put_bytes(out, &(struct perf_event_header){ .type = type, .misc = misc },
	          sizeof(struct perf_event_header));
}

static inline struct op_cursor end_record(struct builder *out)
{
	const uint16_t size = (uint16_t)(out->size - out->record);

	memcpy(out->bytes + out->record + offsetof(struct perf_event_header, size), &size,
	       sizeof(size));
	return op_cursor_over(out->bytes + out->record, size);
}
