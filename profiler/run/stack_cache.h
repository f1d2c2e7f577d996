/*
 * How recent samples were described. While no task or mapping changes, a sample of the same thread
 * at the same address with the same call chain gets the same ids, with no look-up of any frame.
 * Start from zeroes; only as much is touched as is used.
 */
#pragma once

#include <string.h>

#include "base/sample.h"

enum {
	OP_RECENT_SLOT_BITS = 13,
	OP_RECENT_SLOTS = 1 << OP_RECENT_SLOT_BITS,
	OP_RECENT_TAG_BITS = 15,
	OP_RECENT_WORDS = 96 * 1024,
	OP_RECENT_KEY_WORDS = 4,
};

/* What is learnt in the background, such as a late index, takes effect within this time. */
#define OP_RECENT_NS (4 * NS_PER_SEC)

/* The part of an event that its thread and addresses decide. */
struct op_description {
	uint64_t pc;
	uint64_t batched; /* for the recorder: where it last put such a sample */
	uint32_t pid;
	uint32_t tid;
	uint32_t context;
	uint32_t stack;
	uint32_t layout;
	uint16_t flags;
	uint8_t traits;
};

struct op_recent_key {
	uint64_t words[OP_RECENT_KEY_WORDS];
};

struct op_recent_entry {
	struct op_description description;
	struct op_recent_key key;
	uint64_t chain[];
};

/* Small, so that the slots take few cache lines. */
struct op_recent_slot {
	uint32_t tag : OP_RECENT_TAG_BITS; /* more of the hash than its place tells */
	uint32_t end : 32 -
		OP_RECENT_TAG_BITS; /* 0 if empty; else one more than its entry's word */
};

struct op_recent {
	uint64_t until; /* a sample of this time or later finds it empty */
	uint32_t count;
	uint32_t used; /* words */
	struct op_recent_slot slots[OP_RECENT_SLOTS];
	uint16_t filled[OP_RECENT_SLOTS / 2]; /* which slots are, so that emptying costs no more */
	uint64_t words[OP_RECENT_WORDS];
};

_Static_assert(OP_RECENT_WORDS < 1 << (32 - OP_RECENT_TAG_BITS), "a slot must reach every word");

static inline void op_recent_clear(struct op_recent *recent)
{
	recent->until = 0;
}

/* A copied stack or a data address can make samples differ that are alike in the rest. */
static inline bool op_recent_suits(const struct op_sample *sample)
{
	return !(sample->flags & OP_SAMPLE_DETAIL) && !sample->capture.reg_count &&
	       !sample->capture.stack_size && sample->capture.chain_count <= OP_MAX_DEPTH;
}

static inline struct op_recent_key op_recent_key_of(const struct op_sample *sample)
{
	return (struct op_recent_key){ {
		sample->pc,
		sample->cgroup,
		(uint64_t)sample->pid << 32 | sample->tid,
		(uint64_t)sample->capture.chain_count << 32 | (uint32_t)sample->slot << 16 |
			sample->flags,
	} };
}

static inline struct op_recent_entry *op_recent_entry_at(struct op_recent *recent, uint32_t at)
{
	return (struct op_recent_entry *)&recent->words[at];
}

static inline bool op_recent_matches(const struct op_recent_entry *entry,
                                     const struct op_sample *sample)
{
	const struct op_recent_key key = op_recent_key_of(sample);
	const uint64_t *known = entry->key.words;
	const size_t count = sample->capture.chain_count;

	return known[0] == key.words[0] && known[1] == key.words[1] && known[2] == key.words[2] &&
	       known[3] == key.words[3] &&
	       (!count || !memcmp(entry->chain, sample->capture.chain, count * sizeof(*known)));
}

/* The description of a sample that suits; or NULL, with *place set for op_recent_add. */
static ALWAYS_INLINE struct op_description *op_recent_find(struct op_recent *recent,
                                                           const struct op_sample *sample,
                                                           struct op_recent_slot **place)
{
	uint64_t hash = sample->pc + ((uint64_t)sample->tid << 24) + sample->slot;

	if (sample->time >= recent->until) {
		while (recent->count)
			recent->slots[recent->filled[--recent->count]].end = 0;
		recent->until = sample->time + OP_RECENT_NS;
		recent->used = 0;
	}
	for (uint32_t i = 0; i < sample->capture.chain_count; i++)
		hash = (hash << 7 | hash >> 57) * 33 + sample->capture.chain[i];
	const uint32_t mixed = (uint32_t)(hash * UINT64_C(0x9e3779b97f4a7c15) >> 32);

	for (uint32_t at = mixed >> (32 - OP_RECENT_SLOT_BITS);; at++) {
		struct op_recent_slot *slot = &recent->slots[at % OP_RECENT_SLOTS];

		if (!slot->end) {
			slot->tag = mixed % (1U << OP_RECENT_TAG_BITS);
			*place = slot;
			return NULL;
		}
		struct op_recent_entry *entry = op_recent_entry_at(recent, slot->end - 1U);

		if (slot->tag == mixed % (1U << OP_RECENT_TAG_BITS) &&
		    op_recent_matches(entry, sample))
			return &entry->description;
	}
}

/* Once it is full, it keeps what it has until it is cleared. */
static inline void op_recent_add(struct op_recent *recent, struct op_recent_slot *place,
                                 const struct op_sample *sample,
                                 const struct op_description *description)
{
	const uint32_t count = sample->capture.chain_count;
	const uint32_t words =
		(uint32_t)(sizeof(struct op_recent_entry) / sizeof(uint64_t)) + count;

	if (recent->count >= OP_RECENT_SLOTS / 2 || recent->used + words > OP_RECENT_WORDS)
		return;
	struct op_recent_entry *entry = op_recent_entry_at(recent, recent->used);

	entry->description = *description;
	entry->key = op_recent_key_of(sample);
	if (count)
		memcpy(entry->chain, sample->capture.chain, count * sizeof(uint64_t));
	place->end = (recent->used + 1) % (1U << (32 - OP_RECENT_TAG_BITS));
	recent->filled[recent->count++] = (uint16_t)(place - recent->slots);
	recent->used += words;
}
