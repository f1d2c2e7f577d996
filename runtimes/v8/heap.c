#include "runtimes/v8/heap.h"

enum {
	PAGE_BYTES = 4096,
	NO_TYPE = 0xffff,
	MAP_TYPE_AT = 12,
	FIRST_NON_STRING = 128,
	/* The maps of lower types are never freed. */
	FIRST_JS_TYPE = 1024,
	MAX_BYTE_ARRAY = 4 << 20,

	STRING_LENGTH_AT = 12,
	STRING_DATA_AT = 16,
	STRING_SECOND_AT = 24,
	STRING_FORM = 7,
	STRING_ONE_BYTE = 8,
	STRING_UNCACHED = 16,
	/* A name of a few parts takes a few reads, and a source is flat. */
	MAX_STRING_PARTS = 256,
};

enum string_form {
	SEQUENTIAL = 0,
	CONS = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5,
};

uint16_t op_v8_type_of_map(struct op_v8 *vm, uint64_t map)
{
	const uint16_t *known = op_map_get(&vm->types, map);
	struct {
		uint64_t map;
		uint32_t sizes;
		uint16_t type;
	} head;

	if (known)
		return *known;
	if (!op_v8_is_pointer(map) || !op_memory_read(vm->memory, map - 1, &head, sizeof(head)) ||
	    (uint16_t)op_v8_load(vm, head.map, MAP_TYPE_AT) != vm->layout.types[OP_V8_MAP])
		return NO_TYPE;
	if (head.type < FIRST_JS_TYPE)
		op_v8_keep(vm, &vm->types, map, &head.type, sizeof(head.type));
	return head.type;
}

static bool read_object(struct op_v8 *vm, enum op_v8_when when, uint64_t object,
                        struct op_v8_object *into)
{
	const size_t in_page = PAGE_BYTES - (object - 1) % PAGE_BYTES;

	*into = (struct op_v8_object){ NO_TYPE };
	/* A small object may be the last thing in its mapping. */
	if (op_v8_is_pointer(object) &&
	    (op_v8_read_memory(vm, when, object - 1, into->bytes, sizeof(into->bytes)) ||
	     (in_page < sizeof(into->bytes) &&
	      op_memory_read(vm->memory, object - 1, into->bytes, in_page))))
		into->type = op_v8_type_of_map(vm, op_v8_field(into, 0));
	return into->type != NO_TYPE;
}

bool op_v8_read(struct op_v8 *vm, uint64_t object, struct op_v8_object *into)
{
	return read_object(vm, OP_V8_NOW, object, into);
}

bool op_v8_read_when(struct op_v8 *vm, enum op_v8_when when, uint64_t object, enum op_v8_type type,
                     struct op_v8_object *into)
{
	return read_object(vm, when, object, into) && op_v8_is(vm, into, type);
}

uint8_t *op_v8_read_bytes(struct op_v8 *vm, uint64_t array, size_t *size)
{
	struct op_v8_object head;

	if (!op_v8_read(vm, array, &head) || (uint32_t)op_v8_field(&head, 8))
		return NULL;
	*size = (uint32_t)op_v8_smi(op_v8_field(&head, 8));
	AUTO_FREE uint8_t *bytes = *size <= MAX_BYTE_ARRAY ? malloc(*size + 1) : NULL;

	return bytes && op_memory_read(vm->memory, array - 1 + OP_V8_ARRAY_HEADER, bytes, *size)
	               ? TAKE(bytes)
	               : NULL;
}

static int32_t length_of(const struct op_v8_object *string)
{
	return string->type < FIRST_NON_STRING ? (int32_t)op_v8_field(string, STRING_LENGTH_AT)
	                                       : -1;
}

int32_t op_v8_string_length(struct op_v8 *vm, uint64_t string)
{
	struct op_v8_object head;

	op_v8_read(vm, string, &head);
	return MAX(length_of(&head), -1);
}

static bool read_flat(struct op_v8 *vm, uint64_t address, bool one_byte, uint32_t from,
                      uint32_t count, uint16_t *into)
{
	if (!one_byte)
		return op_memory_read(vm->memory, address + 2 * (uint64_t)from, into,
		                      2 * (size_t)count);
	const uint8_t *bytes = (uint8_t *)into;

	if (!op_memory_read(vm->memory, address + from, into, count))
		return false;
	while (count--)
		into[count] = bytes[count];
	return true;
}

/* Reads up to `count` units from the one flat part that has `from`. Returns how many, or 0. */
static uint32_t read_part(struct op_v8 *vm, uint64_t string, uint32_t from, uint32_t count,
                          uint16_t *into, uint32_t *steps)
{
	struct op_v8_object head;

	while (++*steps < MAX_STRING_PARTS && op_v8_read(vm, string, &head) &&
	       length_of(&head) > 0 && from < (uint32_t)length_of(&head)) {
		const uint64_t first = op_v8_field(&head, STRING_DATA_AT);
		const uint64_t second = op_v8_field(&head, STRING_SECOND_AT);
		const enum string_form form = head.type & STRING_FORM;

		count = MIN(count, (uint32_t)length_of(&head) - from);
		if (form == SEQUENTIAL || (form == EXTERNAL && !(head.type & STRING_UNCACHED)))
			return read_flat(vm,
			                 form == EXTERNAL ? second : string - 1 + STRING_DATA_AT,
			                 head.type & STRING_ONE_BYTE, from, count, into)
			               ? count
			               : 0;
		if (form != CONS && form != SLICED && form != THIN)
			break;
		const uint32_t left =
			form == CONS ? (uint32_t)op_v8_string_length(vm, first) : UINT32_MAX;

		string = from < left ? first : second;
		from -= from < left ? 0 : left;
		from += form == SLICED ? (uint32_t)op_v8_smi(second) : 0;
	}
	return 0;
}

bool op_v8_read_units(struct op_v8 *vm, uint64_t string, uint32_t from, uint32_t count,
                      uint16_t *into)
{
	for (uint32_t done = 0, steps = 0, part; done < count; done += part)
		if (!(part = read_part(vm, string, from + done, count - done, into + done, &steps)))
			return false;
	return true;
}

static void encode_utf8(const uint16_t *units, size_t count, char *into, size_t size)
{
	size_t at = 0;

	for (size_t i = 0; i < count && at + 4 < size; i++) {
		uint32_t point = units[i];

		if (point >> 10 == 0xd800 >> 10 && i + 1 < count &&
		    units[i + 1] >> 10 == 0xdc00 >> 10)
			point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ffU));
		else if (!point || point >> 11 == 0xd800 >> 11)
			point = 0xfffd;
		int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

		into[at++] = (char)((more ? 0xff80U >> more : 0) | point >> 6 * more);
		while (more--)
			into[at++] = (char)(0x80 | (point >> 6 * more & 0x3f));
	}
	into[at] = '\0';
}

bool op_v8_read_text(struct op_v8 *vm, uint64_t string, char *into, size_t size)
{
	uint16_t units[OP_JIT_NAME_MAX];
	struct op_v8_object head;

	into[0] = '\0';
	if (!op_v8_read(vm, string, &head))
		return !op_v8_is_pointer(string);
	const uint32_t count = (uint32_t)MIN(MAX(length_of(&head), 0), OP_JIT_NAME_MAX);

	if (!op_v8_read_units(vm, string, 0, count, units))
		return false;
	encode_utf8(units, count, into, size);
	return true;
}
