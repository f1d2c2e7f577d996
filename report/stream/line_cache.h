/*
 * The text of recent samples, for the next that differs only in its time, as most do when a probe
 * or a fault fires at a high rate; tests/bench/caches.md has what it saves. Start from { 0 }.
 */
#pragma once

#include "base/text.h"
#include "buffer/event.h"

enum {
	OP_LINE_CACHE_BITS = 9,
	OP_LINE_CACHE_BYTES = 128 * 1024,
};

/* All of a sample that follows its time. */
#define OP_LINE_KEY_AT offsetof(struct op_buffered_sample, pc)
#define OP_LINE_KEY_BYTES (sizeof(struct op_buffered_sample) - OP_LINE_KEY_AT)

struct op_line_cache {
	struct op_line_slot {
		uint32_t at;
		uint32_t size; /* of the text; 0 if the slot is empty */
	} slots[1 << OP_LINE_CACHE_BITS];
	size_t used;
	char bytes[OP_LINE_CACHE_BYTES]; /* each text follows its key */
};

static inline void op_line_cache_clear(struct op_line_cache *cache)
{
	memset(cache->slots, 0, sizeof(cache->slots));
	cache->used = 0;
}

static inline struct op_line_slot *op_line_slot_of(struct op_line_cache *cache,
                                                   const struct op_buffered_sample *buffered)
{
	const uint32_t hash =
		buffered->stack + buffered->tid * 4099 + (uint32_t)buffered->cpu * 65599;

	return &cache->slots[hash * UINT32_C(0x9e3779b1) >> (32 - OP_LINE_CACHE_BITS)];
}

/* Appends the text of a sample like this one. Returns false if there is none. */
static inline bool op_line_cache_show(struct op_line_cache *cache,
                                      const struct op_buffered_sample *buffered,
                                      struct op_text *out)
{
	const struct op_line_slot slot = *op_line_slot_of(cache, buffered);
	const char *key = cache->bytes + slot.at;

	if (!slot.size ||
	    memcmp(key, (const char *)buffered + OP_LINE_KEY_AT, OP_LINE_KEY_BYTES) != 0)
		return false;
	op_text_bytes(out, key + OP_LINE_KEY_BYTES, slot.size);
	return true;
}

static inline void op_line_cache_keep(struct op_line_cache *cache,
                                      const struct op_buffered_sample *buffered, const char *text,
                                      size_t size)
{
	const size_t bytes = OP_LINE_KEY_BYTES + size;

	if (buffered->flags & OP_SAMPLE_SECTIONS || bytes > OP_LINE_CACHE_BYTES / 8)
		return;
	if (bytes > OP_LINE_CACHE_BYTES - cache->used)
		op_line_cache_clear(cache);
	*op_line_slot_of(cache, buffered) =
		(struct op_line_slot){ (uint32_t)cache->used, (uint32_t)size };
	memcpy(mempcpy(cache->bytes + cache->used, (const char *)buffered + OP_LINE_KEY_AT,
	               OP_LINE_KEY_BYTES),
	       text, size);
	cache->used += bytes;
}
