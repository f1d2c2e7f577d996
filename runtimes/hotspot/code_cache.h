/* From a pc to the CodeBlob that held it when it was sampled. */
#pragma once

#include "runtimes/hotspot/vm.h"
#include "runtimes/hotspot/x86.h"

enum op_blob_kind {
	OP_BLOB_JAVA,   /* a compiled method */
	OP_BLOB_NATIVE, /* the wrapper of a native method */
	OP_BLOB_INTERPRETER,
	OP_BLOB_ADAPTERS,     /* between interpreted and compiled calls */
	OP_BLOB_DISPATCH,     /* stubs that have no frame */
	OP_BLOB_CONTINUATION, /* where the frames of a virtual thread return for more */
	OP_BLOB_UPCALL,       /* native code calls Java through it */
	OP_BLOB_FLUSH,        /* native code calls it, and it has no frame */
	OP_BLOB_STUB,
};

struct op_blob {
	uint64_t start;
	uint64_t end;
	uint64_t identity;
	struct op_jit_seen seen;
	bool gone;
	bool contested; /* other code was seen at its place shortly before */
	bool keeps_fp;  /* its callers can be found by frame pointers */
	enum op_blob_kind kind;
	uint32_t frame_bytes; /* with the return address; 0 if it has no fixed frame */
	uint32_t function;    /* of a stub; 0 until it is needed */
	char name[64];

	/* Only for a method. */
	uint64_t method;
	uint64_t code;
	uint64_t entry;
	uint8_t prologue[OP_X86_PROLOGUE];
	uint64_t stubs; /* where they start, after its own code */
	uint64_t deopt_handlers[2];
	uint32_t original_pc_at; /* in a frame that returns to one of those */
	struct op_cursor pc_descs;
	struct op_cursor scopes;
	struct op_cursor metadata;
};

static inline bool op_blob_is_method(const struct op_blob *blob)
{
	return blob->kind <= OP_BLOB_NATIVE;
}

/* Finds the code heaps. Returns false if there are none. */
bool op_hotspot_find_heaps(struct op_hotspot *vm);
const struct op_code_heap *op_hotspot_heap_of(const struct op_hotspot *vm, uint64_t pc);

/* Returns the blob that holds `pc` now, or NULL. */
struct op_blob *op_hotspot_blob(struct op_hotspot *vm, uint64_t pc);
/* Whether a blob may still have been there at `time`. Reads it at most once in a batch. */
bool op_hotspot_blob_lasted(struct op_hotspot *vm, struct op_blob *blob, uint64_t time);
/* Reads a blob again, to tell that what has just been read from it is its own. */
bool op_hotspot_blob_remains(struct op_hotspot *vm, struct op_blob *blob);
/* Notes that `before` was found at an address that is now in `blob`. */
void op_blob_contest(struct op_blob *blob, const struct op_blob *before);
enum op_jit_trust op_blob_trust(const struct op_blob *blob, uint64_t time);
