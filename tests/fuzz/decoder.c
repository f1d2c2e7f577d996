/* A word stream gives the same text, and the same verdict, however it is cut into reads. */
#include "cli/legacy/decoder.h"
#include "tests/fuzz/fuzz.h"

static void name(struct op_decoder *decoder UNUSED, uint64_t cookie, struct op_text *out)
{
	op_text_hex(out, cookie);
}

static int decode(const uint8_t *data, size_t size, size_t first_read, struct op_text *out)
{
	struct op_decoder decoder = { .name = name, .branch_target = size % 2 };
	struct op_cursor held = op_cursor_over(data, first_read);
	int result = op_decoder_feed(&decoder, &held, out, NULL);

	held.left += size - first_read;
	if (result == 0)
		result = op_decoder_feed(&decoder, &held, out, NULL);
	return result < 0 ? result : op_decoder_finish(&decoder, held.left, out, NULL);
}

static void check(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct op_text whole = { 0 };
	AUTO_TEXT struct op_text cut = { 0 };

	FUZZ_CHECK(decode(data, size, size, &whole) == decode(data, size, size / 3, &cut));
	FUZZ_CHECK(strcmp(op_text_string(&whole), op_text_string(&cut)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct op_text words = { 0 };

	check(data, size);
	/*
	 * Escapes and codes are rare among words, so also try each byte as a word, with its sign.
	 */
	for (size_t i = 0; i < size; i++)
		op_text_bytes(&words, &(int64_t){ (int8_t)data[i] }, sizeof(int64_t));
	if (size % 2)
		op_text_char(&words, 0);
	check((const uint8_t *)words.data, words.size);
	return 0;
}

void fuzz_make_seeds(void)
{
	static const int8_t trace[] = { -1, 2,  1,  -1, 8,  -1, 5,  -1, 1,  11, 64, -1, 7, 10, -1,
		                        3,  32, 16, 0,  24, 0,  -1, 13, 16, 1,  2,  3,  4, 5,  6 };

	fuzz_seed(trace, sizeof(trace));
}
