#include "runtimes/jit/exchange.h"

#include "base/error.h"

void op_jit_functions_drop(struct op_jit_functions **variable)
{
	struct op_jit_functions *functions = TAKE(*variable);

	if (!functions || --functions->owners)
		return;
	op_arena_free(&functions->strings);
	free(functions->list.items);
	free(functions);
}

static uint64_t hash_of(const struct op_jit_key *key)
{
	return op_hash_mix(key->time + key->tid, key->pc ^ key->sp << 16);
}

bool op_jit_exchange_ask(struct op_jit_exchange *exchange, const struct op_jit_key *key)
{
	const size_t count = exchange->asked.count;

	if (!OP_VECTOR_RESERVE(&exchange->asked, count + 1) ||
	    !op_table_add(&exchange->index, hash_of(key), (uint32_t)count + 1))
		return false;
	exchange->oldest = count ? MIN(exchange->oldest, key->time) : key->time;
	exchange->newest = MAX(exchange->newest, key->time);
	exchange->asked.items[exchange->asked.count++] = (struct op_jit_asked){ *key };
	return true;
}

void op_jit_exchange_free(struct op_jit_exchange *exchange)
{
	if (!exchange)
		return;
	op_jit_functions_drop(&exchange->functions);
	op_table_free(&exchange->index);
	free(exchange->asked.items);
	free(exchange->answers.items);
	free(exchange->frames.items);
	free(exchange);
}

const struct op_jit_asked *op_jit_exchange_find(const struct op_jit_exchange *exchange,
                                                const struct op_jit_key *key)
{
	if (key->time < exchange->oldest || key->time > exchange->newest)
		return NULL;
	struct op_probe probe = op_table_probe(&exchange->index, hash_of(key));

	for (uint32_t id; (id = op_table_next(&exchange->index, &probe));) {
		const struct op_jit_asked *asked = &exchange->asked.items[id - 1];

		if (!memcmp(&asked->key, key, sizeof(*key)))
			return asked->count || !exchange->answered ? asked : NULL;
	}
	return NULL;
}

static const char *take_string(struct op_cursor *bytes, struct op_arena *strings)
{
	const size_t length =
		strnlen((const char *)bytes->at, MIN(bytes->left, OP_JIT_NAME_MAX - 1));
	char *copy = op_arena_alloc(strings, length + 1);

	if (copy) {
		op_cursor_copy(bytes, copy, length + 1);
		copy[length] = '\0';
	}
	return copy;
}

static size_t bytes_of(const struct op_jit_functions *functions)
{
	return functions->strings.bytes + functions->list.count * sizeof(struct op_jit_function);
}

static int take_function(struct op_jit_functions *functions, struct op_cursor *bytes,
                         size_t max_bytes)
{
	if (bytes_of(functions) > max_bytes)
		return -EPROTO;
	const char *name = take_string(bytes, &functions->strings);
	const char *file = name ? take_string(bytes, &functions->strings) : NULL;

	if (!file || !OP_VECTOR_PUSH(&functions->list, (struct op_jit_function){ name, file }))
		return -ENOMEM;
	return name[0] ? 0 : -EPROTO;
}

/* `last` is the question of the segment before. */
static int take_segment(struct op_jit_exchange *exchange, struct op_cursor *bytes, uint32_t *last)
{
	struct op_jit_answer answer = { .frames = exchange->frames.count };
	const struct op_jit_segment *segment = &answer.segment;

	op_cursor_copy(bytes, &answer.segment, sizeof(answer.segment));
	if (segment->question < *last || segment->question >= exchange->asked.count ||
	    segment->end >= OP_JIT_OUTCOMES || segment->count > OP_JIT_FRAMES_MAX)
		return -EPROTO;
	if (!OP_VECTOR_RESERVE(&exchange->frames, answer.frames + segment->count + 1) ||
	    !OP_VECTOR_PUSH(&exchange->answers, answer))
		return -ENOMEM;
	struct op_jit_frame *frames = exchange->frames.items + answer.frames;
	struct op_jit_asked *asked = &exchange->asked.items[segment->question];

	op_cursor_copy(bytes, frames, segment->count * sizeof(*frames));
	for (uint32_t i = 0; i < segment->count; i++)
		if (frames[i].function ? frames[i].function > exchange->functions->list.count
		                       : frames[i].line >= OP_JIT_OUTCOMES)
			return -EPROTO;
	exchange->frames.count += segment->count;
	if (!asked->count++)
		asked->first = (uint32_t)exchange->answers.count - 1;
	*last = segment->question;
	return 0;
}

int op_jit_exchange_answer(struct op_jit_exchange *exchange, const struct op_jit_status *status,
                           const uint8_t *answers, struct op_jit_functions **functions,
                           size_t max_bytes)
{
	struct op_cursor bytes = op_cursor_over(answers, status->size);
	uint32_t last = 0;
	int result = 0;

	if (*functions && !status->kept_functions) {
		exchange->forgotten_bytes = (*functions)->owners > 1 ? bytes_of(*functions) : 0;
		op_jit_functions_drop(functions);
	}
	if (!*functions && (*functions = calloc(1, sizeof(**functions))))
		(*functions)->owners = 1;
	if (!*functions)
		return -ENOMEM;
	if (status->size > OP_JIT_ANSWER_BYTES ||
	    status->kept_functions != (*functions)->list.count)
		return -EPROTO;
	exchange->functions = *functions;
	exchange->functions->owners++;
	/* Most of the answers are frames, so this saves growing the vectors step by step. */
	if (!OP_VECTOR_RESERVE(&exchange->frames, status->size / sizeof(struct op_jit_frame) + 1) ||
	    !OP_VECTOR_RESERVE(&exchange->answers, exchange->asked.count + 1))
		return -ENOMEM;
	while (bytes.left && !result) {
		const uint32_t type = op_cursor_u32(&bytes);

		result = type == OP_JIT_FUNCTION  ? take_function(*functions, &bytes, max_bytes)
		         : type == OP_JIT_SEGMENT ? take_segment(exchange, &bytes, &last)
		                                  : -EPROTO;
	}
	/* Unless the first is answered, it would be asked for ever. */
	if (!result && (bytes.failed || (exchange->asked.count && !exchange->asked.items[0].count)))
		result = -EPROTO;
	exchange->answered = !result;
	return result;
}
