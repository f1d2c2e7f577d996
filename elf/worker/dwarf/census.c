#include "elf/worker/dwarf/census.h"

#include <dwarf.h>

#include "base/sort.h"
#include "elf/worker/demangle.h"
#include "elf/worker/symtab.h"

/* What a name needs. An item of the census is a hash with these in its lowest bits. */
enum {
	NEEDS_SIGNATURE = 1,
	NEEDS_FILE = 2,
	NEEDS_LINE = 4,
	NEEDS_PATH = 6,
	NEEDS_SITE = 6, /* the mask of those three */
	NEEDS = 7,
};

/* About what a symbol and its name take in a file. */
#define SYMBOL_BYTES 128

/* Hashes of what can tell two functions apart. The last three are 0 if the linker does that. */
struct identity {
	uint64_t name;
	uint64_t signature;
	uint64_t file;
	uint64_t line; /* with the file */
	uint64_t path; /* with the line */
	bool has_body;
};

/* An entry that defines a function. Most names have only one, which then needs no identity. */
struct definition {
	uint64_t name; /* as in its identity */
	struct op_unit *unit;
	uint64_t offset;
	bool has_body;
};

typedef OP_VECTOR(struct definition) definition_list;
typedef OP_VECTOR(struct identity) identity_list;
typedef OP_VECTOR(uint64_t) hash_list;

static uint64_t hash_string(const char *string)
{
	return op_hash_bytes(string, strlen(string));
}

/* glibc calls its own functions through hidden aliases, whose names no programmer wrote. */
static const char *linkage_of(const struct op_function *function)
{
	const char *linkage = function->linkage;

	if (!linkage || (function->name && op_starts_with(linkage, "__GI_")))
		return NULL;
	return op_coroutine_as_clone(linkage);
}

/* Returns the name that is shown as it is, or NULL if it is mangled or has a scope. */
static const char *plain_name(const struct op_function *function)
{
	const char *linkage = linkage_of(function);

	if (linkage)
		return op_mangling_of(linkage) == OP_MANGLING_NONE ? linkage : NULL;
	return function->is_external ? function->name : NULL;
}

static uint64_t hash_name(const struct op_function *function)
{
	const char *plain = plain_name(function);

	if (plain)
		return hash_string(plain);
	return function->linkage && op_mangling_of(function->linkage) == OP_MANGLING_RUST_LEGACY
	               ? op_name_hashes_of(function->linkage).key
	               : op_function_scoped_hash(function);
}

static struct identity identify(const struct op_function *function)
{
	const char *linkage = linkage_of(function);
	const enum op_mangling mangling = linkage ? op_mangling_of(linkage) : OP_MANGLING_NONE;
	bool is_unique = function->is_external;
	struct identity identity = { hash_name(function) };

	if (mangling == OP_MANGLING_RUST_LEGACY)
		identity.signature = hash_string(function->name ?: "");
	if (mangling == OP_MANGLING_ITANIUM) {
		identity.signature = op_name_hashes_of(linkage).signature;
		is_unique &= !strstr(linkage, "_GLOBAL__N");
	} else if (mangling != OP_MANGLING_NONE) {
		is_unique = false;
	}
	if (!is_unique && function->file) {
		const uint64_t line = (uint64_t)function->column << 32 | function->line;

		identity.file = hash_string(basename(function->file));
		identity.line = op_hash_mix(identity.file, line);
		identity.path = op_hash_mix(hash_string(function->file), line);
	}
	return identity;
}

/* The item that says that this function keeps the plain name, as its symbol does. */
static uint64_t owner_item(const struct identity *identity)
{
	return op_hash_mix(op_hash_mix(identity->name, identity->signature), identity->path) &
	       ~(uint64_t)NEEDS;
}

static void note_body(void *has_body, uint64_t start UNUSED, uint64_t end UNUSED)
{
	*(bool *)has_body = true;
}

static bool add_definition(definition_list *list, const struct op_die *die,
                           const struct op_elf *image)
{
	struct op_function function;
	bool has_body = false;

	op_die_ranges(die, image, note_body, &has_body);
	/* With link-time optimisation, gcc does not mark what is inlined. */
	const bool discarded = op_die_has(die, OP_AT_LOW_PC) || op_die_has(die, OP_AT_RANGES);

	return (!has_body && discarded) || !op_function_names_of(die, &function) ||
	       OP_VECTOR_PUSH(list, (struct definition){ hash_name(&function), die->unit,
	                                                 die->offset, has_body });
}

static bool add_unit(definition_list *list, struct op_unit *unit, const struct op_elf *image)
{
	struct op_die die;
	bool ok = true;

	if (!op_unit_open(unit, NULL))
		return true;
	/* Other units need their scopes anyway, and one walk is enough. */
	for (struct op_die_walk walk = op_die_walk_begin(unit);
	     ok && unit->has_whole_names && op_die_walk_next(&walk);) {
		if (walk.abbrev->tag != DW_TAG_subprogram || walk.abbrev->is_declaration)
			continue;
		op_die_walk_read(&walk, &die);
		ok = add_definition(list, &die, image);
	}
	const struct op_scopes *scopes = unit->has_whole_names ? NULL : op_unit_scopes(unit);

	for (size_t i = 0; ok && scopes && i < scopes->count; i++)
		if (scopes->items[i].defines_function &&
		    op_die_at(unit, scopes->items[i].offset, &die))
			ok = add_definition(list, &die, image);
	return ok;
}

static bool identify_each(identity_list *group, const struct definition *definitions, size_t count)
{
	struct op_function function;
	struct op_die die;

	group->count = 0;
	if (!OP_VECTOR_RESERVE(group, count))
		return false;
	for (const struct definition *at = definitions; at < definitions + count; at++) {
		if (!op_die_at(at->unit, at->offset, &die) || !op_function_of(&die, &function))
			continue;
		group->items[group->count] = identify(&function);
		group->items[group->count++].has_body = at->has_body;
	}
	return true;
}

static int compare_identities(const void *left, const void *right)
{
	const struct identity *a = left;
	const struct identity *b = right;
	const uint64_t x[] = { a->signature, a->file, a->line, a->path };
	const uint64_t y[] = { b->signature, b->file, b->line, b->path };

	return memcmp(x, y, sizeof(x));
}

/* Adds what a group of functions with one name needs. `has_symbol`: some symbol has that name. */
static bool add_group(hash_list *census, struct identity *group, size_t count, bool has_symbol)
{
	const struct identity *owner = NULL;
	const struct identity *external = NULL;
	bool one_body = true;
	uint64_t needs = 0;

	qsort(group, count, sizeof(*group), compare_identities);
	for (const struct identity *at = group; at < group + count; at++) {
		if (at->has_body) {
			one_body &= !owner || compare_identities(owner, at) == 0;
			owner = at;
			external = at->path ? external : at;
		}
		if (at == group || compare_identities(at - 1, at) == 0)
			continue;
		const uint64_t site = at[-1].file != at->file   ? NEEDS_FILE
		                      : at[-1].line != at->line ? NEEDS_LINE
		                                                : NEEDS_PATH;

		if (at[-1].signature != at->signature)
			needs |= NEEDS_SIGNATURE;
		else
			needs = (needs & NEEDS_SIGNATURE) | MAX(needs & NEEDS_SITE, site);
	}
	/* The symbol is then that of another function, which has no DWARF. */
	if (!needs && !owner && has_symbol && group->path)
		needs = NEEDS_FILE;
	if (!one_body)
		owner = needs & NEEDS_SIGNATURE ? NULL : external;
	return !needs || (OP_VECTOR_PUSH(census, (group->name & ~(uint64_t)NEEDS) | needs) &&
	                  (!owner || OP_VECTOR_PUSH(census, owner_item(owner))));
}

static bool list_symbols(struct op_map *names, const struct op_input *input)
{
	struct op_symbol_walk walk = { 0 };
	struct op_symbol symbol;

	if (op_symbol_walk_begin(&walk, input, NULL) < 0)
		return true;
	for (uint64_t read = 0, released = 0; op_symbol_walk_next(&walk, &symbol);
	     read += SYMBOL_BYTES) {
		op_elf_advance(walk.tables[walk.table].elf, &released, read);
		if (op_symbol_is_function(&symbol) &&
		    op_mangling_of(symbol.name) == OP_MANGLING_NONE &&
		    !op_map_put(names,
		                op_hash_bytes(symbol.name, op_symbol_name_length(symbol.name)),
		                names))
			return false;
	}
	return true;
}

struct op_census op_census_take(struct op_dwarf *dwarf, const struct op_input *input)
{
	CLEANUP(op_map_free) struct op_map symbols = { 0 };
	struct op_dwarf_pool *pool = dwarf->pool;
	definition_list list = { 0 };
	identity_list group = { 0 };
	hash_list census = { 0 };
	bool ok = list_symbols(&symbols, input);

	for (const struct op_dwarf *file = dwarf; file; file = file->alt)
		for (size_t i = 0; ok && i < file->unit_count; i++)
			ok = add_unit(&list, file->units[i].split ?: &file->units[i],
			              &input->image);
	ok = ok && op_sort_by_key(list.items, list.count, sizeof(*list.items));
	for (size_t first = 0, end = 0; ok && first < list.count; first = end) {
		const uint64_t name = list.items[first].name;

		while (end < list.count && list.items[end].name == name)
			end++;
		const bool has_symbol = op_map_get(&symbols, name);

		if (end - first > 1 || (has_symbol && !list.items[first].has_body))
			ok = identify_each(&group, &list.items[first], end - first) &&
			     (!group.count ||
			      add_group(&census, group.items, group.count, has_symbol));
	}
	free(group.items);
	free(list.items);
	pool->failed |= !ok || !op_sort_by_key(census.items, census.count, sizeof(uint64_t));
	census.items = op_dwarf_adopt(pool, census.items);
	return (struct op_census){ census.items, census.items ? census.count : 0, true };
}

static int compare_items(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left | NEEDS;
	const uint64_t b = *(const uint64_t *)right | NEEDS;

	return (a > b) - (a < b);
}

static const uint64_t *find_item(const struct op_census *census, uint64_t hash)
{
	return census->count
	               ? bsearch(&hash, census->items, census->count, sizeof(hash), compare_items)
	               : NULL;
}

static uint64_t needs_of(const struct op_census *census, const struct identity *identity)
{
	if (!census->is_known)
		return NEEDS_SIGNATURE | (identity->path ? NEEDS_LINE : 0);
	const uint64_t *item = find_item(census, identity->name);

	return item && !find_item(census, owner_item(identity)) ? *item & NEEDS : 0;
}

/* The older mangling has neither a closure's number nor type arguments: {closure#1}<u8>. */
static bool add_rust_arguments(const char *name, struct op_text *text)
{
	const char *number = *name == '{' ? strchr(name, '#') : NULL;
	const char *arguments = strchr(name, '<');

	if (number)
		op_text_bytes(text, number, strcspn(number, "}"));
	if (arguments)
		op_text_add(text, arguments);
	return number || arguments;
}

void op_inlined_name(const struct op_census *census, const struct op_function *function,
                     const char *file, struct op_text *text)
{
	const struct identity identity = identify(function);
	const char *linkage = linkage_of(function);
	const enum op_mangling mangling = linkage ? op_mangling_of(linkage) : OP_MANGLING_NONE;
	uint64_t needs = needs_of(census, &identity);
	bool has_signature = mangling == OP_MANGLING_ITANIUM;

	if (linkage)
		op_demangle_symbol(linkage, needs & NEEDS_SIGNATURE, text);
	else if (plain_name(function))
		op_text_add(text, function->name);
	else
		op_function_scoped_name(function, text);
	if (needs & NEEDS_SIGNATURE && mangling == OP_MANGLING_RUST_LEGACY)
		has_signature = add_rust_arguments(function->name ?: "", text);
	if (needs == NEEDS_SIGNATURE && !has_signature && census->is_known)
		needs |= NEEDS_FILE;
	if (!function->file && !linkage && !function->is_external && file)
		op_text_printf(text, " (%s)", basename(file));
	if (!function->file || !(needs & NEEDS_SITE))
		return;
	op_text_printf(text, " (%s",
	               (needs & NEEDS_SITE) == NEEDS_PATH ? function->file
	                                                  : basename(function->file));
	if ((needs & NEEDS_SITE) != NEEDS_FILE)
		op_text_printf(text, function->column ? ":%u:%u" : ":%u", function->line,
		               function->column);
	op_text_char(text, ')');
}
