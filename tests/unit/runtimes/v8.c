/* V8's frames, in a heap that is built by hand and changed between batches. */
#include <stdio.h>

#include "runtimes/jit/exchange.h"
#include "runtimes/v8/maglev.h"
#include "runtimes/v8/x86.h"
#include "tests/unit/runtimes/v8_rig.h"
#include "tests/unit/unit.h"

enum {
	INTERPRETED = BUILTINS + 8,
	OPTIMISED = INSTRUCTIONS + AFTER_CALL,
};

struct fixture {
	struct isolate isolate;
	struct op_jit_functions *functions;
	struct sample last; /* of each batch, if it is on the main thread */
	char text[2 * OP_JIT_NAME_MAX];
};

static int set_up(void **state)
{
	struct fixture *fixture = *state = calloc(1, sizeof(*fixture));

	assert_non_null(fixture);
	op_x86_decoder_load();
	put_maps(&fixture->isolate);
	put_function(&fixture->isolate, "first", 1);
	attach_to(&fixture->isolate, op_v8_version(13, 6));
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	op_v8_runtime.free(fixture->isolate.vm);
	op_jit_functions_drop(&fixture->functions);
	free(fixture);
	return 0;
}

/* Asks in a new batch, and describes the sample's one frame. */
static const char *frame_of(struct fixture *fixture, struct sample sample)
{
	struct op_jit_answers *answers = &fixture->isolate.answers;
	struct op_jit_exchange *exchange = calloc(1, sizeof(*exchange));
	struct op_jit_status status = { .answered = 1, .kept_functions = answers->functions };

	assert_true(exchange && op_jit_exchange_ask(exchange, &(struct op_jit_key){ 0 }));
	answers->size = 0;
	op_v8_runtime.begin_batch(fixture->isolate.vm, op_now(), &status);
	if (fixture->last.question.on_main)
		op_v8_runtime.preview(fixture->isolate.vm, &fixture->last.question);
	op_v8_runtime.walk(fixture->isolate.vm, &sample.question);
	status.size = (uint32_t)answers->size;
	assert_int_equal(
		op_jit_exchange_answer(exchange, &status, answers->bytes, &fixture->functions, MIB),
		0);
	assert_int_equal(exchange->answers.count, 1);
	assert_int_equal(exchange->answers.items[0].segment.end, OP_JIT_CALLER);
	assert_int_equal(exchange->answers.items[0].segment.count, 1);
	const struct op_jit_frame frame = exchange->frames.items[0];

	op_jit_exchange_free(exchange);
	if (!frame.function)
		return "unknown";
	const struct op_jit_function *function =
		&fixture->functions->list.items[frame.function - 1];

	(void)snprintf(fixture->text, sizeof(fixture->text), "%s in %s:%u", function->name,
	               function->file, frame.line);
	return fixture->text;
}

/* A time that is timely for what is first read later, however slowly the test runs. */
static uint64_t just_before(struct fixture *fixture, uint64_t pc)
{
	uint64_t time;

	do {
		op_v8_runtime.forget(fixture->isolate.vm);
		time = op_now();
		frame_of(fixture, sample_at(pc, time));
	} while (op_now() > time + OP_JIT_TIMELY_NS / 2);
	return time;
}

static void new_code_is_named_only_if_its_closure_agrees_in_time(void **state)
{
	static const uint64_t pcs[] = { INTERPRETED, OPTIMISED };

	for (size_t i = 0; i < ARRAY_SIZE(pcs); i++) {
		struct sample sample = sample_at(pcs[i], just_before(*state, pcs[i]));

		assert_string_equal(frame_of(*state, sample),
		                    "first (a b/index.js:2) in /a b/index.js:3");
		assert_string_equal(frame_of(*state, sample_at(pcs[i], sample.question.time -
		                                                               OP_JIT_TIMELY_NS)),
		                    "unknown");
		sample.stack[4] = SCRIPT + 1;
		assert_string_equal(frame_of(*state, sample), "unknown");
		sample.question.time = op_now();
		assert_string_equal(frame_of(*state, sample),
		                    "first (a b/index.js:2) in /a b/index.js:3");
	}
}

static void a_dead_function_does_not_name_the_next_owner_of_its_bytecode(void **state)
{
	enum {
		NEW_SHARED = 0xb00,
		NEW_SCOPE = 0xb80,
		NEW_NAME = 0xc00
	};
	struct isolate *isolate = &((struct fixture *)*state)->isolate;

	just_before(*state, INTERPRETED);
	put_bytes(isolate, NEW_NAME, ONE_BYTE_STRING, "second", 6);
	PUT(isolate, NEW_SCOPE, FIRST_TYPE + OP_V8_SCOPE_INFO, 0x7000, 0, 0, SMI(3), 0,
	    NEW_NAME + 1);
	PUT(isolate, NEW_SHARED, FIRST_TYPE + OP_V8_SHARED, BYTECODE + 1, 0, NEW_SCOPE + 1, 0,
	    SCRIPT + 1, 0, SMI(3));
	PUT(isolate, CLOSURE, ARRAY, 0, 0, 0, NEW_SHARED + 1);
	assert_null(strstr(frame_of(*state, sample_at(INTERPRETED, op_now())), "first"));
	assert_contains(frame_of(*state, sample_at(INTERPRETED, op_now())), "second");
}

static void a_function_at_the_same_addresses_has_its_own_name(void **state)
{
	static const uint64_t pcs[] = { INTERPRETED, OPTIMISED };
	struct fixture *fixture = *state;

	for (size_t i = 0; i < ARRAY_SIZE(pcs); i++) {
		put_function(&fixture->isolate, "first", 1);
		const uint64_t early = just_before(fixture, pcs[i]) - OP_JIT_TIMELY_NS;

		put_function(&fixture->isolate, "second", 2);
		assert_string_equal(frame_of(fixture, sample_at(pcs[i], early)), "unknown");
		frame_of(fixture, sample_at(pcs[i], op_now()));
		assert_string_equal(frame_of(fixture, sample_at(pcs[i], op_now())),
		                    "second (a b/index.js:2) in /a b/index.js:3");
	}
}

static void new_code_is_not_named_after_a_full_collection(void **state)
{
	static const uint64_t pcs[] = { INTERPRETED, OPTIMISED };
	struct fixture *fixture = *state;

	for (uint32_t i = 0; i < ARRAY_SIZE(pcs); i++) {
		put_function(&fixture->isolate, "first", 1);
		put_collections(&fixture->isolate, i, 10);
		uint64_t time = just_before(fixture, pcs[i]);

		put_collections(&fixture->isolate, i, 11);
		assert_contains(frame_of(fixture, sample_at(pcs[i], time)), "first");
		put_collections(&fixture->isolate, i + 1, 12);
		put_function(&fixture->isolate, "second", 2);
		assert_string_equal(frame_of(fixture, sample_at(pcs[i], time)), "unknown");
		time = just_before(fixture, pcs[i]);
		assert_contains(frame_of(fixture, sample_at(pcs[i], time)), "second");
	}
}

/* Looks at a sample in native code that has `called` further out. Returns its time. */
static uint64_t look_from_native_code(struct fixture *fixture, uint64_t called)
{
	const struct sample outer = sample_at(NATIVE + 8, 0);
	struct {
		struct op_jit_question question;
		uint64_t native[2];
		uint64_t stack[ARRAY_SIZE(outer.stack)];
	} sample = { outer.question, { outer.question.regs[OP_X86_RBP], called } };
	struct op_jit_question *question = &sample.question;

	memcpy(sample.stack, outer.stack, sizeof(outer.stack));
	question->stack_size += sizeof(sample.native);
	question->stack_base -= sizeof(sample.native);
	question->regs[OP_X86_RSP] = question->regs[OP_X86_RBP] = question->stack_base;
	do {
		op_v8_runtime.forget(fixture->isolate.vm);
		question->time = op_now();
		frame_of(fixture, sample_at(called, 0));
		op_v8_runtime.walk(fixture->isolate.vm, question);
	} while (op_now() > question->time + OP_JIT_TIMELY_NS / 2);
	return question->time;
}

static void a_closure_that_agreed_at_the_first_look_may_move(void **state)
{
	const uint64_t time = look_from_native_code(*state, INTERPRETED);
	struct sample sample = sample_at(INTERPRETED, time);

	sample.stack[4] = SCRIPT + 1;
	assert_contains(frame_of(*state, sample), "first");
	sample.question.time--;
	assert_string_equal(frame_of(*state, sample), "unknown");
}

static void the_main_heap_needs_no_closure_before_its_first_full_collection(void **state)
{
	static const struct {
		uint32_t full, all;
		bool on_main, is_main_heap;
		const char *frame;
	} cases[] = {
		{ 0, 0, true, true, "unknown" },  { 0, 1, true, true, "first" },
		{ 0, 1, false, true, "unknown" }, { 0, 1, true, false, "unknown" },
		{ 1, 2, true, true, "unknown" },
	};
	struct fixture *fixture = *state;
	struct op_v8 *vm = fixture->isolate.vm;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		struct sample sample = sample_at(i % 2 ? OPTIMISED : INTERPRETED, 0);

		put_collections(&fixture->isolate, cases[i / 2].full, cases[i / 2].all);
		vm->main_heap = cases[i / 2].is_main_heap ? 0 : HEAP + 8;
		vm->intact_at = cases[i / 2].is_main_heap ? 0 : UINT64_MAX;
		sample.question.on_main = true;
		do {
			op_v8_runtime.forget(vm);
			sample.question.time = op_now();
			frame_of(fixture, sample);
		} while (op_now() > sample.question.time + OP_JIT_TIMELY_NS / 2);
		sample.stack[4] = SCRIPT + 1;
		sample.question.time -= OP_JIT_TIMELY_NS;
		sample.question.on_main = cases[i / 2].on_main;
		assert_contains(frame_of(fixture, sample), cases[i / 2].frame);
	}
}

static void a_later_closure_leads_to_the_bytecode_of_an_earlier_sample(void **state)
{
	struct fixture *fixture = *state;
	struct isolate *isolate = &fixture->isolate;
	struct sample earlier = sample_at(INTERPRETED, op_now());

	put_collections(isolate, 0, 1);
	earlier.question.on_main = true;
	fixture->last = earlier;
	earlier.stack[4] = SCRIPT + 1;
	isolate->vm->main_heap = HEAP;
	assert_string_equal(frame_of(fixture, earlier), "unknown");
	isolate->vm->changed_at = op_now() + 3600 * NS_PER_SEC;
	assert_contains(frame_of(fixture, earlier), "first");
}

static void a_source_that_the_collector_hides_is_read_later(void **state)
{
	struct fixture *fixture = *state;

	memset(fixture->isolate.heap + SOURCE, 0, sizeof(uint64_t));
	assert_string_equal(frame_of(fixture, sample_at(INTERPRETED, op_now())), "unknown");
	put_function(&fixture->isolate, "first", 1);
	frame_of(fixture, sample_at(INTERPRETED, op_now()));
	assert_string_equal(frame_of(fixture, sample_at(INTERPRETED, op_now())),
	                    "first (a b/index.js:2) in /a b/index.js:3");
}

static void the_instructions_ahead_tell_where_the_return_address_is(void **state)
{
	/* leave; pop rcx; add rsp, rbx; push rcx; ret */
	static const uint8_t dropping[] = { 0xc9, 0x59, 0x48, 0x01, 0xdc, 0x51, 0xc3 };
	/* mov rbp, [rbp]; push rdx; push [rsp + 16]; jmp rcx */
	static const uint8_t tail_call[] = { 0x48, 0x8b, 0x6d, 0,    0x52, 0xff,
		                             0x74, 0x24, 16,   0xff, 0xe1 };
	static const struct {
		uint64_t pc;
		struct op_v8_shape shape;
	} cases[] = {
		{ INSTRUCTIONS, { OP_V8_IN_SLOT, 0 } },
		{ INSTRUCTIONS + 1, { OP_V8_IN_SLOT, 1 } },
		{ INSTRUCTIONS + 4, { OP_V8_IN_FRAME } },
		{ INSTRUCTIONS + 14, { OP_V8_IN_FRAME } },
		{ INSTRUCTIONS + 15, { OP_V8_IN_SLOT, 0 } },
		{ BUILTINS, { OP_V8_IN_FRAME } },
		{ BUILTINS + 1, { OP_V8_IN_SLOT, 0 } },
		{ BUILTINS + 2, { OP_V8_IN_REGISTER, 2 } },
		{ BUILTINS + 8, { OP_V8_IN_FRAME } },
		{ BUILTINS + 12, { OP_V8_IN_SLOT, 1 } },
	};
	struct isolate *isolate = &((struct fixture *)*state)->isolate;

	if (!op_x86_decode_effect(op_cursor_over("", 1), &(struct op_x86_effect){ 0 }))
		skip();
	memcpy(isolate->heap + BUILTINS, dropping, sizeof(dropping));
	memcpy(isolate->heap + BUILTINS + 8, tail_call, sizeof(tail_call));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct op_v8_shape shape =
			op_v8_shape_at(&isolate->memory, 0, HEAP_BYTES, cases[i].pc, true);

		assert_int_equal(shape.where, cases[i].shape.where);
		assert_int_equal(shape.at, cases[i].shape.at);
	}
}

static uint8_t byte_in_batch(struct isolate *isolate, uint64_t batch, uint64_t address)
{
	struct op_v8 *vm = isolate->vm;
	uint8_t byte;

	assert_true(op_v8_spans_read(&vm->spans, &isolate->memory, batch, address, &byte, 1));
	return byte;
}

static void one_read_serves_a_page_for_one_batch(void **state)
{
	struct isolate *isolate = &((struct fixture *)*state)->isolate;
	uint8_t *bytes = isolate->heap + BUILTINS;

	memcpy(bytes, "abcd", 5);
	assert_int_equal(byte_in_batch(isolate, 1, BUILTINS + 2), 'c');
	assert_int_equal(byte_in_batch(isolate, 1, BUILTINS), 'a');
	memcpy(bytes, "efgh", 5);
	assert_int_equal(byte_in_batch(isolate, 2, BUILTINS), 'e');
	memcpy(bytes, "ijkl", 5);
	assert_int_equal(byte_in_batch(isolate, 2, BUILTINS + 2), 'g');
	assert_int_equal(byte_in_batch(isolate, 2, BUILTINS + 3), 'l');
}

static void a_translation_repeats_steps_of_an_earlier_one(void **state UNUSED)
{
	static const uint8_t bytes[] = {
		14, 0,  4, 4, 1,  6, 0, 2, 0, 37, 1, 3, 4, 6, 0, /* two frames around a value */
		14, 15, 4, 4, 47, 1, 8, 8, 6, 0, /* the first of them, and another */
	};
	struct op_v8_state_frame frames[OP_V8_MAX_INLINE_DEPTH];

	assert_int_equal(op_v8_decode_translation(op_cursor_over(bytes, sizeof(bytes)), 0, frames),
	                 2);
	assert_memory_equal(frames, ((struct op_v8_state_frame[]){ { 3, 0, 1 }, { -1, 2, 3 } }),
	                    2 * sizeof(*frames));
	assert_int_equal(op_v8_decode_translation(op_cursor_over(bytes, sizeof(bytes)), 15, frames),
	                 2);
	assert_memory_equal(frames, ((struct op_v8_state_frame[]){ { 3, 0, 1 }, { 4, 4, 3 } }),
	                    2 * sizeof(*frames));
	assert_int_equal(
		op_v8_decode_translation(op_cursor_over(bytes, sizeof(bytes) - 1), 15, frames), 0);
}

static void a_string_of_parts_reads_as_utf8(void **state)
{
	static const uint16_t units[] = { 0x4e16, 0xd83d, 0xde00, 0xd800, 0 };
	struct isolate *isolate = &((struct fixture *)*state)->isolate;
	char text[32];

	put_bytes(isolate, NAME, ONE_BYTE_STRING, "x\xf6", 2);
	put_bytes(isolate, PATH, 0, units, sizeof(units));
	PUT(isolate, PATH, 0, SMI(ARRAY_SIZE(units)));
	PUT(isolate, SOURCE, 1, SMI(7), NAME + 1, PATH + 1);
	PUT(isolate, SCOPE, 3, SMI(6), SOURCE + 1, SMI(1));
	assert_true(op_v8_read_text(isolate->vm, SCOPE + 1, text, sizeof(text)));
	assert_string_equal(text, "ö世😀\ufffd\ufffd");
}

int main(void)
{
#define IN_V8(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		IN_V8(new_code_is_named_only_if_its_closure_agrees_in_time),
		IN_V8(a_dead_function_does_not_name_the_next_owner_of_its_bytecode),
		IN_V8(a_function_at_the_same_addresses_has_its_own_name),
		IN_V8(new_code_is_not_named_after_a_full_collection),
		IN_V8(a_closure_that_agreed_at_the_first_look_may_move),
		IN_V8(the_main_heap_needs_no_closure_before_its_first_full_collection),
		IN_V8(a_later_closure_leads_to_the_bytecode_of_an_earlier_sample),
		IN_V8(a_source_that_the_collector_hides_is_read_later),
		IN_V8(the_instructions_ahead_tell_where_the_return_address_is),
		IN_V8(one_read_serves_a_page_for_one_batch),
		cmocka_unit_test(a_translation_repeats_steps_of_an_earlier_one),
		IN_V8(a_string_of_parts_reads_as_utf8),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
