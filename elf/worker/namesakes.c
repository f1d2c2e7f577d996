#include "elf/worker/namesakes.h"

#include "base/sort.h"
#include "base/table.h"
#include "elf/index_format.h"
#include "elf/worker/demangle.h"
#include "elf/worker/symtab.h"

enum {
	ALIASES_SHOWN = 8,
	ALIASES_MAX = 4096, /* that are looked at */
	SOURCE_MAX = 255,
};

struct member {
	uint64_t key; /* a hash of the name as it would be shown, once that is exact */
	struct op_candidate *candidate;
};

typedef bool group_fn(struct member *group, size_t count);

/* Most symbols that meet are one symbol in two tables, or variants of one constructor. */
static bool differ(const struct op_candidate *a, const struct op_candidate *b)
{
	return a->offset != b->offset || a->signature != b->signature;
}

/* Calls `visit` for each run of members that have one key, and differ. */
static bool for_each_group(struct member *members, size_t count, group_fn *visit)
{
	if (!op_sort_by_key(members, count, sizeof(*members)))
		return false;
	for (size_t first = 0, end = 0; first < count; first = end) {
		bool several = false;

		for (end++; end < count && members[end].key == members[first].key; end++)
			several =
				several || differ(members[end].candidate, members[first].candidate);
		if (several && !visit(&members[first], end - first))
			return false;
	}
	return true;
}

static bool is_superseded(const struct op_candidate *candidate)
{
	const char *version = candidate->name + op_symbol_name_length(candidate->name);

	return candidate->superseded || (version[0] && version[1] != '@');
}

static bool is_rust(enum op_mangling mangling)
{
	return mangling == OP_MANGLING_RUST_LEGACY || mangling == OP_MANGLING_RUST_V0;
}

/*
 * Returns where a mangled name's suffix says that it is a piece or a clone of a function, or NULL.
 * The suffixes before that tell static functions apart.
 */
static const char *clone_suffix(const char *name)
{
	static const char *const clones[] = {
		".cold",        ".part",   ".isra",    ".constprop", ".localalias",
		".specialized", ".resume", ".destroy", ".cleanup",   OP_COROUTINE_SUFFIX
	};

	for (const char *dot = name + op_mangled_length(name); (dot = strchr(dot, '.')); dot++)
		for (size_t i = 0; i < ARRAY_SIZE(clones); i++)
			if (op_starts_with(dot, clones[i]))
				return dot;
	return NULL;
}

/* Returns a hash that a function shares with its clones in an object file. */
static uint64_t family_of(const struct op_candidate *candidate, uint32_t source_number)
{
	const char *name = candidate->name;
	const char *suffix = name + op_mangled_length(name);
	const char *end = clone_suffix(name) ?: suffix + strcspn(suffix, "@");

	return op_hash_mix(candidate->signature + source_number,
	                   op_hash_bytes(suffix, (size_t)(end - suffix)));
}

/* Returns a hash that is equal for the symbols of one function. It is not for a clone. */
static uint64_t identity_of(const struct op_candidate *candidate)
{
	const char *name = candidate->name;

	if (candidate->stub || is_rust(op_mangling_of(name)))
		return op_hash_bytes(name, op_mangled_length(name));
	if (candidate->is_structor)
		return family_of(candidate, candidate->source_number) + is_superseded(candidate);
	return candidate->offset;
}

/* Sets each member's key to the identity of its function. */
static bool identify(struct member *group, size_t count)
{
	CLEANUP(op_map_free) struct op_map wholes = { 0 };

	for (struct member *at = group; at < group + count; at++) {
		at->key = identity_of(at->candidate);
		if (!clone_suffix(at->candidate->name) &&
		    !op_map_put(&wholes, family_of(at->candidate, at->candidate->source_number),
		                at))
			return false;
	}
	for (struct member *at = group; at < group + count; at++) {
		const struct op_candidate *clone = at->candidate;

		if (!clone_suffix(clone->name) || is_rust(op_mangling_of(clone->name)))
			continue;
		const uint64_t family = family_of(clone, clone->source_number);
		const struct member *whole =
			op_map_get(&wholes, family) ?: op_map_get(&wholes, family_of(clone, 0));

		at->key = whole ? whole->key : family;
	}
	return true;
}

/* Rust's object files are not named after source files. */
static const char *source_of(const struct op_candidate *candidate)
{
	return candidate->source && !is_rust(op_mangling_of(candidate->name))
	               ? basename(candidate->source)
	               : "";
}

static uint64_t hash_source(const struct op_candidate *candidate)
{
	const char *source = source_of(candidate);

	return op_hash_bytes(source, strnlen(source, SOURCE_MAX));
}

/* Whether `a` stands for a function better than `b`, another of its symbols. */
static bool is_head(const struct op_candidate *a, const struct op_candidate *b)
{
	if (is_superseded(a) != is_superseded(b))
		return is_superseded(b);
	if (!clone_suffix(a->name) != !clone_suffix(b->name))
		return !clone_suffix(a->name);
	return a->offset != b->offset ? a->offset < b->offset : !a->source && b->source;
}

/* For symbols that parameters do not tell apart. A function's old versions give way to it. */
static bool split_by_place(struct member *group, size_t count)
{
	CLEANUP(op_map_free) struct op_map heads = { 0 }; /* by identity */
	CLEANUP(op_map_free)
	struct op_map sources = { 0 }; /* a head; `group` if there are several */
	struct op_candidate *head;
	size_t current = 0;
	bool ok = identify(group, count);

	for (struct member *at = group; ok && at < group + count; at++)
		if (!(head = op_map_get(&heads, at->key)) || is_head(at->candidate, head))
			ok = op_map_put(&heads, at->key, at->candidate);
	for (size_t at = 0; ok && (head = op_map_next(&heads, &at));) {
		if (is_superseded(head))
			continue;
		current++;
		ok = op_map_put(&sources, hash_source(head),
		                op_map_get(&sources, hash_source(head)) ? (void *)group : head);
	}
	for (struct member *at = group; ok && heads.count > 1 && at < group + count; at++) {
		struct op_candidate *candidate = at->candidate;

		head = op_map_get(&heads, at->key);
		candidate->with_offset = op_map_get(&sources, hash_source(head)) != head;
		candidate->with_source = !candidate->with_offset && current > 1 && *source_of(head);
		candidate->shown_offset = (uint32_t)head->offset;
		candidate->source = head->source;
	}
	return ok;
}

static bool hash_demangled(struct member *member, bool with_parameters)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_demangle_symbol(member->candidate->name, with_parameters, &text);
	member->key = op_hash_bytes(op_text_string(&text), text.size);
	return !text.failed;
}

/* For symbols that have one name. */
static bool split_by_parameters(struct member *group, size_t count)
{
	bool overloaded = false;

	for (struct member *at = group; at < group + count; at++) {
		at->key = at->candidate->signature;
		if (!at->candidate->is_exact && !hash_demangled(at, true))
			return false;
		overloaded |= at->key != group->key;
	}
	for (struct member *at = group; overloaded && at < group + count; at++)
		at->candidate->with_parameters =
			op_mangling_of(at->candidate->name) == OP_MANGLING_ITANIUM;
	return for_each_group(group, count, split_by_place);
}

/* For symbols that may have one name. Few get this far, so few are demangled. */
static bool split_by_name(struct member *group, size_t count)
{
	if (group->candidate->is_exact)
		return split_by_parameters(group, count);
	for (struct member *at = group; at < group + count; at++)
		if (!hash_demangled(at, false))
			return false;
	return for_each_group(group, count, split_by_parameters);
}

bool op_tell_apart(struct op_candidate *candidates, size_t count)
{
	AUTO_FREE struct member *members = reallocarray(NULL, count + 1, sizeof(*members));
	size_t named = 0;

	if (!members)
		return false;
	for (struct op_candidate *at = candidates; at && at < candidates + count; at++) {
		op_candidates_prefetch(at, candidates + count);
		if (!at->name)
			continue;
		const struct op_name_hashes hashes = op_name_hashes_of(at->name);

		at->signature = hashes.signature;
		at->is_exact = hashes.is_exact;
		at->is_structor = hashes.is_structor;
		members[named++] = (struct member){ hashes.key + (at->stub ? 2U : 0), at };
	}
	return for_each_group(members, named, split_by_name);
}

static size_t underscores(const struct op_candidate *candidate)
{
	size_t count = 0;

	while (candidate->name[count] == '_')
		count++;
	return count == 1 && op_mangling_of(candidate->name) != OP_MANGLING_NONE ? 0 : count;
}

/* Ranks aliases, lowest first: the name that a programmer wrote is public, current and plain. */
static uint32_t demerits(const struct op_candidate *candidate)
{
	return (uint32_t)candidate->label << 8 | (uint32_t)candidate->untyped << 7 |
	       (uint32_t)(candidate->binding == STB_LOCAL) << 6 |
	       (uint32_t)op_starts_with(candidate->name, "__GI_") << 5 |
	       (uint32_t)MIN(underscores(candidate), 3) << 2 |
	       (uint32_t)is_superseded(candidate) << 1;
}

bool op_is_better_name(const struct op_candidate *a, const struct op_candidate *b)
{
	if (!a->name || !b->name)
		return a->name;
	const uint32_t a_demerits = demerits(a);
	const uint32_t b_demerits = demerits(b);

	if (a_demerits != b_demerits)
		return a_demerits < b_demerits;
	const size_t a_length = op_symbol_name_length(a->name);
	const size_t b_length = op_symbol_name_length(b->name);

	return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

/* Whether an alias only spells a name another way: a variant, open64 or __libc_open for open. */
static bool is_respelling(const struct op_candidate *alias, const struct op_candidate *shown)
{
	const char *name = shown->name + underscores(shown);
	const size_t length = op_symbol_name_length(name);

	if (op_mangling_of(alias->name) != OP_MANGLING_NONE ||
	    op_mangling_of(shown->name) != OP_MANGLING_NONE)
		return alias->signature == shown->signature;
	const char *within = memmem(alias->name, op_symbol_name_length(alias->name), name, length);

	if (!within || (within != alias->name && !underscores(alias)))
		return false;
	const char *rest = within + length + (op_starts_with(within + length, "64") ? 2 : 0);

	return underscores(alias) || !*rest || *rest == '@' || op_starts_with(rest, ".localalias");
}

/*
 * Whether it can be another function than `best`, that a compiler or a linker has folded into it.
 */
static bool may_be_folded(const struct op_candidate *alias, const struct op_candidate *best)
{
	if (!alias->name || alias->stub || best->stub || alias->label || alias->untyped ||
	    alias->ifunc || best->ifunc || is_superseded(alias) ||
	    op_starts_with(alias->name, "__GI_"))
		return false;
	if (underscores(alias) && underscores(best) && alias->binding == STB_LOCAL &&
	    best->binding != STB_LOCAL)
		return false;
	/* Two underscores start the names that a C library keeps to itself. */
	return underscores(alias) < 2 || underscores(best) >= 2 || strstr(alias->name, "_MOD_");
}

static void add_name(struct op_text *strings, const struct op_candidate *candidate)
{
	const size_t room =
		OP_INDEX_NAME_MAX - strlen("@plt") -
		(candidate->with_parameters || candidate->with_source || candidate->with_offset
	                 ? 2 * SOURCE_MAX
	                 : 0);

	op_text_bytes(strings, candidate->name, MIN(op_symbol_name_length(candidate->name), room));
	if (candidate->with_parameters)
		op_text_add(strings, OP_PARAMETERS_MARK);
	if (candidate->stub)
		op_text_add(strings, "@plt");
	if (candidate->with_source)
		op_text_printf(strings, " (%.*s)", SOURCE_MAX, source_of(candidate));
	if (candidate->with_offset)
		op_text_printf(strings, " (+0x%x)", candidate->shown_offset);
}

static int better_first(const void *left, const void *right)
{
	const struct op_candidate *a = *(const struct op_candidate *const *)left;
	const struct op_candidate *b = *(const struct op_candidate *const *)right;

	return op_is_better_name(b, a) - op_is_better_name(a, b);
}

void op_add_names(struct op_text *strings, const struct op_candidate *best,
                  const struct op_candidate *aliases, size_t count)
{
	const size_t limit = strings->size + OP_INDEX_NAME_MAX - sizeof(" | and 4096+ more");
	const struct op_candidate *others[ALIASES_MAX];
	const struct op_candidate *shown[ALIASES_SHOWN] = { best };
	size_t other_count = 0;
	size_t shown_count = 1;
	size_t hidden = 0;

	add_name(strings, best);
	for (size_t i = 0; i < count && other_count < ALIASES_MAX; i++)
		if (&aliases[i] != best && may_be_folded(&aliases[i], best))
			others[other_count++] = &aliases[i];
	if (other_count > 1)
		qsort(others, other_count, sizeof(const struct op_candidate *), better_first);
	for (size_t i = 0; i < other_count; i++) {
		const size_t size = strings->size;
		bool is_new = !i || strcmp(others[i]->name, others[i - 1]->name) != 0;

		for (size_t k = 0; is_new && k < shown_count; k++)
			is_new = !is_respelling(others[i], shown[k]);
		if (!is_new)
			continue;
		op_text_add(strings, OP_ALIAS_SEPARATOR);
		add_name(strings, others[i]);
		if (shown_count < ALIASES_SHOWN && strings->size <= limit) {
			shown[shown_count++] = others[i];
		} else {
			strings->size = size;
			hidden++;
		}
	}
	if (hidden && strings->size <= limit)
		op_text_printf(strings, OP_ALIAS_SEPARATOR "and %zu%s more", hidden,
		               other_count == ALIASES_MAX ? "+" : "");
}
