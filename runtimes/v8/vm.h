/* What a reader knows of V8 in one process. Its isolates share this, as their addresses differ. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "runtimes/jit/worker/runtime.h"
#include "runtimes/v8/builtins.h"
#include "runtimes/v8/spans.h"

enum {
	OP_V8_HEAPS_MAX = 32
};

struct op_v8_heap {
	uint64_t address; /* 0 if this is free */
	uint64_t since;   /* when `collections` was first seen; 0 if it has not changed */
	uint64_t used_at;
	uint32_t collections;
};

struct op_v8 {
	struct op_memory *memory;
	struct op_jit_answers *answers;
	struct op_v8_layout layout;
	struct op_v8_builtins builtins;
	uint32_t failed_searches; /* for the builtins */
	uint64_t attached_at;
	uint64_t changed_at; /* when changes last came too fast for long rounds */
	uint32_t churn;      /* rises with each change, and falls by 1 with each question */
	uint64_t stream_map; /* 0 until it is met */
	uint64_t now; /* when the batch began; whatever is read later has outlived its samples */

	/*
	 * The caches, which are forgotten together. Keys are addresses unless they say otherwise.
	 */
	struct op_arena arena;
	struct op_map types; /* of maps */
	struct op_map scripts;
	struct op_map functions; /* of SharedFunctionInfos */
	struct op_map names;     /* by the hash of their text */
	struct op_map bytecodes;
	struct op_map codes;
	struct op_map nearby; /* the code that was last found in each KiB */
	struct op_map sites;
	struct op_map shapes;        /* by offset in the builtins */
	struct op_map foreign_pages; /* with code that is not in V8's heap */

	struct op_v8_spans spans;
	struct op_v8_heap heaps[OP_V8_HEAPS_MAX];
	uint64_t main_heap; /* the first thread's; 0 until it is met */
	uint64_t intact_at; /* when that was last seen to have had no full collection */
	bool is_collected;  /* it has had one since */
};

/*
 * Even a program that has long settled has these. They count if over 1 sample in so many has one.
 */
enum op_v8_change {
	OP_V8_NEW_CODE = 16,
	OP_V8_UNNAMED_FRAME = 64,
};

static inline void op_v8_note_change(struct op_v8 *vm, enum op_v8_change change)
{
	const uint32_t burst = 4 * OP_V8_UNNAMED_FRAME;

	if (vm->churn + change > burst)
		vm->changed_at = vm->now;
	vm->churn = MIN(vm->churn + change, burst);
}

/* Returns the copy of `value` that the map now has, or NULL when out of memory. */
static inline void *op_v8_keep(struct op_v8 *vm, struct op_map *map, uint64_t key,
                               const void *value, size_t size)
{
	void *kept = op_arena_copy(&vm->arena, value, size);

	return kept && op_map_put(map, key, kept) ? kept : NULL;
}
