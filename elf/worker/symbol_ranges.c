#include "elf/worker/symbol_ranges.h"
#include "elf/worker/demangle.h"

#include "base/sort.h"
#include "elf/worker/extent.h"
#include "elf/worker/go_table.h"
#include "elf/worker/namesakes.h"
#include "elf/worker/plt.h"

enum {
	NESTING_MAX = 8,
	REPEAT_DISTANCE = 8,
	RESERVED_MAX = 1 << 18,
};

struct candidates {
	struct op_candidate *items;
	size_t count;
	size_t capacity;
};

/* A pass from low offsets to high. An inner range interrupts the one around it. */
struct sweep {
	struct op_range_list *ranges;
	struct op_index_strings *strings;
	const struct op_elf *image;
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

/* Adds candidates that start at one offset, where an FDE has `size` or 0. More start at `next`. */
static void add_aliases(struct sweep *sweep, const struct op_candidate *aliases, size_t count,
                        uint64_t size, uint64_t next)
{
	const struct op_candidate *best = aliases;
	const uint64_t offset = aliases->offset;
	bool inside_named;
	const uint64_t outer_end = enclosing_end(sweep, offset, &inside_named);

	for (size_t i = 0; i < count; i++) {
		if (i && op_is_better_name(&aliases[i], best))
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
	/* In a stripped file, the next function may have neither a symbol nor an unwind entry. */
	if (!size && best->label && best->is_code)
		size = op_function_extent(sweep->image, offset, next - offset);
	if (!size)
		return;
	sweep_to(sweep, offset);
	if (sweep->depth == NESTING_MAX)
		sweep->depth--;
	sweep->open[sweep->depth].end = offset + MIN(size, UINT64_MAX - offset);
	sweep->open[sweep->depth++].name = best->name ? op_index_strings_next(sweep->strings) : 0;
	if (best->name) {
		op_add_names(&sweep->strings->pending, best, aliases, count);
		op_index_strings_end(sweep->strings);
	}
}

static bool is_repeat(const struct op_candidate *a, const struct op_candidate *b)
{
	return a->name && b->name && a->source == b->source &&
	       a->source_number == b->source_number && a->size == b->size &&
	       a->binding == b->binding && a->label == b->label && a->untyped == b->untyped &&
	       a->is_code == b->is_code && a->superseded == b->superseded && a->stub == b->stub &&
	       a->ifunc == b->ifunc && !strcmp(a->name, b->name);
}

/* An exported symbol is in two tables, and its name would be hashed and ranked for each. */
static size_t drop_repeats(struct op_candidate *items, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		bool repeats = false;

		for (size_t back = 1; !repeats && back <= MIN(kept, REPEAT_DISTANCE) &&
		                      items[kept - back].offset == items[i].offset;
		     back++)
			repeats = is_repeat(&items[kept - back], &items[i]);
		if (!repeats)
			items[kept++] = items[i];
	}
	return kept;
}

/* Goes through the candidates and the FDEs together. Both are sorted. */
static void sweep_all(struct sweep *sweep, const struct op_candidate *items, size_t count,
                      const struct op_fde *fdes, size_t fde_count)
{
	size_t next = 0;
	size_t next_fde = 0;

	for (uint64_t offset = 0; offset != UINT64_MAX && !sweep->strings->pending.failed;) {
		const size_t first = next;
		const bool has_fde = next_fde < fde_count && fdes[next_fde].offset == offset;
		const struct op_candidate entry = { offset,
			                            .size = has_fde ? fdes[next_fde++].size : 0 };

		while (next < count && items[next].offset == offset)
			op_candidates_prefetch(&items[next++], items + count);
		offset = MIN(next < count ? items[next].offset : UINT64_MAX,
		             next_fde < fde_count ? fdes[next_fde].offset : UINT64_MAX);
		if (next > first)
			add_aliases(sweep, &items[first], next - first, entry.size, offset);
		else if (has_fde)
			add_aliases(sweep, &entry, 1, entry.size, offset);
	}
	sweep_to(sweep, UINT64_MAX);
}

static bool flatten(struct sweep sweep, struct candidates *candidates,
                    const struct op_eh_frame *frames)
{
	struct op_candidate *items = candidates->items;

	op_elf_release(sweep.image);
	if (!op_sort_by_key(items, candidates->count, sizeof(*items)))
		return false;
	const size_t count = items ? drop_repeats(items, candidates->count) : 0;

	/* The repeats' names are in a table of their own, which is then done with. */
	if (count < candidates->count / 4 * 3)
		op_elf_release(sweep.image);
	if (!op_tell_apart(items, count))
		return false;
	sweep_all(&sweep, items, count, frames->fdes.items, frames->fdes.count);
	return !sweep.failed && !sweep.strings->pending.failed;
}

static struct op_candidate candidate_of(const struct op_symbol *symbol)
{
	return (struct op_candidate){
		.name = symbol->name,
		.source = symbol->source,
		.source_number = symbol->source_number,
		.size = clamp_size(symbol->size),
		.binding = symbol->binding,
		.label = !symbol->size,
		.untyped = symbol->type == STT_NOTYPE,
		.superseded = symbol->superseded,
		.is_code = op_symbol_is_function(symbol),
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

/* A wrapper between Go's two calling conventions has the name of the function that it calls. */
static const char *go_source(const struct op_go_table *go, const struct op_go_function *function)
{
	struct op_location entry;

	return op_go_locate(go, function->address, &entry, 1) && entry.file &&
	                       !strcmp(entry.file, "<autogenerated>")
	               ? "wrapper"
	               : NULL;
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
		    !OP_VECTOR_PUSH(candidates,
		                    (struct op_candidate){ .offset = offset,
		                                           .name = function.name,
		                                           .source = go_source(go, &function),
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
		struct op_candidate candidate = candidate_of(&symbol);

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
		if (symbol.binding == STB_LOCAL)
			candidate.name = op_coroutine_as_clone(candidate.name);
		if (!OP_VECTOR_PUSH(candidates, candidate))
			return false;
	}
	return add_go_functions(candidates, image, &go);
}

/* An ifunc has the address of its resolver, whose own name is not the one that callers use. */
static const char *ifunc_name(const struct candidates *ifuncs, uint64_t offset)
{
	const struct op_candidate *best = NULL;

	for (size_t i = 0; i < ifuncs->count; i++)
		if (ifuncs->items[i].offset == offset &&
		    (!best || op_is_better_name(&ifuncs->items[i], best)))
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
		struct op_candidate candidate = { stub->offset, stub->name, .size = stub->size,
			                          .stub = true };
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
	struct op_candidate candidate = { .size = clamp_size(code.bytes.left) };

	return !candidate.size || !op_elf_code_offset(image, code.address, &candidate.offset) ||
	       OP_VECTOR_PUSH(candidates, candidate);
}

bool op_ranges_of_functions(struct op_range_list *ranges, struct op_index_strings *strings,
                            const struct op_elf *image, const struct op_eh_frame *frames,
                            struct op_symbol_walk symbols)
{
	CLEANUP(free_candidates) struct candidates candidates = { 0 };

	/* To grow is to copy, and to fault in new pages. Room that stays unused costs neither. */
	if (!OP_VECTOR_RESERVE(&candidates, MIN(op_symbol_walk_count(&symbols), RESERVED_MAX)) ||
	    !OP_VECTOR_RESERVE(ranges, frames->fdes.count + frames->fdes.count / 8) ||
	    !add_symbols(&candidates, image, &symbols) || !add_stubs(&candidates, image) ||
	    !add_section(&candidates, image, ".init") || !add_section(&candidates, image, ".fini"))
		return false;
	return flatten((struct sweep){ ranges, strings, image }, &candidates, frames);
}

bool op_ranges_of_objects(struct op_range_list *ranges, struct op_index_strings *strings,
                          const struct op_elf *image, struct op_symbol_walk symbols)
{
	CLEANUP(free_candidates) struct candidates candidates = { 0 };
	struct op_symbol symbol;

	while (op_symbol_walk_next(&symbols, &symbol)) {
		const GElf_Phdr *segment =
			symbol.type == STT_OBJECT ? op_elf_segment(image, symbol.address) : NULL;

		if (!segment)
			continue;
		struct op_candidate candidate = candidate_of(&symbol);

		candidate.offset = symbol.address - segment->p_vaddr + segment->p_offset;
		if (!OP_VECTOR_PUSH(&candidates, candidate))
			return false;
	}
	return flatten((struct sweep){ ranges, strings, image }, &candidates,
	               &(struct op_eh_frame){ 0 });
}
