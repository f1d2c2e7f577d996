/* The decoder of the original words, on streams spelled out word by word. */
#include "cli/legacy/decoder.h"
#include "tests/unit/unit.h"

#define ESC UINT64_MAX
/* CPU 1, user mode, thread 11 of process 10 running file 0x80, in file 0x100. */
#define CONTEXT ESC, 2, 1, ESC, 5, ESC, 1, 11, 0x80, ESC, 7, 10, ESC, 3, 0x100
#define WORDS(...) (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ })

static void name(struct op_decoder *decoder UNUSED, uint64_t cookie, struct op_text *out)
{
	op_text_printf(out, "/f%x", (unsigned)cookie);
}

static int decode(const void *bytes, size_t size, size_t step, bool branch_target,
                  struct op_text *out, struct op_error *err)
{
	struct op_decoder decoder = { .name = name, .branch_target = branch_target };
	struct op_cursor held = op_cursor_over(bytes, 0);

	for (size_t given = 0; given < size; given += step) {
		held.left += MIN(step, size - given);
		const int result = op_decoder_feed(&decoder, &held, out, err);

		if (result < 0)
			return result;
	}
	return op_decoder_finish(&decoder, held.left, out, err);
}

/* However the stream is cut into reads. */
static void assert_decodes(const uint64_t *words, size_t size, bool branch_target, const char *text)
{
	for (size_t step = 1; step <= size; step++) {
		AUTO_TEXT struct op_text out = { 0 };

		assert_int_equal(decode(words, size, step, branch_target, &out, NULL), 0);
		assert_string_equal(op_text_string(&out), text);
	}
}

static void assert_refused(const uint64_t *words, size_t size, const char *cause)
{
	AUTO_TEXT struct op_text out = { 0 };
	struct op_error err = { 0 };

	assert_int_equal(decode(words, size, size, false, &out, &err), -EINVAL);
	assert_contains(err.text, cause);
}

static void samples_take_the_latest_context(void **state UNUSED)
{
	assert_decodes(WORDS(CONTEXT, 0x10, 0, ESC, 4, 0xf000, 3, ESC, 6, ESC, 5, 0x20, 1, ESC, 3,
	                     0, 0x7f00, 0, ESC, 3, ESC, 0x30, 0, ESC, 2, 0, ESC, 10, ESC, 1, 0, 0,
	                     ESC, 7, 0, 0x40, 0, ESC, 2, 0),
	               false,
	               "1\t0\t10\t11\tuser\t0x10\t/f80\t/f100\n"
	               "1\t3\t10\t11\tkernel\t0xf000\t/f80\t[kernel]\n"
	               "1\t1\t10\t11\tuser\t0x20\t/f80\t/f100\n"
	               "1\t0\t10\t11\tuser\t0x7f00\t/f80\t[anon]\n"
	               "1\t0\t10\t11\tuser\t0x30\t/f80\t[unknown]\n"
	               "0\t0\t0\t0\tkernel\t0x40\t[none]\t[xen]\n");
}

static void a_trace_lasts_until_the_next(void **state UNUSED)
{
	assert_decodes(WORDS(ESC, 8, CONTEXT, 0x10, 2, 0x20, 0, ESC, 3, 0x80, 0x30, 0, ESC, 2, 0,
	                     ESC, 8, 0x40, 1),
	               false,
	               "1\t2\t10\t11\tuser\t0x10\t/f80\t/f100\t"
	               "stack=/f80+0x30;/f100+0x20;/f100+0x10\n"
	               "0\t1\t10\t11\tuser\t0x40\t/f80\t/f80\tstack=/f80+0x40\n");
}

static void ibs_halves_are_joined(void **state UNUSED)
{
	assert_decodes(WORDS(CONTEXT, ESC, 13, 0x10, 1, 2, 3, 4, 5, 6), false,
	               "1\t8\t10\t11\tuser\t0x10\t/f80\t/f100\tibs_fetch_linear=0x200000001\t"
	               "ibs_fetch_ctl=0x400000003\tibs_fetch_phys=0x600000005\n");
	assert_decodes(WORDS(CONTEXT, ESC, 14, 0x10, 1, 1, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, ESC), true,
	               "1\t9\t10\t11\tuser\t0x10\t/f80\t/f100\tibs_op_rip=0x100000001\t"
	               "ibs_op_data=0x2\tibs_op_data2=0x3\tibs_op_data3=0x4\tibs_dc_linear=0x5\t"
	               "ibs_dc_phys=0x6\tibs_branch_target=0xffffffffffffffff\n");
}

static void faults_are_named_and_placed(void **state UNUSED)
{
	static const uint64_t unknown[] = { 0, 7, 9, 11, 12, 15, ESC };

	for (size_t i = 0; i < ARRAY_SIZE(unknown); i++)
		assert_refused(WORDS(CONTEXT, ESC, unknown[i], 0), "word 15: no record starts");
	assert_refused(WORDS(0x10, 0), "word 0: a sample comes before");
	assert_refused(WORDS(ESC, 2, 1, ESC, 5, ESC, 1, 1, 0, ESC, 7, 1, 0x10, 0), "comes before");
	assert_refused(WORDS(ESC, 1, 11, 0x80, ESC, 2, 0), "not followed by its thread group");
	assert_refused(WORDS(CONTEXT, 0x10), "word 15: the stream ends inside a record");
	assert_refused(WORDS(CONTEXT, ESC, 13, 0x10, 1, ESC, 3, 4, 5, 6), "more than 32 bits");
	assert_refused(WORDS(CONTEXT, ESC, 14, 0x10, 1, 1, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 0x99, ESC),
	               "--branch-target");
}

static void a_trace_has_a_greatest_depth(void **state UNUSED)
{
	enum {
		START = 17,
		FULL = START + 2 * (OP_MAX_DEPTH + 1)
	};
	const uint64_t words[FULL + 2] = { ESC, 8, CONTEXT };
	AUTO_TEXT struct op_text out = { 0 };

	assert_int_equal(decode(words, FULL * sizeof(words[0]), 4096, false, &out, NULL), 0);
	assert_refused(words, sizeof(words), "more than 1024 callers");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_take_the_latest_context),
		cmocka_unit_test(a_trace_lasts_until_the_next),
		cmocka_unit_test(ibs_halves_are_joined),
		cmocka_unit_test(faults_are_named_and_placed),
		cmocka_unit_test(a_trace_has_a_greatest_depth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
