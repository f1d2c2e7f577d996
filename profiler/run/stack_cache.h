/*
 * What recent samples resolved to. While no task or mapping changes, a sample of the same thread
 * at the same address with the same call chain gets the same ids, with no look-up of any frame.
 * Start from zeroes; only as much is touched as is used.
 */
#pragma once

#include <string.h>

#include "base/sample.h"
#include "base/table.h"

enum {
	OP_STACK_CACHE_SLOT_BITS = 13,
	OP_STACK_CACHE_SLOTS = 1 << OP_STACK_CACHE_SLOT_BITS,
	OP_STACK_CACHE_TAG_BITS = 15,
	OP_STACK_CACHE_WORDS = 96 * 1024,
	OP_STACK_CACHE_KEY_WORDS = 4,
};

/* What is learnt in the background, such as a late index, takes effect within this time. */
#define OP_STACK_CACHE_NS (4 * NS_PER_SEC)

/* The part of a resolved sample that its thread and addresses decide. */
struct op_stack_cache_value {
	uint64_t pc;
	uint64_t batched; /* for the recorder: where it last put such a sample */
	uint32_t pid;
	uint32_t tid;
	uint32_t task_info;
	uint32_t stack;
	uint32_t mapping_set;
	uint16_t flags;
	uint8_t status;
};

struct op_stack_cache_key {
	uint64_t words[OP_STACK_CACHE_KEY_WORDS];
};

struct op_stack_cache_entry {
	struct op_stack_cache_value value;
	struct op_stack_cache_key key;
	uint64_t chain[]; /* and after it the words of the sections */
};

/* Small, so that the slots take few cache lines. */
struct op_stack_cache_slot {
	uint32_t tag : OP_STACK_CACHE_TAG_BITS; /* more of the hash than its index has */
	uint32_t end : 32 -
		OP_STACK_CACHE_TAG_BITS; /* 0 if empty; else one more than its entry's word */
};

struct op_stack_cache {
	uint64_t until; /* a sample of this time or later finds it empty */
	uint32_t count;
	uint32_t used; /* words */
	struct op_stack_cache_slot slots[OP_STACK_CACHE_SLOTS];
	uint16_t filled[OP_STACK_CACHE_SLOTS /
	                2]; /* which slots are, so that emptying costs no more */
	uint64_t words[OP_STACK_CACHE_WORDS];
};

_Static_assert(OP_STACK_CACHE_WORDS < 1 << (32 - OP_STACK_CACHE_TAG_BITS),
               "a slot must reach every word");

static inline void op_stack_cache_clear(struct op_stack_cache *cache)
{
	cache->until = 0;
}

/* The key holds neither a copied stack nor sections other than OP_STACK_SECTIONS. */
static inline bool op_stack_cache_suits(const struct op_sample *sample)
{
	return !(op_sections_types(sample->sections) & ~OP_STACK_SECTIONS) &&
	       !sample->capture.reg_count && !sample->capture.stack_size &&
	       sample->capture.chain_count <= OP_MAX_DEPTH;
}

static inline uint32_t op_stack_cache_section_words(const struct op_sample *sample)
{
	return sample->sections ? sample->sections->words : 0;
}

static inline struct op_stack_cache_key op_stack_cache_key_of(const struct op_sample *sample)
{
	return (struct op_stack_cache_key){ {
		sample->pc,
		sample->cgroup,
		(uint64_t)sample->pid << 32 | sample->tid,
		(uint64_t)op_stack_cache_section_words(sample) << 48 |
			(uint64_t)sample->capture.chain_count << 32 |
			(uint32_t)sample->counter << 16 | sample->flags,
	} };
}

static inline struct op_stack_cache_entry *op_stack_cache_entry_at(struct op_stack_cache *cache,
                                                                   uint32_t at)
{
	return (struct op_stack_cache_entry *)&cache->words[at];
}

static inline bool op_stack_cache_matches(const struct op_stack_cache_entry *entry,
                                          const struct op_sample *sample)
{
	const struct op_stack_cache_key key = op_stack_cache_key_of(sample);
	const uint64_t *known = entry->key.words;
	const size_t count = sample->capture.chain_count;

	return known[0] == key.words[0] && known[1] == key.words[1] && known[2] == key.words[2] &&
	       known[3] == key.words[3] &&
	       (!count || !memcmp(entry->chain, sample->capture.chain, count * sizeof(*known))) &&
	       (!sample->sections || !memcmp(entry->chain + count, sample->sections + 1,
	                                     sample->sections->words * sizeof(*known)));
}

/* Returns the value for a sample that suits; or NULL, with *vacant set for op_stack_cache_add. */
static ALWAYS_INLINE struct op_stack_cache_value *
op_stack_cache_find(struct op_stack_cache *cache, const struct op_sample *sample,
                    struct op_stack_cache_slot **vacant)
{
	uint64_t hash = sample->pc + ((uint64_t)sample->tid << 24) + sample->counter;

	if (sample->time >= cache->until) {
		while (cache->count)
			cache->slots[cache->filled[--cache->count]].end = 0;
		cache->until = sample->time + OP_STACK_CACHE_NS;
		cache->used = 0;
	}
	for (uint32_t i = 0; i < sample->capture.chain_count; i++)
		hash = (hash << 7 | hash >> 57) * 33 + sample->capture.chain[i];
	if (sample->sections)
		hash += op_hash_bytes(sample->sections + 1,
		                      sample->sections->words * sizeof(uint64_t));
	const uint32_t mixed = (uint32_t)(hash * UINT64_C(0x9e3779b97f4a7c15) >> 32);

	for (uint32_t at = mixed >> (32 - OP_STACK_CACHE_SLOT_BITS);; at++) {
		struct op_stack_cache_slot *slot = &cache->slots[at % OP_STACK_CACHE_SLOTS];

		if (!slot->end) {
			slot->tag = mixed % (1U << OP_STACK_CACHE_TAG_BITS);
			*vacant = slot;
			return NULL;
		}
		struct op_stack_cache_entry *entry = op_stack_cache_entry_at(cache, slot->end - 1U);

		if (slot->tag == mixed % (1U << OP_STACK_CACHE_TAG_BITS) &&
		    op_stack_cache_matches(entry, sample))
			return &entry->value;
	}
}

/* Once it is full, it keeps what it has until it is cleared. */
static inline void op_stack_cache_add(struct op_stack_cache *cache,
                                      struct op_stack_cache_slot *vacant,
                                      const struct op_sample *sample,
                                      const struct op_stack_cache_value *value)
{
	const uint32_t count = sample->capture.chain_count;
	const uint32_t words = (uint32_t)(sizeof(struct op_stack_cache_entry) / sizeof(uint64_t)) +
	                       count + op_stack_cache_section_words(sample);

	if (cache->count >= OP_STACK_CACHE_SLOTS / 2 || cache->used + words > OP_STACK_CACHE_WORDS)
		return;
	struct op_stack_cache_entry *entry = op_stack_cache_entry_at(cache, cache->used);

	entry->value = *value;
	entry->key = op_stack_cache_key_of(sample);
	if (count)
		memcpy(entry->chain, sample->capture.chain, count * sizeof(uint64_t));
	if (sample->sections)
		memcpy(entry->chain + count, sample->sections + 1,
		       sample->sections->words * sizeof(uint64_t));
	vacant->end = (cache->used + 1) % (1U << (32 - OP_STACK_CACHE_TAG_BITS));
	cache->filled[cache->count++] = (uint16_t)(vacant - cache->slots);
	cache->used += words;
}
