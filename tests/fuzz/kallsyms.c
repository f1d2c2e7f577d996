/* The text of /proc/kallsyms and /proc/modules. */
#include "symbols/kernel/kallsyms.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text(
		"1000 T _text\n1000 t first\n1010 T __pfx_a\n1020 T __lock_text_start\n"
		"1040 T _etext\n2000 D data\n9000 t init\t[module]\n8000 t bpf_prog\t[bpf]\n");
	fuzz_seed_text("module 4096 1 other, Live 0x9000 (E)\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(op_kallsyms_free) struct op_kallsyms table = { 0 };
	struct op_cursor text = op_cursor_over(data, size);

	FUZZ_CHECK(op_kallsyms_add(&table, &text));
	op_kallsyms_find(&table, 0);
	for (size_t i = 0; i < MIN(table.symbols.count, 64); i++) {
		const struct op_kallsym *symbol =
			op_kallsyms_find(&table, table.symbols.items[i].address);

		FUZZ_CHECK(symbol || !table.symbols.items[i].rank);
		if (symbol)
			fuzz_touch(op_kallsym_module(&table, symbol),
			           strlen(op_kallsym_module(&table, symbol)));
		FUZZ_CHECK(!symbol || strlen(op_kallsym_name(&table, symbol)) < table.names.size);
	}
	text = op_cursor_over(data, size);
	for (struct op_module module; op_module_next(&text, &module);)
		FUZZ_CHECK(strlen(module.name) < sizeof(module.name));
	return 0;
}
