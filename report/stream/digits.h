/* Numbers as text, for lines that are written by the million. Each gives the end of its digits. */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/util.h"

#define OP_EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* With the character `then` after it. */
static inline char *op_put_decimal(char *at, uint64_t value, char then)
{
	size_t digits = 1;

	for (uint64_t next = 10; digits < 20 && value >= next; next *= 10)
		digits++;
	for (size_t i = digits; i--; value /= 10)
		at[i] = (char)('0' + value % 10);
	at[digits] = then;
	return at + digits + 1;
}

/* The last eight are split side by side in one word: into fours, twos and ones. */
static inline char *op_put_nine_digits(char *at, uint32_t value)
{
	const uint32_t eight = value % 100000000;
	const uint64_t fours = eight / 10000 | (uint64_t)(eight % 10000) << 32;
	const uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
	const uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
	const uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000f000f000f000f);
	const uint64_t word = htole64((tens | (twos - tens * 10) << 8) + OP_EACH_BYTE('0'));

	*at = (char)('0' + value / 100000000);
	return mempcpy(at + 1, &word, sizeof(word));
}

/* Eight digits, in the order of memory. */
static inline uint64_t op_hex_word(uint32_t value)
{
	uint64_t spread = value;

	spread = (spread | spread << 16) & UINT64_C(0x0000ffff0000ffff);
	spread = (spread | spread << 8) & UINT64_C(0x00ff00ff00ff00ff);
	spread = (spread | spread << 4) & OP_EACH_BYTE(0x0f);
	const uint64_t letters = (spread + OP_EACH_BYTE(6)) >> 4 & OP_EACH_BYTE(1);

	return htobe64(spread + OP_EACH_BYTE('0') + letters * ('a' - '0' - 10));
}

/* With no zeroes in front. It needs room for 16 bytes, however few the digits are. */
static inline char *op_put_hex(char *at, uint64_t value)
{
	const unsigned unused = (unsigned)__builtin_clzll(value | 1) / 4;
	const uint64_t first = op_hex_word((uint32_t)(value << 4 * unused >> 32));
	const uint64_t second = op_hex_word((uint32_t)(value << 4 * unused));

	memcpy(at, &first, sizeof(first));
	memcpy(at + sizeof(first), &second, sizeof(second));
	return at + 16 - unused;
}
