#include "elf/worker/dwarf/function.h"

#include <dwarf.h>

#include "elf/worker/dwarf/line_table.h"

enum {
	ORIGINS_MAX = 8,
	NESTING_MAX = 32, /* of scopes in a name */
	DEPTH_MAX = 256,  /* of entries */
};

static bool is_scope(const struct op_abbrev *abbrev)
{
	switch (abbrev->tag) {
	case DW_TAG_subprogram:
		return true;
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		return abbrev->has_children;
	default:
		return false;
	}
}

const struct op_scopes *op_unit_scopes(struct op_unit *unit)
{
	struct op_dwarf_pool *pool = unit->dwarf->pool;
	uint32_t parents[DEPTH_MAX + 1] = { 0 };

	if (unit->scopes || !(unit->scopes = op_dwarf_alloc(pool, sizeof(*unit->scopes))))
		return unit->scopes;
	struct op_scopes *scopes = unit->scopes;

	for (struct op_die_walk walk = op_die_walk_begin(unit);
	     !pool->failed && op_die_walk_next(&walk);) {
		if (walk.depth >= DEPTH_MAX)
			continue;
		parents[walk.depth + 1] = parents[walk.depth];
		if (!is_scope(walk.abbrev))
			continue;
		const struct op_scope scope = {
			.offset = walk.offset,
			.parent = parents[walk.depth],
			.defines_function = walk.abbrev->tag == DW_TAG_subprogram &&
			                    !walk.abbrev->is_declaration,
		};

		pool->failed |= !OP_VECTOR_PUSH(scopes, scope);
		parents[walk.depth + 1] = (uint32_t)scopes->count;
	}
	scopes->items = op_dwarf_adopt(pool, scopes->items);
	scopes->count = scopes->items ? scopes->count : 0;
	return scopes;
}

static int compare_scope(const void *key, const void *item)
{
	const uint64_t offset = *(const uint64_t *)key;
	const struct op_scope *scope = item;

	return (offset > scope->offset) - (offset < scope->offset);
}

/* Returns the scope around a declaration, or NULL. */
static struct op_scope *parent_of(const struct op_function *declared)
{
	const struct op_scopes *scopes =
		declared->unit->has_whole_names ? NULL : op_unit_scopes(declared->unit);
	const struct op_scope *own = scopes && scopes->count
	                                     ? bsearch(&declared->offset, scopes->items,
	                                               scopes->count, sizeof(*own), compare_scope)
	                                     : NULL;

	return own && own->parent ? &scopes->items[own->parent - 1] : NULL;
}

static void take_site(const struct op_die *die, struct op_function *function)
{
	if (!function->file && op_die_has(die, OP_AT_DECL_FILE))
		function->file = op_unit_file(die->unit, die->values[OP_AT_DECL_FILE].number);
	function->line = function->line ?: (uint32_t)die->values[OP_AT_DECL_LINE].number;
}

/* Takes any scope, not only a function. The first entry that has an attribute gives it. */
static bool describe(struct op_die die, struct op_function *function, bool with_site)
{
	*function = (struct op_function){ 0 };
	for (int origins = 0;; origins++) {
		function->name = function->name ?: op_die_string(&die, OP_AT_NAME);
		function->linkage = function->linkage ?: op_die_string(&die, OP_AT_LINKAGE_NAME);
		function->is_external |= die.values[OP_AT_EXTERNAL].number != 0;
		function->is_artificial |= die.values[OP_AT_ARTIFICIAL].number != 0;
		function->unit = die.unit;
		function->offset = die.offset;
		if (with_site)
			take_site(&die, function);
		if (!op_die_has(&die, OP_AT_ORIGIN))
			return true;
		if (origins == ORIGINS_MAX || !op_die_follow(&die))
			return false;
	}
}

bool op_function_names_of(const struct op_die *entry, struct op_function *function)
{
	return describe(*entry, function, false) && (function->name || function->linkage);
}

bool op_function_of(const struct op_die *entry, struct op_function *function)
{
	struct op_die type;

	if (!describe(*entry, function, true) || (!function->name && !function->linkage))
		return false;
	/* gcc gives a lambda's place only to its type. */
	const struct op_scope *parent = function->line ? NULL : parent_of(function);

	if (parent && op_die_at(function->unit, parent->offset, &type)) {
		take_site(&type, function);
		function->column = (uint32_t)type.values[OP_AT_DECL_COLUMN].number;
	}
	return true;
}

/* `inner` is the name of what lies in the scope. */
static bool describe_scope(const struct op_function *inner, const struct op_scope *scope,
                           struct op_function *outer)
{
	struct op_die die;

	if (!op_die_at(inner->unit, scope->offset, &die) || !describe(die, outer, false))
		return false;
	if (outer->name)
		return true;
	if (die.tag == DW_TAG_namespace)
		outer->name = "(anonymous namespace)";
	else
		outer->name = inner->name && op_starts_with(inner->name, "operator()")
		                      ? "{lambda}"
		                      : "{unnamed type}";
	return true;
}

// NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX bounds it
static void add_scoped_name(const struct op_function *function, struct op_text *text, int nesting)
{
	const struct op_scope *parent = nesting < NESTING_MAX ? parent_of(function) : NULL;
	struct op_function outer;

	if (parent && describe_scope(function, parent, &outer)) {
		add_scoped_name(&outer, text, nesting + 1);
		op_text_add(text, "::");
	}
	op_text_add(text, function->name ?: "");
}

void op_function_scoped_name(const struct op_function *function, struct op_text *text)
{
	add_scoped_name(function, text, 0);
}

// NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX bounds it
static uint64_t scoped_hash(const struct op_function *function, int nesting)
{
	struct op_scope *parent = nesting < NESTING_MAX ? parent_of(function) : NULL;
	const char *name = function->name ?: "";
	const uint64_t own = op_hash_bytes(name, strlen(name));
	struct op_function outer;

	if (!parent)
		return own;
	/* An unnamed type's name depends on the member, so its hash must not. */
	const struct op_function member = { .unit = function->unit };

	if (!parent->hash && describe_scope(&member, parent, &outer))
		parent->hash = scoped_hash(&outer, nesting + 1);
	return op_hash_mix(parent->hash, own);
}

uint64_t op_function_scoped_hash(const struct op_function *function)
{
	return scoped_hash(function, 0);
}
