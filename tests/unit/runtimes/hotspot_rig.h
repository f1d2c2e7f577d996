/* A JVM that is built by hand: one class, with one method, which has been compiled. */
#pragma once

#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/interpreter.h"

/* Where things lie. Each field is a word, at 8 times its id. */
enum {
	UNLOADS = 0x80,
	LOADS = 0x88,
	TEXTS = 0x100,
	SEGMAP = 0x800,
	METHOD = 0x1000,
	CONSTANT = 0x1400,
	POOL = 0x1800,
	KLASS = 0x1c00,
	SYMBOLS = 0x2000,
	LIST = 0x3800,
	HEAP = 0x4000,
	BLOB = HEAP + 16,
	CODE = BLOB + 0x400,
	METADATA = BLOB + 0x500,
	SCOPES = METADATA + 8,
	PC_DESCS = SCOPES + 8,
	STUB = HEAP + 0x1010,
	BARRIER = STUB + 0x400,
	CALL_STUB = 0x5800,
	END = 0x6000,
	STACK = 0x100000,
	NATIVE_CALLER = 0x777000,
};

struct jvm {
	struct op_memory memory;
	struct op_hotspot *vm;
	struct op_jit_answers answers;
	char names[8][32];
	uint32_t name_count;
	uint8_t bytes[END];
	uint8_t output[64 * KIB];
};

static inline bool read_jvm(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	const struct jvm *jvm = CONTAINER_OF(memory, struct jvm, memory);

	return !memory->exited && address >= UNLOADS && address < END && size <= END - address &&
	       memcpy(into, jvm->bytes + address, size);
}

static inline void put(struct jvm *jvm, uint64_t address, uint64_t word)
{
	memcpy(jvm->bytes + address, &word, sizeof(word));
}

static inline void set(struct jvm *jvm, uint64_t address, enum op_hotspot_field field,
                       uint64_t value)
{
	put(jvm, address + jvm->vm->layout.at[field], value);
}

static inline uint64_t symbol(struct jvm *jvm, uint64_t index, const char *text)
{
	const uint64_t address = SYMBOLS + index * 0x400;

	set(jvm, address, OP_SYMBOL_LENGTH, strlen(text));
	memcpy(jvm->bytes + address + jvm->vm->layout.at[OP_SYMBOL_BODY], text, strlen(text));
	return address;
}

/* Puts a class, its method and its compiled code where the last ones were. */
static inline void load_class(struct jvm *jvm, const char *name, uint64_t compile_id)
{
	set(jvm, KLASS, OP_KLASS_NAME, symbol(jvm, 0, name));
	set(jvm, BLOB, OP_NMETHOD_ID, compile_id);
	put(jvm, LOADS, compile_id);
}

static inline void build_code(struct jvm *jvm)
{
	static const uint8_t scope[] = { 0, 0, 1, 1 };

	memcpy(jvm->bytes + TEXTS, "nmethod", 8);
	set(jvm, HEAP, OP_BLOCK_USED, 1);
	set(jvm, BLOB, OP_BLOB_NAME, TEXTS);
	set(jvm, BLOB, OP_BLOB_SIZE, 0x600);
	set(jvm, BLOB, OP_BLOB_FRAME_WORDS, 4);
	set(jvm, BLOB, OP_BLOB_CODE, CODE);
	set(jvm, BLOB, OP_NMETHOD_ENTRY, CODE);
	set(jvm, BLOB, OP_NMETHOD_METHOD, METHOD);
	set(jvm, BLOB, OP_NMETHOD_STUBS, METADATA - BLOB);
	set(jvm, BLOB, OP_NMETHOD_METADATA, METADATA - BLOB);
	set(jvm, BLOB, OP_NMETHOD_SCOPES, SCOPES);
	set(jvm, BLOB, OP_NMETHOD_PCS, PC_DESCS - BLOB);
	set(jvm, BLOB, OP_NMETHOD_DEPENDENCIES, PC_DESCS + 16 - BLOB);
	put(jvm, METADATA, METHOD);
	memcpy(jvm->bytes + SCOPES, scope, sizeof(scope));
	set(jvm, PC_DESCS, OP_PC_DESC_PC, 0x40);
	set(jvm, PC_DESCS, OP_PC_DESC_SCOPE, 1);
}

/* The stub that a virtual thread's frames return to. The one method stands in for enterSpecial. */
static inline void add_barrier(struct jvm *jvm)
{
	static const char name[] = "StubRoutines (continuation stubs)";

	memcpy(jvm->bytes + TEXTS + 128, name, sizeof(name));
	set(jvm, STUB - 16, OP_BLOCK_USED, 1);
	set(jvm, STUB, OP_BLOB_NAME, TEXTS + 128);
	set(jvm, STUB, OP_BLOB_SIZE, 0x600);
	jvm->vm->continuations = (struct op_continuations){
		.entry_frame_bytes = 32, .enter = METHOD, .yield = 1, .wait = 1
	};
}

/* Puts a routine at the head of the JVM's list. `index` says where its link lies, from 1. */
static inline void add_routine(struct jvm *jvm, uint64_t index, const char *name, uint64_t start,
                               uint64_t end)
{
	const uint64_t link = LIST + index * 64;

	memcpy(jvm->bytes + link, jvm->bytes + LIST, 8);
	put(jvm, link + 16, link + 40);
	put(jvm, link + 24, start);
	put(jvm, link + 32, end);
	memcpy(jvm->bytes + link + 40, name, strlen(name) + 1);
	put(jvm, LIST, link);
}

static inline struct jvm *jvm_new(void)
{
	struct jvm *jvm = calloc(1, sizeof(*jvm));
	struct op_hotspot *vm = calloc(1, sizeof(*vm));
	uint64_t *at = vm->layout.at;

	jvm->memory.read = read_jvm;
	jvm->answers = (struct op_jit_answers){ jvm->output, sizeof(jvm->output) };
	jvm->vm = vm;
	*vm = (struct op_hotspot){ .layout.major = 17,
		                   .memory = &jvm->memory,
		                   .answers = &jvm->answers,
		                   .call_stub_return = CALL_STUB,
		                   .heaps = { { HEAP, END, SEGMAP, 12 } },
		                   .heap_count = 1,
		                   .unloads.counter = UNLOADS,
		                   .loads.counter = LOADS };
	for (int id = 0; id <= OP_NMETHOD_DEPENDENCIES; id++) {
		at[id] = 8 * (uint64_t)id;
		vm->layout.width[id] = 8;
	}
	at[OP_NMETHOD_SIZEOF] = at[OP_CONST_SIZEOF] = at[OP_POOL_SIZEOF] = OP_HOTSPOT_STRUCT_MAX;
	at[OP_BLOCK_SIZEOF] = at[OP_PC_DESC_SIZEOF] = 16;
	at[OP_BLOCK_USED] = at[OP_PC_DESC_PC] = at[OP_SYMBOL_LENGTH] = 0;
	at[OP_PC_DESC_SCOPE] = at[OP_SYMBOL_BODY] = 8;
	set(jvm, METHOD, OP_METHOD_CONST, CONSTANT);
	set(jvm, CONSTANT, OP_CONST_POOL, POOL);
	set(jvm, CONSTANT, OP_CONST_SIGNATURE, 1);
	set(jvm, POOL, OP_POOL_HOLDER, KLASS);
	put(jvm, POOL + at[OP_POOL_SIZEOF], symbol(jvm, 1, "run"));
	put(jvm, POOL + at[OP_POOL_SIZEOF] + 8, symbol(jvm, 2, "()V"));
	build_code(jvm);
	load_class(jvm, "a/Old", 1);
	return jvm;
}

static inline void jvm_free(struct jvm *jvm)
{
	op_hotspot_runtime.free(jvm->vm);
	free(jvm);
}
