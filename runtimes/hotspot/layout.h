/* Where a HotSpot build keeps things, as its gHotSpotVMStructs and gHotSpotVMTypes tell. */
#pragma once

#include "runtimes/jit/protocol.h"
#include "runtimes/jit/worker/memory.h"

enum op_hotspot_field {
	/* Every version has these. */
	OP_VM_RELEASE,
	OP_VM_MAJOR,
	OP_CODE_HEAPS,
	OP_CALL_STUB_RETURN,
	OP_INTERPRETER_CODE,
	OP_PERF_PROLOGUE,
	OP_ARRAY_LENGTH,
	OP_ARRAY_DATA,
	OP_HEAP_MEMORY,
	OP_HEAP_SEGMAP,
	OP_HEAP_SEGMENT_SHIFT,
	OP_SPACE_START,
	OP_SPACE_END,
	OP_BLOCK_SIZEOF,
	OP_BLOCK_USED,
	OP_BLOB_NAME,
	OP_BLOB_SIZE,
	OP_BLOB_FRAME_WORDS,
	OP_NMETHOD_SIZEOF,
	OP_NMETHOD_METHOD,
	OP_NMETHOD_ID,
	OP_NMETHOD_ORIG_PC,
	OP_NMETHOD_PCS,
	OP_NMETHOD_STUBS,
	/* These are addresses until 21, and offsets from 25. */
	OP_BLOB_CODE,
	OP_NMETHOD_ENTRY,
	OP_NMETHOD_SCOPES,
	OP_NMETHOD_DEOPT,
	OP_PC_DESC_SIZEOF,
	OP_PC_DESC_PC,
	OP_PC_DESC_SCOPE,
	OP_QUEUE_BUFFER,
	OP_QUEUE_END,
	OP_CODELET_SIZE,
	OP_CODELET_DESCRIPTION,
	OP_WRAPPER_ANCHOR,
	OP_ANCHOR_SP,
	OP_ANCHOR_PC,
	OP_ANCHOR_FP,
	OP_METHOD_CONST,
	OP_METHOD_ACCESS,
	OP_CONST_SIZEOF,
	OP_CONST_POOL,
	OP_CONST_WORDS,
	OP_CONST_FLAGS,
	OP_CONST_CODE_SIZE,
	OP_CONST_NAME,
	OP_CONST_SIGNATURE,
	OP_POOL_SIZEOF,
	OP_POOL_HOLDER,
	OP_KLASS_NAME,
	OP_KLASS_METHODS,
	OP_METHODS_DATA,
	OP_SYMBOL_LENGTH,
	OP_SYMBOL_BODY,
	OP_NMETHOD_DEOPT_MH, /* until 25; like OP_NMETHOD_DEOPT */
	/* Only where an nmethod holds its own debug information, until 21. */
	OP_NMETHOD_METADATA,
	OP_NMETHOD_DEPENDENCIES,
	/* Only where it does not. */
	OP_NMETHOD_IMMUTABLE,
	OP_NMETHOD_IMMUTABLE_SIZE,
	OP_BLOB_MUTABLE,
	OP_BLOB_MUTABLE_SIZE,
	OP_BLOB_RELOCATION_SIZE,
	/* The first is 11's. */
	OP_KLASS_SOURCE,
	OP_POOL_SOURCE,
	/* For virtual threads. */
	OP_VM_CLASSES,
	OP_METHOD_CODE,
	OP_KLASS_POOL,
	OP_KLASS_FIELDS,
	OP_KLASS_INSTANCE_SIZE,
	OP_OOP_BASE,
	OP_OOP_SHIFT,
	OP_FLAGS,
	OP_FLAG_COUNT,
	OP_FLAG_SIZEOF,
	OP_FLAG_NAME,
	OP_FLAG_ADDRESS,
	/* With the flags, for a JVM that has no performance counters. */
	OP_HEAP,
	OP_HEAP_COLLECTIONS,
	OP_HOTSPOT_FIELDS,
};

enum {
	OP_HOTSPOT_STRUCT_MAX = 512, /* bytes of a structure that is read whole */
	OP_HOTSPOT_ROUTINES_MAX = 192,
};

struct op_hotspot_layout {
	uint32_t major;
	/* An offset, a static field's address, or for a _SIZEOF the size. */
	uint64_t at[OP_HOTSPOT_FIELDS];
	uint8_t width[OP_HOTSPOT_FIELDS]; /* at most 8; 0 if there is no such field */
	/* The variables of StubRoutines that hold an entry point. */
	struct op_hotspot_routine {
		uint64_t variable;
		uint64_t name; /* the address of a C string */
	} routines[OP_HOTSPOT_ROUTINES_MAX];
	uint32_t routine_count;
};

/* A row without a field asks for the type's size. Of the rows for one id, any may match. */
struct op_hotspot_wanted {
	enum op_hotspot_field id;
	const char *type;
	const char *field;
};

/* Returns what is looked for in the JVM's tables, row by row, and then NULL. */
const struct op_hotspot_wanted *op_hotspot_wanted(size_t index);

/* Returns OP_JIT_READY if the layout is complete, and of a version that is known. */
enum op_jit_state op_hotspot_layout_read(struct op_hotspot_layout *layout, struct op_memory *memory,
                                         uint64_t image, char *version, size_t version_size);

bool op_hotspot_has_fields(const struct op_hotspot_layout *layout, int first, int last);

/* Returns a field of the structure at `address`, or 0. For a static field, `address` is 0. */
static inline uint64_t op_hotspot_read(const struct op_hotspot_layout *layout,
                                       struct op_memory *memory, uint64_t address,
                                       enum op_hotspot_field field)
{
	return op_memory_number(memory, address + layout->at[field], layout->width[field]);
}

/* The same from a copy of a structure, which has `size` bytes. */
static inline uint64_t op_hotspot_get(const struct op_hotspot_layout *layout, const uint8_t *copy,
                                      size_t size, enum op_hotspot_field field)
{
	uint64_t value = 0;

	if (layout->at[field] < size && layout->width[field] <= size - layout->at[field])
		memcpy(&value, copy + layout->at[field], layout->width[field]);
	return value;
}
