/* Which file offsets may take a uprobe, as a real worker judges them. */
#include "tests/unit/elf/indexing.h"

/* A function that holds the given bytes, and a symbol that says so. */
#define FUNCTION(machine_type, ...)                                                                \
	.machine = (machine_type), .code = (const uint8_t[]){ __VA_ARGS__ },                       \
	.code_size = sizeof((const uint8_t[]){ __VA_ARGS__ }),                                     \
	.symbols = (const struct test_symbol[2])                                                   \
	{                                                                                          \
		{                                                                                  \
			"f", CODE_AT, sizeof((const uint8_t[]){ __VA_ARGS__ }), STT_FUNC           \
		}                                                                                  \
	}

/*
 * `verdicts` has a letter for each byte from CODE_AT on: y if it is taken, and otherwise the cause:
 * inside an instruction, undecodable, not reached, data, or outside any function.
 */
static void expect(struct op_indexer *indexer, const struct test_elf *elf, const char *verdicts)
{
	static const char *const causes[UINT8_MAX + 1] = {
		['y'] = "",
		['i'] = "inside an instruction",
		['u'] = "cannot be decoded",
		['n'] = "nothing in its function leads there",
		['d'] = "data among the code",
		['o'] = "no symbol or unwind table",
	};
	AUTO_CLOSE int file = elf_file(elf);

	for (size_t at = 0; verdicts[at]; at++) {
		struct op_error err = { 0 };
		const int result = op_index_check_offset(indexer, file, CODE_AT + at, &err);

		if (result == -EOPNOTSUPP && strstr(err.text, "Zydis"))
			skip();
		if ((result == 0) != (verdicts[at] == 'y'))
			fail_msg("byte %zu of %s: %s", at, verdicts, result ? err.text : "taken");
		assert_contains(err.text, causes[(uint8_t)verdicts[at]]);
	}
}

static void only_the_starts_of_x86_instructions_are_taken(void **state)
{
	/* endbr64; mov $1, %eax; kmovd %k0, %eax; vpxorq %zmm16, %zmm16, %zmm16; ret */
	const struct test_elf elf = { FUNCTION(EM_X86_64, 0xf3, 0x0f, 0x1e, 0xfa, 0xb8, 1, 0, 0, 0,
		                               0xc5, 0xfb, 0x93, 0xc0, 0x62, 0xa1, 0xfd, 0x40, 0xef,
		                               0xc0, 0xc3) };

	expect(*state, &elf, "yiiiyiiiiyiiiyiiiiiyo");
}

static void the_machine_decides_how_bytes_are_decoded(void **state)
{
	/* mov %rax, %rbx; ret. In 32 bits the first byte is dec %eax. */
	expect(*state, &(struct test_elf){ FUNCTION(EM_X86_64, 0x48, 0x89, 0xc3, 0xc3) }, "yiiy");
	expect(*state, &(struct test_elf){ FUNCTION(EM_386, 0x48, 0x89, 0xc3, 0xc3) }, "yyiy");
}

static void data_among_x86_instructions_is_refused(void **state)
{
	/* jmp over a byte that decodes, with the four after it, as one mov. */
	expect(*state,
	       &(struct test_elf){
		       FUNCTION(EM_X86_64, 0xeb, 1, 0xb8, 0x90, 0x90, 0x90, 0x90, 0xc3) },
	       "yiuuuuuu");
	/* jmp over two that decode as nops. */
	expect(*state, &(struct test_elf){ FUNCTION(EM_X86_64, 0xeb, 2, 0x90, 0x90, 0xc3) },
	       "yinny");
	/* nop, and a byte that is no instruction. */
	expect(*state, &(struct test_elf){ FUNCTION(EM_X86_64, 0x90, 0x06, 0xc3) }, "yuu");
	/* je over the prefix of lock incl (%rax) is not data. */
	expect(*state, &(struct test_elf){ FUNCTION(EM_X86_64, 0x74, 1, 0xf0, 0xff, 0, 0xc3) },
	       "yiyiiy");
	/* The cases of a switch are reached through jmp *%rax. */
	expect(*state, &(struct test_elf){ FUNCTION(EM_X86_64, 0xff, 0xe0, 0xc3, 0xc3) }, "yiyy");
}

static void a_stripped_file_is_judged_by_its_unwind_table(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };
	struct test_elf elf = { FUNCTION(EM_X86_64, 0xcc, 0x48, 0x89, 0xc3, 0xc3) };

	elf.symbols = NULL;
	expect(*state, &elf, "oooooo");
	add_cie(&frames, EM_X86_64);
	add_fde(&frames, CODE_AT + 1, 4, BYTES(DW_CFA_nop));
	elf.eh_frame = &frames;
	expect(*state, &elf, "oyiiyo");
}

static void arm64_and_power_have_whole_words(void **state)
{
	const struct test_symbol literal_pool[] = { { "f", CODE_AT, 16, STT_FUNC },
		                                    { "$x", CODE_AT },
		                                    { "$d", CODE_AT + 8 },
		                                    { "$x.1", CODE_AT + 12 },
		                                    { 0 } };

	expect(*state, &(struct test_elf){ EM_AARCH64, literal_pool }, "yiiiyiiiddddyiiio");
	/* nop; pli r3, 0, which has a prefix; blr */
	expect(*state,
	       &(struct test_elf){ FUNCTION(EM_PPC64, 0, 0, 0, 0x60, 0, 0, 0, 0x06, 0, 0, 0x60,
	                                    0x38, 0x20, 0, 0x80, 0x4e) },
	       "yiiiyiiiiiiiyiiio");
}

static void what_cannot_be_checked_is_refused(void **state)
{
	const struct test_symbol too_long[] = { { "f", CODE_AT, 1 << 20, STT_FUNC }, { 0 } };
	AUTO_CLOSE int damaged = elf_file(&(struct test_elf){ EM_X86_64, too_long });
	AUTO_CLOSE int foreign = elf_file(&(struct test_elf){ FUNCTION(EM_RISCV, 1, 0, 1, 0) });
	struct op_error err;

	assert_int_equal(op_index_check_offset(*state, damaged, DATA_AT, &err), -EINVAL);
	assert_contains(err.text, "not in the file's code");
	assert_int_equal(op_index_check_offset(*state, damaged, CODE_AT + 2, &err), -EFBIG);
	assert_int_equal(op_index_check_offset(*state, foreign, CODE_AT, &err), 0);
	assert_int_equal(op_index_check_offset(*state, foreign, CODE_AT + 2, &err), -EOPNOTSUPP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_starts_of_x86_instructions_are_taken),
		cmocka_unit_test(the_machine_decides_how_bytes_are_decoded),
		cmocka_unit_test(data_among_x86_instructions_is_refused),
		cmocka_unit_test(a_stripped_file_is_judged_by_its_unwind_table),
		cmocka_unit_test(arm64_and_power_have_whole_words),
		cmocka_unit_test(what_cannot_be_checked_is_refused),
	};

	return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
