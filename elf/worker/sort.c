#include "elf/worker/sort.h"

#include <string.h>

enum {
	DIGIT_BITS = 9,
	DIGITS = 1 << DIGIT_BITS,
	FEW = 24,
};

static uint64_t key_of(const uint8_t *items, size_t index, size_t item_size)
{
	uint64_t key;

	memcpy(&key, items + index * item_size, sizeof(key));
	return key;
}

static void distribute(const uint8_t *from, uint8_t *to, size_t count, size_t item_size,
                       unsigned shift)
{
	size_t next[DIGITS + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[(key_of(from, i, item_size) >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++)
		memcpy(to + next[(key_of(from, i, item_size) >> shift) % DIGITS]++ * item_size,
		       from + i * item_size, item_size);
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

/* Hashes are nearly in order by their two highest digits, so the rest are left to short runs. */
// NOLINTNEXTLINE(misc-no-recursion): each level takes two digits
static void sort(uint8_t *items, uint8_t *scratch, size_t count, size_t item_size)
{
	if (count <= FEW) {
		insert_each(items, scratch, count, item_size);
		return;
	}
	const uint64_t differing = disorder(items, count, item_size);
	const unsigned width = differing ? 64 - (unsigned)__builtin_clzll(differing) : 0;
	const unsigned lowest = width > 4 * DIGIT_BITS ? width - 2 * DIGIT_BITS : 0;
	uint8_t *from = items;
	uint8_t *to = scratch;

	for (unsigned shift = lowest; shift < width; shift += DIGIT_BITS) {
		uint8_t *spent = from;

		distribute(from, to, count, item_size, shift);
		from = to;
		to = spent;
	}
	if (from != items)
		memcpy(items, from, count * item_size);
	for (size_t first = 0, end = 0; lowest && first < count; first = end) {
		while (end < count && key_of(items, end, item_size) >> lowest ==
		                              key_of(items, first, item_size) >> lowest)
			end++;
		sort(items + first * item_size, scratch, end - first, item_size);
	}
}

bool op_sort_by_key(void *items, size_t count, size_t item_size)
{
	if (!disorder(items, count, item_size))
		return true;
	AUTO_FREE uint8_t *scratch = reallocarray(NULL, count, item_size);

	if (scratch)
		sort(items, scratch, count, item_size);
	return scratch;
}
