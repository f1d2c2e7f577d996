#include "elf/worker/dwarf/locate.h"

#include <dwarf.h>

#include "elf/index_format.h"
#include "elf/worker/dwarf/line_table.h"
#include "elf/worker/dwarf/supplements.h"
#include "elf/worker_protocol.h"

enum {
	DEPTH_MAX = 1024,
	/* Split files for one worker. Each may be found at two paths. */
	SPLITS_MAX = OP_WORKER_SUPPLEMENTS / 2 - 1,
};

/* Past this, the census would take too much of a worker's time and memory. */
#define CENSUS_INFO_MAX (1024 * MIB)

/* A function's code, or an inlined call within it. */
struct call {
	const struct call *caller; /* NULL for the real function */
	uint64_t entry;
	const char *file; /* these two are of the call */
	uint32_t line;
	uint32_t depth;
};

/* What is known so far of the query with the same index. */
struct finding {
	struct op_unit *unit;
	const struct call *call; /* the innermost */
	const char *file;
	uint32_t line;
	bool has_row;
};

struct search {
	struct op_dwarf_pool *pool;
	const struct op_input *input;
	struct op_queries queries;
	struct finding *findings;
	struct op_census *census;
	struct op_dwarf *dwarf;
	bool lacks_alt;
	bool lacks_splits;
	bool has_few_splits;  /* so that the census lacks only what is missing */
	struct op_map names;  /* by the address of a function's declaration */
	struct op_map bodies; /* file offsets of functions that are also inlined, by body_key */
	/* For the visitors. */
	struct op_unit *unit;
	const struct op_die *die;
	const struct call *caller;
	struct call *call;
	size_t next; /* the first query at or after the last range's end */
};

/* Returns the index of the first query at or after an address. */
static size_t first_at(const struct search *search, uint64_t address)
{
	const struct op_query *items = search->queries.items;
	size_t low = 0;
	size_t high = search->queries.count;

	/* The rows of a line table mostly follow each other. */
	if ((search->next == high || items[search->next].address >= address) &&
	    (!search->next || items[search->next - 1].address < address))
		return search->next;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (items[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns the finding of the next query before `end`, or NULL. */
static struct finding *next_before(struct search *search, uint64_t end)
{
	if (search->next == search->queries.count ||
	    search->queries.items[search->next].address >= end)
		return NULL;
	return &search->findings[search->next++];
}

static void visit_unit(void *context, uint64_t start, uint64_t end)
{
	struct search *search = context;

	search->next = first_at(search, start);
	for (struct finding *finding; (finding = next_before(search, end));)
		if (!finding->unit && !search->queries.items[search->next - 1].count)
			finding->unit = search->unit;
}

static void visit_row(void *context, uint64_t start, uint64_t end, uint64_t file, uint32_t line)
{
	struct search *search = context;

	search->next = first_at(search, start);
	for (struct finding *finding; (finding = next_before(search, end));) {
		if (finding->unit != search->unit || finding->has_row)
			continue;
		finding->has_row = true;
		finding->file = op_unit_file(search->unit, file);
		finding->line = line;
	}
}

static struct call *add_call(struct search *search, const struct op_die *die,
                             const struct call *caller)
{
	struct call *call = op_dwarf_alloc(search->pool, sizeof(*call));

	if (call)
		*call = (struct call){
			.caller = caller,
			.entry = die->offset,
			.file = op_die_has(die, OP_AT_CALL_FILE)
			                ? op_unit_file(die->unit,
			                               die->values[OP_AT_CALL_FILE].number)
			                : NULL,
			.line = (uint32_t)die->values[OP_AT_CALL_LINE].number,
			.depth = caller ? caller->depth + 1 : 0,
		};
	return call;
}

static void visit_call(void *context, uint64_t start, uint64_t end)
{
	struct search *search = context;

	search->next = first_at(search, start);
	for (struct finding *finding; (finding = next_before(search, end));) {
		if (finding->unit != search->unit)
			continue;
		search->call = search->call ?: add_call(search, search->die, search->caller);
		finding->call = search->call;
	}
}

static uint64_t declaration_of(const struct op_function *function)
{
	return (uintptr_t)function->unit->dwarf->sections[OP_DEBUG_INFO].at + function->offset;
}

/* A body counts only in its own unit, or a name would depend on what else is asked for. */
static uint64_t body_key(const struct op_unit *entries, const struct op_function *function)
{
	return op_hash_mix(declaration_of(function), (uintptr_t)entries);
}

static void visit_body(void *context, uint64_t start, uint64_t end UNUSED)
{
	struct search *search = context;
	struct op_function function;
	uint64_t offset;

	if (!op_function_names_of(search->die, &function) ||
	    !op_function_lacks_linkage(&function) ||
	    !op_elf_code_offset(&search->input->image, start, &offset))
		return;
	const uint64_t key = body_key(search->die->unit, &function);

	if (!op_map_get(&search->bodies, key))
		search->pool->failed |=
			!op_map_put(&search->bodies, key, (void *)(uintptr_t)offset);
}

/* Children come after their parents, so the last entry to cover an address is the innermost. */
static void find_calls(struct search *search, struct op_unit *entries)
{
	const struct call *callers[DEPTH_MAX + 1] = { 0 };
	struct op_die die;

	search->die = &die;
	for (struct op_die_walk walk = op_die_walk_begin(entries); op_die_walk_next(&walk);) {
		if (walk.depth >= DEPTH_MAX)
			continue;
		const bool is_function = walk.abbrev->tag == DW_TAG_subprogram;

		search->caller = is_function ? NULL : callers[walk.depth];
		callers[walk.depth + 1] = search->caller;
		if (is_function ? walk.abbrev->is_declaration
		                : walk.abbrev->tag != DW_TAG_inlined_subroutine || !search->caller)
			continue;
		op_die_walk_read(&walk, &die);
		search->call = NULL;
		op_die_ranges(&die, &search->input->image, visit_call, search);
		if (is_function && !entries->has_whole_names && op_die_has(&die, OP_AT_ORIGIN))
			op_die_ranges(&die, &search->input->image, visit_body, search);
		/* gcc's inlined calls can cover addresses that the calls around them do not. */
		if (!search->call && !is_function && walk.abbrev->has_children)
			search->call = add_call(search, &die, search->caller);
		callers[walk.depth + 1] = search->call;
	}
	search->die = NULL;
}

static void need_census(struct search *search)
{
	if (!search->census->is_known && !search->lacks_alt && !search->lacks_splits &&
	    search->dwarf->sections[OP_DEBUG_INFO].left <= CENSUS_INFO_MAX)
		*search->census = op_census_take(search->dwarf, search->input);
}

/* Returns NULL if it has none. `file` is where its code lies. */
static const char *name_of(struct search *search, const struct op_function *function,
                           const char *file)
{
	AUTO_TEXT struct op_text text = { 0 };
	const uint64_t key = op_hash_mix(
		declaration_of(function),
		op_hash_mix((uintptr_t)function->linkage, (uintptr_t)(function->file ?: file)));
	char *name = op_map_get(&search->names, key);

	if (name)
		return name;
	need_census(search);
	op_inlined_name(search->census, function, file, &text);
	text.size = MIN(text.size, OP_INDEX_NAME_MAX);
	name = op_arena_string(&search->pool->arena, op_text_string(&text));
	search->pool->failed |= text.failed || !name || !op_map_put(&search->names, key, name);
	return name && *name ? name : NULL;
}

/* Names the query's next location. Returns false if the function cannot be read. */
static bool name_call(struct search *search, struct op_unit *entries, const struct call *call,
                      struct op_query *query, struct op_location *location, uint64_t *body)
{
	struct op_function function;
	struct op_die die;

	if (!op_die_at(entries, call->entry, &die) || !op_function_of(&die, &function) ||
	    !(location->function = name_of(search, &function, location->file)))
		return false;
	*body = (uintptr_t)op_map_get(&search->bodies, body_key(entries, &function));
	query->lacks_scope |= op_function_lacks_linkage(&function) && !function.line &&
	                      !function.is_artificial && !*body;
	return true;
}

static void answer(struct search *search, struct op_query *query, const struct finding *finding)
{
	const struct call *call = finding->call;
	struct op_unit *entries = finding->unit->split ?: finding->unit;
	const uint32_t depth = MIN(call ? call->depth : 0, OP_LOCATIONS_MAX - 1);
	struct op_location *locations =
		op_dwarf_alloc(search->pool, (depth + 1) * sizeof(*locations));
	uint64_t *bodies = op_dwarf_alloc(search->pool, (depth + 1) * sizeof(*bodies));
	struct op_location location = { NULL, finding->file, finding->line };

	if (!locations || !bodies)
		return;
	query->is_partial = finding->unit->split_name && !finding->unit->split;
	for (; call && call->caller; call = call->caller) {
		/* Time in a function that cannot be named stays with its caller, at the call. */
		if (call->depth <= depth &&
		    name_call(search, entries, call, query, &location, &bodies[query->count]))
			locations[query->count++] = location;
		else
			query->is_partial |= call->depth <= depth;
		location = (struct op_location){ NULL, call->file, call->line };
	}
	locations[query->count++] = location;
	query->locations = locations;
	query->bodies = bodies;
	query->may_change = depth && !search->census->is_known &&
	                    (search->lacks_alt || (search->lacks_splits && search->has_few_splits));
}

static void search_units(struct search *search)
{
	for (size_t i = 0; i < search->queries.count && !search->pool->failed; i++) {
		struct op_unit *unit = search->findings[i].unit;

		if (!unit)
			continue;
		if (!unit->is_searched) {
			unit->is_searched = true;
			search->unit = unit;
			op_unit_rows(unit, &search->input->image, visit_row, search);
			find_calls(search, unit->split ?: unit);
		}
		answer(search, &search->queries.items[i], &search->findings[i]);
	}
}

/* Reads the ranges from the units, since clang writes no .debug_aranges. Counts the skeletons. */
static size_t find_units(struct search *search)
{
	size_t skeletons = 0;
	struct op_die root;

	for (size_t i = 0; i < search->dwarf->unit_count; i++) {
		search->unit = &search->dwarf->units[i];
		if (!op_unit_open(search->unit, &root))
			continue;
		skeletons += search->unit->split_name != NULL;
		op_die_ranges(&root, &search->input->image, visit_unit, search);
	}
	return skeletons;
}

static void end_wants(struct op_text *wants, size_t query_end)
{
	op_text_char(wants, '\0');
	op_text_bytes(wants, &(uint32_t){ (uint32_t)query_end }, sizeof(uint32_t));
}

/* Asks for every split file if the census can then be taken, and else for those that are hit. */
static void want_splits(const struct search *search, struct op_text *wants)
{
	const bool all = !search->census->is_known && search->has_few_splits;
	CLEANUP(op_map_free) struct op_map listed = { 0 };

	op_want_package(wants);
	for (size_t i = 0; all && i < search->dwarf->unit_count; i++)
		if (search->dwarf->units[i].split_name)
			op_want_split(&search->dwarf->units[i], wants);
	for (size_t i = 0; !all && i < search->queries.count; i++) {
		struct op_unit *unit = search->findings[i].unit;

		if (!unit || !unit->split_name || op_map_get(&listed, unit->offset))
			continue;
		if (listed.count == SPLITS_MAX) {
			end_wants(wants, i);
			op_want_package(wants);
			op_map_free(&listed);
			listed = (struct op_map){ 0 };
		}
		wants->failed |= !op_map_put(&listed, unit->offset, unit);
		op_want_split(unit, wants);
	}
	end_wants(wants, search->queries.count);
}

void op_dwarf_locate(struct op_dwarf_pool *pool, const struct op_input *input,
                     struct op_queries queries, struct op_census *census, struct op_text *wants)
{
	const struct op_elf *elf = op_elf_has_dwarf(&input->debug) ? &input->debug : &input->image;
	AUTO_FREE struct finding *findings = calloc(queries.count + 1, sizeof(*findings));
	AUTO_TEXT struct op_text alt_paths = { 0 };
	struct search search = { pool, input, queries, findings, census };
	const bool has_alt = op_want_alt(elf, wants ?: &alt_paths);

	if (wants && has_alt) {
		end_wants(wants, queries.count);
		return;
	}
	pool->failed |= !findings;
	if (!findings || !(search.dwarf = op_dwarf_load(pool, elf, false)))
		return;
	search.dwarf->alt = op_load_alt(pool, elf, input);
	search.lacks_alt = has_alt && !search.dwarf->alt;
	op_dwarf_list_units(search.dwarf);
	const size_t skeletons = find_units(&search);

	search.has_few_splits = skeletons <= SPLITS_MAX;
	if (wants && skeletons) {
		want_splits(&search, wants);
		return;
	}
	op_attach_splits(search.dwarf, input);
	for (size_t i = 0; i < search.dwarf->unit_count; i++)
		search.lacks_splits |=
			search.dwarf->units[i].split_name && !search.dwarf->units[i].split;
	search_units(&search);
	op_map_free(&search.names);
	op_map_free(&search.bodies);
}
