/*
 * Skims a C++ name up to its parameters. Overloads have the same bytes until there, but for
 * qualifiers. Where the grammar gets hard the skim stops early, and the key is only coarser.
 */
#include <ctype.h>

#include "base/table.h"
#include "elf/worker/demangle.h"

enum {
	NESTING_MAX = 64,
	RUST_HASH_SIZE = sizeof("17h0123456789abcdefE") - 1,
};

struct skim {
	const char *at;
	const char *end;
	const char *hashed; /* all before it is in one of the hashes, or left out */
	struct op_name_hashes hashes;
	char open[NESTING_MAX]; /* the letters that await an E */
	uint32_t depth;
};

static char peek(const struct skim *skim, size_t ahead)
{
	return (size_t)(skim->end - skim->at) > ahead ? skim->at[ahead] : '\0';
}

static inline bool is_one_of(char letter, const char *letters)
{
	while (*letters && *letters != letter)
		letters++;
	return *letters;
}

static bool advance(struct skim *skim, size_t size)
{
	if (size > (size_t)(skim->end - skim->at))
		return false;
	skim->at += size;
	return true;
}

/* Steps over `size` bytes, which do not go into the key. */
static inline void leave_out(struct skim *skim, size_t size)
{
	if (skim->at > skim->hashed)
		skim->hashes.key =
			op_hash_mix(skim->hashes.key,
		                    op_hash_bytes(skim->hashed, (size_t)(skim->at - skim->hashed)));
	advance(skim, size);
	skim->hashed = skim->at;
}

static bool skip_past(struct skim *skim, char last)
{
	const char *found = memchr(skim->at, last, (size_t)(skim->end - skim->at));

	return found && advance(skim, (size_t)(found - skim->at) + 1);
}

static bool skip_identifier(struct skim *skim)
{
	size_t size = 0;

	for (; isdigit((unsigned char)peek(skim, 0)) && size <= UINT16_MAX; skim->at++)
		size = 10 * size + (size_t)(*skim->at - '0');
	return advance(skim, size);
}

static bool enter(struct skim *skim, size_t size)
{
	if (skim->depth == NESTING_MAX)
		return false;
	skim->open[skim->depth++] = *skim->at;
	return advance(skim, size);
}

/* Steps over one part of a name or a type. Returns false at one that it does not know. */
static bool skip_token(struct skim *skim)
{
	const char letter = peek(skim, 0);
	const char next = peek(skim, 1);
	const bool in_name =
		!skim->depth || skim->open[skim->depth - 1] == 'N' || skim->at[-1] == 'Z';

	if (isdigit((unsigned char)letter))
		return skip_identifier(skim);
	switch (letter) {
	case 'N':
	case 'I':
	case 'J':
	case 'F':
	case 'Z':
		return enter(skim, 1);
	case 'E':
		/* A lambda's parameters are followed by its number. */
		return skim->depth && advance(skim, 1) &&
		       (skim->open[--skim->depth] != 'U' || skip_past(skim, '_'));
	case 'U':
		return next == 'l' ? enter(skim, 2) : next == 't' && skip_past(skim, '_');
	case 'S':
		return islower((unsigned char)next) ? advance(skim, 2) : skip_past(skim, '_');
	case 'T':
		return !isalpha((unsigned char)next) && skip_past(skim, '_');
	case 'L':
		return in_name ? advance(skim, 1)
		               : islower((unsigned char)next) && skip_past(skim, 'E');
	case 'C':
	case 'D':
		return (isdigit((unsigned char)next) ||
		        (letter == 'D' && is_one_of(next, "pnisuo"))) &&
		       advance(skim, 2);
	default:
		if (in_name && islower((unsigned char)letter))
			return !(letter == 'c' && next == 'v') && advance(skim, 2);
		return (islower((unsigned char)letter) || is_one_of(letter, "BKMOPRV")) &&
		       advance(skim, 1);
	}
}

/* Steps over a token, and if it opens a list, over all of that. */
static bool skip_whole(struct skim *skim)
{
	const uint32_t depth = skim->depth;
	bool ok = skip_token(skim);

	while (ok && skim->depth > depth)
		ok = skip_token(skim);
	return ok;
}

/* These return whether the function is known, and no template: a template has a return type too. */
static bool skim_nested(struct skim *skim)
{
	bool is_template = false;

	enter(skim, 1);
	for (; is_one_of(peek(skim, 0), "rVKRO"); leave_out(skim, 1))
		skim->hashes.signature = skim->hashes.signature << 8 | (uint8_t)*skim->at;
	for (char letter; (letter = peek(skim, 0)) != 'E';) {
		is_template = letter == 'I' || (is_template && letter == 'B');
		/* Each part is hashed by itself, so that what is left out makes no difference. */
		leave_out(skim, 0);
		if (letter == 'L') {
			leave_out(skim, 1);
		} else if (is_one_of(letter, "CD") && isdigit((unsigned char)peek(skim, 1))) {
			skim->hashes.is_structor = true;
			advance(skim, 1);
			leave_out(skim, 1);
		} else if (!skip_whole(skim)) {
			return false;
		}
	}
	return skip_token(skim) && !is_template;
}

static bool skim_unnested(struct skim *skim)
{
	if (peek(skim, 0) == 'S' && peek(skim, 1) == 't')
		advance(skim, 2);
	leave_out(skim, peek(skim, 0) == 'L');
	const char *start = skim->at;

	if (!isalnum((unsigned char)peek(skim, 0)) || isupper((unsigned char)*start) ||
	    !skip_token(skim))
		return false;
	/* A C function of the same name has the same key. */
	if (!is_one_of(peek(skim, 0), "BI"))
		skim->hashed += strspn(start, "0123456789");
	while (peek(skim, 0) == 'B')
		if (!advance(skim, 1) || !skip_identifier(skim))
			return false;
	if (peek(skim, 0) != 'I')
		return true;
	skip_whole(skim);
	return false;
}

static bool skim_name(struct skim *skim)
{
	bool is_plain = true;

	/* A thunk's offsets are not shown, nor the number that tells local namesakes apart. */
	if (peek(skim, 0) == 'T' && is_one_of(peek(skim, 1), "hv")) {
		const bool is_virtual = peek(skim, 1) == 'v';

		if (!skip_past(skim, '_') || (is_virtual && !skip_past(skim, '_')))
			return false;
		skim->hashes.signature =
			op_hash_bytes(skim->hashed, (size_t)(skim->at - skim->hashed));
		skim->hashed = skim->at;
		is_plain = false;
	} else if (is_one_of(peek(skim, 0), "TG")) {
		/* A table or a guard, which has no parameters. */
		skim->at = skim->end;
		return true;
	}
	if (peek(skim, 0) == 'Z') {
		if (!skip_whole(skim))
			return false;
		is_plain = false;
	}
	return (peek(skim, 0) == 'N' ? skim_nested(skim) : skim_unnested(skim)) && is_plain;
}

struct op_name_hashes op_name_hashes_of(const char *name)
{
	const enum op_mangling mangling = op_mangling_of(name);
	const size_t length = op_mangled_length_as(name, mangling);
	struct skim skim = { name, name + length, name };

	if (mangling == OP_MANGLING_ITANIUM) {
		skim.at = skim.hashed = name + strlen("_Z");
		skim.hashes.is_exact = skim_name(&skim);
	} else if (mangling == OP_MANGLING_NONE || mangling == OP_MANGLING_RUST_LEGACY) {
		skim.at = skim.end - (mangling == OP_MANGLING_NONE ? 0 : RUST_HASH_SIZE);
		skim.hashes.is_exact = true;
	}
	leave_out(&skim, 0);
	skim.hashes.signature = op_hash_mix(skim.hashes.key, skim.hashes.signature);
	if (mangling != OP_MANGLING_RUST_LEGACY)
		skim.hashes.signature =
			op_hash_mix(skim.hashes.signature,
		                    op_hash_bytes(skim.at, (size_t)(skim.end - skim.at)));
	skim.hashes.key += !skim.hashes.is_exact;
	return skim.hashes;
}
