/* The text of /proc/kallsyms. */
#include "symbols/kernel/kallsyms.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text(
		"1000 T _text\n1000 t first\n1010 T __pfx_a\n1020 T __lock_text_start\n"
		"1040 T _etext\n2000 D data\n9000 t init\t[module]\n8000 t bpf_prog\t[bpf]\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(op_kallsyms_free) struct op_kallsyms table = { 0 };
	struct op_cursor text = op_cursor_over(data, size);

	FUZZ_CHECK(op_kallsyms_add(&table, &text));
	op_kallsyms_find(&table, 0);
	for (size_t i = 0; i < MIN(table.symbols.count, 64); i++) {
		const char *name = op_kallsyms_find(&table, table.symbols.items[i].address);

		FUZZ_CHECK(name || !table.symbols.items[i].rank);
		if (name)
			fuzz_touch(name, strlen(name));
	}
	return 0;
}
