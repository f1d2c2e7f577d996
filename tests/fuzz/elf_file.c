/* A whole ELF file, through the worker's indexing and the daemon's check, to stacks. */
#include <fcntl.h>

#include "base/file.h"
#include "tests/fuzz/index_seed.h"

void fuzz_make_seeds(void)
{
	static const uint16_t machines[] = { EM_X86_64, EM_AARCH64 };
	AUTO_TEXT struct op_text file = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(machines); i++, file.size = 0) {
		seed_elf(&file, machines[i]);
		fuzz_seed(file.data, file.size);
	}
	/* A real program brings dynamic symbols, relocations and a PLT. */
	if (op_read_file(AT_FDCWD, "/bin/true", 64 * KIB, &file) == 0)
		fuzz_seed(file.data, file.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct op_text file = { .data = malloc(size), .size = size };

	memcpy(file.data, data, size);
	index_and_use(&file);
	return 0;
}
