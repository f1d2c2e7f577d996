#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

static const char hex_digits[] = "0123456789abcdef";

void op_text_free(struct op_text *text)
{
	free(text->data);
	*text = (struct op_text){ .limit = text->limit };
}

/* One byte beyond `size` is always kept free, for the NUL. */
bool op_text_grow(struct op_text *text, size_t more)
{
	const size_t limit = text->limit ? text->limit : SIZE_MAX / 4;

	if (text->failed || text->size > limit || more > limit - text->size) {
		text->failed = true;
		return false;
	}
	const size_t wanted = MAX(text->size + more, MAX(text->capacity * 2, 127));
	const size_t capacity = MIN(wanted, limit) + 1;
	char *data = realloc(text->data, capacity);

	if (!data) {
		text->failed = true;
		return false;
	}
	text->data = data;
	text->capacity = capacity;
	return true;
}

void op_text_printf(struct op_text *text, const char *format, ...)
{
	size_t size = 0;
	va_list args;

	for (char *room; (room = op_text_room(text, size));) {
		const size_t available = text->capacity - text->size;

		va_start(args, format);
		size = (size_t)vsnprintf(room, available, format, args);
		va_end(args);
		if (size < available) {
			text->size += size;
			return;
		}
	}
}

char *op_put_decimal(char *at, uint64_t value)
{
	size_t digits = 1;

	for (uint64_t next = 10; digits < OP_DIGITS_MAX && value >= next; next *= 10)
		digits++;
	for (size_t i = digits; i--; value /= 10)
		at[i] = (char)('0' + value % 10);
	return at + digits;
}

char *op_put_hex(char *at, uint64_t value)
{
	const size_t digits = 16 - (size_t)__builtin_clzll(value | 1) / 4;

	*at++ = '0';
	*at++ = 'x';
	for (size_t i = digits; i--; value >>= 4)
		at[i] = hex_digits[value & 15];
	return at + digits;
}

void op_text_decimal(struct op_text *text, uint64_t value)
{
	char digits[OP_DIGITS_MAX];

	op_text_bytes(text, digits, (size_t)(op_put_decimal(digits, value) - digits));
}

void op_text_hex(struct op_text *text, uint64_t value)
{
	char digits[OP_DIGITS_MAX];

	op_text_bytes(text, digits, (size_t)(op_put_hex(digits, value) - digits));
}

/* Line separators and bidirectional controls. */
static bool changes_layout(uint32_t point)
{
	return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static bool is_wide_blank(uint32_t point)
{
	return point == 0xa0 || point == 0x1680 || (point >= 0x2000 && point <= 0x200a) ||
	       point == 0x202f || point == 0x205f || point == 0x3000;
}

/* Bytes in the printable UTF-8 character at `at`, or 0. */
static size_t printable_length(const uint8_t *at, const char *also)
{
	/* The smallest value for each length: shorter forms and C1 controls are refused. */
	static const uint32_t min[] = { 0, 0, 0xa0, 0x800, 0x10000 };

	if (at[0] < 0x80)
		return at[0] >= 0x20 && at[0] != 0x7f;
	if (at[0] < 0xc0 || at[0] > 0xf4)
		return 0;
	const size_t length = 2 + (size_t)(at[0] >= 0xe0) + (size_t)(at[0] >= 0xf0);
	uint32_t point = at[0] & (0xffU >> (length + 1));

	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (at[i] & 0x3fU);
	}
	/* Surrogates are not UTF-8, and XML forbids U+FFFE and U+FFFF. */
	if (point < min[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff) ||
	    point == 0xfffe || point == 0xffff)
		return 0;
	return changes_layout(point) || (is_wide_blank(point) && strchr(also, ' ')) ? 0 : length;
}

void op_text_escaped(struct op_text *text, const char *name, const char *also)
{
	const uint8_t *kept = (const uint8_t *)name; /* from here on, nothing is added yet */
	const uint8_t *at = kept;
	bool is_listed[UINT8_MAX + 1] = { ['\\'] = true };

	for (const char *each = also; *each; each++)
		is_listed[(uint8_t)*each] = true;
	while (*at) {
		const size_t length = is_listed[*at] ? 0 : printable_length(at, also);

		at += length;
		if (length)
			continue;
		op_text_bytes(text, kept, (size_t)(at - kept));
		if (*at == '\t')
			op_text_add(text, "\\t");
		else if (*at == '\n')
			op_text_add(text, "\\n");
		else if (*at == '\\')
			op_text_add(text, "\\\\");
		else
			op_text_printf(text, "\\x%02x", *at);
		kept = ++at;
	}
	if (at > kept)
		op_text_bytes(text, kept, (size_t)(at - kept));
}

const char *op_text_string(struct op_text *text)
{
	if (!text->data)
		return "";
	text->data[text->size] = '\0';
	return text->data;
}

char *op_join_words(char *words, size_t size)
{
	/* A program that rewrites its command line pads it with NULs or blanks. */
	while (size && (!words[size - 1] || words[size - 1] == ' '))
		size--;
	words[size] = '\0';
	while (size--)
		words[size] = (char)(words[size] ?: ' ');
	return words;
}
