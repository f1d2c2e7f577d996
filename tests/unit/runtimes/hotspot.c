/* HotSpot's frames, in a JVM that is built by hand and changed between batches. */
#include "runtimes/hotspot/hotspot.h"

#include <stdio.h>

#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/names.h"
#include "runtimes/hotspot/x86.h"
#include "tests/unit/unit.h"

/* Where things lie. Each field is a word, at 8 times its id. */
enum {
	UNLOADS = 0x80,
	TEXTS = 0x100,
	SEGMAP = 0x800,
	METHOD = 0x1000,
	CONSTANT = 0x1400,
	POOL = 0x1800,
	KLASS = 0x1c00,
	SYMBOLS = 0x2000,
	HEAP = 0x4000,
	BLOB = HEAP + 16,
	CODE = BLOB + 0x400,
	METADATA = BLOB + 0x500,
	SCOPES = METADATA + 8,
	PC_DESCS = SCOPES + 8,
	CALL_STUB = 0x5800,
	END = 0x6000,
	STACK = 0x100000,
	NATIVE_CALLER = 0x777000,
};

struct jvm {
	struct op_memory memory;
	struct op_hotspot *vm;
	struct op_jit_answers answers;
	char names[8][32];
	uint32_t name_count;
	uint8_t bytes[END];
	uint8_t output[OP_JIT_ANSWER_BYTES];
};

static bool read_jvm(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	const struct jvm *jvm = CONTAINER_OF(memory, struct jvm, memory);

	return !memory->exited && address >= UNLOADS && address < END && size <= END - address &&
	       memcpy(into, jvm->bytes + address, size);
}

static void put(struct jvm *jvm, uint64_t address, uint64_t word)
{
	memcpy(jvm->bytes + address, &word, sizeof(word));
}

static void set(struct jvm *jvm, uint64_t address, enum op_hotspot_field field, uint64_t value)
{
	put(jvm, address + jvm->vm->layout.at[field], value);
}

static uint64_t symbol(struct jvm *jvm, uint64_t index, const char *text)
{
	const uint64_t address = SYMBOLS + index * 0x400;

	set(jvm, address, OP_SYMBOL_LENGTH, strlen(text));
	memcpy(jvm->bytes + address + jvm->vm->layout.at[OP_SYMBOL_BODY], text, strlen(text));
	return address;
}

/* Puts a class, its method and its compiled code where the last ones were. */
static void load_class(struct jvm *jvm, const char *name, uint64_t compile_id)
{
	set(jvm, KLASS, OP_KLASS_NAME, symbol(jvm, 0, name));
	set(jvm, BLOB, OP_NMETHOD_ID, compile_id);
}

static void build_code(struct jvm *jvm)
{
	static const uint8_t scope[] = { 0, 0, 1, 1 };

	memcpy(jvm->bytes + TEXTS, "nmethod", 8);
	set(jvm, HEAP, OP_BLOCK_USED, 1);
	set(jvm, BLOB, OP_BLOB_NAME, TEXTS);
	set(jvm, BLOB, OP_BLOB_SIZE, 0x600);
	set(jvm, BLOB, OP_BLOB_FRAME_WORDS, 4);
	set(jvm, BLOB, OP_BLOB_CODE, CODE);
	set(jvm, BLOB, OP_NMETHOD_ENTRY, CODE);
	set(jvm, BLOB, OP_NMETHOD_METHOD, METHOD);
	set(jvm, BLOB, OP_NMETHOD_STUBS, METADATA - BLOB);
	set(jvm, BLOB, OP_NMETHOD_METADATA, METADATA - BLOB);
	set(jvm, BLOB, OP_NMETHOD_SCOPES, SCOPES);
	set(jvm, BLOB, OP_NMETHOD_PCS, PC_DESCS - BLOB);
	set(jvm, BLOB, OP_NMETHOD_DEPENDENCIES, PC_DESCS + 16 - BLOB);
	put(jvm, METADATA, METHOD);
	memcpy(jvm->bytes + SCOPES, scope, sizeof(scope));
	set(jvm, PC_DESCS, OP_PC_DESC_PC, 0x40);
	set(jvm, PC_DESCS, OP_PC_DESC_SCOPE, 1);
}

static int set_up(void **state)
{
	struct jvm *jvm = calloc(1, sizeof(*jvm));
	struct op_hotspot *vm = calloc(1, sizeof(*vm));
	uint64_t *at = vm->layout.at;

	jvm->memory.read = read_jvm;
	jvm->answers = (struct op_jit_answers){ jvm->output, sizeof(jvm->output) };
	jvm->vm = vm;
	*vm = (struct op_hotspot){ .layout.major = 17,
		                   .memory = &jvm->memory,
		                   .answers = &jvm->answers,
		                   .call_stub_return = CALL_STUB,
		                   .heaps = { { HEAP, END, SEGMAP, 12 } },
		                   .heap_count = 1,
		                   .unloads.counter = UNLOADS };
	for (int id = 0; id <= OP_NMETHOD_DEPENDENCIES; id++) {
		at[id] = 8 * (uint64_t)id;
		vm->layout.width[id] = 8;
	}
	at[OP_NMETHOD_SIZEOF] = at[OP_CONST_SIZEOF] = at[OP_POOL_SIZEOF] = OP_HOTSPOT_STRUCT_MAX;
	at[OP_BLOCK_SIZEOF] = at[OP_PC_DESC_SIZEOF] = 16;
	at[OP_BLOCK_USED] = at[OP_PC_DESC_PC] = at[OP_SYMBOL_LENGTH] = 0;
	at[OP_PC_DESC_SCOPE] = at[OP_SYMBOL_BODY] = 8;
	set(jvm, METHOD, OP_METHOD_CONST, CONSTANT);
	set(jvm, CONSTANT, OP_CONST_POOL, POOL);
	set(jvm, CONSTANT, OP_CONST_SIGNATURE, 1);
	set(jvm, POOL, OP_POOL_HOLDER, KLASS);
	put(jvm, POOL + at[OP_POOL_SIZEOF], symbol(jvm, 1, "run"));
	put(jvm, POOL + at[OP_POOL_SIZEOF] + 8, symbol(jvm, 2, "()V"));
	build_code(jvm);
	load_class(jvm, "a/Old", 1);
	*state = jvm;
	return 0;
}

static int tear_down(void **state)
{
	op_hotspot_runtime.free(((struct jvm *)*state)->vm);
	free(*state);
	return 0;
}

/* Asks in a new batch about a sample of the compiled method, and returns its frame's name. */
static const char *name_at(struct jvm *jvm, uint64_t time, uint64_t return_address)
{
	struct {
		struct op_jit_question question;
		uint64_t stack[16];
	} asked = { { time,
		      CODE + 0x20,
		      UINT64_MAX,
		      { [OP_RSP] = STACK },
		      STACK,
		      sizeof(asked.stack),
		      8,
		      true },
		    { [2] = STACK + 96, [3] = return_address, [13] = NATIVE_CALLER } };
	struct op_jit_segment segment;
	struct op_jit_frame frame;

	jvm->answers.size = 0;
	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), NULL);
	op_hotspot_runtime.walk(jvm->vm, &asked.question);
	struct op_cursor bytes = op_cursor_over(jvm->output, jvm->answers.size);

	while (op_cursor_u32(&bytes) == OP_JIT_FUNCTION && !bytes.failed) {
		snprintf(jvm->names[++jvm->name_count], sizeof(jvm->names[0]), "%s",
		         op_cursor_string(&bytes));
		op_cursor_string(&bytes);
	}
	op_cursor_copy(&bytes, &segment, sizeof(segment));
	op_cursor_copy(&bytes, &frame, sizeof(frame));
	if (segment.end == OP_JIT_CALLER)
		assert_int_equal(segment.pc, NATIVE_CALLER);
	return frame.function ? jvm->names[frame.function] : "[unknown]";
}

/* A time just before the next read, however slow the machine is. */
static uint64_t just_before_reading(struct jvm *jvm, uint64_t return_address, const char **name)
{
	uint64_t time;

	do {
		op_hotspot_runtime.forget(jvm->vm);
		jvm->name_count = jvm->answers.functions = 0;
		*name = name_at(jvm, time = op_now(), return_address);
	} while (op_now() > time + OP_JIT_TIMELY_NS);
	return time;
}

static void new_code_is_named_only_if_the_walk_bears_it_out(void **state)
{
	const char *name;

	just_before_reading(*state, CALL_STUB, &name);
	assert_string_equal(name, "a.Old.run");
	const uint64_t time = just_before_reading(*state, CODE + 0x41, &name);

	assert_string_equal(name, "[unknown]");
	assert_string_equal(name_at(*state, op_now(), CODE + 0x41), "a.Old.run");
	assert_string_equal(name_at(*state, time - 2 * OP_JIT_TIMELY_NS, CALL_STUB), "[unknown]");
}

static void replaced_code_does_not_name_an_earlier_sample(void **state)
{
	struct jvm *jvm = *state;
	const char *name;
	uint64_t seen, sampled;

	do {
		load_class(jvm, "a/Old", 1);
		seen = just_before_reading(jvm, CALL_STUB, &name);
		sampled = op_now();
		load_class(jvm, "a/New", 2);
		put(jvm, UNLOADS, jvm->vm->unloads.count + 1);
		name = name_at(jvm, sampled, CALL_STUB);
	} while (op_now() > seen + OP_JIT_TIMELY_NS);
	assert_string_equal(name, "[unknown]");
	assert_string_equal(name_at(jvm, op_now(), CALL_STUB), "a.New.run");
}

static void a_method_first_read_after_an_unloading_is_doubtful(void **state)
{
	struct jvm *jvm = *state;
	enum op_jit_trust trust = OP_JIT_PROVEN;
	const uint64_t sampled = op_now();

	op_hotspot_runtime.begin_batch(jvm->vm, sampled, NULL);
	put(jvm, UNLOADS, 1);
	assert_non_null(op_hotspot_method(jvm->vm, METHOD, sampled, &trust));
	assert_int_equal(trust, OP_JIT_DOUBTFUL);
}

static void known_code_outlasts_the_process_briefly(void **state)
{
	struct jvm *jvm = *state;

	name_at(jvm, op_now(), CALL_STUB);
	const uint64_t seen = jvm->vm->now;

	jvm->memory.exited = true;
	assert_string_equal(name_at(jvm, seen + OP_JIT_TIMELY_NS / 2, CALL_STUB), "a.Old.run");
	assert_string_equal(name_at(jvm, seen + 2 * OP_JIT_TIMELY_NS, CALL_STUB), "[unknown]");
}

static void prologues_and_epilogues_move_the_return_address(void **state UNUSED)
{
	/* A bang of the stack, push rbp, sub rsp; and sub rsp with a store of rbp. */
	const uint8_t pushes[OP_X86_PROLOGUE] = "\x89\x84\x24\x00\xc0\xfe\xff\x55\x48\x83\xec\x20";
	const uint8_t stores[OP_X86_PROLOGUE] = "\x48\x81\xec\x28\x00\x00\x00\x48\x89\x6c\x24\x20";
	/* add rsp; pop rbp; cmp rsp, [r15 + N]; ja; ret. */
	const uint8_t returns[80] =
		"................\x48\x83\xc4\x20\x5d\x49\x3b\xa7\x40\x03\x00\x00"
		"\x0f\x87\x01\x00\x00\x00\xc3";

	assert_int_equal(op_x86_prologue_shape(pushes, 7, 48).return_at, 0);
	assert_int_equal(op_x86_prologue_shape(pushes, 8, 48).return_at, 8);
	assert_int_equal(op_x86_prologue_shape(pushes, 12, 48).return_at, 40);
	assert_int_equal(op_x86_prologue_shape(stores, 7, 48).return_at, 40);
	assert_false(op_x86_prologue_shape(stores, 7, 48).fp_saved);
	assert_true(op_x86_prologue_shape(stores, 12, 48).fp_saved);
	assert_int_equal(op_x86_body_shape(returns, 48).return_at, 40);
	assert_int_equal(op_x86_body_shape(returns + 4, 48).return_at, 8);
	assert_int_equal(op_x86_body_shape(returns + 5, 48).return_at, 0);
	assert_int_equal(op_x86_body_shape(returns + 12, 48).return_at, 0);
	assert_int_equal(op_x86_body_shape(returns + 18, 48).return_at, 0);
}

static void names_read_as_in_source(void **state UNUSED)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_java_class_name(&text, "a/B$$Lambda$7+0x0000000800c03000");
	op_java_signature(&text, "([[ILjava/util/Date;J)V", OP_JAVA_PARAMETERS);
	op_java_signature(&text, "(Ljava/sql/Date;)[B", OP_JAVA_SIGNATURE);
	op_java_source_path(&text, "a/b/C$D", "C.java");
	assert_string_equal(op_text_string(&text),
	                    "a.B$$Lambda$7(int[][], Date, long)(java.sql.Date): byte[]a/b/C.java");
}

int main(void)
{
#define IN_JVM(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		IN_JVM(new_code_is_named_only_if_the_walk_bears_it_out),
		IN_JVM(replaced_code_does_not_name_an_earlier_sample),
		IN_JVM(a_method_first_read_after_an_unloading_is_doubtful),
		IN_JVM(known_code_outlasts_the_process_briefly),
		cmocka_unit_test(prologues_and_epilogues_move_the_return_address),
		cmocka_unit_test(names_read_as_in_source),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
