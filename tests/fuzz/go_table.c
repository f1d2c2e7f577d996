/* A Go program's table, to locations, and through the worker's indexing to stacks. */
#include "tests/fuzz/index_seed.h"
#include "tests/unit/elf/go_builder.h"

void fuzz_make_seeds(void)
{
	for (int kind = 0; kind < 4; kind++) {
		AUTO_TEXT struct op_text file = { 0 };

		write_go_elf(&file, kind & 1);
		file.data[offsetof(Elf64_Ehdr, e_machine)] =
			(char)(kind & 2 ? EM_AARCH64 : EM_X86_64);
		fuzz_seed(file.data, file.size);
	}
}

static void locate_all(const struct op_text *file)
{
	AUTO_INPUT struct op_input input = { 0 };
	struct op_location found[8];

	if (op_input_open(&input, op_cursor_over(file->data, file->size), (struct op_cursor){ 0 },
	                  NULL) < 0)
		return;
	const struct op_go_table table = op_go_table_find(&input.image);

	for (uint32_t offset = 0; offset < 128; offset += 3) {
		const uint32_t count =
			op_go_locate(&table, table.text + offset, found, ARRAY_SIZE(found));

		for (uint32_t i = 0; i < count; i++) {
			fuzz_touch(found[i].function, strlen(found[i].function));
			FUZZ_CHECK(found[i].file ? *found[i].file && found[i].line
			                         : !found[i].line);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct op_text file = { .data = malloc(size), .size = size };

	memcpy(file.data, data, size);
	locate_all(&file);
	index_and_use(&file);
	return 0;
}
