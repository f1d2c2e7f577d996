/* A Python source file, as it is read for the names that it defines. */
#include "runtimes/python/definitions.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text(
		"@t.overload\nclass A:\n '''x\\'''' # (\n async def f(a,\n b): \\\r\n\t\"\"\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct op_name_hashes names = { 0 };

	FUZZ_CHECK(op_python_list_definitions(10 + size % 2, op_cursor_over(data, size), &names));
	FUZZ_CHECK(names.hashes.count <= size / strlen("def f"));
	free(names.hashes.items);
	return 0;
}
