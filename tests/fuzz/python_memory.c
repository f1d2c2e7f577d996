/*
 * A Python process's memory, through the walker to named frames. The first byte picks the version,
 * or has the rest taken as what a walker wrote, or as the symbols of an interpreter's file.
 */
#include "tests/unit/runtimes/python_memory.h"

#include "tests/fuzz/fuzz.h"

enum {
	LAYOUTS = 11,
	AS_CAPTURED = LAYOUTS,
	AS_SYMBOLS,
	KINDS,
};

static struct process process;

static void pick_layout(uint32_t kind)
{
	memset(&process.cache, 0, sizeof(process.cache));
	describe(&process.target, op_python_layout(kind < 8 ? 8 + kind : 5 + kind, kind >= 8));
}

static void seed(uint32_t kind, const void *bytes, size_t size)
{
	AUTO_TEXT struct op_text input = { 0 };

	op_text_char(&input, (char)kind);
	op_text_bytes(&input, bytes, size);
	fuzz_seed(input.data, input.size);
}

void fuzz_make_seeds(void)
{
	static struct builder builder;
	static const uint32_t wide[] = { 0x20bb7, 0xdc80 };

	for (uint32_t kind = 0; kind < LAYOUTS; kind++) {
		pick_layout(kind);
		build_start(&builder, &process.target);
		builder.stack_pointer = MEMORY_BASE + 4 * KIB;

		const uint64_t file = new_ascii(&builder, "/a/__init__.py");

		call(&builder, new_code(&builder, new_ascii(&builder, "<lambda>"), file, 1), 1,
		     true);
		if (kind % 2)
			enter_interpreter(&builder, THREAD_POINTER);
		enter_generator(&builder, new_code(&builder, file, file, 5), false);
		call(&builder, new_code(&builder, new_string(&builder, wide, 2, 4, false), file, 9),
		     0, true);
		seed(kind, builder.bytes, 4 * KIB);

		const struct op_section captured = walk_made_up(&process, builder.bytes, 4 * KIB);

		seed(AS_CAPTURED, captured.data, captured.size);
	}
}

static void recognise(const uint8_t *data, size_t size)
{
	static struct op_found_symbols found;
	struct op_build build = { python() };

	memset(&found, 0, sizeof(found));
	memcpy(&found, data, MIN(size, sizeof(found)));
	python()->recognise(found.symbols, &build);
	FUZZ_CHECK(strlen(build.version) < sizeof(build.version));
}

static void resolve(struct op_section captured)
{
	static struct op_methods methods;
	static struct op_interpreted_stack stack;
	static struct op_name names[OP_MAX_DEPTH + 1];
	CLEANUP(op_functions_free) struct op_functions functions = { 0 };
	AUTO_ARENA struct op_arena strings = { 0 };

	FUZZ_CHECK(methods.symbolizer || op_symbolizer_new(&methods.symbolizer, NULL) == 0);
	op_functions_resolve(&functions, &methods, python(), captured, NULL, &stack);
	FUZZ_CHECK(stack.count ==
	           (stack.entry_count ? stack.entries[stack.entry_count - 1].end : 0));
	FUZZ_CHECK(op_symbolize(methods.symbolizer, stack.frames, stack.count, OP_NAMES_AND_LINES,
	                        names, &strings) == 0);
	for (uint32_t i = 0; i < stack.count; i++)
		FUZZ_CHECK(strlen(names[i].real.function) > 0);
	op_methods_free(&methods);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	const uint32_t kind = *data++ % KINDS;

	size--;
	if (kind == AS_SYMBOLS) {
		recognise(data, size);
	} else if (kind == AS_CAPTURED) {
		resolve((struct op_section){ data, size });
	} else {
		pick_layout(kind);

		const struct op_section captured = walk_made_up(&process, data, size);

		FUZZ_CHECK(captured.size <= OP_CAPTURED_MAX_BYTES && captured.size % 8 == 0);
		resolve(captured);
	}
	return 0;
}
