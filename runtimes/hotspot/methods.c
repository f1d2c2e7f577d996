#include "runtimes/hotspot/methods.h"

#include "runtimes/hotspot/counters.h"
#include "runtimes/hotspot/names.h"

enum {
	WORD = 8,
	SYMBOL_BYTES = 768,
	SYMBOL_FIRST_READ = 96,
	ACC_BRIDGE = 0x40,
	ACC_NATIVE = 0x100,
	HAS_LINE_TABLE = 1,
	LINE_TABLE_BYTES = 16384,
	MAX_METHODS = 65536,
	MAX_OVERLOADS = 64,
};

/* The addresses of a method's parts. */
struct parts {
	uint64_t constant; /* its ConstMethod */
	uint64_t pool;
	uint64_t name;
	uint64_t signature;
	uint32_t access;
	uint8_t header[OP_HOTSPOT_STRUCT_MAX]; /* of the ConstMethod */
};

struct description {
	struct parts parts;
	uint64_t holder;
	char class_name[SYMBOL_BYTES];
	char name[SYMBOL_BYTES];
	char signature[SYMBOL_BYTES];
	size_t line_bytes; /* that were read; the table may end sooner */
	uint8_t lines[LINE_TABLE_BYTES];
};

static uint64_t field_of(const struct op_hotspot *vm, const struct parts *parts,
                         enum op_hotspot_field field)
{
	return op_hotspot_get(&vm->layout, parts->header, vm->layout.at[OP_CONST_SIZEOF], field);
}

/* Reads a Symbol's text, cut to fit. */
static bool read_symbol(const struct op_hotspot *vm, uint64_t symbol, char text[SYMBOL_BYTES])
{
	const uint64_t body = vm->layout.at[OP_SYMBOL_BODY];
	uint8_t start[SYMBOL_FIRST_READ];
	const bool at_once = op_memory_read(vm->memory, symbol, start, sizeof(start));
	const uint64_t whole =
		at_once ? op_hotspot_get(&vm->layout, start, sizeof(start), OP_SYMBOL_LENGTH)
			: op_vm_read(vm, symbol, OP_SYMBOL_LENGTH);
	const size_t length = MIN(whole, SYMBOL_BYTES - 1);

	if (at_once && body < sizeof(start) && length <= sizeof(start) - body)
		memcpy(text, start + body, length);
	else if (!op_memory_read(vm->memory, symbol + body, text, length))
		return false;
	text[length] = '\0';
	return length && strlen(text) == length;
}

/* Leaves out the signature and the access flags, which most neighbours are not asked for. */
static bool read_parts(const struct op_hotspot *vm, uint64_t method, struct parts *parts)
{
	parts->constant = op_vm_read(vm, method, OP_METHOD_CONST);
	if (!op_memory_read(vm->memory, parts->constant, parts->header,
	                    vm->layout.at[OP_CONST_SIZEOF]))
		return false;
	parts->pool = field_of(vm, parts, OP_CONST_POOL);
	parts->name = op_vm_pool_symbol(vm, parts->pool, field_of(vm, parts, OP_CONST_NAME));
	return parts->name;
}

static bool read_signature(const struct op_hotspot *vm, uint64_t method, struct parts *parts,
                           char text[SYMBOL_BYTES])
{
	parts->access = (uint32_t)op_vm_read(vm, method, OP_METHOD_ACCESS);
	parts->signature =
		op_vm_pool_symbol(vm, parts->pool, field_of(vm, parts, OP_CONST_SIGNATURE));
	return read_symbol(vm, parts->signature, text) && text[0] == '(';
}

/* The line table follows the bytecodes. */
static void read_lines(const struct op_hotspot *vm, struct description *found)
{
	const struct parts *parts = &found->parts;
	const uint64_t start = parts->constant + vm->layout.at[OP_CONST_SIZEOF] +
	                       (uint16_t)field_of(vm, parts, OP_CONST_CODE_SIZE);
	const uint64_t end = parts->constant + field_of(vm, parts, OP_CONST_WORDS) * WORD;

	found->line_bytes = MIN(end - start, sizeof(found->lines));
	if (!(field_of(vm, parts, OP_CONST_FLAGS) & HAS_LINE_TABLE) ||
	    !op_memory_read(vm->memory, start, found->lines, found->line_bytes))
		found->line_bytes = 0;
}

static bool describe(const struct op_hotspot *vm, uint64_t method, struct description *found)
{
	if (method % WORD || !read_parts(vm, method, &found->parts) ||
	    !read_signature(vm, method, &found->parts, found->signature))
		return false;
	found->holder = op_vm_read(vm, found->parts.pool, OP_POOL_HOLDER);
	read_lines(vm, found);
	return read_symbol(vm, found->parts.name, found->name) &&
	       read_symbol(vm, op_vm_read(vm, found->holder, OP_KLASS_NAME), found->class_name);
}

static uint64_t identity_of(const struct description *found)
{
	const char *const texts[] = { found->class_name, found->name, found->signature };
	/* A class that is loaded again may differ only in its lines. */
	uint64_t hash = op_hash_mix(found->parts.constant, found->parts.pool) ^
	                op_hash_bytes(found->lines, found->line_bytes);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		hash = op_hash_mix(hash, op_hash_bytes(texts[i], strlen(texts[i])));
	return hash;
}

static uint64_t place_of(const struct op_hotspot *vm, const struct parts *parts, uint64_t holder)
{
	return op_hash_mix(op_hash_mix(op_hash_mix(parts->constant, parts->pool),
	                               op_hash_mix(parts->name, holder)),
	                   field_of(vm, parts, OP_CONST_SIGNATURE));
}

static bool have_same_parameters(const char *descriptor, const char *other)
{
	AUTO_TEXT struct op_text first = { 0 };
	AUTO_TEXT struct op_text second = { 0 };

	op_java_signature(&first, descriptor, OP_JAVA_PARAMETERS);
	op_java_signature(&second, other, OP_JAVA_PARAMETERS);
	return !strcmp(op_text_string(&first), op_text_string(&second));
}

/* Returns false if `other` has another name. A bridge does not lengthen what it stands in for. */
static bool compare_overload(const struct op_hotspot *vm, const struct description *own,
                             uint64_t other, enum op_java_detail *detail)
{
	char signature[SYMBOL_BYTES];
	struct parts parts;

	if (!read_parts(vm, other, &parts) || parts.name != own->parts.name ||
	    !read_signature(vm, other, &parts, signature))
		return false;
	if (parts.access & ~own->parts.access & ACC_BRIDGE)
		return true;
	if (have_same_parameters(own->signature, signature))
		*detail = OP_JAVA_SIGNATURE;
	else if (*detail == OP_JAVA_NAME)
		*detail = OP_JAVA_PARAMETERS;
	return true;
}

/* A class's methods are sorted by the address of their name, so overloads are neighbours. */
static enum op_java_detail detail_for(const struct op_hotspot *vm, uint64_t method,
                                      const struct description *own)
{
	const uint64_t array = op_vm_read(vm, own->holder, OP_KLASS_METHODS);
	const size_t count = op_memory_number(vm->memory, array, sizeof(uint32_t)) % MAX_METHODS;
	AUTO_FREE uint64_t *methods = calloc(count + 1, WORD);
	enum op_java_detail detail = OP_JAVA_NAME;
	size_t at = 0;

	if (!methods || !op_memory_read(vm->memory, array + vm->layout.at[OP_METHODS_DATA], methods,
	                                count * WORD))
		return detail;
	while (at < count && methods[at] != method)
		at++;
	for (size_t i = 1; at < count && i <= MIN(at, MAX_OVERLOADS); i++)
		if (!compare_overload(vm, own, methods[at - i], &detail))
			break;
	for (size_t i = at + 1; i < MIN(count, at + MAX_OVERLOADS); i++)
		if (!compare_overload(vm, own, methods[i], &detail))
			break;
	return detail;
}

static uint32_t define(struct op_hotspot *vm, uint64_t method, const struct description *found)
{
	AUTO_TEXT struct op_text name = { 0 };
	AUTO_TEXT struct op_text path = { 0 };
	const uint64_t source = vm->layout.width[OP_POOL_SOURCE]
	                                ? op_vm_read(vm, found->parts.pool, OP_POOL_SOURCE)
	                                : op_vm_read(vm, found->holder, OP_KLASS_SOURCE);
	char file[SYMBOL_BYTES];

	op_java_class_name(&name, found->class_name);
	op_text_printf(&name, ".%s", found->name);
	op_java_signature(&name, found->signature, detail_for(vm, method, found));
	if (source && read_symbol(vm, op_vm_pool_symbol(vm, found->parts.pool, source), file))
		op_java_source_path(&path, found->class_name, file);
	return name.failed || path.failed || vm->memory->exited
	               ? 0
	               : op_jit_add_function(vm->answers, op_text_string(&name),
	                                     op_text_string(&path));
}

static uint32_t read_signed(const struct op_hotspot *vm, struct op_cursor *bytes)
{
	const uint32_t value = op_vm_unsigned5(vm, bytes);

	return value >> 1 ^ -(value & 1);
}

/* Returns the number of rows, or 0 if the table has no end. `lines` may be NULL. */
static uint32_t decode_lines(const struct op_hotspot *vm, struct op_cursor table,
                             struct op_java_line *lines)
{
	uint32_t count = 0, bci = 0, line = 0;

	for (uint8_t step; (step = op_cursor_u8(&table)); count++) {
		bci += step == UINT8_MAX ? read_signed(vm, &table) : step >> 3;
		line += step == UINT8_MAX ? read_signed(vm, &table) : step & 7U;
		if (lines)
			lines[count] = (struct op_java_line){ (uint16_t)bci, (uint16_t)line };
	}
	return table.failed ? 0 : count;
}

static struct op_java_method *method_new(struct op_hotspot *vm, uint64_t address,
                                         const struct description *found)
{
	const struct parts *parts = &found->parts;
	const uint64_t code = parts->constant + vm->layout.at[OP_CONST_SIZEOF];
	const uint32_t code_size = (uint16_t)field_of(vm, parts, OP_CONST_CODE_SIZE);
	const struct op_cursor table = op_cursor_over(found->lines, found->line_bytes);
	const uint32_t count = decode_lines(vm, table, NULL);
	const uint32_t function = define(vm, address, found);
	struct op_java_method *method =
		function ? op_arena_alloc(&vm->arena,
	                                  sizeof(*method) + count * sizeof(method->lines[0]))
			 : NULL;

	if (!method || !op_map_put(&vm->methods, address, method))
		return NULL;
	*method = (struct op_java_method){ .identity = identity_of(found),
		                           .place = place_of(vm, parts, found->holder),
		                           .seen.first = op_now(),
		                           .code = code,
		                           .code_size = code_size,
		                           .function = function,
		                           .is_native = parts->access & ACC_NATIVE,
		                           .line_count = count };
	if (count)
		decode_lines(vm, table, method->lines);
	return method;
}

/*
 * A leftover address on a stack can lead to the intact remains of a class that was unloaded long
 * before. The next class may take their place with no further unloading.
 */
static bool has_same_class(const struct op_hotspot *vm, const struct op_java_method *method)
{
	return method->unloads == vm->unloads.count && method->loads == vm->loads.count;
}

/*
 * Redefining a class frees methods too, and is not counted, so each is looked at now and then. As
 * no class has been unloaded, the addresses of its parts tell enough, in a third of the reads.
 */
static bool is_current(const struct op_hotspot *vm, struct op_java_method *method, uint64_t address,
                       uint64_t time)
{
	struct parts parts;

	if (time <= method->seen.last)
		return true;
	if (!vm->unloads.counter || !has_same_class(vm, method) || time > vm->unloads.seen.last)
		return false;
	if (time <= method->seen.last + OP_JIT_TIMELY_NS)
		return true;
	if (!read_parts(vm, address, &parts) ||
	    place_of(vm, &parts, op_vm_read(vm, parts.pool, OP_POOL_HOLDER)) != method->place)
		return false;
	method->seen.last = vm->now;
	return true;
}

/* For a method that was first read after the sample. */
static enum op_jit_trust trust_in_new(const struct op_hotspot *vm,
                                      const struct op_java_method *method, uint64_t time)
{
	const struct op_vm_counter *unloads = vm->unloads.counter ? &vm->unloads : &vm->collections;

	/* No check can tell a class from one of the same shape that has taken its place. */
	if (!unloads->counter)
		return OP_JIT_DOUBTFUL;
	if (unloads->seen.first <= time)
		return OP_JIT_PROVEN;
	/* Samples from before the first reading have no earlier count to go by. */
	return unloads->has_changed ? OP_JIT_DOUBTFUL : op_jit_trust_at(method->seen, time);
}

const struct op_java_method *op_hotspot_method(struct op_hotspot *vm, uint64_t address,
                                               uint64_t time, enum op_jit_trust *trust)
{
	struct op_java_method *method = op_map_get(&vm->methods, address);
	struct description found;

	if (!method || !is_current(vm, method, address, time)) {
		if (!describe(vm, address, &found)) {
			if (!method || !vm->memory->exited)
				return NULL;
			if (has_same_class(vm, method))
				method->seen.last = MAX(method->seen.last, vm->unloads.seen.last);
			*trust = MIN(*trust, op_jit_trust_at(method->seen, time));
			return method;
		}
		if ((!method || method->identity != identity_of(&found)) &&
		    !(method = method_new(vm, address, &found)))
			return NULL;
		method->seen.last = vm->now;
		method->loads = vm->loads.count;
		op_hotspot_read_counter(vm, &vm->unloads);
		if (method->seen.first > time)
			op_hotspot_read_counter(vm, &vm->collections);
		/*
		 * For a sample from before an unloading, this may have been the remains of its
		 * class.
		 */
		method->unloads = vm->unloads.seen.first <= time ? vm->unloads.count : UINT64_MAX;
	}
	if (method->seen.first > time)
		*trust = MIN(*trust, trust_in_new(vm, method, time));
	return method;
}

uint32_t op_java_line_of(const struct op_java_method *method, uint32_t bci)
{
	struct op_java_line best = { 0 };

	for (const struct op_java_line *row = method->lines;
	     row < method->lines + method->line_count; row++) {
		if (row->bci == bci)
			return row->line;
		if (row->bci < bci && row->bci >= best.bci)
			best = *row;
	}
	return best.line;
}
