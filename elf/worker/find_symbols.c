/* Finds symbols by name, with their first bytes, to recognise a language's runtime. */
#include "elf/find_symbols.h"

#include "elf/worker/jobs.h"
#include "elf/worker/symtab.h"

static void describe(const struct op_elf *image, const struct op_symbol *symbol,
                     struct op_found_symbol *found)
{
	struct op_cursor bytes = op_elf_loaded(image, symbol->address);

	*found = (struct op_found_symbol){ symbol->address, symbol->size };
	if (op_symbol_is_function(symbol))
		op_elf_code_offset(image, symbol->address, &found->code_offset);
	op_cursor_copy(&bytes, found->bytes, MIN(bytes.left, sizeof(found->bytes)));
}

static void find_text(const struct op_elf *image, const char *text, struct op_found_symbol *found)
{
	struct op_loaded constants = op_elf_contents(image, ".rodata");
	const size_t size = constants.bytes.left;
	const uint8_t *start = op_cursor_take(&constants.bytes, size);
	const uint8_t *match = size ? memmem(start, size, text, strlen(text)) : NULL;

	if (match)
		describe(image,
		         &(struct op_symbol){ .address =
		                                      constants.address + (size_t)(match - start) },
		         found);
}

int op_worker_find_symbols(struct op_input *input, struct op_cursor args, struct op_text *answer,
                           struct op_error *err)
{
	const char *names[OP_FOUND_SYMBOLS_MAX];
	struct op_found_symbols found = { 0 };
	struct op_symbol_walk symbols = { 0 };
	struct op_symbol symbol;
	size_t count = 0;
	const int result = op_symbol_walk_begin(&symbols, input, err);

	if (result < 0)
		return result;
	while (count < ARRAY_SIZE(names) && args.left && (names[count] = op_cursor_string(&args)))
		count++;
	if (op_elf_word(&input->image) == sizeof(uint64_t))
		found.machine = input->image.header.e_machine;
	/* The dynamic symbols come last, and so win over a static one of the same name. */
	while (op_symbol_walk_next(&symbols, &symbol))
		for (size_t i = 0; i < count; i++)
			if (symbol.name[0] == names[i][0] && !strcmp(symbol.name, names[i]))
				describe(&input->image, &symbol, &found.symbols[i]);
	for (size_t i = 0; i < count; i++)
		if (names[i][0] == OP_FIND_TEXT[0])
			find_text(&input->image, names[i] + 1, &found.symbols[i]);
	op_text_bytes(answer, &found, sizeof(found));
	return 0;
}
