/* The heap of node 24, built by hand in a few pages, and samples of it. */
#pragma once

#include "elf/worker/x86_decoder.h"
#include "runtimes/v8/heap.h"
#include "runtimes/v8/v8.h"

enum {
	HEAP_BYTES = 8192,
	MAX_READS = 4000,

	/* Addresses. A map lies at MAPS plus 16 times its type. */
	BUILTINS = 0x40, /* the interpreter's entry */
	NATIVE = 0x90,
	MAPS = 0x100,
	CLOSURE = 0x300,
	SHARED = 0x380,
	SCOPE = 0x400,
	NAME = 0x480,
	SCRIPT = 0x500,
	PATH = 0x580,
	SOURCE = 0x600,
	BYTECODE = 0x680,
	BYTECODE_POSITIONS = 0x700,
	CODE = 0x780,
	CODE_POSITIONS = 0x800,
	DEOPT = 0x880,
	LITERALS = 0x980,
	TRANSLATIONS = 0xa00,
	INLININGS = 0xa80,
	METADATA = 0xd00, /* of the one page, which starts at 0 */
	HEAP = 0xd80,
	STREAM = 0x1020,
	INSTRUCTIONS = STREAM + 32,
	STACK = 0x10000,

	/* Offsets in the instructions. */
	AFTER_CALL = 11,
	DEOPT_EXIT = 16,
	INSTRUCTION_BYTES = 20,

	/* The types of strings are below 16. Those of enum op_v8_type follow from there. */
	ONE_BYTE_STRING = 8,
	ARRAY = 15,
	FIRST_TYPE = 16,
};

struct isolate {
	struct op_memory memory;
	uint32_t reads;
	uint8_t heap[HEAP_BYTES];
	struct op_v8 *vm;
	struct op_jit_answers answers;
	uint8_t answer_bytes[OP_JIT_ANSWER_BYTES];
};

/* A function's frame, which native code has called. */
struct sample {
	struct op_jit_question question;
	uint64_t stack[8];
};

static inline bool read_heap(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	struct isolate *isolate = CONTAINER_OF(memory, struct isolate, memory);

	if (++isolate->reads > MAX_READS || address > HEAP_BYTES || size > HEAP_BYTES - address)
		return false;
	memcpy(into, isolate->heap + address, size);
	return true;
}

#define SMI(number) ((uint64_t)(number) << 32)
#define PUT(isolate, address, type, ...)                                                           \
	put_object(isolate, address, type, (const uint64_t[]){ __VA_ARGS__ },                      \
	           sizeof((const uint64_t[]){ __VA_ARGS__ }))
#define PUT_BYTES(isolate, address, ...)                                                           \
	put_bytes(isolate, address, ARRAY, (const uint8_t[]){ __VA_ARGS__ },                       \
	          sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline uint16_t type_number(uint64_t type)
{
	return (uint16_t)(type < ARRAY ? type : type + 128);
}

static inline void put_object(struct isolate *isolate, uint64_t address, uint64_t type,
                              const uint64_t *fields, size_t size)
{
	const uint64_t map = MAPS + 16 * type + 1;

	memcpy(isolate->heap + address, &map, sizeof(map));
	memcpy(isolate->heap + address + sizeof(map), fields, size);
}

static inline void put_bytes(struct isolate *isolate, uint64_t address, uint64_t type,
                             const void *bytes, size_t size)
{
	PUT(isolate, address, type, SMI(size));
	memcpy(isolate->heap + address + OP_V8_ARRAY_HEADER, bytes, size);
}

/* A function that starts on line 2 and calls on line 3, with the same addresses each time. */
static inline void put_function(struct isolate *isolate, const char *name, uint32_t generation)
{
	static const uint8_t instructions[] = {
		0x55,
		0x48,
		0x89,
		0xe5,
		0x56,
		0x57,
		0xe8,
		1,
		1,
		0,
		0, /* the prologue; a call */
		0x48,
		0x89,
		0xec,
		0x5d,
		0xc3,
		0x41,
		0xff,
		0x55,
		0xd0, /* the epilogue; an exit */
		0,
		0,
		0,
		0,
		1,
		0,
		0,
		0,
		0x91,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		AFTER_CALL,
		1,
		DEOPT_EXIT + 1,
		0, /* one safepoint */
	};

	put_bytes(isolate, NAME, ONE_BYTE_STRING, name, strlen(name));
	put_bytes(isolate, PATH, ONE_BYTE_STRING, "file:///a%20b/index.js", 22);
	put_bytes(isolate, SOURCE, ONE_BYTE_STRING, "\r\nf() {\n g() }", 14);
	PUT(isolate, CLOSURE, ARRAY, 0, 0, 0, SHARED + 1);
	PUT(isolate, SHARED, FIRST_TYPE + OP_V8_SHARED, BYTECODE + 1, 0, SCOPE + 1, 0, SCRIPT + 1,
	    0, SMI(2));
	PUT(isolate, SCOPE, FIRST_TYPE + OP_V8_SCOPE_INFO, 0x7000, 0, 0, SMI(3), 0, NAME + 1);
	PUT(isolate, SCRIPT, FIRST_TYPE + OP_V8_SCRIPT, SOURCE + 1, PATH + 1, 0, 0, 0, 0, 0,
	    SMI(generation));
	PUT(isolate, BYTECODE, FIRST_TYPE + OP_V8_BYTECODE, SMI(8), 0, BYTECODE_POSITIONS + 1);
	PUT_BYTES(isolate, BYTECODE_POSITIONS, 1, 16, 10, 24);
	PUT(isolate, CODE, FIRST_TYPE + OP_V8_CODE, DEOPT + 1, CODE_POSITIONS + 1, 0, STREAM + 1,
	    INSTRUCTIONS, SMI(11), INSTRUCTION_BYTES);
	PUT(isolate, CODE_POSITIONS, ARRAY, 0);
	PUT(isolate, DEOPT, ARRAY, SMI(15), TRANSLATIONS + 1, 0, LITERALS + 1, LITERALS + 1, 0, 0,
	    SMI(generation), SHARED + 1, INLININGS + 1, 0, 0, 0, 0, 0, SMI(DEOPT_EXIT));
	PUT(isolate, LITERALS, ARRAY, SMI(2), SHARED + 3, BYTECODE + 1);
	PUT_BYTES(isolate, TRANSLATIONS, 14, 0, 2, 2, 1, 8, 0, 2, 0);
	PUT_BYTES(isolate, INLININGS, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
	PUT(isolate, STREAM, FIRST_TYPE + OP_V8_STREAM, CODE + 1);
	memcpy(isolate->heap + INSTRUCTIONS, instructions, sizeof(instructions));
}

static inline void put_maps(struct isolate *isolate)
{
	for (uint64_t type = 0; type < FIRST_TYPE + OP_V8_TYPES; type++)
		PUT(isolate, MAPS + 16 * type, FIRST_TYPE + OP_V8_MAP, SMI(type_number(type)));
}

static inline void put_collections(struct isolate *isolate, uint32_t full, uint32_t all)
{
	const struct op_v8_version *at = op_v8_version(13, 6);

	memcpy(isolate->heap + sizeof(uint64_t), &(uint64_t){ METADATA }, sizeof(uint64_t));
	memcpy(isolate->heap + METADATA + at->chunk_heap, &(uint64_t){ HEAP }, sizeof(uint64_t));
	memcpy(isolate->heap + HEAP + at->heap_collections, (uint32_t[]){ full, all },
	       2 * sizeof(uint32_t));
}

/* The heap stays as it is. */
static inline void attach_to(struct isolate *isolate, const struct op_v8_version *version)
{
	struct op_v8 *vm = isolate->vm = calloc(1, sizeof(*vm));
	struct op_v8_builtin *builtin = malloc(sizeof(*builtin));

	if (!vm || !builtin)
		abort();
	isolate->memory = (struct op_memory){ read_heap };
	isolate->reads = 0;
	isolate->answers = (struct op_jit_answers){ isolate->answer_bytes, OP_JIT_ANSWER_BYTES };
	vm->memory = &isolate->memory;
	vm->answers = &isolate->answers;
	vm->layout.at = *version;
	vm->layout.file = (struct op_v8_segments){
		{ 0, HEAP_BYTES }, { BUILTINS, MAPS }, { 0, HEAP_BYTES }, { 0, HEAP_BYTES }
	};
	for (size_t i = 0; i < OP_V8_TYPES; i++)
		vm->layout.types[i] = type_number(FIRST_TYPE + i);
	*builtin = (struct op_v8_builtin){ 0, NATIVE - BUILTINS - 1, OP_V8_INTERPRETER };
	vm->builtins = (struct op_v8_builtins){ builtin, 1, builtin->size, BUILTINS };
}

/* With `pc` as a return address, at the bytecode that calls. */
static inline struct sample sample_at(uint64_t pc, uint64_t time)
{
	struct sample sample = {
		{ time, pc, UINT64_MAX, .stack_base = STACK, .stack_size = sizeof(sample.stack),
		  .max_frames = 40 },
		{ 0, SMI(63 + 4), BYTECODE + 1, 0, CLOSURE + 1, 1, 0, NATIVE + 8 },
	};

	sample.question.regs[OP_X86_RSP] = STACK;
	sample.question.regs[OP_X86_RBP] = STACK + 48;
	return sample;
}
