#include "base/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

/* Ten years. */
#define MAX_SECONDS UINT64_C(315360000)

static const char *const blanks[] = { " ", "\t", "\r", "\n", "\xc2\xa0", "\xef\xbb\xbf" };

static size_t blank_at(const char *at)
{
	for (size_t i = 0; i < ARRAY_SIZE(blanks); i++)
		if (op_starts_with(at, blanks[i]))
			return strlen(blanks[i]);
	return 0;
}

char *op_trim(char *value)
{
	while (blank_at(value))
		value += blank_at(value);
	char *end = value;

	for (char *at = value; *at;) {
		const size_t blank = blank_at(at);

		at += blank ? blank : 1;
		if (!blank)
			end = at;
	}
	*end = '\0';
	return value;
}

static size_t separator_at(const char *at)
{
	return *at == ',' ? 1 : blank_at(at);
}

char *op_next_item(char **list)
{
	char *item = *list;

	while (separator_at(item))
		item += separator_at(item);
	char *end = item;

	while (*end && !separator_at(end))
		end++;
	*list = end + separator_at(end);
	*end = '\0';
	return *item ? item : NULL;
}

/* Reads the digits at *at and steps past them; -EINVAL if there are none, -ERANGE on overflow. */
static int scan_digits(const char **at, unsigned base, uint64_t *number)
{
	const char *start = *at;
	bool overflow = false;

	for (*number = 0; base == 16 ? isxdigit((uint8_t) * *at) : isdigit((uint8_t) * *at);
	     ++*at) {
		const int digit = **at <= '9' ? **at - '0' : tolower((uint8_t) * *at) - 'a' + 10;

		overflow |= __builtin_mul_overflow(*number, base, number);
		overflow |= __builtin_add_overflow(*number, digit, number);
	}
	if (*at == start)
		return -EINVAL;
	return overflow ? -ERANGE : 0;
}

static int parse_scaled(const char *value, const char *suffixes, uint64_t min, uint64_t max,
                        uint64_t *number, struct op_error *err)
{
	const bool hex = strncasecmp(value, "0x", 2) == 0;
	const char *at = hex ? value + 2 : value;
	uint64_t parsed;
	int result = scan_digits(&at, hex ? 16 : 10, &parsed);
	const char *suffix = *at ? strchr(suffixes, toupper((uint8_t)*at)) : NULL;

	if (suffix && result != -EINVAL) {
		at++;
		if (__builtin_mul_overflow(parsed, KIB << (10 * (suffix - suffixes)), &parsed))
			result = -ERANGE;
	}
	if (value[0] == '-' && isdigit((uint8_t)value[1]))
		return op_fail(err, EINVAL, "negative; write a number from %" PRIu64 " to %" PRIu64,
		               min, max);
	if (result == -EINVAL || *at)
		return op_fail(err, EINVAL,
		               "not a whole number; write decimal digits or 0x hex, with no "
		               "separators%s",
		               *suffixes ? ", and K, M or G if you like" : "");
	if (result < 0 || parsed < min || parsed > max)
		return op_fail(err, ERANGE,
		               "out of range; write a number from %" PRIu64 " to %" PRIu64, min,
		               max);
	*number = parsed;
	return 0;
}

int op_parse_number(const char *value, uint64_t min, uint64_t max, uint64_t *number,
                    struct op_error *err)
{
	return parse_scaled(value, "", min, max, number, err);
}

int op_parse_bytes(const char *value, uint64_t min, uint64_t max, uint64_t *bytes,
                   struct op_error *err)
{
	return parse_scaled(value, "KMG", min, max, bytes, err);
}

int op_parse_switch(const char *value, bool *on, struct op_error *err)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true", NULL };
	const int word = op_parse_keyword(value, words, NULL);
	uint64_t number = word >= 0 ? (uint64_t)word % 2 : 0;

	if (word < 0 && op_parse_number(value, 0, 1, &number, NULL) < 0)
		return op_fail(err, EINVAL,
		               "not a switch; write 1 or 0 (or on/off, yes/no, true/false)");
	*on = number;
	return 0;
}

int op_parse_seconds(const char *value, uint64_t *ns, struct op_error *err)
{
	const char *at = value;
	uint64_t seconds = 0;
	uint64_t fraction = 0;
	int result;

	if (strchr(value, '.')) {
		result = *at == '.' && at[1] ? 0 : scan_digits(&at, 10, &seconds);
		if (*at == '.')
			at++;
		for (uint64_t unit = NS_PER_SEC / 10; unit && isdigit((uint8_t)*at); unit /= 10)
			fraction += (uint64_t)(*at++ - '0') * unit;
		if (*at)
			result = -EINVAL;
	} else {
		result = op_parse_number(value, 0, MAX_SECONDS, &seconds, NULL);
	}
	if (result == -EINVAL)
		return op_fail(err, EINVAL,
		               "not a time; write seconds, such as 10 or 2.5, with no unit and at "
		               "most nine decimals");
	if (result < 0 || seconds > MAX_SECONDS)
		return op_fail(err, ERANGE, "too long; write at most %" PRIu64 " seconds",
		               MAX_SECONDS);
	*ns = seconds * NS_PER_SEC + fraction;
	return 0;
}

void op_format_seconds(struct op_text *text, uint64_t ns)
{
	uint64_t fraction = ns % NS_PER_SEC;
	int decimals = 9;

	op_text_decimal(text, ns / NS_PER_SEC);
	if (!fraction)
		return;
	for (; fraction % 10 == 0; fraction /= 10)
		decimals--;
	op_text_printf(text, ".%0*" PRIu64, decimals, fraction);
}

int op_parse_keyword(const char *value, const char *const *keywords, struct op_error *err)
{
	AUTO_TEXT struct op_text choices = { 0 };

	for (int i = 0; keywords[i]; i++)
		if (strcasecmp(value, keywords[i]) == 0)
			return i;
	for (int i = 0; err && keywords[i]; i++)
		op_text_printf(&choices, "%s%s", i ? ", " : "", keywords[i]);
	return op_fail(err, EINVAL, "unknown word; write one of %s", op_text_string(&choices));
}
