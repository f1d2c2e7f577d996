/* Finds a function by name, for a probe on its entry. */
#include "elf/worker/demangle.h"
#include "elf/worker/jobs.h"
#include "elf/worker/symtab.h"

struct match {
	struct op_symbol symbol;
	uint64_t offset;
	uint32_t rank; /* 0: none yet */
	bool ambiguous;
};

static bool has_name(const struct op_symbol *symbol, const char *name, struct op_text *demangled)
{
	const char *candidate = symbol->name;

	if (demangled) {
		/* Fragments that compilers split off, such as f.cold, demangle as f does. */
		if (candidate[0] != '_' || strstr(candidate, ".cold") ||
		    strstr(candidate, ".part."))
			return false;
		demangled->size = 0;
		op_demangle(candidate, demangled);
		candidate = op_text_string(demangled);
	}
	const size_t length = op_symbol_name_length(candidate);

	return strncmp(candidate, name, length) == 0 && !name[length];
}

/*
 * Ranks as the linker does: the current version first, and a global function before a static one.
 */
static uint32_t rank_of(const struct op_symbol *symbol)
{
	const char *version = symbol->name + op_symbol_name_length(symbol->name);

	if (symbol->superseded || (version[0] && version[1] != '@'))
		return 1;
	return symbol->binding == STB_LOCAL ? 2 : 3;
}

static struct match search(const struct op_elf *image, struct op_symbol_walk symbols,
                           const char *name, struct op_text *demangled)
{
	struct match best = { 0 };
	struct match next = { 0 };

	while (op_symbol_walk_next(&symbols, &next.symbol)) {
		if (!op_symbol_is_function(&next.symbol) ||
		    !has_name(&next.symbol, name, demangled) ||
		    !op_elf_code_offset(image, next.symbol.address, &next.offset))
			continue;
		next.rank = rank_of(&next.symbol);
		if (next.rank > best.rank)
			best = next;
		else if (next.rank == best.rank && next.offset != best.offset)
			best.ambiguous = true;
	}
	return best;
}

int op_worker_find(struct op_input *input, struct op_cursor args, struct op_text *answer,
                   struct op_error *err)
{
	const char *name = op_cursor_string(&args);
	AUTO_TEXT struct op_text demangled = { 0 };
	struct op_symbol_walk symbols = { 0 };

	op_input_open_mini(input);
	const int result = op_symbol_walk_begin(&symbols, input, err);

	if (result < 0)
		return result;
	struct match match = search(&input->image, symbols, name, NULL);

	if (!match.rank)
		match = search(&input->image, symbols, name, &demangled);
	if (!match.rank)
		return op_fail(err, ENOENT, "it defines no function '%s'%s", name,
		               symbols.has_symtab
		                       ? ""
		                       : "; it is stripped, and names only what it exports");
	if (match.ambiguous)
		return op_fail(err, EINVAL,
		               "it has several functions called '%s'; give a mangled name that is "
		               "unique, as nm lists them",
		               name);
	if (match.symbol.type == STT_GNU_IFUNC)
		return op_fail(
			err, EINVAL,
			"'%s' is an ifunc, which runs once to choose the real function; probe "
			"that one",
			name);
	/* Calls from the same file skip the code that sets up the table of contents. */
	if (input->image.header.e_machine == EM_PPC64)
		match.offset += (uint64_t)PPC64_LOCAL_ENTRY_OFFSET(match.symbol.other);
	op_text_bytes(answer, &match.offset, sizeof(match.offset));
	return 0;
}
