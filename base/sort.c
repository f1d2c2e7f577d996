#include "base/sort.h"

#include <string.h>

enum {
	DIGIT_BITS = 11,
	DIGITS = 1 << DIGIT_BITS,
	FEW = 24,
};

static uint64_t key_of(const uint8_t *items, size_t index, size_t item_size)
{
	uint64_t key;

	memcpy(&key, items + index * item_size, sizeof(key));
	return key;
}

/* `scratch` has room for one item. */
static void insert_each(uint8_t *items, uint8_t *scratch, size_t count, size_t item_size)
{
	for (size_t i = 1; i < count; i++) {
		size_t to = i;

		while (to && key_of(items, to - 1, item_size) > key_of(items, i, item_size))
			to--;
		if (to == i)
			continue;
		memcpy(scratch, items + i * item_size, item_size);
		memmove(items + (to + 1) * item_size, items + to * item_size, (i - to) * item_size);
		memcpy(items + to * item_size, scratch, item_size);
	}
}

/* Returns the bits in which the keys differ, or 0 if they are in order. */
static uint64_t disorder(const uint8_t *items, size_t count, size_t item_size)
{
	uint64_t differing = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		const uint64_t before = key_of(items, i - 1, item_size);
		const uint64_t key = key_of(items, i, item_size);

		differing |= key ^ before;
		sorted &= before <= key;
	}
	return sorted ? 0 : differing;
}

/* An item's two digits, and where it is. It is cheaper to move than the item. */
struct tag {
	uint32_t digits;
	uint32_t index;
};

/* Sorts by the two digits from bit `lowest` up. `tags` has room for twice the count. */
static void sort_tags(struct tag *tags, const uint8_t *items, uint32_t count, size_t item_size,
                      unsigned lowest)
{
	uint32_t low[DIGITS + 1] = { 0 };
	uint32_t high[DIGITS + 1] = { 0 };
	struct tag *half_sorted = tags + count;

	for (uint32_t i = 0; i < count; i++) {
		const uint32_t digits =
			(uint32_t)(key_of(items, i, item_size) >> lowest) % (DIGITS * DIGITS);

		tags[i] = (struct tag){ digits, i };
		low[digits % DIGITS + 1]++;
		high[digits / DIGITS + 1]++;
	}
	for (size_t digit = 1; digit < DIGITS; digit++) {
		low[digit] += low[digit - 1];
		high[digit] += high[digit - 1];
	}
	for (uint32_t i = 0; i < count; i++)
		half_sorted[low[tags[i].digits % DIGITS]++] = tags[i];
	for (uint32_t i = 0; i < count; i++)
		tags[high[half_sorted[i].digits / DIGITS]++] = half_sorted[i];
}

static void copy_item(uint8_t *to, const uint8_t *from, size_t item_size)
{
	for (size_t at = 0; at < item_size; at += sizeof(uint64_t))
		memcpy(to + at, from + at, sizeof(uint64_t));
}

/* Follows each cycle of the permutation, since fresh pages for a copy would cost more. */
static void permute(uint8_t *items, uint8_t *scratch, struct tag *tags, uint32_t count,
                    size_t item_size)
{
	for (uint32_t first = 0; first < count; first++) {
		uint32_t to = first;

		if (tags[first].index == first)
			continue;
		copy_item(scratch, items + first * item_size, item_size);
		for (uint32_t from; (from = tags[to].index) != first; to = from) {
			copy_item(items + to * item_size, items + from * item_size, item_size);
			tags[to].index = to;
		}
		copy_item(items + to * item_size, scratch, item_size);
		tags[to].index = to;
	}
}

/* Keys are nearly in order by their two highest digits, so the rest are left to short runs. */
// NOLINTNEXTLINE(misc-no-recursion): each level takes two digits
static void sort(uint8_t *items, uint8_t *scratch, struct tag *tags, size_t count, size_t item_size)
{
	if (count <= FEW) {
		insert_each(items, scratch, count, item_size);
		return;
	}
	const uint64_t differing = disorder(items, count, item_size);

	if (!differing)
		return;
	const unsigned width = 64 - (unsigned)__builtin_clzll(differing);
	const unsigned lowest = width > 2 * DIGIT_BITS ? width - 2 * DIGIT_BITS : 0;

	sort_tags(tags, items, (uint32_t)count, item_size, lowest);
	permute(items, scratch, tags, (uint32_t)count, item_size);
	for (size_t first = 0, end = 0; lowest && first < count; first = end) {
		while (end < count && key_of(items, end, item_size) >> lowest ==
		                              key_of(items, first, item_size) >> lowest)
			end++;
		if (end - first > 1)
			sort(items + first * item_size, scratch, tags, end - first, item_size);
	}
}

bool op_sort_by_key(void *items, size_t count, size_t item_size)
{
	if (!disorder(items, count, item_size))
		return true;
	AUTO_FREE struct tag *tags =
		count <= UINT32_MAX ? malloc(2 * count * sizeof(*tags) + item_size) : NULL;

	if (tags)
		sort(items, (uint8_t *)(tags + 2 * count), tags, count, item_size);
	return tags;
}
