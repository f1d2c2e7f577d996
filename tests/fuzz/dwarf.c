/*
 * An ELF file, through the worker's search for lines and inlined functions. The file is also its
 * own split or dwz file.
 */
#include <fcntl.h>

#include "base/file.h"
#include "elf/worker/jobs.h"
#include "elf/worker_protocol.h"
#include "tests/fuzz/fuzz.h"

enum {
	OFFSETS = 256
};

/* Small programs with DWARF, from the same build. */
void fuzz_make_seeds(void)
{
	static const char *const names[] = { "libalpha.so", "split", "stacks" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO_TEXT struct op_text path = { 0 };
		AUTO_TEXT struct op_text file = { 0 };

		if (op_find_program("tests/workloads", names[i], &path) == 0 &&
		    op_read_file(AT_FDCWD, op_text_string(&path), 64 * KIB, &file) == 0)
			fuzz_seed(file.data, file.size);
	}
}

static void locate(const struct op_input *input, bool has_supplements)
{
	const struct op_locate_args header = { .has_supplements = has_supplements };
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_TEXT struct op_text answer = { 0 };

	op_text_bytes(&args, &header, sizeof(header));
	for (uint64_t offset = 0x1000; offset < 0x1000 + 8 * OFFSETS; offset += 8)
		op_text_bytes(&args, &offset, sizeof(offset));
	op_worker_locate(input, op_cursor_over(args.data, args.size), &answer);
	FUZZ_CHECK(answer.failed || answer.size >= sizeof(struct op_locate_answer));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE uint8_t *file = memcpy(malloc(size + 1), data, size);
	const struct op_cursor bytes = op_cursor_over(file, size);
	AUTO_INPUT struct op_input input = { .supplements = &bytes, .supplement_count = 1 };

	if (op_input_open(&input, bytes, (struct op_cursor){ 0 }, NULL) == 0)
		locate(&input, size % 4);
	return 0;
}
