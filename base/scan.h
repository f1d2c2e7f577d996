/* Scans lines of untrusted text. A step that does not match sets the cursor's `failed`. */
#pragma once

#include "base/cursor.h"

/* Cuts off the next line, without its newline. False if no whole line is left. */
static inline bool op_scan_line(struct op_cursor *text, struct op_cursor *line)
{
	const uint8_t *end = text->left ? memchr(text->at, '\n', text->left) : NULL;

	if (!end)
		return false;
	*line = op_cursor_split(text, (uint64_t)(end - text->at));
	op_cursor_take(text, 1);
	return true;
}

/* Steps over `word` if it comes next. */
static inline bool op_scan_word(struct op_cursor *line, const char *word)
{
	const size_t size = strlen(word);

	return line->left >= size && !memcmp(line->at, word, size) && op_cursor_take(line, size);
}

static inline void op_scan_expect(struct op_cursor *line, const char *word)
{
	if (!op_scan_word(line, word))
		op_cursor_take(line, UINT64_MAX);
}

static inline void op_scan_blanks(struct op_cursor *line)
{
	while (line->left && (*line->at == ' ' || *line->at == '\t'))
		op_cursor_take(line, 1);
}

/* Cuts off what comes before the next `end`, or all that is left. */
static inline struct op_cursor op_scan_until(struct op_cursor *line, char end)
{
	const uint8_t *found = line->left ? memchr(line->at, end, line->left) : NULL;

	return op_cursor_split(line, found ? (uint64_t)(found - line->at) : line->left);
}

/* In base 10 or 16, after any blanks. */
static inline uint64_t op_scan_number(struct op_cursor *line, unsigned base)
{
	uint64_t value = 0;
	size_t digits = 0;

	op_scan_blanks(line);
	for (; digits < line->left; digits++) {
		const unsigned decimal = line->at[digits] - (unsigned)'0';
		const unsigned letter = (line->at[digits] | 0x20U) - 'a';
		const unsigned digit = decimal < 10 ? decimal : letter < 6 ? letter + 10 : base;

		if (digit >= base)
			break;
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit, &value)) {
			digits = 0;
			break;
		}
	}
	op_cursor_take(line, digits ? digits : UINT64_MAX);
	return digits ? value : 0;
}
