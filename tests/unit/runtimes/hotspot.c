/* HotSpot's frames, in a JVM that is built by hand and changed between batches. */
#include <stdio.h>

#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/names.h"
#include "runtimes/hotspot/x86.h"
#include "tests/unit/runtimes/hotspot_rig.h"
#include "tests/unit/unit.h"

static int set_up(void **state)
{
	*state = jvm_new();
	return 0;
}

static int tear_down(void **state)
{
	jvm_free(*state);
	return 0;
}

/* Asks in a new batch. Returns the first segment, and sets `name` to that of its first frame. */
static struct op_jit_segment ask(struct jvm *jvm, const struct op_jit_question *question,
                                 const char **name)
{
	struct op_jit_segment segment;
	struct op_jit_frame frame;

	jvm->answers.size = 0;
	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), &(struct op_jit_status){ 0 });
	op_hotspot_runtime.walk(jvm->vm, question);
	struct op_cursor bytes = op_cursor_over(jvm->output, jvm->answers.size);

	while (op_cursor_u32(&bytes) == OP_JIT_FUNCTION && !bytes.failed) {
		snprintf(jvm->names[++jvm->name_count], sizeof(jvm->names[0]), "%s",
		         op_cursor_string(&bytes));
		op_cursor_string(&bytes);
	}
	op_cursor_copy(&bytes, &segment, sizeof(segment));
	op_cursor_copy(&bytes, &frame, sizeof(frame));
	*name = frame.function ? jvm->names[frame.function] : "[unknown]";
	return segment;
}

/* Asks about a sample of the compiled method, and returns its frame's name. */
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
	const char *name;
	const struct op_jit_segment segment = ask(jvm, &asked.question, &name);

	if (segment.end == OP_JIT_CALLER)
		assert_int_equal(segment.pc, NATIVE_CALLER);
	return name;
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

	op_hotspot_runtime.begin_batch(jvm->vm, sampled, &(struct op_jit_status){ 0 });
	put(jvm, UNLOADS, 1);
	assert_non_null(op_hotspot_method(jvm->vm, METHOD, sampled, &trust));
	assert_int_equal(trust, OP_JIT_DOUBTFUL);
}

static void without_counters_a_new_method_is_proven_until_a_collection(void **state)
{
	struct jvm *jvm = *state;

	jvm->vm->unloads.counter = 0;
	jvm->vm->collections.counter = UNLOADS;
	for (uint64_t collections = 0; collections < 2; collections++) {
		enum op_jit_trust trust = OP_JIT_PROVEN;
		const uint64_t sampled = op_now();

		op_hotspot_runtime.forget(jvm->vm);
		op_hotspot_runtime.begin_batch(jvm->vm, sampled, &(struct op_jit_status){ 0 });
		put(jvm, UNLOADS, collections);
		assert_non_null(op_hotspot_method(jvm->vm, METHOD, sampled, &trust));
		assert_int_equal(trust, collections ? OP_JIT_DOUBTFUL : OP_JIT_PROVEN);
	}
}

/* The compiled method returns to the barrier, and has two more frames of itself in a chunk. */
static struct op_jit_segment walk_frozen(struct jvm *jvm, struct op_frozen frozen,
                                         uint64_t second_pc)
{
	struct {
		struct op_jit_question question;
		uint64_t stack[16];
		struct op_frozen frozen;
		struct op_frozen_chunk chunk;
		uint64_t words[10];
	} asked = { { op_now(),
		      CODE + 0x20,
		      UINT64_MAX,
		      { [OP_RSP] = STACK },
		      STACK,
		      sizeof(asked.stack),
		      8,
		      true,
		      sizeof(asked.frozen) + sizeof(asked.chunk) + sizeof(asked.words) },
		    { [3] = BARRIER, [6] = STACK + 96, [7] = CALL_STUB, [13] = NATIVE_CALLER },
		    frozen,
		    { 10, 10 },
		    { [1] = CODE + 0x40, [5] = second_pc } };
	struct op_jit_segment segment;

	jvm->answers.size = 0;
	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), &(struct op_jit_status){ 0 });
	op_hotspot_runtime.walk(jvm->vm, &asked.question);
	struct op_cursor bytes = op_cursor_over(jvm->output, jvm->answers.size);

	while (op_cursor_u32(&bytes) == OP_JIT_FUNCTION && !bytes.failed) {
		op_cursor_string(&bytes);
		op_cursor_string(&bytes);
	}
	op_cursor_copy(&bytes, &segment, sizeof(segment));
	return segment;
}

static void frozen_frames_count_only_if_all_of_them_fit(void **state)
{
	static const struct {
		struct op_frozen frozen;
		uint64_t second_pc;
		enum op_jit_outcome end;
		uint16_t count;
	} cases[] = {
		{ { STACK + 32, true }, CODE + 0x40, OP_JIT_CALLER, 4 },
		{ { STACK + 32, true }, CODE + 0x41, OP_JIT_IN_HEAP, 1 },
		{ { STACK + 32, false }, CODE + 0x40, OP_JIT_IN_HEAP, 2 },
		{ { STACK + 8192, true }, CODE + 0x40, OP_JIT_IN_HEAP, 1 },
	};
	struct jvm *jvm = *state;

	add_barrier(jvm);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct op_jit_segment segment =
			walk_frozen(jvm, cases[i].frozen, cases[i].second_pc);

		assert_int_equal(segment.end, cases[i].end);
		assert_int_equal(segment.count, cases[i].count);
	}
	jvm->vm->continuations.yield = METHOD;
	assert_int_equal(walk_frozen(jvm, cases[0].frozen, CODE + 0x40).end, OP_JIT_IN_HEAP);
}

static void the_remains_of_an_unloaded_class_do_not_name_the_next(void **state)
{
	struct jvm *jvm = *state;
	struct op_jit_status status;
	enum op_jit_trust trust = OP_JIT_PROVEN;
	const uint64_t before = op_now();

	put(jvm, UNLOADS, 1);
	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), &status);
	const uint32_t old = op_hotspot_method(jvm->vm, METHOD, before, &trust)->function;

	load_class(jvm, "a/New", 2);
	const uint64_t after = op_now();

	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), &status);
	assert_int_not_equal(op_hotspot_method(jvm->vm, METHOD, after, &trust)->function, old);
}

static uint32_t function_at(struct jvm *jvm, uint64_t time)
{
	enum op_jit_trust trust = OP_JIT_PROVEN;

	op_hotspot_runtime.begin_batch(jvm->vm, time, &(struct op_jit_status){ 0 });
	return op_hotspot_method(jvm->vm, METHOD, time, &trust)->function;
}

static void a_redefined_method_is_noticed_without_an_unloading(void **state)
{
	struct jvm *jvm = *state;
	const uint64_t start = op_now();
	const uint32_t old = function_at(jvm, start);

	assert_int_equal(function_at(jvm, start + NS_PER_SEC), old);
	put(jvm, POOL + jvm->vm->layout.at[OP_POOL_SIZEOF], symbol(jvm, 3, "walk"));
	assert_int_not_equal(function_at(jvm, start + 2 * NS_PER_SEC), old);
}

static void remains_that_a_later_sample_led_to_do_not_name_the_next_class(void **state)
{
	struct jvm *jvm = *state;

	put(jvm, UNLOADS, 1);
	function_at(jvm, op_now());
	const uint64_t later = op_now();
	const uint32_t old = function_at(jvm, later);

	load_class(jvm, "a/New", 2);
	assert_int_not_equal(function_at(jvm, later + 1), old);
}

static void a_new_method_is_not_named_across_even_a_first_unloading(void **state)
{
	struct jvm *jvm = *state;
	enum op_jit_trust trust = OP_JIT_PROVEN;
	const uint64_t long_ago = op_now() - NS_PER_SEC;

	op_hotspot_runtime.begin_batch(jvm->vm, long_ago, &(struct op_jit_status){ 0 });
	const uint64_t sampled = op_now();

	put(jvm, UNLOADS, 1);
	load_class(jvm, "a/New", 2);
	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), &(struct op_jit_status){ 0 });
	op_hotspot_method(jvm->vm, METHOD, sampled, &trust);
	assert_int_equal(trust, OP_JIT_DOUBTFUL);
}

static void no_name_outlasts_the_last_reading_of_a_process(void **state)
{
	struct jvm *jvm = *state;

	name_at(jvm, op_now(), CALL_STUB);
	assert_string_equal(name_at(jvm, op_now(), CALL_STUB), "a.Old.run");
	const uint64_t seen = jvm->vm->now;

	jvm->memory.exited = true;
	assert_string_equal(name_at(jvm, seen, CALL_STUB), "a.Old.run");
	assert_string_equal(name_at(jvm, seen + 1, CALL_STUB), "[unknown]");
}

/* Asks about a sample in a routine. `stack` has 16 words. */
static struct op_jit_segment walk_routine(struct jvm *jvm, uint64_t pc, uint64_t fp,
                                          const uint64_t *stack, const char **name)
{
	struct {
		struct op_jit_question question;
		uint64_t stack[16];
	} asked = { { op_now(),
		      pc,
		      UINT64_MAX,
		      { [OP_RSP] = STACK, [OP_RBP] = fp },
		      STACK,
		      sizeof(asked.stack),
		      8,
		      true } };

	memcpy(asked.stack, stack, sizeof(asked.stack));
	memcpy(jvm->bytes + TEXTS + 128, "StubRoutines", sizeof("StubRoutines"));
	return ask(jvm, &asked.question, name);
}

static void a_routine_is_named_only_by_the_list_that_has_the_call_stub(void **state)
{
	const uint64_t stack[16] = { 0 };
	struct jvm *jvm = *state;
	const char *name;

	add_barrier(jvm);
	/* Another list comes first, and is a circle. */
	add_routine(jvm, 1, "other", BARRIER, BARRIER + 32);
	put(jvm, LIST + 64, LIST + 64);
	put(jvm, LIST - 8, LIST + 64);
	put(jvm, LIST, 0);
	add_routine(jvm, 2, "call_stub", CALL_STUB - 8, CALL_STUB + 8);
	add_routine(jvm, 3, "early", BARRIER, BARRIER + 16);
	walk_routine(jvm, BARRIER + 15, 0, stack, &name);
	assert_string_equal(name, "[early]");
	add_routine(jvm, 4, "late", BARRIER + 16, 0);
	walk_routine(jvm, BARRIER + 16, 0, stack, &name);
	assert_string_equal(name, "[StubRoutines]");
	put(jvm, LIST + 4 * 64 + 32, BARRIER + 32);
	walk_routine(jvm, BARRIER + 16, 0, stack, &name);
	assert_string_equal(name, "[late]");
}

static void fmod_returns_to_native_code_from_each_instruction(void **state)
{
	/* push rbp; mov rbp, rsp; leave; ret. */
	static const char code[] = "\x55\x48\x8b\xec\xc9\xc3";
	static const struct {
		uint64_t at, fp, words;
		uint64_t stack[16];
	} cases[] = {
		{ 0, 77, 1, { NATIVE_CALLER } },
		{ 1, 77, 2, { 77, NATIVE_CALLER } },
		{ 4, STACK, 2, { 77, NATIVE_CALLER } },
		{ 5, 77, 1, { NATIVE_CALLER } },
	};
	struct jvm *jvm = *state;
	const char *name;

	add_barrier(jvm);
	memcpy(jvm->bytes + BARRIER, code, sizeof(code));
	add_routine(jvm, 1, "call_stub", CALL_STUB - 8, CALL_STUB + 8);
	add_routine(jvm, 2, "fmod", BARRIER, BARRIER + 6);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct op_jit_segment segment = walk_routine(
			jvm, BARRIER + cases[i].at, cases[i].fp, cases[i].stack, &name);

		assert_string_equal(name, "[fmod]");
		assert_int_equal(segment.end, OP_JIT_CALLER);
		assert_int_equal(segment.pc, NATIVE_CALLER);
		assert_int_equal(segment.sp, STACK + 8 * cases[i].words);
		assert_int_equal(segment.fp, 77);
	}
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
		IN_JVM(without_counters_a_new_method_is_proven_until_a_collection),
		IN_JVM(frozen_frames_count_only_if_all_of_them_fit),
		IN_JVM(the_remains_of_an_unloaded_class_do_not_name_the_next),
		IN_JVM(a_redefined_method_is_noticed_without_an_unloading),
		IN_JVM(remains_that_a_later_sample_led_to_do_not_name_the_next_class),
		IN_JVM(a_new_method_is_not_named_across_even_a_first_unloading),
		IN_JVM(no_name_outlasts_the_last_reading_of_a_process),
		IN_JVM(a_routine_is_named_only_by_the_list_that_has_the_call_stub),
		IN_JVM(fmod_returns_to_native_code_from_each_instruction),
		cmocka_unit_test(prologues_and_epilogues_move_the_return_address),
		cmocka_unit_test(names_read_as_in_source),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
