#include "profiler/stacks/dump.h"

#include "symbols/image.h"

/* With its name, and the copies of both that symbolizing makes. */
#define FRAME_BYTES (3 * sizeof(struct op_frame) + 2 * sizeof(struct op_name))

static uint64_t hash_of(const char *kernel_names, const struct op_stack_trace *trace)
{
	uint64_t hash = op_hash_bytes(kernel_names, strlen(kernel_names));

	for (uint32_t i = 0; i < trace->count; i++)
		hash = op_hash_mix(hash,
		                   trace->frames[i].offset ^ (uintptr_t)trace->frames[i].image);
	return hash;
}

static bool is_same(const struct op_dump *dump, const struct op_dumped_stack *stack,
                    const char *kernel_names, const struct op_stack_trace *trace)
{
	bool same = stack->count == trace->count && !strcmp(stack->kernel_names, kernel_names);

	for (uint32_t i = 0; same && i < trace->count; i++)
		same = op_frames_equal(&dump->frames.items[stack->first + i], &trace->frames[i]);
	return same;
}

/* Returns one more than the stack's index, or 0 when out of memory. */
static uint32_t intern(struct op_dump *dump, const char *kernel_names,
                       const struct op_stack_trace *trace)
{
	const uint64_t hash = hash_of(kernel_names, trace);
	struct op_probe probe = op_table_probe(&dump->stack_ids, hash);

	for (uint32_t id; (id = op_table_next(&dump->stack_ids, &probe));)
		if (is_same(dump, &dump->stacks.items[id - 1], kernel_names, trace))
			return id;
	const struct op_dumped_stack stack = { dump->frames.count, trace->count,
		                               op_arena_string(&dump->strings, kernel_names) };

	if (!stack.kernel_names || !OP_VECTOR_RESERVE(&dump->frames, stack.first + stack.count) ||
	    !OP_VECTOR_PUSH(&dump->stacks, stack))
		return 0;
	for (uint32_t i = 0; i < trace->count; i++) {
		dump->frames.items[dump->frames.count++] = trace->frames[i];
		op_image_get(trace->frames[i].image);
	}
	const uint32_t id = (uint32_t)dump->stacks.count;

	return op_table_add(&dump->stack_ids, hash, id) ? id : 0;
}

int op_dump_add(struct op_dump *dump, struct op_dumped_thread thread, const char *kernel_names,
                const struct op_stack_trace *trace)
{
	if (dump->threads.count * sizeof(thread) + dump->frames.count * FRAME_BYTES +
	            dump->strings.bytes >
	    dump->max_bytes)
		return -EDQUOT;
	const uint32_t id = intern(dump, kernel_names, trace);

	thread.stack = id - 1;
	return id && OP_VECTOR_PUSH(&dump->threads, thread) ? 0 : -ENOMEM;
}

void op_dump_free(struct op_dump *dump)
{
	for (size_t i = 0; i < dump->frames.count; i++)
		op_image_put(dump->frames.items[i].image);
	free(dump->threads.items);
	free(dump->stacks.items);
	free(dump->frames.items);
	op_table_free(&dump->stack_ids);
	op_arena_free(&dump->strings);
}
