/* The kernel as OProfile's tools are shown it. */
#include "cli/legacy/kernel.h"
#include "tests/unit/unit.h"

/* As on arm64, where .text starts at _stext, after KASLR has moved it by 0x1e00000. */
#define KALLSYMS                                                                                   \
	"0000000000000000 A fixed_percpu_data\n"                                                   \
	"ffffffff82e00000 T _text\n"                                                               \
	"ffffffff82e10000 T _stext\n"                                                              \
	"ffffffff82e10040 t read_zero\n"                                                           \
	"\n"                                                                                       \
	"junk\n"                                                                                   \
	"ffffffff83000000 D _etext\n"                                                              \
	"ffffffff83100000 d some_data\n"                                                           \
	"ffffffffc0000000 t in_module\t[fuse]\n"

static void only_the_kernels_own_code_is_kept(void **state UNUSED)
{
	char kallsyms[] = KALLSYMS;
	CLEANUP(op_kernel_free) struct op_legacy_kernel kernel = { 0 };

	assert_int_equal(op_kernel_parse(&kernel, kallsyms, NULL), 0);
	assert_int_equal(kernel.symbols.count, 4);
	assert_string_equal(kernel.symbols.items[2].name, "read_zero");
	assert_int_equal(kernel.symbols.items[2].address, 0xffffffff82e10040);
	assert_false(kernel.symbols.items[2].global);
}

static void a_linked_range_moves_with_kaslr(void **state UNUSED)
{
	static const uint64_t starts[] = { 0xffffffff81000000, 0xffffffff81010000 };
	char kallsyms[] = KALLSYMS;
	CLEANUP(op_kernel_free) struct op_legacy_kernel kernel = { 0 };

	assert_int_equal(op_kernel_parse(&kernel, kallsyms, NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		uint64_t start = starts[i];
		uint64_t end = 0xffffffff81200000;

		assert_true(op_kernel_relocate(&kernel, &start, &end));
		assert_int_equal(start, starts[i] + 0x1e00000);
		assert_int_equal(end, 0xffffffff83000000);
	}
	assert_false(op_kernel_relocate(&kernel, &(uint64_t){ starts[0] },
	                                &(uint64_t){ 0xffffffff81200010 }));
}

static void hidden_addresses_are_refused(void **state UNUSED)
{
	char kallsyms[] = "0000000000000000 T _stext\n0000000000000000 T _etext\n";
	CLEANUP(op_kernel_free) struct op_legacy_kernel kernel = { 0 };
	struct op_error err;

	assert_int_equal(op_kernel_parse(&kernel, kallsyms, &err), -EPERM);
	assert_contains(err.text, "kptr_restrict");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_kernels_own_code_is_kept),
		cmocka_unit_test(a_linked_range_moves_with_kaslr),
		cmocka_unit_test(hidden_addresses_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
