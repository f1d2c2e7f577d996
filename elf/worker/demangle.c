#include "elf/worker/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#undef ARRAY_SIZE /* libiberty has its own */

#include "elf/index_format.h"
#include "elf/worker/jobs.h"
#include "elf/worker/symtab.h"

/*
 * A short mangled name can expand to gigabytes. The demanglers allocate nothing, so it is safe to
 * jump out of them at the limit.
 */
struct output {
	struct op_text *text;
	size_t end;
	jmp_buf too_long;
};

static void take_piece(const char *piece, size_t size, void *argument)
{
	struct output *output = argument;

	if (output->text->size + size > output->end || output->text->failed)
		longjmp(output->too_long, 1);
	op_text_bytes(output->text, piece, size);
}

/* g++ has dots in the names that it gives unnamed types, such as ._anon_3, or earlier ._3. */
static size_t stem_length(const char *name)
{
	const char *dot = strchrnul(name, '.');

	while (*dot && dot[1] == '_' &&
	       (isdigit((unsigned char)dot[2]) || op_starts_with(dot, "._anon_")))
		dot = strchrnul(dot + 1, '.');
	const char *end = memchr(name, '@', (size_t)(dot - name)) ?: dot;

	return (size_t)(end - name);
}

/*
 * The body's one parameter is of the type NAME.Frame, where NAME is the coroutine's symbol. Newer
 * versions of g++ put that type in the coroutine's scope, not in the coroutine.
 */
const char *op_coroutine_as_clone(const char *name)
{
	const char *dot = op_starts_with(name, "_Z") ? strchr(name, '.') : NULL;
	const char *frame = dot ? strstr(dot, OP_COROUTINE_SUFFIX) : NULL;

	for (const char *at = name; frame && at < frame; at++) {
		if (!strchr("EP_", at[0]) || !isdigit((unsigned char)at[1]))
			continue;
		char *start;
		const long length = strtol(at + 1, &start, 10);

		if (start < frame && length == frame + strlen(OP_COROUTINE_SUFFIX) - start)
			return start;
	}
	return name;
}

/* Returns the end of a name that ends in the hash of Rust's older mangling, or NULL. */
static const char *rust_hash_end(const char *name)
{
	for (const char *at = name; (at = strchr(at, '7')); at++)
		if (at[-1] == '1' && at[1] == 'h' && strspn(at + 2, "0123456789abcdef") == 16 &&
		    at[18] == 'E' && strchr(".@", at[19]))
			return at + 19;
	return NULL;
}

enum op_mangling op_mangling_of(const char *name)
{
	if (name[0] != '_')
		return OP_MANGLING_NONE;
	if (name[1] == 'Z')
		return name[2] == 'N' && rust_hash_end(name) ? OP_MANGLING_RUST_LEGACY
		                                             : OP_MANGLING_ITANIUM;
	if (name[1] == 'R' && name[2] && strchr("NIMXYC", name[2]) && strpbrk(name, "123456789"))
		return OP_MANGLING_RUST_V0;
	return name[1] == 'D' && isdigit((unsigned char)name[2]) ? OP_MANGLING_D : OP_MANGLING_NONE;
}

size_t op_mangled_length_as(const char *name, enum op_mangling mangling)
{
	if (mangling == OP_MANGLING_NONE)
		return op_symbol_name_length(name);
	return mangling == OP_MANGLING_RUST_LEGACY ? (size_t)(rust_hash_end(name) - name)
	                                           : stem_length(name);
}

/* D's demangler has no callback, and so no limit but the worker's. */
static bool try_d(const char *name, struct output *output)
{
	AUTO_FREE char *plain = dlang_demangle(name, DMGL_NO_OPTS);

	if (!plain || strlen(plain) > output->end - output->text->size)
		return false;
	op_text_add(output->text, plain);
	return true;
}

static bool try_demanglers(const char *name, int options, struct output *output)
{
	const size_t start = output->text->size;

	if (op_mangling_of(name) == OP_MANGLING_D)
		return try_d(name, output);
	if (setjmp(output->too_long))
		return false;
	/* Rust's older names are valid C++ ones, which would keep their hash and escapes. */
	if (op_mangling_of(name) != OP_MANGLING_ITANIUM &&
	    rust_demangle_callback(name, DMGL_NO_OPTS, take_piece, output))
		return true;
	output->text->size = start;
	/* libiberty's limit would refuse every name over 1024 bytes; ours bounds the stack. */
	return cplus_demangle_v3_callback(name, options | DMGL_NO_RECURSE_LIMIT, take_piece,
	                                  output);
}

/* Adds no more than `room` bytes, or else the name as it is. */
static void demangle(const char *name, bool with_parameters, size_t room, struct op_text *text)
{
	AUTO_FREE char *stem = strndup(name, op_mangled_length(name));
	const size_t start = text->size;
	struct output output = { text, start + room };

	text->failed |= !stem;
	if (stem && op_mangling_of(name) != OP_MANGLING_NONE && strlen(stem) <= OP_INDEX_NAME_MAX &&
	    try_demanglers(stem, with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0, &output) &&
	    text->size > start)
		return;
	text->size = start;
	op_text_bytes(text, name, op_symbol_name_length(name));
}

void op_demangle_symbol(const char *name, bool with_parameters, struct op_text *text)
{
	demangle(name, with_parameters, OP_INDEX_NAME_MAX, text);
}

void op_demangle(const char *name, struct op_text *text)
{
	const char *end = name + strlen(name);
	const size_t limit = text->size + OP_INDEX_NAME_MAX;

	for (const char *next; name < end && !text->failed; name = next) {
		AUTO_FREE char *symbol = strndup(name, strcspn(name, "@( "));
		const char *separator = strstr(name, OP_ALIAS_SEPARATOR);

		next = separator ? separator + strlen(OP_ALIAS_SEPARATOR) : end;
		text->failed |= !symbol;
		if (symbol && op_mangling_of(symbol) != OP_MANGLING_NONE) {
			const bool marked =
				op_starts_with(name + strlen(symbol), OP_PARAMETERS_MARK);

			name += strlen(symbol) + (marked ? strlen(OP_PARAMETERS_MARK) : 0);
			/* What follows must still fit, if only mangled. */
			const size_t taken = text->size + (size_t)(end - name);

			demangle(symbol, marked, limit - MIN(limit, taken), text);
		}
		op_text_bytes(text, name, (size_t)(next - name));
	}
}

void op_worker_demangle(struct op_cursor args, struct op_text *answer)
{
	while (args.left) {
		op_demangle(op_cursor_string(&args), answer);
		op_text_char(answer, '\0');
	}
}
