/* An offset and an ELF file, through the worker's check of a uprobe's place. */
#include "elf/worker/x86_decoder.h"
#include "tests/fuzz/index_seed.h"

void fuzz_make_seeds(void)
{
	static const uint16_t machines[] = { EM_X86_64, EM_386, EM_AARCH64, EM_PPC64 };
	/* In a symbol's function, and in one that only the unwind table has. */
	static const uint64_t offsets[] = { 0x1144, 0x1184 };

	for (size_t i = 0; i < ARRAY_SIZE(machines) * ARRAY_SIZE(offsets); i++) {
		AUTO_TEXT struct op_text file = { 0 };

		seed_elf(&file, machines[i / ARRAY_SIZE(offsets)]);
		op_text_bytes(&file, &offsets[i % ARRAY_SIZE(offsets)], sizeof(*offsets));
		fuzz_seed(file.data, file.size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size <= sizeof(uint64_t))
		return 0;
	const size_t file_size = size - sizeof(uint64_t);
	AUTO_FREE uint8_t *file = memcpy(malloc(file_size), data, file_size);
	AUTO_INPUT struct op_input subject = { 0 };
	AUTO_TEXT struct op_text answer = { 0 };
	struct op_error err = { 0 };

	op_x86_decoder_load();
	if (op_input_open(&subject, op_cursor_over(file, file_size), (struct op_cursor){ 0 },
	                  NULL) < 0)
		return 0;
	const int result = op_worker_check_offset(
		&subject, op_cursor_over(data + file_size, sizeof(uint64_t)), &answer, &err);

	if (result < 0)
		FUZZ_CHECK(err.code == -result && err.text[0]);
	else
		FUZZ_CHECK(memcmp(answer.data, data + file_size, sizeof(uint64_t)) == 0);
	return 0;
}
