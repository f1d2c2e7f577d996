#include "base/parse.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/cpuset.h"
#include "tests/unit/unit.h"

enum {
	UNTOUCHED = 12345,
	ROUNDS = 20000,
};

struct example {
	const char *text;
	int result;
	uint64_t value;
};

static void check(const struct example *examples, size_t count,
                  int (*parse)(const char *, uint64_t *, struct op_error *))
{
	for (const struct example *example = examples; example < examples + count; example++) {
		struct op_error err = { 0 };
		uint64_t value = UNTOUCHED;
		const int result = parse(example->text, &value, &err);

		if (result != example->result || value != (result ? UNTOUCHED : example->value))
			fail_msg("'%s' gave %d and %" PRIu64, example->text, result, value);
		assert_int_equal(err.code, -result);
		if (result)
			assert_contains(err.text, "; write ");
	}
}

static int any_number(const char *text, uint64_t *value, struct op_error *err)
{
	return op_parse_number(text, 0, UINT64_MAX, value, err);
}

static int any_bytes(const char *text, uint64_t *value, struct op_error *err)
{
	return op_parse_bytes(text, 0, UINT64_MAX, value, err);
}

static void numbers_are_decimal_or_hex(void **state UNUSED)
{
	static const struct example examples[] = {
		{ "0", 0, 0 },
		{ "010", 0, 10 },
		{ "0XfF", 0, 255 },
		{ "18446744073709551615", 0, UINT64_MAX },
		{ "000000000000000000000000007", 0, 7 },
		{ "18446744073709551616", -ERANGE },
		{ "0x10000000000000000", -ERANGE },
		{ "", -EINVAL },
		{ "0x", -EINVAL },
		{ "-1", -EINVAL },
		{ "1,000", -EINVAL },
		{ "1 000", -EINVAL },
		{ "1.5", -EINVAL },
		{ "1e3", -EINVAL },
		{ "1K", -EINVAL },
		{ "ff", -EINVAL },
	};

	check(examples, ARRAY_SIZE(examples), any_number);
}

static void bytes_take_powers_of_1024(void **state UNUSED)
{
	static const struct example examples[] = {
		{ "5", 0, 5 },        { "2k", 0, 2048 },           { "3M", 0, 3 << 20 },
		{ "1G", 0, 1 << 30 }, { "17179869184G", -ERANGE }, { "K", -EINVAL },
		{ "1KK", -EINVAL },   { "1.5M", -EINVAL },
	};

	check(examples, ARRAY_SIZE(examples), any_bytes);
}

static void seconds_have_nine_decimals(void **state UNUSED)
{
	static const struct example examples[] = {
		{ "2", 0, 2000000000 },   { "2.5", 0, 2500000000 },
		{ ".25", 0, 250000000 },  { "3.", 0, 3000000000 },
		{ "0.000000001", 0, 1 },  { "0.0000000001", -EINVAL },
		{ ".", -EINVAL },         { "1.2.3", -EINVAL },
		{ "2,5", -EINVAL },       { "-0.5", -EINVAL },
		{ "5s", -EINVAL },        { "0x1.8", -EINVAL },
		{ "315360001", -ERANGE }, { "99999999999999999999.5", -ERANGE },
	};

	check(examples, ARRAY_SIZE(examples), op_parse_seconds);
}

static void switches_and_keywords_ignore_case(void **state UNUSED)
{
	static const char *const words[] = { "0", "1", "OFF", "On", "no", "YES", "False", "true" };
	static const char *const modes[] = { "fp", "dwarf", NULL };
	struct op_error err;
	bool on = true;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		assert_int_equal(op_parse_switch(words[i], &on, &err), 0);
		assert_int_equal(on, i % 2);
	}
	assert_int_equal(op_parse_switch("2", &on, &err), -EINVAL);
	assert_int_equal(op_parse_switch("", &on, &err), -EINVAL);
	assert_true(on);
	assert_int_equal(op_parse_keyword("DWARF", modes, &err), 1);
	assert_int_equal(op_parse_keyword("dwar", modes, &err), -EINVAL);
	assert_contains(err.text, "fp, dwarf");
}

static void blanks_go_and_lists_are_cut(void **state UNUSED)
{
	char padded[] = "\xef\xbb\xbf \ta b\xc2\xa0\r\n";
	char blank[] = " \r\n";
	char items[] = ",1, 2\r\n\n33\xc2\xa0"
		       "4,,";
	char *list = items;

	assert_string_equal(op_trim(padded), "a b");
	assert_string_equal(op_trim(blank), "");
	assert_string_equal(op_next_item(&list), "1");
	assert_string_equal(op_next_item(&list), "2");
	assert_string_equal(op_next_item(&list), "33");
	assert_string_equal(op_next_item(&list), "4");
	assert_null(op_next_item(&list));
	assert_null(op_next_item(&list));
}

static void any_number_is_taken_exactly_when_in_range(void **state UNUSED)
{
	for (uint64_t seed = 1, round = 0; round < ROUNDS; round++) {
		const uint64_t number = random_wide(&seed);
		const uint64_t min = round % 5 ? random_wide(&seed) : number;
		const uint64_t max = round % 7 ? random_wide(&seed) : number;
		const bool fits = min <= number && number <= max;
		uint64_t parsed = UNTOUCHED;
		char text[32];

		snprintf(text, sizeof(text), round % 2 ? "%" PRIu64 : "0x%" PRIx64, number);
		assert_int_equal(op_parse_number(text, min, max, &parsed, NULL),
		                 fits ? 0 : -ERANGE);
		assert_int_equal(parsed, fits ? number : UNTOUCHED);
	}
}

static void any_text_is_read_as_strtoull_reads_it_or_refused(void **state UNUSED)
{
	static const char alphabet[] = "0000011123456789xXaf-+ .,";
	uint32_t taken = 0;

	for (uint64_t seed = 2, round = 0; round < ROUNDS; round++) {
		char text[24] = "";
		uint64_t parsed = UNTOUCHED;
		char *end;

		for (uint32_t i = 1 + random_below(&seed, round % 2 ? 5 : 22); i--;)
			text[i] = alphabet[random_below(&seed, sizeof(alphabet) - 1)];
		errno = 0;
		const uint64_t wanted = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
		const bool valid = !errno && !*end && text[0] >= '0' && text[0] <= '9';

		if ((any_number(text, &parsed, NULL) == 0) != valid)
			fail_msg("'%s' was %s", text, valid ? "refused" : "taken");
		assert_int_equal(parsed, valid ? wanted : UNTOUCHED);
		taken += valid;
	}
	assert_in_range(taken, ROUNDS / 20, ROUNDS / 2);
}

static void any_time_shown_can_be_written_back(void **state UNUSED)
{
	for (uint64_t seed = 3, round = 0; round < ROUNDS; round++) {
		const uint64_t ns = (random_wide(&seed) >> 17) * (round % 2 ? 1000 : 1);
		AUTO_TEXT struct op_text text = { 0 };
		uint64_t parsed = UNTOUCHED;

		op_format_seconds(&text, ns);
		assert_int_equal(op_parse_seconds(op_text_string(&text), &parsed, NULL), 0);
		assert_int_equal(parsed, ns);
	}
}

static void cpu_lists_are_ranges(void **state UNUSED)
{
	static const char *const bad[] = {
		"3-1", "-1", "1-", "1-2-3", "8192", "0-8192", "a", "1;2"
	};
	AUTO_TEXT struct op_text text = { 0 };
	struct op_cpuset set = { 0 };
	char list[32] = "8191, 2-3\n0 3,63-64";

	assert_int_equal(op_cpuset_end(&set), 0);
	assert_int_equal(op_cpuset_parse(&set, list, NULL), 0);
	op_cpuset_format(&set, &text);
	assert_string_equal(op_text_string(&text), "0,2-3,63-64,8191");
	assert_int_equal(op_cpuset_count(&set), 6);
	assert_int_equal(op_cpuset_end(&set), 8192);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		snprintf(list, sizeof(list), "%s", bad[i]);
		assert_int_equal(op_cpuset_parse(&set, list, NULL), -EINVAL);
	}
}

static void any_cpu_list_shown_can_be_written_back(void **state UNUSED)
{
	for (uint64_t seed = 4, round = 0; round < 300; round++) {
		const uint32_t end = round % 2 ? 70 : OP_MAX_CPUS;
		AUTO_TEXT struct op_text text = { 0 };
		struct op_cpuset set = { 0 };
		struct op_cpuset parsed = { 0 };

		for (uint64_t i = 0; i <= round; i++)
			op_cpuset_add(&set, random_below(&seed, end));
		op_cpuset_format(&set, &text);
		assert_string_not_equal(op_text_string(&text), "");
		assert_int_equal(op_cpuset_parse(&parsed, text.data, NULL), 0);
		assert_memory_equal(&parsed, &set, sizeof(set));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_decimal_or_hex),
		cmocka_unit_test(bytes_take_powers_of_1024),
		cmocka_unit_test(seconds_have_nine_decimals),
		cmocka_unit_test(switches_and_keywords_ignore_case),
		cmocka_unit_test(blanks_go_and_lists_are_cut),
		cmocka_unit_test(any_number_is_taken_exactly_when_in_range),
		cmocka_unit_test(any_text_is_read_as_strtoull_reads_it_or_refused),
		cmocka_unit_test(any_time_shown_can_be_written_back),
		cmocka_unit_test(cpu_lists_are_ranges),
		cmocka_unit_test(any_cpu_list_shown_can_be_written_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
