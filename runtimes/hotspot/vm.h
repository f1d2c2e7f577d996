/* What a reader knows of one JVM. For the files of this folder, and their tests. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/table.h"
#include "runtimes/hotspot/layout.h"
#include "runtimes/jit/worker/runtime.h"

enum {
	OP_HOTSPOT_HEAPS_MAX = 8,
	OP_HOTSPOT_ENTRIES_MAX = 64,
	OP_HOTSPOT_LISTED_MAX = 1024,
};

struct op_vm_counter {
	uint64_t counter; /* its address; 0 with -XX:-UsePerfData */
	uint64_t count;
	bool is_narrow;          /* it has 32 bits */
	struct op_jit_seen seen; /* with that count */
	bool has_changed;        /* since it was first read */
};

struct op_hotspot {
	struct op_hotspot_layout layout;
	struct op_memory *memory;
	struct op_jit_answers *answers;
	uint64_t now;        /* when the batch began */
	uint64_t changed_at; /* when code was last found to be new or gone */
	uint64_t newest_id;  /* the highest compile id that has been seen */
	uint64_t call_stub_return;
	struct op_code_heap {
		uint64_t start;
		uint64_t end;
		uint64_t segmap;
		uint32_t shift;
	} heaps[OP_HOTSPOT_HEAPS_MAX];
	uint32_t heap_count;

	/* A Method's address is reused only after the JVM has counted its class as unloaded. */
	struct op_vm_counter unloads;
	struct op_vm_counter loads;
	struct op_vm_counter compiles;
	/*
	 * Without those: a class that is running is unloaded only by a collection that begins
	 * later.
	 */
	struct op_vm_counter collections;
	bool sought_collections;
	bool has_stack; /* the question has, so that the walk checks each frame */

	/* Read at the first frame in it. */
	struct op_interpreter {
		uint64_t start;
		uint8_t *code;
		size_t size;
		/* The codelets that enter a method, as offsets. */
		struct op_method_entry {
			uint32_t start;
			uint32_t end;
			uint32_t popped; /* from here the return address is in rax */
			uint32_t framed; /* where it starts to build the frame; 0 if it has none */
		} entries[OP_HOTSPOT_ENTRIES_MAX];
		uint32_t entry_count;
	} interpreter;

	/* Found at the first return to a virtual thread's barrier. */
	struct op_continuations {
		bool searched;
		struct op_chunk_layout chunks;
		uint32_t entry_frame_bytes; /* of the frame that holds a ContinuationEntry */
		/* The Methods that run a continuation, and that freeze it. */
		uint64_t enter;
		uint64_t yield;
		uint64_t wait;
	} continuations;

	/* The JVM's list of its routines. Found at the first frame in one. */
	struct op_routine_list {
		uint64_t variable; /* that holds its head; 0 if it was not found */
		uint64_t head;
		uint64_t checked_at;
		uint32_t count;
		struct op_routine {
			uint64_t start;
			uint64_t end;
			uint64_t name; /* the address of a C string */
			bool is_fmod;
		} routines[OP_HOTSPOT_LISTED_MAX];
	} listed;

	/* Caches, by address. What they point to is in the arena. */
	struct op_arena arena;
	struct op_map methods;
	struct op_map blobs;
	struct op_map sites;
	struct op_map routines;
};

static inline uint64_t op_vm_read(const struct op_hotspot *vm, uint64_t address,
                                  enum op_hotspot_field field)
{
	return op_hotspot_read(&vm->layout, vm->memory, address, field);
}

static inline uint64_t op_vm_pool_symbol(const struct op_hotspot *vm, uint64_t pool, uint64_t index)
{
	return op_memory_word(vm->memory,
	                      pool + vm->layout.at[OP_POOL_SIZEOF] + index * sizeof(uint64_t));
}

/* Reads a number in HotSpot's UNSIGNED5 encoding, which since JDK 20 avoids the byte 0. */
static inline uint32_t op_vm_unsigned5(const struct op_hotspot *vm, struct op_cursor *bytes)
{
	const uint32_t excluded = vm->layout.major >= 20;
	uint32_t sum = 0;

	for (uint32_t shift = 0; shift <= 24; shift += 6) {
		const uint32_t byte = op_cursor_u8(bytes);

		sum += (byte - excluded) << shift;
		if (byte < 192)
			break;
	}
	return sum;
}
