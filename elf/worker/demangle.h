/* Mangled names. Those of Ada, Fortran and Swift are left as they are, and so stay distinct. */
#pragma once

#include "base/text.h"

enum op_mangling {
	OP_MANGLING_NONE,
	OP_MANGLING_ITANIUM, /* C++ */
	OP_MANGLING_RUST_LEGACY,
	OP_MANGLING_RUST_V0,
	OP_MANGLING_D,
};

/* All of these take a symbol's name, which may have a suffix such as .cold, and a version. */
enum op_mangling op_mangling_of(const char *name);
/* Returns the length without the version, and for a mangled name without the suffix. */
size_t op_mangled_length_as(const char *name, enum op_mangling mangling);

static inline size_t op_mangled_length(const char *name)
{
	return op_mangled_length_as(name, op_mangling_of(name));
}

#define OP_COROUTINE_SUFFIX ".Frame"

/*
 * g++ names the body of a coroutine after its frame's type. Returns the end of such a name, which
 * reads as a clone of the coroutine with the suffix above; or any other name as it is.
 */
const char *op_coroutine_as_clone(const char *name);

/* Appends it without hash or suffix, or as it is if it cannot be demangled. */
void op_demangle_symbol(const char *name, bool with_parameters, struct op_text *text);

/* What can be told of a name at a fraction of the cost of demangling it. */
struct op_name_hashes {
	uint64_t key;       /* equal for names that are equal when demangled without parameters */
	uint64_t signature; /* equal for the variants of a constructor; else for one name only */
	bool is_exact;      /* the two differ just if the demangled names do, without and with */
	bool is_structor;   /* a constructor or a destructor */
};

struct op_name_hashes op_name_hashes_of(const char *name);

/* Appends a name from an index (elf/index_format.h), with each symbol in it demangled. */
void op_demangle(const char *name, struct op_text *text);
