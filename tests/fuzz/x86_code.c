/* Machine code with no unwind rules, through their derivation to stacks. */
#include "elf/worker/x86_decoder.h"
#include "tests/fuzz/index_seed.h"

void fuzz_make_seeds(void)
{
	/*
	 * A function with a frame that calls one which saves rbx, branches and jumps through rax.
	 */
	fuzz_seed(BYTES(0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xc0, 0xe8, 3, 0, 0, 0, 0xc9,
	                0xc3, 0x90, 0x53, 0x48, 0x83, 0xec, 0x10, 0x74, 2, 0xff, 0xe0, 0x48, 0x83,
	                0xc4, 0x10, 0x5b, 0xc3, 0x0f, 0x05, 0x31, 0xed, 0xff, 0xd0, 0xf4));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct test_symbol symbols[] = { { "first", CODE_AT, 16, STT_FUNC }, { 0 } };
	AUTO_TEXT struct op_text file = { 0 };

	op_x86_decoder_load();
	write_elf(&file,
	          &(struct test_elf){ EM_X86_64, symbols, NULL, data, MIN(size, CODE_SIZE) });
	index_and_use(&file);
	/* Without symbols, functions are found in the code; of arm64's, only the calls are read. */
	for (int i = 0; i < 2; i++) {
		file.size = 0;
		write_elf(&file, &(struct test_elf){ i ? EM_AARCH64 : EM_X86_64, .code = data,
		                                     MIN(size, CODE_SIZE) });
		index_and_use(&file);
	}
	/* The first function keeps a frame pointer, so its instructions are read for their ends. */
	AUTO_TEXT struct op_text frames = { 0 };

	add_cie(&frames, EM_X86_64);
	add_fde(&frames, CODE_AT, 64, BYTES(DW_CFA_def_cfa_register, 6));
	file.size = 0;
	write_elf(&file,
	          &(struct test_elf){ EM_X86_64, symbols, &frames, data, MIN(size, CODE_SIZE) });
	index_and_use(&file);
	return 0;
}
