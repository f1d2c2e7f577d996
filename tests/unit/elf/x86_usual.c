/* The fast path for x86-64 instructions gives the decoder's answer, or none. */
#include "elf/worker/x86_usual.h"

#include "tests/unit/unit.h"

/* Returns whether the fast path took it. */
static bool compare(const uint8_t *bytes, size_t size)
{
	const struct op_cursor code = op_cursor_over(bytes, size);
	struct op_instruction fast, whole;

	if (!op_x86_decode_usual(bytes, size, &fast))
		return false;
	if (op_x86_decode(code, true, &whole) < 0 || fast.length != whole.length ||
	    fast.flow != whole.flow)
		fail_msg("%02x %02x %02x %02x %02x", bytes[0], bytes[1], bytes[2], bytes[3],
		         bytes[4]);
	if (whole.flow == OP_FLOW_BRANCH || whole.flow == OP_FLOW_JUMP || *bytes == 0xe8)
		assert_int_equal(fast.displacement, whole.displacement);
	return true;
}

static void both_decoders_agree(void **state UNUSED)
{
	static const char *const starts[] = { "",     "\x41",     "\x48",     "\x66", "\x66\x44",
		                              "\xf3", "\x66\x49", "\xf3\x4c", "\xf2" };
	struct op_instruction nop;
	uint64_t seed = 0;
	size_t taken = 0;

	op_x86_decoder_load();
	if (op_x86_decode(op_cursor_over("\x90", 1), true, &nop) < 0) {
		print_message("needs Zydis\n");
		skip();
	}
	/* Every opcode of both maps, with every ModRM. */
	for (uint32_t i = 0; i < ARRAY_SIZE(starts) << 17; i++) {
		uint64_t words[] = { random_next(&seed), random_next(&seed) };
		uint8_t *at = mempcpy(words, starts[i >> 17], strlen(starts[i >> 17]));

		if (i >> 16 & 1)
			*at++ = 0x0f;
		at[0] = (uint8_t)(i >> 8);
		at[1] = (uint8_t)i;
		taken += compare((const uint8_t *)words, sizeof(words));
	}
	assert_true(taken > 300000);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(both_decoders_agree) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
