/* An index, as a worker that was taken over might send it: the check, then look-ups and stacks. */
#include "tests/fuzz/index_seed.h"

void fuzz_make_seeds(void)
{
	static const uint16_t machines[] = { EM_X86_64, EM_AARCH64 };

	for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
		AUTO_TEXT struct op_text file = { 0 };
		AUTO_TEXT struct op_text index = { 0 };

		seed_elf(&file, machines[i]);
		FUZZ_CHECK(index_here(&file, &index));
		fuzz_seed(index.data, index.size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	use_index(data, size);
	return 0;
}
