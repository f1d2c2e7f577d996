/* What a function is called in DWARF, and where it is declared. */
#pragma once

#include "elf/worker/dwarf/unit.h"

struct op_function {
	const char *name;    /* without its scope; these three may be NULL */
	const char *linkage; /* its symbol's name, where that differs */
	const char *file;
	uint32_t line;
	uint32_t column; /* only of a lambda, since several may share a line */
	bool is_external;
	bool is_artificial; /* the compiler made it up, so it may have no place */
	/* The declaration, whose parents are its scope. */
	struct op_unit *unit;
	uint64_t offset;
};

/* Follows an entry to its declaration. Returns false if that has no name, or cannot be reached. */
bool op_function_of(const struct op_die *entry, struct op_function *function);
/* The same without its place, which takes the unit's table of files. */
bool op_function_names_of(const struct op_die *entry, struct op_function *function);

/*
 * Whether its symbol would be mangled, and is not given. gcc leaves out those of C++ functions that
 * are local to a unit, and DWARF that is only for line tables has none.
 */
static inline bool op_function_lacks_linkage(const struct op_function *function)
{
	return !function->linkage && !function->is_external && !function->unit->has_whole_names;
}

/* Appends the name after those of its namespaces, classes and enclosing functions. */
void op_function_scoped_name(const struct op_function *function, struct op_text *text);
/* Returns a hash of the same, which is cheaper. */
uint64_t op_function_scoped_hash(const struct op_function *function);

/* The entries of a unit that can be a function or lie around one, in the order of their offsets. */
struct op_scopes {
	struct op_scope {
		uint64_t offset;
		uint64_t hash;   /* 0 until it is needed */
		uint32_t parent; /* one more than its index; 0 for the unit */
		bool defines_function;
	} * items;
	size_t count;
	size_t capacity;
};

/* Lists an open unit's scopes on the first call. Returns NULL when out of memory. */
const struct op_scopes *op_unit_scopes(struct op_unit *unit);
