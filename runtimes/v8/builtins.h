/*
 * V8's builtins, the interpreter among them. They are one blob of code in the runtime's file, with
 * no unwind tables, and each isolate may run a copy that lies near its own code.
 */
#pragma once

#include "runtimes/v8/layout.h"
#include "runtimes/v8/positions.h"

#define OP_V8_MAX_COPIES 256

enum op_v8_role {
	OP_V8_UNREAD,
	OP_V8_STUB,
	OP_V8_INTERPRETER, /* it builds, runs or leaves the frame of a function's bytecode */
	OP_V8_HANDLER,     /* of one bytecode */
};

struct op_v8_builtin {
	uint32_t offset;
	uint32_t size;
	enum op_v8_role role;
	char name[68];
};

/* Start from zeroes, or with `hints`. */
struct op_v8_builtins {
	struct op_v8_builtin *items;
	uint32_t count; /* 0 until they are found */
	uint32_t size;
	uint64_t code;
	uint64_t data;
	uint64_t names;
	uint64_t *page_hashes;
	uint32_t copy_count;
	struct op_v8_copy {
		uint64_t start;
		uint64_t checked_at;
	} copies[OP_V8_MAX_COPIES];
	struct op_jit_hints hints;
	bool sizes_sought;
	struct op_v8_bytecode_sizes bytecode_sizes;
};

/* Returns false if they are not found, as before V8 has set up its first isolate. */
bool op_v8_builtins_find(struct op_v8_builtins *builtins, struct op_memory *memory,
                         const struct op_v8_layout *layout);
void op_v8_builtins_free(struct op_v8_builtins *builtins);

/* Returns the builtin at an address in the blob or a known copy, and the offset in the blob. */
const struct op_v8_builtin *op_v8_builtin_at(struct op_v8_builtins *builtins,
                                             struct op_memory *memory, uint64_t now,
                                             uint64_t address, uint32_t *offset);
/* Returns whether the address is in a copy, which is known from then on. */
bool op_v8_find_copy(struct op_v8_builtins *builtins, struct op_memory *memory, uint64_t address);

/* They are all 0 if they are not found. */
const struct op_v8_bytecode_sizes *op_v8_bytecode_sizes(struct op_v8_builtins *builtins,
                                                        struct op_memory *memory,
                                                        const struct op_v8_layout *layout);
