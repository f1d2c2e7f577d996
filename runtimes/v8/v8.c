#include "runtimes/v8/v8.h"

#include <stdio.h>

#include "elf/worker/x86_decoder.h"
#include "runtimes/v8/collections.h"
#include "runtimes/v8/walk.h"

/* A process that has run this long without an isolate has builtins of an unknown form. */
#define MAX_SEARCHES 100
#define MAX_SEARCH_NS (2 * NS_PER_SEC)
/* Batches are previewed for this long after new code came fast. */
#define PREVIEW_NS (200 * NS_PER_MS)

#define CACHES(vm)                                                                                 \
	{                                                                                          \
		&(vm)->types, &(vm)->scripts, &(vm)->functions, &(vm)->names, &(vm)->bytecodes,    \
			&(vm)->codes, &(vm)->nearby, &(vm)->sites, &(vm)->shapes,                  \
			&(vm)->foreign_pages                                                       \
	}

static void *attach(struct op_memory *memory, uint64_t image, struct op_jit_answers *answers,
                    struct op_jit_status *status)
{
	AUTO_FREE struct op_v8 *vm = calloc(1, sizeof(*vm));

	if (!vm)
		return NULL;
	vm->memory = memory;
	vm->answers = answers;
	vm->builtins.hints = status->hints;
	vm->attached_at = vm->changed_at = op_now();
	status->state = op_v8_layout_read(&vm->layout, memory, image, status->version,
	                                  sizeof(status->version));
	if (status->state == OP_JIT_READY &&
	    !op_x86_decode_effect(op_cursor_over("", 1), &(struct op_x86_effect){ 0 })) {
		status->state = OP_JIT_UNSUPPORTED;
		(void)snprintf(status->version, sizeof(status->version),
		               "any node while the library Zydis is missing");
	}
	return status->state == OP_JIT_READY ? TAKE(vm) : NULL;
}

static void begin_batch(void *state, uint64_t now, struct op_jit_status *status)
{
	struct op_v8 *vm = state;
	struct op_v8_builtins *builtins = &vm->builtins;

	vm->now = now;
	op_v8_count_collections(vm);
	status->changed_at = vm->changed_at;
	if (builtins->count || op_v8_builtins_find(builtins, vm->memory, &vm->layout)) {
		status->ranges[0] =
			(struct op_jit_range){ builtins->code, builtins->code + builtins->size };
		status->hints = builtins->hints;
		return;
	}
	/* Only questions bring another batch, so all of the file is asked about until then. */
	status->ranges[0] = vm->layout.file.text;
	if (vm->memory->exited)
		status->state = OP_JIT_ABSENT;
	else if (++vm->failed_searches > MAX_SEARCHES && now > vm->attached_at + MAX_SEARCH_NS)
		status->state = OP_JIT_UNSUPPORTED;
}

static void walk(void *state, const struct op_jit_question *question)
{
	struct op_v8 *vm = state;

	vm->churn -= vm->churn > 0;
	op_v8_walk(vm, question, false);
}

/* The latest closures have had the least time to move, and lead to the bytecode of earlier ones. */
static void preview(void *state, const struct op_jit_question *question)
{
	struct op_v8 *vm = state;

	if (vm->builtins.count && !vm->is_collected && vm->now < vm->changed_at + PREVIEW_NS)
		op_v8_walk(vm, question, true);
}

static size_t cached_bytes(const void *state)
{
	const struct op_v8 *vm = state;
	const struct op_map *const caches[] = CACHES(vm);
	size_t bytes = vm->arena.bytes;

	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		bytes += caches[i]->mask * sizeof(struct op_map_slot);
	return bytes;
}

static void forget(void *state)
{
	struct op_v8 *vm = state;
	struct op_map *const caches[] = CACHES(vm);

	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		op_map_free(caches[i]);
	op_arena_free(&vm->arena);
}

static void free_state(void *state)
{
	struct op_v8 *vm = state;

	forget(vm);
	op_v8_builtins_free(&vm->builtins);
	free(vm);
}

const struct op_jit_runtime op_v8_runtime = {
	attach, begin_batch, walk, cached_bytes, forget, free_state, preview,
};
