#include "report/name_match.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
	PAIR_BUCKETS = 512,
	COMPARED_MAX = 200, /* bytes of a name that count towards its similarity */
};

/* Returns the byte at `*at`, or the one that an escape there stands for, and steps over it. */
static char next_byte(const char **at)
{
	const char *text = (*at)++;

	if (text[0] != '\\')
		return text[0];
	if (text[1] == 'x' && isxdigit((uint8_t)text[2]) && isxdigit((uint8_t)text[3])) {
		*at = text + 4;
		return (char)strtoul((char[]){ text[2], text[3], 0 }, NULL, 16);
	}
	if (text[1] != 't' && text[1] != 'n' && text[1] != '\\')
		return '\\';
	*at = text + 2;
	return (char)(text[1] == 't' ? '\t' : text[1] == 'n' ? '\n' : '\\');
}

void op_unescape_name(struct op_text *text, const char *escaped)
{
	while (*escaped) {
		const char byte = next_byte(&escaped);

		if (byte)
			op_text_char(text, byte);
	}
}

void op_format_typed(struct op_text *text, const char *value)
{
	AUTO_TEXT struct op_text name = { 0 };

	op_unescape_name(&name, value);
	op_text_escaped(text, op_text_string(&name), "");
	text->failed |= name.failed;
}

bool op_name_match_init(struct op_name_match *match, const char *value)
{
	op_unescape_name(&match->name, value);
	if (!value[strspn(value, "0123456789")])
		match->number = strtoull(value, NULL, 10);
	/* Brackets are not special, since so many names have them: [kernel], operator[]. */
	for (const char *at = strpbrk(value, "*?") ? value : ""; *at;) {
		const bool is_wildcard = *at == '*' || *at == '?';
		const char byte = next_byte(&at);

		if (byte && !is_wildcard && strchr("*?[\\", byte))
			op_text_char(&match->pattern, '\\');
		if (byte)
			op_text_char(&match->pattern, byte);
	}
	return !match->name.failed && !match->pattern.failed;
}

void op_name_match_free(struct op_name_match *match)
{
	op_text_free(&match->name);
	op_text_free(&match->pattern);
	op_text_free(&match->nearest);
}

/* Counts a name's letters and pairs of letters, by hash. Returns its length. */
static size_t count_pairs(const char *name, uint16_t counts[PAIR_BUCKETS])
{
	const size_t length = strnlen(name, COMPARED_MAX);
	unsigned before = 0;

	for (size_t i = 0; i < length; i++) {
		const unsigned letter = (unsigned)tolower((uint8_t)name[i]);

		counts[letter % 128]++;
		counts[128 + (before * 37 + letter) % (PAIR_BUCKETS - 128)]++;
		before = letter;
	}
	return length;
}

/* Dice's coefficient, plus 1 for a name that contains what was typed, as with parse in a::parse. */
static double similarity(const char *typed, const char *name)
{
	uint16_t ours[PAIR_BUCKETS] = { 0 };
	uint16_t theirs[PAIR_BUCKETS] = { 0 };
	const size_t lengths = count_pairs(typed, ours) + count_pairs(name, theirs);
	unsigned shared = 0;

	for (size_t i = 0; i < PAIR_BUCKETS; i++)
		shared += MIN(ours[i], theirs[i]);
	return (double)shared / (double)(lengths + 1) + (strcasestr(name, typed) ? 1 : 0);
}

bool op_name_match_offer(struct op_name_match *match, const char *name)
{
	const char *typed = op_text_string(&match->name);

	if (match->mode == OP_MATCH_EXACT)
		return strcmp(typed, name) == 0;
	if (match->mode == OP_MATCH_PATTERN)
		return match->pattern.size &&
		       fnmatch(op_text_string(&match->pattern), name, 0) == 0;
	const double score = similarity(typed, name);

	if (!match->nearest.size || score > match->similarity) {
		match->similarity = score;
		match->nearest.size = 0;
		op_text_add(&match->nearest, name);
	}
	return false;
}
