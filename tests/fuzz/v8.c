/* The memory of node, and samples of it. The input is a version, some samples, and the heap. */
#include "runtimes/jit/exchange.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/runtimes/v8_rig.h"

enum {
	SAMPLES = 6,
	/* The rest of the heap is 0. */
	INPUT_HEAP = INSTRUCTIONS + 192,
	BLOB_TABLE = 0xb00,
};

struct input {
	uint64_t version;
	struct sample samples[SAMPLES];
	uint8_t heap[INPUT_HEAP];
};

static struct isolate isolate;

static void seed(void)
{
	struct input input = {
		3,
		{ sample_at(BUILTINS + 8, 0), sample_at(INSTRUCTIONS + AFTER_CALL, 0),
		  sample_at(INSTRUCTIONS, 0), sample_at(BUILTINS, 0),
		  sample_at(INSTRUCTIONS + 4, 0), sample_at(INSTRUCTIONS + AFTER_CALL, 0) }
	};

	for (size_t i = 2; i < 5; i++)
		input.samples[i].question.exact = true;
	memcpy(input.heap, isolate.heap, sizeof(input.heap));
	fuzz_seed(&input, sizeof(input));
}

void fuzz_make_seeds(void)
{
	put_maps(&isolate);
	put_collections(&isolate, 1, 2);
	put_function(&isolate, "name", 1);
	memcpy(isolate.heap + BUILTINS, isolate.heap + INSTRUCTIONS, INSTRUCTION_BYTES);
	seed();
	/* With a position in an inlined call. */
	PUT_BYTES(&isolate, CODE_POSITIONS, 2, 0x90, 0x80, 0x80, 0x80, 0x10);
	seed();
	/* Baseline code, and the sizes of bytecodes. */
	PUT(&isolate, CODE, FIRST_TYPE + OP_V8_CODE, BYTECODE + 1, CODE_POSITIONS + 1, 0,
	    STREAM + 1, INSTRUCTIONS, SMI(10));
	PUT_BYTES(&isolate, BLOB_TABLE, 1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6, 1, 1, 1, 1, 1, 3, 5, 7, 9,
	          7, 9);
	seed();
	/* The first few builtins, and the variables that lead to them. */
	for (uint32_t i = 0; i < 8; i++) {
		memcpy(isolate.heap + BLOB_TABLE + 24 + 12 * (size_t)i, (uint32_t[]){ 2 * i, 1 },
		       8);
		isolate.heap[BUILTINS + 2 * i + 1] = 0xcc;
	}
	PUT(&isolate, 0, ARRAY, BUILTINS, BLOB_TABLE);
	seed();
}

/* Whatever the memory holds, the daemon must find the answers well-formed. */
static void walk(struct input *input)
{
	CLEANUP(op_jit_functions_drop) struct op_jit_functions *functions = NULL;
	struct op_jit_exchange *exchange = calloc(1, sizeof(*exchange));
	struct op_jit_answers *answers = &isolate.answers;
	struct op_jit_status status = { 0 };

	for (; answers->question < SAMPLES && op_jit_has_room(answers); answers->question++) {
		struct op_jit_question *question = &input->samples[answers->question].question;

		FUZZ_CHECK(exchange && op_jit_exchange_ask(exchange, &(struct op_jit_key){
									     answers->question }));
		question->time = question->time & 1 ? 1 : op_now();
		question->stack_size = sizeof(input->samples[0].stack);
		question->max_frames = MAX(question->max_frames, 1);
		op_v8_runtime.begin_batch(isolate.vm, op_now(), &status);
		op_v8_runtime.walk(isolate.vm, question);
	}
	status.size = (uint32_t)answers->size;
	FUZZ_CHECK(op_jit_exchange_answer(exchange, &status, answers->bytes, &functions,
	                                  16 * MIB) == 0);
	op_jit_exchange_free(exchange);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t versions[][2] = {
		{ 10, 2 }, { 11, 3 }, { 12, 4 }, { 13, 6 }, { 14, 6 }
	};
	static bool loaded;
	struct op_v8_builtins builtins = { 0 };
	struct input input = { 0 };

	if (!loaded)
		op_x86_decoder_load();
	loaded = true;
	if (size)
		memcpy(&input, data, MIN(size, sizeof(input)));
	const uint8_t *version = versions[input.version % ARRAY_SIZE(versions)];

	memcpy(isolate.heap, input.heap, sizeof(input.heap));
	attach_to(&isolate, op_v8_version(version[0], version[1]));
	if (input.version >> 8 & 1)
		isolate.vm->builtins.items[0].role = OP_V8_UNREAD;
	walk(&input);
	isolate.reads = 0;
	builtins.hints =
		(struct op_jit_hints){ { input.version >> 16 & 0xffff, input.version >> 32 } };
	op_v8_builtins_find(&builtins, &isolate.memory, &isolate.vm->layout);
	op_v8_builtins_free(&builtins);
	op_v8_runtime.free(isolate.vm);
	return 0;
}
