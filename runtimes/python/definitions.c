#include "runtimes/python/definitions.h"

#include "base/table.h"
#include "base/text.h"

enum {
	DEPTH_MAX = 100, /* Python's own limit */
	NAME_BYTES_MAX = 1000,
};

struct scopes {
	struct op_text prefix; /* of the qualified names within the innermost */
	size_t depth;
	struct {
		size_t indent;
		size_t outer_size; /* of `prefix` outside it */
	} open[DEPTH_MAX];
};

/* Takes the text if it comes next. */
static bool skip(struct op_cursor *cursor, const char *text)
{
	const size_t size = strlen(text);

	return cursor->left >= size && !memcmp(cursor->at, text, size) &&
	       op_cursor_take(cursor, size);
}

static size_t skip_blanks(struct op_cursor *cursor)
{
	size_t count = 0;

	while (skip(cursor, " ") || skip(cursor, "\t") || skip(cursor, "\f"))
		count++;
	return count;
}

static bool is_name_byte(uint8_t byte)
{
	return byte == '_' || byte >= 0x80 || (byte >= '0' && byte <= '9') ||
	       ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

/* Takes a name, which may be empty, and the blanks after it. */
static struct op_cursor take_name(struct op_cursor *cursor)
{
	size_t size = 0;

	while (size < cursor->left && is_name_byte(cursor->at[size]))
		size++;
	const struct op_cursor name = op_cursor_split(cursor, size);

	skip_blanks(cursor);
	return name;
}

static bool is(struct op_cursor name, const char *word)
{
	return skip(&name, word) && !name.left;
}

/* Follows a backslash. */
static void skip_escaped(struct op_cursor *cursor)
{
	if (!skip(cursor, "\r\n") && cursor->left)
		op_cursor_u8(cursor);
}

/* Follows the first quote. */
static void skip_string(struct op_cursor *cursor, char quote)
{
	const char two[] = { quote, quote, '\0' };
	const bool triple = skip(cursor, two);

	while (cursor->left && (triple || *cursor->at != '\n')) {
		const char byte = (char)op_cursor_u8(cursor);

		if (byte == '\\')
			skip_escaped(cursor);
		else if (byte == quote && (!triple || skip(cursor, two)))
			return;
	}
}

/* Goes past the end of the logical line. */
static void skip_statement(struct op_cursor *cursor)
{
	for (size_t brackets = 0; cursor->left;) {
		const char byte = (char)op_cursor_u8(cursor);

		if (byte == '\n' && !brackets)
			return;
		if (byte == '(' || byte == '[' || byte == '{')
			brackets++;
		else if (byte == ')' || byte == ']' || byte == '}')
			brackets -= brackets > 0;
		else if (byte == '"' || byte == '\'')
			skip_string(cursor, byte);
		else if (byte == '\\')
			skip_escaped(cursor);
		while (byte == '#' && cursor->left && *cursor->at != '\n')
			op_cursor_u8(cursor);
	}
}

/* Follows an @. What typing.overload decorates never runs. */
static bool is_overload(struct op_cursor *cursor)
{
	struct op_cursor name = take_name(cursor);

	while (skip(cursor, "."))
		name = take_name(cursor);
	return is(name, "overload");
}

/* Returns the hash of the qualified name. */
static uint64_t enter(struct scopes *scopes, size_t indent, struct op_cursor name, bool is_class)
{
	struct op_text *prefix = &scopes->prefix;

	scopes->open[scopes->depth].indent = indent;
	scopes->open[scopes->depth++].outer_size = prefix->size;
	op_text_printf(prefix, "%.*s", (int)name.left, (const char *)name.at);

	const uint64_t hash = prefix->failed ? 0 : op_hash_bytes(prefix->data, prefix->size);

	op_text_add(prefix, is_class ? "." : ".<locals>.");
	return hash;
}

bool op_python_list_definitions(uint32_t minor, struct op_cursor text, struct op_name_hashes *names)
{
	struct scopes scopes = { 0 };
	bool never_runs = false;
	bool good = true;

	skip(&text, "\xef\xbb\xbf");
	for (; text.left && good; skip_statement(&text)) {
		const size_t indent = skip_blanks(&text);

		if (!text.left || strchr("#\r\n", *text.at))
			continue;
		while (scopes.depth && scopes.open[scopes.depth - 1].indent >= indent)
			scopes.prefix.size = scopes.open[--scopes.depth].outer_size;
		if (skip(&text, "@")) {
			never_runs |= is_overload(&text);
			continue;
		}
		struct op_cursor keyword = take_name(&text);

		if (is(keyword, "async"))
			keyword = take_name(&text);
		const struct op_cursor name = take_name(&text);

		if ((is(keyword, "def") || is(keyword, "class")) && name.left &&
		    scopes.depth < DEPTH_MAX && scopes.prefix.size + name.left < NAME_BYTES_MAX) {
			const uint64_t qualified =
				enter(&scopes, indent, name, is(keyword, "class"));

			good = !scopes.prefix.failed &&
			       (never_runs ||
			        OP_VECTOR_PUSH(&names->hashes,
			                       minor >= 11 ? qualified
			                                   : op_hash_bytes(name.at, name.left)));
		}
		never_runs = false;
	}
	op_text_free(&scopes.prefix);
	return good;
}
