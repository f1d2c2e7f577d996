#include "symbols/kernel/kallsyms.h"

#include "base/scan.h"

enum {
	NAMES_BYTES_MAX = 64 << 20,
	/* The table has no sizes. Nothing follows the last function of a module or a program. */
	FUNCTION_BYTES_MAX = 256 << 10,
};

static bool is_named(struct op_cursor name, const char *word)
{
	return op_scan_word(&name, word) && !name.left;
}

/* Records the linker's section symbols. Returns 0 for one that ends the code before it. */
static uint32_t rank_of(struct op_kallsyms *table, uint64_t address, uint8_t type,
                        struct op_cursor name)
{
	uint32_t rank = type == 'T' ? 1 : 2;

	if (type != 'T' && type != 't' && type != 'W' && type != 'w')
		return 0;
	if (*name.at != '_')
		return rank;
	if (is_named(name, "_text"))
		table->text_start = address;
	else if (is_named(name, "__lock_text_start"))
		table->lock_start = address;
	else if (is_named(name, "__lock_text_end"))
		table->lock_end = address;
	else if (is_named(name, "_etext"))
		table->text_end = address;
	if (is_named(name, "_etext") || is_named(name, "_einittext"))
		return 0;
	/* Section symbols, and the names that only the kernel calls, have more underscores. */
	while (op_scan_word(&name, "_"))
		rank += 2;
	return rank + (name.left && memmem(name.at, name.left, "text_", strlen("text_")) ? 8 : 0);
}

/* `rest` is what follows the name on its line. Returns false when out of memory. */
static bool add_name(struct op_kallsyms *table, struct op_kallsym *symbol, struct op_cursor name,
                     struct op_cursor rest)
{
	const uint64_t hash = op_hash_bytes(name.at, name.left);
	struct op_probe probe = op_table_probe(&table->firsts, hash);

	op_text_bytes(&table->names, name.at, name.left);
	op_text_char(&table->names, '\0');
	if (table->names.failed)
		return false;
	for (uint32_t id; !symbol->is_namesake && (id = op_table_next(&table->firsts, &probe));)
		symbol->is_namesake =
			!strcmp(table->names.data + id - 1, op_kallsym_name(table, symbol));
	if (!symbol->is_namesake)
		return op_table_add(&table->firsts, hash, symbol->name + 1);
	op_scan_expect(&rest, "\t[");
	const struct op_cursor module = op_scan_until(&rest, ']');

	op_text_bytes(&table->names, module.at, module.left);
	op_text_char(&table->names, '\0');
	return !table->names.failed;
}

static bool add_line(struct op_kallsyms *table, struct op_cursor line)
{
	const uint64_t address = op_scan_number(&line, 16);

	op_scan_expect(&line, " ");
	const uint8_t type = op_cursor_u8(&line);

	op_scan_expect(&line, " ");
	const struct op_cursor name = op_scan_until(&line, '\t');
	struct op_cursor prefix = name;

	if (line.failed || !name.left || type == 'A' || type == 'a')
		return true;
	if (!address && (type == 'T' || type == 't'))
		table->hidden = true;
	if (!line.left)
		table->reached = MAX(table->reached, address);
	/* The first two are padding before each function, where nothing runs. */
	if (!address || op_scan_word(&prefix, "__pfx_") || op_scan_word(&prefix, "__cfi_") ||
	    op_scan_word(&prefix, "$") || op_scan_word(&prefix, ".L"))
		return true;
	struct op_kallsym symbol = { address, (uint32_t)table->names.size,
		                     (uint16_t)rank_of(table, address, type, name) };
	const size_t count = table->symbols.count;

	if (!symbol.rank && (!count || (!line.left && !table->symbols.items[count - 1].rank)))
		return true;
	if ((symbol.rank && !add_name(table, &symbol, name, line)) ||
	    !OP_VECTOR_PUSH(&table->symbols, symbol))
		return false;
	if (table->sorted == count &&
	    (!count || table->symbols.items[count - 1].address <= address))
		table->sorted++;
	return true;
}

bool op_kallsyms_add(struct op_kallsyms *table, struct op_cursor *text)
{
	table->names.limit = NAMES_BYTES_MAX;
	for (struct op_cursor line; op_scan_line(text, &line);)
		if (!add_line(table, line))
			return false;
	return true;
}

static int by_address(const void *left, const void *right)
{
	const struct op_kallsym *a = left;
	const struct op_kallsym *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->name > b->name) - (a->name < b->name);
}

const struct op_kallsym *op_kallsyms_find(struct op_kallsyms *table, uint64_t address)
{
	struct op_kallsym *symbols = table->symbols.items;
	const struct op_kallsym *best = NULL;
	size_t above = 0;

	if (table->sorted < table->symbols.count)
		qsort(symbols, table->symbols.count, sizeof(*symbols), by_address);
	table->sorted = table->symbols.count;
	for (size_t high = table->symbols.count; above < high;) {
		const size_t middle = above + (high - above) / 2;

		if (symbols[middle].address <= address)
			above = middle + 1;
		else
			high = middle;
	}
	for (size_t i = above; i-- && symbols[i].address == symbols[above - 1].address;)
		if (symbols[i].rank && (!best || symbols[i].rank <= best->rank))
			best = &symbols[i];
	return best && address - best->address < FUNCTION_BYTES_MAX ? best : NULL;
}

void op_kallsyms_free(struct op_kallsyms *table)
{
	free(table->symbols.items);
	op_text_free(&table->names);
	op_table_free(&table->firsts);
	*table = (struct op_kallsyms){ 0 };
}

/* "ext4 1130496 1 - Live 0xffffffffc0400000 (E)" */
bool op_module_next(struct op_cursor *text, struct op_module *module)
{
	struct op_cursor line;

	if (!op_scan_line(text, &line))
		return false;
	struct op_cursor name = op_scan_until(&line, ' ');

	*module = (struct op_module){ 0 };
	op_cursor_copy(&name, module->name, MIN(name.left, sizeof(module->name) - 1));
	for (int field = 0; field < 4; field++) {
		op_scan_expect(&line, " ");
		op_scan_until(&line, ' ');
	}
	op_scan_expect(&line, " 0x");
	module->start = op_scan_number(&line, 16);
	return true;
}
