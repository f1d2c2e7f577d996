#include "runtimes/hotspot/classes.h"

enum {
	WORD = 8,
	NAME_BYTES = 64,
	MAX_CLASSES = 256,
	MAX_METHODS = 256,
	MAX_FLAGS = 4096,
	FIELD_STREAM_BYTES = 512,
	ARRAY_LENGTH_BYTES = 4,
	FIELD_INJECTED = 1 << 1,
	/* Each of these flags of a field adds a number to its row. */
	FIELD_HAS_NUMBER = 1 << 0 | 1 << 2 | 1 << 4,
};

static bool symbol_is(const struct op_hotspot *vm, uint64_t symbol, const char *name)
{
	const size_t length = strnlen(name, NAME_BYTES);
	char text[NAME_BYTES];

	return op_vm_read(vm, symbol, OP_SYMBOL_LENGTH) == length &&
	       op_memory_read(vm->memory, symbol + vm->layout.at[OP_SYMBOL_BODY], text, length) &&
	       !memcmp(text, name, length);
}

uint64_t op_hotspot_find_class(const struct op_hotspot *vm, const char *name)
{
	for (uint64_t i = 0; i < MAX_CLASSES; i++) {
		const uint64_t klass = op_vm_read(vm, i * WORD, OP_VM_CLASSES);

		if (klass && symbol_is(vm, op_vm_read(vm, klass, OP_KLASS_NAME), name))
			return klass;
	}
	return 0;
}

uint64_t op_hotspot_find_method(const struct op_hotspot *vm, uint64_t klass, const char *name)
{
	const uint64_t array = op_vm_read(vm, klass, OP_KLASS_METHODS);
	const uint64_t count = op_memory_number(vm->memory, array, ARRAY_LENGTH_BYTES);
	const uint64_t pool = op_vm_read(vm, klass, OP_KLASS_POOL);

	for (uint64_t i = 0; i < MIN(count, MAX_METHODS); i++) {
		const uint64_t method = op_memory_word(
			vm->memory, array + vm->layout.at[OP_METHODS_DATA] + i * WORD);
		const uint64_t index =
			op_vm_read(vm, op_vm_read(vm, method, OP_METHOD_CONST), OP_CONST_NAME);

		if (symbol_is(vm, op_vm_pool_symbol(vm, pool, index), name))
			return method;
	}
	return 0;
}

/* After two counts, a field's row has its name, signature, offset, access flags and flags. */
uint32_t op_hotspot_find_field(const struct op_hotspot *vm, uint64_t klass, const char *name)
{
	const uint64_t array = op_vm_read(vm, klass, OP_KLASS_FIELDS);
	const uint64_t pool = op_vm_read(vm, klass, OP_KLASS_POOL);
	const uint64_t length = op_memory_number(vm->memory, array, ARRAY_LENGTH_BYTES);
	uint8_t bytes[FIELD_STREAM_BYTES];
	struct op_cursor stream = op_cursor_over(bytes, MIN(length, sizeof(bytes)));

	if (!op_memory_read(vm->memory, array + ARRAY_LENGTH_BYTES, bytes, stream.left))
		return 0;
	op_vm_unsigned5(vm, &stream);
	op_vm_unsigned5(vm, &stream);
	while (stream.left && !stream.failed) {
		enum {
			NAME,
			SIGNATURE,
			OFFSET,
			ACCESS,
			FLAGS,
			COLUMNS
		};
		uint32_t row[COLUMNS];

		for (size_t i = 0; i < COLUMNS; i++)
			row[i] = op_vm_unsigned5(vm, &stream);
		for (int i = __builtin_popcount(row[FLAGS] & FIELD_HAS_NUMBER); i > 0; i--)
			op_vm_unsigned5(vm, &stream);
		if (!stream.failed && !(row[FLAGS] & FIELD_INJECTED) &&
		    symbol_is(vm, op_vm_pool_symbol(vm, pool, row[NAME]), name))
			return row[OFFSET];
	}
	return 0;
}

uint64_t op_hotspot_find_flag(const struct op_hotspot *vm, const char *name)
{
	AUTO_FREE struct op_memory *memory = op_memory_cached(vm->memory);
	const struct op_hotspot_layout *layout = &vm->layout;
	const uint64_t count = op_vm_read(vm, 0, OP_FLAG_COUNT);
	uint64_t flag = op_vm_read(vm, 0, OP_FLAGS);
	char text[NAME_BYTES];

	for (uint64_t i = 0; memory && i < MIN(count, MAX_FLAGS);
	     i++, flag += layout->at[OP_FLAG_SIZEOF])
		if (op_memory_string(memory, op_hotspot_read(layout, memory, flag, OP_FLAG_NAME),
		                     text, sizeof(text)) &&
		    !strcmp(text, name))
			return op_hotspot_read(layout, memory, flag, OP_FLAG_ADDRESS);
	return 0;
}
