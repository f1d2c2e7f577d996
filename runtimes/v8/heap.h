/* Objects in V8's heap. An `object` is a tagged pointer: its address plus 1. */
#pragma once

#include "runtimes/v8/vm.h"

enum {
	OP_V8_ARRAY_HEADER = 16,
	OP_V8_OBJECT_BYTES = 96,
};

/* The first bytes of an object. */
struct op_v8_object {
	uint16_t type; /* 0xffff if it is none */
	uint8_t bytes[OP_V8_OBJECT_BYTES];
};

static inline bool op_v8_is_pointer(uint64_t value)
{
	return (value & 7) == 1;
}

static inline int32_t op_v8_smi(uint64_t value)
{
	return (int32_t)(value >> 32);
}

static inline uint64_t op_v8_field(const struct op_v8_object *object, size_t at)
{
	uint64_t value = 0;

	if (at <= sizeof(object->bytes) - sizeof(value))
		memcpy(&value, object->bytes + at, sizeof(value));
	return value;
}

/* Reads a field from the target; 0 if it cannot. */
static inline uint64_t op_v8_load(struct op_v8 *vm, uint64_t object, uint64_t at)
{
	return op_v8_is_pointer(object) ? op_memory_word(vm->memory, object - 1 + at) : 0;
}

/* Reads an array's element, and makes a weak pointer an ordinary one. */
static inline uint64_t op_v8_element(struct op_v8 *vm, uint64_t array, uint64_t index)
{
	return op_v8_load(vm, array, OP_V8_ARRAY_HEADER + index * sizeof(array)) & ~UINT64_C(2);
}

static inline bool op_v8_is(const struct op_v8 *vm, const struct op_v8_object *object,
                            enum op_v8_type type)
{
	return object->type == vm->layout.types[type];
}

/* When a read has to have been made. */
enum op_v8_when {
	OP_V8_NOW,
	OP_V8_IN_BATCH, /* enough to show that something known has outlived the batch's samples */
};

static inline bool op_v8_read_memory(struct op_v8 *vm, enum op_v8_when when, uint64_t address,
                                     void *into, size_t size)
{
	return when == OP_V8_IN_BATCH
	               ? op_v8_spans_read(&vm->spans, vm->memory, vm->now, address, into, size)
	               : op_memory_read(vm->memory, address, into, size);
}

/* Returns the instance type that a map stands for, or 0xffff. */
uint16_t op_v8_type_of_map(struct op_v8 *vm, uint64_t map);
/* Returns false if no object is there, as after the collector has moved it. */
bool op_v8_read(struct op_v8 *vm, uint64_t object, struct op_v8_object *into);
bool op_v8_read_when(struct op_v8 *vm, enum op_v8_when when, uint64_t object, enum op_v8_type type,
                     struct op_v8_object *into);

static inline bool op_v8_read_as(struct op_v8 *vm, uint64_t object, enum op_v8_type type,
                                 struct op_v8_object *into)
{
	return op_v8_read_when(vm, OP_V8_NOW, object, type, into);
}

/* Returns the contents of a byte array, to be freed; or NULL. */
uint8_t *op_v8_read_bytes(struct op_v8 *vm, uint64_t array, size_t *size);

/* Returns a string's length in UTF-16 units, or -1 if it is no string. */
int32_t op_v8_string_length(struct op_v8 *vm, uint64_t string);
bool op_v8_read_units(struct op_v8 *vm, uint64_t string, uint32_t from, uint32_t count,
                      uint16_t *into);
/*
 * Reads a string as UTF-8, cut to fit. Another kind of object, such as `undefined`, is empty.
 * Returns false if it cannot be read.
 */
bool op_v8_read_text(struct op_v8 *vm, uint64_t string, char *into, size_t size);
