/*
 * Where V8 keeps things, on x86-64 without pointer compression. Its v8dbg_* symbols describe only
 * some of this, and less in each version, so they give the instance types alone.
 */
#pragma once

#include "runtimes/jit/protocol.h"
#include "runtimes/jit/worker/exports.h"

enum op_v8_type {
	OP_V8_MAP,
	OP_V8_SHARED,
	OP_V8_SCOPE_INFO,
	OP_V8_SCRIPT,
	OP_V8_DEBUG_INFO,
	OP_V8_BYTECODE,
	OP_V8_INTERPRETER_DATA,
	OP_V8_CODE,
	OP_V8_STREAM, /* holds the instructions; before V8 11 that is the Code itself */
	OP_V8_TYPES,
};

/* Offsets in bytes, unless they say otherwise. */
struct op_v8_version {
	uint8_t major;
	uint8_t minor;
	uint8_t closure_shared;
	uint8_t shared_scope; /* the script lies 16 bytes further, and the literal's id 36 */
	uint8_t scope_locals; /* where a ScopeInfo's optional parts begin */
	uint8_t scope_start;  /* 0 if the source position is one of those parts */
	uint8_t bytecode_positions;
	uint8_t bytecode_header;
	uint8_t stream_header;
	uint8_t code_data;  /* deoptimisation data or bytecode; the table of positions follows */
	uint8_t code_start; /* 0 if the instructions are in the Code */
	uint8_t code_flags;
	uint8_t code_size;
	uint8_t regexp_kind;
	uint8_t baseline_kind;    /* the kinds above it are optimised */
	uint8_t literals_index;   /* in deoptimisation data */
	uint8_t position_flags;   /* bits below a code offset in a table of positions */
	uint8_t builtin_row_size; /* in the embedded blob's table */
	uint8_t chunk_heap;       /* in a page's header, or in the metadata that it points to */
	bool has_chunk_metadata;
	uint16_t heap_collections; /* Heap::ms_count_ */
	bool has_bare_maglev;      /* as maglev.h describes it */
};

/* Of the runtime's file, as loaded. */
struct op_v8_segments {
	struct op_jit_range all;
	struct op_jit_range text;
	struct op_jit_range data;
	struct op_jit_range bss;
};

struct op_v8_layout {
	struct op_v8_version at;
	uint16_t types[OP_V8_TYPES];
	struct op_v8_segments file;
};

static inline bool op_range_has(struct op_jit_range range, uint64_t address)
{
	return address - range.start < range.end - range.start;
}

/* Returns NULL for a version that is not known. */
const struct op_v8_version *op_v8_version(uint32_t major, uint32_t minor);
/* Returns OP_JIT_READY, or why not, and names the version. */
enum op_jit_state op_v8_layout_read(struct op_v8_layout *layout, struct op_memory *memory,
                                    uint64_t image, char *version, size_t size);
