/* Values as people type them: what is taken is in range, and reads back as itself. */
#include <inttypes.h>

#include "base/cpuset.h"
#include "base/parse.h"
#include "tests/fuzz/fuzz.h"

#define UNTOUCHED UINT64_C(0xa5a5a5a5a5a5a5a5)

typedef int number_parser(const char *, uint64_t, uint64_t, uint64_t *, struct op_error *);

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"010\n",
		"0xffffffffffffffff",
		"18446744073709551615",
		"64K",
		"17179869183G",
		"2.5",
		"18446744073.709551615",
		"\xef\xbb\xbfON\r\n",
		"dwarf\xc2\xa0",
		"0-3,8 8191",
	};

	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		fuzz_seed_text(seeds[i]);
}

static bool taken(int status, const struct op_error *err)
{
	FUZZ_CHECK(status >= 0 || (err->code == -status && err->text[0]));
	return status >= 0;
}

static void try_number(number_parser *parse, const char *value, uint64_t min, uint64_t max)
{
	AUTO_TEXT struct op_text shown = { 0 };
	struct op_error err = { 0 };
	uint64_t number = UNTOUCHED;
	uint64_t again;

	if (!taken(parse(value, min, max, &number, &err), &err)) {
		FUZZ_CHECK(number == UNTOUCHED);
		return;
	}
	FUZZ_CHECK(number >= min && number <= max);
	if (strspn(value, "0123456789") == strlen(value))
		FUZZ_CHECK(number == strtoull(value, NULL, 10));
	op_text_hex(&shown, number);
	FUZZ_CHECK(parse(op_text_string(&shown), min, max, &again, &err) == 0 && again == number);
}

static void try_seconds(const char *value)
{
	AUTO_TEXT struct op_text shown = { 0 };
	struct op_error err = { 0 };
	uint64_t ns = UNTOUCHED;
	uint64_t again;

	if (!taken(op_parse_seconds(value, &ns, &err), &err)) {
		FUZZ_CHECK(ns == UNTOUCHED);
		return;
	}
	op_format_seconds(&shown, ns);
	FUZZ_CHECK(op_parse_seconds(op_text_string(&shown), &again, &err) == 0 && again == ns);
}

static void try_words(const char *value)
{
	static const char *const keywords[] = { "auto", "fp", "dwarf", NULL };
	struct op_error err = { 0 };
	const int keyword = op_parse_keyword(value, keywords, &err);
	bool on;

	if (taken(keyword, &err))
		FUZZ_CHECK(strcasecmp(value, keywords[keyword]) == 0);
	taken(op_parse_switch(value, &on, &err), &err);
}

static void try_cpus(char *list)
{
	AUTO_TEXT struct op_text shown = { 0 };
	struct op_error err = { 0 };
	struct op_cpuset set = { 0 };
	struct op_cpuset again = { 0 };

	if (!taken(op_cpuset_parse(&set, list, &err), &err))
		return;
	FUZZ_CHECK(op_cpuset_count(&set) <= op_cpuset_end(&set));
	op_cpuset_format(&set, &shown);
	op_text_char(&shown, '\0');
	FUZZ_CHECK(op_cpuset_parse(&again, shown.data, &err) == 0);
	FUZZ_CHECK(memcmp(&set, &again, sizeof(set)) == 0);
}

/* A name is one field of one line, whatever it holds. */
static void try_escaping(const char *name)
{
	AUTO_TEXT struct op_text shown = { 0 };

	op_text_escaped(&shown, name, ";");
	for (const char *at = op_text_string(&shown); *at; at++)
		FUZZ_CHECK((uint8_t)*at >= ' ' && *at != ';' && *at != 0x7f);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = fuzz_string(data, size);

	try_escaping(text);

	char *value = op_trim(text);

	try_number(op_parse_number, value, 0, UINT64_MAX);
	try_number(op_parse_number, value, 10, 1024);
	try_number(op_parse_bytes, value, 0, UINT64_MAX);
	try_number(op_parse_bytes, value, KIB, 64 * MIB);
	try_seconds(value);
	try_words(value);
	try_cpus(value);
	return 0;
}
