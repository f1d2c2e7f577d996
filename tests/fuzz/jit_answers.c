/* What a reader that its target has taken over may answer. */
#include "runtimes/jit/exchange.h"
#include "runtimes/jit/worker/runtime.h"
#include "tests/fuzz/fuzz.h"

enum {
	QUESTIONS = 3
};

void fuzz_make_seeds(void)
{
	static uint8_t bytes[64 * KIB];
	struct op_jit_answers answers = { bytes, sizeof(bytes) };
	const struct op_jit_frame frames[] = {
		{ op_jit_add_function(&answers, "a.B.f", "a/B.java"), 7 }, { 0, OP_JIT_UNPROVEN }
	};

	for (; answers.question < QUESTIONS; answers.question++)
		op_jit_add_segment(&answers,
		                   (struct op_jit_segment){ .end = OP_JIT_CALLER, .count = 2 },
		                   frames);
	fuzz_seed(bytes, answers.size);
}

static void check(const struct op_jit_exchange *exchange, const struct op_jit_asked *asked)
{
	FUZZ_CHECK(asked->count && asked->first + asked->count <= exchange->answers.count);
	for (uint32_t i = asked->first; i < asked->first + asked->count; i++) {
		const struct op_jit_answer *answer = &exchange->answers.items[i];

		FUZZ_CHECK(answer->segment.question == asked->key.time &&
		           answer->segment.end < OP_JIT_OUTCOMES);
		for (size_t at = 0; at < answer->segment.count; at++) {
			const struct op_jit_frame frame =
				exchange->frames.items[answer->frames + at];
			const struct op_jit_function *list = exchange->functions->list.items;

			FUZZ_CHECK(frame.function
			                   ? strlen(list[frame.function - 1].name) < OP_JIT_NAME_MAX
			                   : frame.line < OP_JIT_OUTCOMES);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(op_jit_functions_drop) struct op_jit_functions *functions = NULL;
	struct op_jit_exchange *exchange = calloc(1, sizeof(*exchange));
	const struct op_jit_status status = { .size = (uint32_t)size };

	FUZZ_CHECK(exchange);
	for (uint64_t time = 0; time < QUESTIONS; time++)
		FUZZ_CHECK(op_jit_exchange_ask(exchange, &(struct op_jit_key){ time }));
	if (op_jit_exchange_answer(exchange, &status, data, &functions, MIB) == 0) {
		for (uint64_t time = 0; time < QUESTIONS; time++) {
			const struct op_jit_asked *asked =
				op_jit_exchange_find(exchange, &(struct op_jit_key){ time });

			FUZZ_CHECK(asked || time);
			if (asked)
				check(exchange, asked);
		}
	}
	op_jit_exchange_free(exchange);
	return 0;
}
