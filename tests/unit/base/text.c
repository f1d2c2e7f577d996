/* Building text, and reading bytes and small files. */
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/file.h"
#include "tests/unit/unit.h"

static void numbers_read_as_printf_writes_them(void **state UNUSED)
{
	AUTO_TEXT struct op_text ours = { 0 };
	AUTO_TEXT struct op_text printed = { 0 };

	for (uint64_t seed = 1, round = 0; round < 20000; round++) {
		const uint64_t number = round ? random_wide(&seed) : UINT64_MAX;

		op_text_decimal(&ours, number);
		op_text_char(&ours, ' ');
		op_text_hex(&ours, number);
		op_text_printf(&printed, "%" PRIu64 " 0x%" PRIx64, number, number);
	}
	for (uint64_t i = 0, power = 1; i < 64; i++, power *= 10) {
		const uint64_t edges[] = { i, power - 1, power, UINT64_MAX >> i, UINT64_C(1) << i };

		for (size_t edge = 0; edge < ARRAY_SIZE(edges); edge++) {
			op_text_decimal(&ours, edges[edge]);
			op_text_hex(&ours, edges[edge]);
			op_text_printf(&printed, "%" PRIu64 "0x%" PRIx64, edges[edge], edges[edge]);
		}
	}
	assert_true(ours.size > 100000);
	assert_string_equal(op_text_string(&ours), op_text_string(&printed));
}

static void text_past_its_limit_fails_for_good(void **state UNUSED)
{
	AUTO_TEXT struct op_text text = { .limit = 8 };

	op_text_add(&text, "1234");
	op_text_printf(&text, "%d", 567);
	assert_false(text.failed);
	op_text_printf(&text, "%d", 89);
	op_text_char(&text, '8');
	assert_true(text.failed);
	assert_string_equal(op_text_string(&text), "1234567");
}

static void names_are_escaped(void **state UNUSED)
{
	static const char *const examples[][2] = {
		{ "a b\t\n\\;", "a b\\t\\n\\\\\\x3b" },
		{ "\x01\x7f", "\\x01\\x7f" },
		{ "\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xa5", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xa5" },
		{ "half\xe2\x82", "half\\xe2\\x82" },
		{ "\xc0\xaf", "\\xc0\\xaf" },                   /* too long a form */
		{ "\xc2\x9b", "\\xc2\\x9b" },                   /* a C1 control */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" },          /* a surrogate */
		{ "\xef\xbf\xbf", "\\xef\\xbf\\xbf" },          /* not in XML */
		{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" }, /* past Unicode */
		{ "\xe2\x80\xa8", "\\xe2\\x80\\xa8" },          /* a line separator */
		{ "\xc2\xa0", "\xc2\xa0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		AUTO_TEXT struct op_text text = { 0 };

		op_text_escaped(&text, examples[i][0], ";");
		assert_string_equal(op_text_string(&text), examples[i][1]);
	}
}

static void unescape(const char *at, struct op_text *into)
{
	for (; *at; at++) {
		if (*at != '\\') {
			op_text_char(into, *at);
		} else if (*++at == 'x') {
			op_text_char(into, (char)strtol((char[]){ at[1], at[2], 0 }, NULL, 16));
			at += 2;
		} else {
			op_text_add(into, *at == 't' ? "\t" : *at == 'n' ? "\n" : "\\");
		}
	}
}

static void any_name_becomes_one_valid_field_and_can_be_recovered(void **state UNUSED)
{
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (uint64_t seed = 2, round = 0; round < 20000; round++) {
		AUTO_TEXT struct op_text field = { 0 };
		AUTO_TEXT struct op_text back = { 0 };
		char name[12] = "";

		for (uint32_t i = random_below(&seed, sizeof(name)); i--;)
			name[i] = (char)((1 + random_below(&seed, 255)) | (round % 2 ? 0x80 : 0));
		op_text_escaped(&field, name, ";");
		assert_null(strpbrk(op_text_string(&field), "\t\n\r\x1b;"));
		assert_int_not_equal(mbstowcs(NULL, op_text_string(&field), 0), (size_t)-1);
		unescape(op_text_string(&field), &back);
		assert_string_equal(op_text_string(&back), name);
	}
}

static void a_cursor_never_leaves_its_bytes(void **state UNUSED)
{
	struct op_cursor cursor = op_cursor_over("ab\0\1\1cd", 7);

	assert_string_equal(op_cursor_string(&cursor), "ab");
	struct op_cursor part = op_cursor_split(&cursor, 2);

	assert_int_equal(op_cursor_u32(&part), 0);
	assert_true(part.failed);
	assert_int_equal(op_cursor_u8(&part), 0);
	assert_false(cursor.failed);
	part = cursor;
	assert_null(op_cursor_take_array(&part, UINT64_C(1) << 63, 2));
	assert_string_equal(op_cursor_string(&cursor), "");
	assert_true(cursor.failed);
}

static void small_files_are_read_whole_or_not_at_all(void **state UNUSED)
{
	AUTO_CLOSE int fd = memfd_create("number", MFD_CLOEXEC);
	AUTO_TEXT struct op_text text = { 0 };
	char path[32];
	char line[5];
	int64_t number = 0;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	assert_int_equal(op_write_all(fd, "-123\n", 5), 0);
	assert_int_equal(op_read_number(AT_FDCWD, path, &number), 0);
	assert_int_equal(number, -123);
	assert_int_equal(op_read_line(AT_FDCWD, path, line, 4), -EFBIG);
	assert_int_equal(op_read_line(AT_FDCWD, path, line, 5), 0);
	assert_string_equal(line, "-123");
	assert_int_equal(op_read_file(AT_FDCWD, path, 5, &text), 0);
	assert_string_equal(op_text_string(&text), "-123\n");
	assert_int_equal(op_read_file(AT_FDCWD, path, 4, &text), -EFBIG);
	assert_int_equal(op_read_file(AT_FDCWD, "/dev/zero", MIB, &text), -EFBIG);
	assert_int_equal(op_read_file(AT_FDCWD, "", MIB, &text), -ENOENT);
}

static void an_error_names_its_limit(void **state UNUSED)
{
	struct op_error err;

	assert_int_equal(op_fail_system(&err, EMFILE, "cannot open %s", "it"), -EMFILE);
	op_error_prefix(&err, "line %d", 3);
	assert_int_equal(err.code, EMFILE);
	assert_contains(err.text, "line 3: cannot open it: ");
	assert_contains(err.text, "ulimit -n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_read_as_printf_writes_them),
		cmocka_unit_test(text_past_its_limit_fails_for_good),
		cmocka_unit_test(names_are_escaped),
		cmocka_unit_test(any_name_becomes_one_valid_field_and_can_be_recovered),
		cmocka_unit_test(a_cursor_never_leaves_its_bytes),
		cmocka_unit_test(small_files_are_read_whole_or_not_at_all),
		cmocka_unit_test(an_error_names_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
