#include "elf/worker/symbol_ranges.h"

#include "elf/worker/go_table.h"
#include "elf/worker/plt.h"
#include "elf/worker/sort.h"

#define STUB_SUFFIX "@plt"

enum {
	NESTING_MAX = 8
};

struct candidate {
	uint64_t offset;
	const char *name; /* NULL for an unwind entry */
	uint32_t size;    /* of a label: as far as it may reach */
	uint8_t binding;
	bool label : 1; /* it has no size of its own */
	bool untyped : 1;
	bool superseded : 1;
	bool stub : 1;
	bool ifunc : 1;
};

struct candidates {
	struct candidate *items;
	size_t count;
	size_t capacity;
};

/* A pass from low offsets to high. An inner range interrupts the one around it. */
struct sweep {
	struct op_range_list *ranges;
	struct op_text *strings;
	uint64_t at;
	struct {
		uint64_t end;
		uint32_t name;
	} open[NESTING_MAX];
	uint32_t depth;
	bool failed;
};

static void free_candidates(struct candidates *candidates)
{
	free(candidates->items);
}

static uint32_t clamp_size(uint64_t size)
{
	return (uint32_t)MIN(size, UINT32_MAX);
}

/* Ranks aliases, lowest first: the name that a programmer wrote is public, current and plain. */
static uint32_t demerits(const struct candidate *candidate)
{
	const char *version = candidate->name + op_symbol_name_length(candidate->name);
	const bool superseded = candidate->superseded || (version[0] && version[1] != '@');
	const size_t underscores = strspn(candidate->name, "_");

	return (uint32_t)candidate->label << 8 | (uint32_t)candidate->untyped << 7 |
	       (uint32_t)(candidate->binding == STB_LOCAL) << 6 |
	       (uint32_t)MIN(underscores, 3) << 2 | (uint32_t)superseded << 1;
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
	if (!a->name || !b->name)
		return a->name;
	if (demerits(a) != demerits(b))
		return demerits(a) < demerits(b);
	const size_t a_length = op_symbol_name_length(a->name);
	const size_t b_length = op_symbol_name_length(b->name);

	return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

static uint32_t add_name(struct op_text *strings, const struct candidate *candidate)
{
	const uint32_t at = (uint32_t)strings->size;

	if (!candidate->name)
		return 0;
	const size_t length = op_symbol_name_length(candidate->name);

	op_text_bytes(strings, candidate->name,
	              MIN(length, OP_INDEX_NAME_MAX - strlen(STUB_SUFFIX)));
	if (candidate->stub)
		op_text_add(strings, STUB_SUFFIX);
	op_text_char(strings, '\0');
	return at;
}

static void sweep_to(struct sweep *sweep, uint64_t offset)
{
	for (; sweep->depth; sweep->depth--) {
		const uint64_t open_end = sweep->open[sweep->depth - 1].end;
		const uint64_t end = MIN(open_end, offset);

		if (end > sweep->at) {
			const struct op_named_range range = { sweep->at,
				                              (uint32_t)(end - sweep->at),
				                              sweep->open[sweep->depth - 1].name };

			sweep->failed |= !OP_VECTOR_PUSH(sweep->ranges, range);
			sweep->at = end;
		}
		if (open_end > offset)
			break;
	}
	sweep->at = offset;
}

/*
 * Returns the end of the innermost range that is open at `offset`, or 0, and whether it has a name.
 */
static uint64_t enclosing_end(const struct sweep *sweep, uint64_t offset, bool *named)
{
	for (uint32_t depth = sweep->depth; depth; depth--) {
		if (sweep->open[depth - 1].end > offset) {
			*named = sweep->open[depth - 1].name;
			return sweep->open[depth - 1].end;
		}
	}
	*named = false;
	return 0;
}

/* Adds `count` candidates that start at one offset; the next start at `next`. */
static void add_aliases(struct sweep *sweep, const struct candidate *aliases, size_t count,
                        uint64_t next)
{
	const struct candidate *best = aliases;
	const uint64_t offset = aliases->offset;
	uint64_t size = 0;
	bool inside_named;
	const uint64_t outer_end = enclosing_end(sweep, offset, &inside_named);

	for (size_t i = 0; i < count; i++) {
		if (i && is_better(&aliases[i], best))
			best = &aliases[i];
		if (!aliases[i].label)
			size = MAX(size, aliases[i].size);
	}
	if (inside_named && (best->label || !best->name))
		return;
	if (best->stub)
		size = best->size; /* an unwind entry covers all the stubs */
	else if (!size)
		size = MIN(best->size, MIN(next, outer_end ? outer_end : next) - offset);
	if (!size)
		return;
	sweep_to(sweep, offset);
	if (sweep->depth == NESTING_MAX)
		sweep->depth--;
	sweep->open[sweep->depth].end = offset + MIN(size, UINT64_MAX - offset);
	sweep->open[sweep->depth++].name = add_name(sweep->strings, best);
}

static bool flatten(struct op_range_list *ranges, struct op_text *strings,
                    struct candidates *candidates)
{
	struct sweep sweep = { ranges, strings };
	struct candidate *items = candidates->items;
	const size_t count = candidates->count;

	if (!op_sort_by_key(items, count, sizeof(*items)))
		return false;
	for (size_t first = 0, next = 0; first < count && !strings->failed; first = next) {
		while (next < count && items[next].offset == items[first].offset)
			next++;
		add_aliases(&sweep, &items[first], next - first,
		            next < count ? items[next].offset : UINT64_MAX);
	}
	sweep_to(&sweep, UINT64_MAX);
	return !sweep.failed && !strings->failed;
}

static struct candidate candidate_of(const struct op_symbol *symbol)
{
	return (struct candidate){
		.name = symbol->name,
		.size = clamp_size(symbol->size),
		.binding = symbol->binding,
		.label = !symbol->size,
		.untyped = symbol->type == STT_NOTYPE,
		.superseded = symbol->superseded,
		.ifunc = symbol->type == STT_GNU_IFUNC,
	};
}

/* Returns the bytes from a symbol's address to its section's end, or 0 if that is not code. */
static uint64_t code_after(const struct op_elf *elf, const struct op_symbol *symbol)
{
	GElf_Shdr header;

	if (!gelf_getshdr(elf_getscn(elf->handle, symbol->section), &header) ||
	    !(header.sh_flags & SHF_EXECINSTR) ||
	    symbol->address - header.sh_addr >= header.sh_size)
		return 0;
	return header.sh_addr + header.sh_size - symbol->address;
}

/* Go's own names replace its symbols, so that stripping a program changes none of them. */
static bool add_go_functions(struct candidates *candidates, const struct op_elf *image,
                             const struct op_go_table *go)
{
	struct op_go_function function;
	uint64_t offset;

	for (uint32_t i = 0; i < go->count; i++)
		if (op_go_function_get(go, i, &function) &&
		    op_elf_code_offset(image, function.address, &offset) &&
		    !OP_VECTOR_PUSH(candidates, (struct candidate){ .offset = offset,
		                                                    .name = function.name,
		                                                    .size = function.size,
		                                                    .binding = STB_GLOBAL }))
			return false;
	return true;
}

static bool add_symbols(struct candidates *candidates, const struct op_elf *image,
                        struct op_symbol_walk *symbols)
{
	const struct op_go_table go = op_go_table_find(image);
	struct op_go_function function;
	struct op_symbol symbol;

	while (op_symbol_walk_next(symbols, &symbol)) {
		const struct op_symtab *table = &symbols->tables[symbols->table];
		struct candidate candidate = candidate_of(&symbol);

		if ((!op_symbol_is_function(&symbol) && !candidate.untyped) ||
		    !op_elf_code_offset(image, symbol.address, &candidate.offset) ||
		    (go.count && op_go_function_find(&go, symbol.address, &function)))
			continue;
		/* Assemblers' own marks: $x on Arm, .L for local labels. */
		if (candidate.untyped && (symbol.name[0] == '$' || symbol.name[0] == '.' ||
		                          !code_after(table->elf, &symbol)))
			continue;
		/* In a stripped file, a label would reach over functions that are not its own. */
		if (candidate.label && !table->dynamic)
			candidate.size = clamp_size(code_after(table->elf, &symbol));
		if (!OP_VECTOR_PUSH(candidates, candidate))
			return false;
	}
	return add_go_functions(candidates, image, &go);
}

/* An ifunc has the address of its resolver, whose own name is not the one that callers use. */
static const char *ifunc_name(const struct candidates *ifuncs, uint64_t offset)
{
	const struct candidate *best = NULL;

	for (size_t i = 0; i < ifuncs->count; i++)
		if (ifuncs->items[i].offset == offset &&
		    (!best || is_better(&ifuncs->items[i], best)))
			best = &ifuncs->items[i];
	return best ? best->name : NULL;
}

static bool add_stubs(struct candidates *candidates, const struct op_elf *image)
{
	CLEANUP(free_candidates) struct candidates ifuncs = { 0 };
	struct op_stubs stubs = { 0 };
	bool ok = op_stubs_find(&stubs, image);

	for (size_t i = 0; ok && i < candidates->count; i++)
		ok = !candidates->items[i].ifunc || OP_VECTOR_PUSH(&ifuncs, candidates->items[i]);
	for (size_t i = 0; ok && i < stubs.count; i++) {
		const struct op_stub *stub = &stubs.items[i];
		struct candidate candidate = { stub->offset, stub->name, stub->size, .stub = true };
		uint64_t resolver;

		if (!stub->name && op_elf_code_offset(image, stub->resolver, &resolver))
			candidate.name = ifunc_name(&ifuncs, resolver);
		ok = OP_VECTOR_PUSH(candidates, candidate);
	}
	free(stubs.items);
	return ok;
}

/* These sections hold one function each, which has no unwind entry. */
static bool add_section(struct candidates *candidates, const struct op_elf *image, const char *name)
{
	const struct op_loaded code = op_elf_contents(image, name);
	struct candidate candidate = { .size = clamp_size(code.bytes.left) };

	return !candidate.size || !op_elf_code_offset(image, code.address, &candidate.offset) ||
	       OP_VECTOR_PUSH(candidates, candidate);
}

/* FDEs are sorted already, and mostly outnumber the symbols, so they are merged in. */
static bool add_unwind_entries(struct candidates *candidates, const struct op_eh_frame *frames)
{
	size_t others = candidates->count;

	if (!OP_VECTOR_RESERVE(candidates, others + frames->fdes.count) ||
	    !op_sort_by_key(candidates->items, others, sizeof(*candidates->items)))
		return false;
	candidates->count += frames->fdes.count;
	for (size_t left = frames->fdes.count; left; left--) {
		const struct op_fde *fde = &frames->fdes.items[left - 1];
		struct candidate *items = candidates->items;

		for (; others && items[others - 1].offset > fde->offset; others--)
			items[others + left - 1] = items[others - 1];
		items[others + left - 1] = (struct candidate){ fde->offset, .size = fde->size };
	}
	return true;
}

bool op_ranges_of_functions(struct op_range_list *ranges, struct op_text *strings,
                            const struct op_elf *image, const struct op_eh_frame *frames,
                            struct op_symbol_walk symbols)
{
	CLEANUP(free_candidates) struct candidates candidates = { 0 };

	if (!add_symbols(&candidates, image, &symbols) || !add_stubs(&candidates, image) ||
	    !add_section(&candidates, image, ".init") || !add_section(&candidates, image, ".fini"))
		return false;
	return add_unwind_entries(&candidates, frames) && flatten(ranges, strings, &candidates);
}

bool op_ranges_of_objects(struct op_range_list *ranges, struct op_text *strings,
                          const struct op_elf *image, struct op_symbol_walk symbols)
{
	CLEANUP(free_candidates) struct candidates candidates = { 0 };
	struct op_symbol symbol;

	while (op_symbol_walk_next(&symbols, &symbol)) {
		const GElf_Phdr *segment =
			symbol.type == STT_OBJECT ? op_elf_segment(image, symbol.address) : NULL;
		struct candidate candidate = candidate_of(&symbol);

		if (!segment)
			continue;
		candidate.offset = symbol.address - segment->p_vaddr + segment->p_offset;
		if (!OP_VECTOR_PUSH(&candidates, candidate))
			return false;
	}
	return flatten(ranges, strings, &candidates);
}
