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

static bool try_demanglers(const char *name, struct output *output)
{
	const size_t start = output->text->size;

	if (setjmp(output->too_long))
		return false;
	/* Rust's older names are valid C++ ones, which would keep their hash and escapes. */
	if (rust_demangle_callback(name, DMGL_NO_OPTS, take_piece, output))
		return true;
	output->text->size = start;
	/* libiberty's limit would refuse every name over 1024 bytes; ours bounds the stack. */
	return cplus_demangle_v3_callback(name, DMGL_NO_RECURSE_LIMIT, take_piece, output);
}

void op_demangle(const char *name, struct op_text *text)
{
	AUTO_FREE char *stem = strndup(name, op_symbol_name_length(name));
	const size_t start = text->size;

	if (!stem) {
		text->failed = true;
		return;
	}
	const char *suffix = name + strlen(stem);
	struct output output = { text,
		                 start + OP_INDEX_NAME_MAX - strnlen(suffix, OP_INDEX_NAME_MAX) };

	if (strlen(stem) <= OP_INDEX_NAME_MAX && try_demanglers(stem, &output) &&
	    text->size > start) {
		op_text_add(text, suffix);
	} else {
		text->size = start;
		op_text_add(text, name);
	}
}

void op_worker_demangle(struct op_cursor args, struct op_text *answer)
{
	while (args.left) {
		op_demangle(op_cursor_string(&args), answer);
		op_text_char(answer, '\0');
	}
}
