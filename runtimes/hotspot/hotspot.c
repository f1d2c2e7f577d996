#include "runtimes/hotspot/hotspot.h"

#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/counters.h"
#include "runtimes/hotspot/walk.h"

static void *attach(struct op_memory *memory, uint64_t image, struct op_jit_answers *answers,
                    struct op_jit_status *status)
{
	AUTO_FREE struct op_hotspot *vm = calloc(1, sizeof(*vm));

	if (!vm)
		return NULL;
	vm->memory = memory;
	vm->answers = answers;
	status->state = op_hotspot_layout_read(&vm->layout, memory, image, status->version,
	                                       sizeof(status->version));
	if (status->state != OP_JIT_READY)
		return NULL;
	vm->call_stub_return = op_vm_read(vm, 0, OP_CALL_STUB_RETURN);
	op_hotspot_find_counters(vm);
	if (op_hotspot_find_heaps(vm))
		return TAKE(vm);
	status->state = OP_JIT_STARTING;
	return NULL;
}

static void begin_batch(void *state, uint64_t now, struct op_jit_status *status)
{
	struct op_hotspot *vm = state;

	vm->now = now;
	op_hotspot_read_counter(vm, &vm->unloads);
	if (vm->unloads.count)
		op_hotspot_read_counter(vm, &vm->loads);
	op_hotspot_read_counter(vm, &vm->compiles);
	if (!vm->unloads.counter)
		op_hotspot_find_collections(vm);
	op_hotspot_read_counter(vm, &vm->collections);
	status->chunks = vm->continuations.chunks;
	status->changed_at = MAX(vm->changed_at, vm->unloads.seen.first);
}

static void walk(void *state, const struct op_jit_question *question)
{
	op_hotspot_walk(state, question);
}

static size_t cached_bytes(const void *state)
{
	const struct op_hotspot *vm = state;

	return vm->arena.bytes +
	       (vm->methods.mask + vm->blobs.mask + vm->sites.mask) * sizeof(struct op_map_slot);
}

static void forget(void *state)
{
	struct op_hotspot *vm = state;

	op_map_free(&vm->methods);
	op_map_free(&vm->blobs);
	op_map_free(&vm->sites);
	op_map_free(&vm->routines);
	op_arena_free(&vm->arena);
}

static void free_state(void *state)
{
	struct op_hotspot *vm = state;

	forget(vm);
	free(vm->interpreter.code);
	free(vm);
}

const struct op_jit_runtime op_hotspot_runtime = {
	attach, begin_batch, walk, cached_bytes, forget, free_state,
};
