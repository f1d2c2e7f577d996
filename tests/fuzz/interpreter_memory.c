/*
 * The memory of a PHP, Perl or Ruby process, through its walker to named frames. The first byte
 * picks the build, or has the rest taken as the symbols of an interpreter's file. Memory repeats,
 * so that every pointer leads somewhere.
 */
#include "runtimes/functions.h"
#include "runtimes/perl/offsets.h"
#include "runtimes/php/offsets.h"
#include "runtimes/ruby/offsets.h"
#include "tests/fuzz/fuzz.h"

enum {
	BUILDS = 6,
	SEED_BYTES = 2048,
};

static struct process {
	struct op_walk walk;
	struct op_walk_target target;
	struct op_walk_state state;
	struct op_walk_cache cache;
	_Alignas(uint64_t) uint8_t out[OP_WALK_OUT_BYTES];
	const uint8_t *memory;
	size_t size;
} process;

static const struct op_language *pick_build(uint32_t kind)
{
	const struct {
		const char *program;
		const uint16_t *offsets;
		size_t count;
	} builds[BUILDS] = {
		{ "php", op_php_layout(20220829), OP_PHP_OFFSETS },
		{ "php", op_php_layout(20250925), OP_PHP_OFFSETS },
		{ "perl", op_perl_layout(32), OP_PERL_OFFSETS },
		{ "perl", op_perl_layout(44), OP_PERL_OFFSETS },
		{ "ruby", op_ruby_layout(3, 1), OP_RUBY_OFFSETS },
		{ "ruby", op_ruby_layout(4, 0), OP_RUBY_OFFSETS },
	};

	process.target = (struct op_walk_target){ 16, { 8 }, kind, 64 };
	memcpy(process.target.offsets, builds[kind].offsets, builds[kind].count * sizeof(uint16_t));
	if (kind == BUILDS - 1)
		process.target.offsets[OP_RUBY_TLS_FIBER] = OP_RUBY_STRIPPED;
	return op_language_of_path(builds[kind].program);
}

/* Each seed is a process with one frame, at these addresses. */
enum {
	THREAD_POINTER = 0x20,
	TLS_TABLE = 0x40,
	TLS_BLOCK = 0x80,
	ROOT = 0x100,
	THREAD = 0x240,
	FIBER = 0x280,
	FRAME = 0x300,
	FUNCTION = 0x400,
	BODY = 0x500,
	TEXT = 0x600,
	OTHER = 0x700,
};

#define PUT(address, value) memcpy(memory + (address), &(uint64_t){ value }, sizeof(uint64_t))

static void make_php(uint8_t *memory, const uint16_t *at)
{
	PUT(16 + at[OP_PHP_GLOBALS_FRAME], FRAME);
	PUT(FRAME + at[OP_PHP_FRAME_FUNCTION], FUNCTION);
	PUT(FRAME + at[OP_PHP_FRAME_CALL_INFO], OP_PHP_CALL_TOP);
	PUT(FUNCTION, OP_PHP_USER_FUNCTION);
	PUT(FUNCTION + at[OP_PHP_FUNCTION_NAME], TEXT);
	PUT(FUNCTION + at[OP_PHP_FUNCTION_FILE], TEXT);
	PUT(TEXT + at[OP_PHP_STRING_TYPE], OP_PHP_IS_STRING);
	PUT(TEXT + at[OP_PHP_STRING_SIZE], 3);
}

static void make_perl(uint8_t *memory, const uint16_t *at)
{
	PUT(16, ROOT);
	PUT(ROOT + at[OP_PERL_INTERPRETER_COP], OTHER);
	PUT(ROOT + at[OP_PERL_INTERPRETER_STACK], FIBER);
	PUT(FIBER + at[OP_PERL_STACK_CONTEXTS], FRAME);
	PUT(FRAME, OP_PERL_IN_SUB);
	PUT(FRAME + at[OP_PERL_CONTEXT_OUTER_CALL], UINT32_MAX);
	PUT(FRAME + at[OP_PERL_CONTEXT_SUB], FUNCTION);
	PUT(FUNCTION, BODY);
	PUT(FUNCTION + OP_PERL_VALUE_FLAGS, OP_PERL_IS_SUB);
	PUT(BODY + at[OP_PERL_SUB_FLAGS], OP_PERL_NAMED);
	PUT(BODY + at[OP_PERL_SUB_NAME], TEXT);
	PUT(BODY + at[OP_PERL_SUB_FILE], OTHER);
}

static void make_ruby(uint8_t *memory, const uint16_t *at)
{
	PUT(THREAD_POINTER + (OP_WALK_X86 ? 8 : 0), TLS_TABLE);
	PUT(TLS_TABLE, 2 * SEED_BYTES + TLS_BLOCK);
	PUT(TLS_BLOCK, FIBER);
	PUT(16, ROOT);
	PUT(ROOT + at[OP_RUBY_VM_MAIN_THREAD], THREAD);
	PUT(THREAD + at[OP_RUBY_THREAD_VM], ROOT);
	PUT(THREAD + at[OP_RUBY_THREAD_FIBER], FIBER);
	PUT(FIBER + at[OP_RUBY_FIBER_STACK], FRAME);
	PUT(FIBER + at[OP_RUBY_FIBER_STACK_WORDS], at[OP_RUBY_FRAME_BYTES] / 8U);
	PUT(FIBER + at[OP_RUBY_FIBER_FRAME], FRAME);
	PUT(FIBER + at[OP_RUBY_FIBER_THREAD], THREAD);
	PUT(FRAME + at[OP_RUBY_FRAME_SEQUENCE], FUNCTION);
	PUT(FRAME + at[OP_RUBY_FRAME_ENVIRONMENT], OTHER);
	PUT(OTHER, OP_RUBY_FINISH | 1);
	PUT(FUNCTION, OP_RUBY_IS_SEQUENCE);
	PUT(FUNCTION + at[OP_RUBY_SEQUENCE_CODE], BODY);
	PUT(BODY + at[OP_RUBY_CODE_LABEL], TEXT);
	PUT(BODY + at[OP_RUBY_CODE_PATH], TEXT);
	PUT(BODY + at[OP_RUBY_CODE_ROW_COUNT], 2);
	PUT(TEXT, OP_RUBY_IS_STRING);
}

static bool read_repeating(struct op_walk *walk, void *to, uint32_t size, uint64_t from)
{
	const size_t offset = from % process.size;

	(void)walk;
	if (!from || size > process.size - offset)
		return false;
	memcpy(to, process.memory + offset, size);
	return true;
}

/* Returns the number of frames. */
static uint32_t walk_and_name(const struct op_language *language, const uint8_t *memory,
                              size_t size)
{
	static struct op_methods methods;
	static struct op_interpreted_stack stack;
	static struct op_name names[OP_MAX_DEPTH + 1];
	CLEANUP(op_functions_free) struct op_functions functions = { 0 };
	AUTO_ARENA struct op_arena strings = { 0 };

	process.memory = memory;
	process.size = size;
	process.walk = (struct op_walk){ &process.target,
		                         &process.state,
		                         &process.cache,
		                         process.out,
		                         .thread_pointer = memory[0] * 8U,
		                         .pc = memory[1],
		                         .read = read_repeating };

	const struct op_section captured = { process.out, language->walk(&process.walk) };

	FUZZ_CHECK(captured.size <= OP_CAPTURED_MAX_BYTES && captured.size % 8 == 0);
	FUZZ_CHECK(methods.symbolizer || op_symbolizer_new(&methods.symbolizer, NULL) == 0);
	op_functions_resolve(&functions, &methods, language, captured, NULL, &stack);
	FUZZ_CHECK(stack.count <= process.target.max_frames);
	FUZZ_CHECK(op_symbolize(methods.symbolizer, stack.frames, stack.count, OP_NAMES_AND_LINES,
	                        names, &strings) == 0);
	op_methods_free(&methods);
	return stack.count;
}

void fuzz_make_seeds(void)
{
	static void (*const makers[])(uint8_t *, const uint16_t *) = { make_php, make_perl,
		                                                       make_ruby };

	for (uint32_t kind = 0; kind < BUILDS; kind++) {
		const struct op_language *language = pick_build(kind);
		uint8_t input[1 + SEED_BYTES] = { (uint8_t)kind, THREAD_POINTER / 8 };

		makers[kind / 2](input + 1, process.target.offsets);
		FUZZ_CHECK(walk_and_name(language, input + 1, SEED_BYTES) == 1);
		fuzz_seed(input, sizeof(input));
	}
}

static void recognise(const struct op_language *language, const uint8_t *data, size_t size)
{
	static struct op_found_symbols found;
	struct op_build build = { language };

	memset(&found, 0, sizeof(found));
	memcpy(&found, data, MIN(size, sizeof(found)));
	language->recognise(found.symbols, &build);
	FUZZ_CHECK(strlen(build.version) < sizeof(build.version));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 3)
		return 0;
	const struct op_language *language = pick_build(data[0] % BUILDS);

	if (data[0] / BUILDS % 2)
		recognise(language, data + 1, size - 1);
	else
		walk_and_name(language, data + 1, size - 1);
	return 0;
}
