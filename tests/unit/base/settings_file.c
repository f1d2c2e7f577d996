/* Saved settings, as people and their editors write them. */
#include "base/settings_file.h"
#include "base/text.h"
#include "tests/unit/unit.h"

static void expect_settings(const char *input, const char *wanted)
{
	AUTO_SETTINGS_FILE struct op_settings_file file = { 0 };
	AUTO_TEXT struct op_text shown = { 0 };

	assert_int_equal(op_settings_file_parse(&file, input, strlen(input), NULL), 0);
	for (size_t i = 0; i < file.settings.count; i++) {
		const struct op_setting *setting = &file.settings.items[i];

		op_text_printf(&shown, "%u<%s><%s>", setting->line, setting->path, setting->value);
	}
	assert_string_equal(op_text_string(&shown), wanted);
}

static void expect_refusal(const char *input, size_t size, const char *part)
{
	AUTO_SETTINGS_FILE struct op_settings_file file = { 0 };
	struct op_error err = { 0 };

	assert_true(op_settings_file_parse(&file, input, size, &err) < 0);
	assert_contains(err.text, part);
}

#define REFUSED(input, part) expect_refusal(input, sizeof(input) - 1, part)

static void takes_every_spelling(UNUSED void **state)
{
	expect_settings("", "");
	expect_settings("a=1\n0/b=2", "1<a><1>2<0/b><2>");
	expect_settings("\xef\xbb\xbf# note\r\n\r\n\t a \t= 1 2 \r\n", "3<a><1 2>");
	expect_settings("a=1\rb=2\r", "1<a><1>2<b><2>");
	expect_settings("0/event=cpu/event=0xc0,inv/\npids=\n",
	                "1<0/event><cpu/event=0xc0,inv/>2<pids><>");
	expect_settings("cgroup=/a#b\n", "1<cgroup></a#b>");
	expect_settings("a=1\na = 1\n", "1<a><1>");
}

static void names_the_line_and_the_cause(UNUSED void **state)
{
	REFUSED("a=1\r\n\r\nb: 2\r\n", "line 3: no '='");
	REFUSED("a=1\nb=1\na=2\n", "line 3: a has another value on line 1");
	REFUSED("a=\033[0m\n", "line 1: a control character");
	REFUSED("\xff\xfe"
	        "a\0=\0"
	        "1\0",
	        "UTF-16");
}

static void keeps_paths_inside_the_mount(UNUSED void **state)
{
	REFUSED("=1", "not a path inside");
	REFUSED("/etc/x=1", "not a path inside");
	REFUSED("../x=1", "not a path inside");
	REFUSED("0/../../x=1", "not a path inside");
	REFUSED("0//event=1", "not a path inside");
	REFUSED("0/.=1", "not a path inside");
	expect_settings("instances/..a/b=1", "1<instances/..a/b><1>");
}

static void stops_at_its_limits(UNUSED void **state)
{
	AUTO_SETTINGS_FILE struct op_settings_file file = { 0 };
	AUTO_TEXT struct op_text text = { 0 };
	struct op_error err;

	op_text_printf(&text, "%0513d=1", 0);
	expect_refusal(text.data, text.size, "longer than 512 bytes");
	assert_int_equal(op_settings_file_read(&file, "/dev/zero", &err), -EFBIG);
	assert_string_equal(err.text,
	                    "/dev/zero: larger than 1048576 bytes, the limit for settings");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(takes_every_spelling),
		cmocka_unit_test(names_the_line_and_the_cause),
		cmocka_unit_test(keeps_paths_inside_the_mount),
		cmocka_unit_test(stops_at_its_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
