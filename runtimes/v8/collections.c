#include "runtimes/v8/collections.h"

enum {
	CHUNK_BYTES = 256 << 10,
	METADATA_AT = 8,
};

/*
 * The count of all collections follows, which shows a build with another layout. Two zeroes could
 * be anything, so they prove no heap intact.
 */
static bool read_count(struct op_v8 *vm, uint64_t heap, uint32_t *count)
{
	const bool is_watched = heap && heap == vm->main_heap && !vm->is_collected;
	const uint64_t before = is_watched ? op_now() : 0;
	uint32_t counts[2];

	if (!heap || !op_memory_read(vm->memory, heap + vm->layout.at.heap_collections, counts,
	                             sizeof(counts)))
		return false;
	if (is_watched && counts[0])
		vm->is_collected = true;
	else if (is_watched && counts[1])
		vm->intact_at = before;
	*count = counts[0];
	return counts[0] <= counts[1];
}

static void recount(struct op_v8 *vm, struct op_v8_heap *heap)
{
	uint32_t count;

	if (!read_count(vm, heap->address, &count)) {
		*heap = (struct op_v8_heap){ 0 };
	} else if (count != heap->collections) {
		heap->collections = count;
		heap->since = op_now();
	}
}

void op_v8_count_collections(struct op_v8 *vm)
{
	for (size_t i = 0; i < OP_V8_HEAPS_MAX; i++)
		recount(vm, &vm->heaps[i]);
}

static uint64_t heap_of(struct op_v8 *vm, uint64_t object)
{
	const struct op_v8_version *at = &vm->layout.at;
	const uint64_t chunk = object / CHUNK_BYTES * CHUNK_BYTES;
	const uint64_t header =
		at->has_chunk_metadata ? op_memory_word(vm->memory, chunk + METADATA_AT) : chunk;

	return op_memory_word(vm->memory, header + at->chunk_heap);
}

/*
 * Without an earlier count, only the closure vouches for a function. That is so in the batch that
 * meets a heap, past OP_V8_HEAPS_MAX busy ones, and in a build with another layout.
 */
bool op_v8_collected_since(struct op_v8 *vm, uint64_t shared,
                           const struct op_jit_question *question)
{
	const uint64_t address = heap_of(vm, shared);
	struct op_v8_heap *heap = vm->heaps;
	uint32_t count;

	if (question->on_main && !vm->main_heap)
		vm->main_heap = address;
	for (struct op_v8_heap *each = vm->heaps; address && each < vm->heaps + OP_V8_HEAPS_MAX;
	     each++) {
		if (each->address == address) {
			recount(vm, each);
			each->used_at = vm->now;
			return each->since > question->time;
		}
		if (each->used_at < heap->used_at)
			heap = each;
	}
	if (read_count(vm, address, &count))
		*heap = (struct op_v8_heap){ address, .used_at = vm->now, .collections = count };
	return false;
}

uint64_t op_v8_home_of(struct op_v8 *vm, uint64_t object)
{
	return vm->is_collected ? 0 : heap_of(vm, object);
}

/* A worker's heap ends with its thread, and its addresses may pass to any other heap. */
enum op_jit_trust op_v8_trust(struct op_v8 *vm, struct op_jit_seen seen, uint64_t home,
                              const struct op_jit_question *question)
{
	uint32_t count;

	if (question->time < seen.first && question->on_main && home && home == vm->main_heap) {
		if (vm->intact_at < seen.first && !vm->is_collected)
			read_count(vm, home, &count);
		if (vm->intact_at >= seen.first)
			seen.first = 0;
	}
	return op_jit_trust_at(seen, question->time);
}
