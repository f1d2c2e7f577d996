#include "elf/worker/sort.h"

#include <string.h>

enum {
	DIGIT_BITS = 9,
	DIGITS = 1 << DIGIT_BITS,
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

bool op_sort_by_key(void *items, size_t count, size_t item_size)
{
	uint64_t differing = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		const uint64_t before = key_of(items, i - 1, item_size);
		const uint64_t key = key_of(items, i, item_size);

		differing |= key ^ before;
		sorted &= before <= key;
	}
	if (sorted)
		return true;
	AUTO_FREE uint8_t *scratch = reallocarray(NULL, count, item_size);
	uint8_t *from = items;
	uint8_t *to = scratch;

	if (!scratch)
		return false;
	for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
		uint8_t *spent = from;

		distribute(from, to, count, item_size, shift);
		from = to;
		to = spent;
	}
	if (from != items)
		memcpy(items, from, count * item_size);
	return true;
}
