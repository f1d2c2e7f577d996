#include "runtimes/functions.h"

/* Past this the cache starts afresh. Walkers send line tables again now and then. */
#define MAX_BYTES (4 * MIB)

enum {
	NAME,
	SCOPE,
	FILE_NAME,
	TEXTS,
};

/* A function as it was captured. */
struct key {
	struct identity {
		uint64_t variant;
		uint32_t layout;
		uint32_t first_line;
		uint16_t sizes[TEXTS];
		uint16_t ambiguous;
		uint16_t encodings[TEXTS];
		uint16_t padding;
	} identity;
	const uint8_t *texts[TEXTS];
};

struct function {
	struct identity identity;
	struct op_frame frame;
	struct op_line_rows lines;
	struct op_text table; /* its parts so far, while more may come */
	uint32_t parts;
	uint8_t texts[]; /* one after the other */
};

struct resolver {
	struct op_functions *functions;
	struct op_methods *methods;
	const struct op_language *language;
	struct op_section captured;
	const struct op_source_origin *origin;
	uint32_t layout;
	enum op_cause shortage;
};

/* Sets `data` to what follows the record. Returns false at the end, or if it is malformed. */
static bool next_record(struct op_cursor *cursor, struct op_captured_record *record,
                        const uint8_t **data)
{
	size_t size = 0;

	if (!cursor->left)
		return false;
	op_cursor_copy(cursor, record, sizeof(*record));
	if (record->kind == OP_CAPTURED_TEXT || record->kind == OP_CAPTURED_LINES)
		size = (record->size + 7U) & ~7U;
	else if (record->kind == OP_CAPTURED_FUNCTION)
		size = sizeof(struct op_captured_function);
	else if (record->kind == OP_CAPTURED_ENTRY || record->kind == OP_CAPTURED_ABSENT)
		size = sizeof(uint64_t);
	*data = op_cursor_take(cursor, size);
	return !cursor->failed;
}

static struct op_cursor records_from(const struct resolver *resolver, size_t offset)
{
	struct op_cursor cursor = op_cursor_over(resolver->captured.data, resolver->captured.size);

	op_cursor_take(&cursor, offset);
	return cursor;
}

/* Returns the data of the record at `offset`, or NULL unless it is of that kind. */
static const uint8_t *record_at(const struct resolver *resolver, size_t offset,
                                enum op_captured_kind kind, struct op_captured_record *record)
{
	struct op_cursor cursor = records_from(resolver, offset);
	const uint8_t *data;

	return offset && next_record(&cursor, record, &data) && record->kind == kind ? data : NULL;
}

static bool read_key(const struct resolver *resolver, size_t offset, struct key *key)
{
	struct op_captured_function function;
	struct op_captured_record record;
	const uint8_t *data = record_at(resolver, offset, OP_CAPTURED_FUNCTION, &record);

	if (!data)
		return false;
	memcpy(&function, data, sizeof(function));
	*key = (struct key){ { function.variant, resolver->layout, record.value,
		               .ambiguous = function.ambiguous } };

	const uint16_t offsets[TEXTS] = { function.name, function.scope, function.file };

	for (size_t i = 0; i < TEXTS; i++) {
		key->texts[i] = (const uint8_t *)"";
		if (i == SCOPE && !offsets[i])
			continue;
		if (!(key->texts[i] = record_at(resolver, offsets[i], OP_CAPTURED_TEXT, &record)))
			return false;
		key->identity.sizes[i] = record.size;
		key->identity.encodings[i] = record.flags;
	}
	return true;
}

static uint64_t hash_key(const struct key *key)
{
	uint64_t hash = op_hash_bytes(&key->identity, sizeof(key->identity));

	for (size_t i = 0; i < TEXTS; i++)
		hash = op_hash_mix(hash, op_hash_bytes(key->texts[i], key->identity.sizes[i]));
	return hash;
}

static bool has_key(const struct function *function, const struct key *key)
{
	const uint8_t *text = function->texts;

	if (memcmp(&function->identity, &key->identity, sizeof(key->identity)) != 0)
		return false;
	for (size_t i = 0; i < TEXTS; text += key->identity.sizes[i++])
		if (memcmp(text, key->texts[i], key->identity.sizes[i]) != 0)
			return false;
	return true;
}

/* U+DC80 to U+DCFF stand for the bytes of a path that is not UTF-8. */
static void add_code_point(struct op_text *text, uint32_t point)
{
	if (!point || point > 0x10ffff)
		point = 0xfffd;
	if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
		op_text_char(text, (char)point);
		return;
	}
	uint32_t more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

	op_text_char(text, (char)(0xff80U >> more | point >> 6 * more));
	while (more--)
		op_text_char(text, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

/* Appends one of a key's texts and a NUL. Returns where it starts. */
static size_t add_text(struct op_text *text, const struct key *key, size_t which)
{
	struct op_cursor cursor = op_cursor_over(key->texts[which], key->identity.sizes[which]);
	const uint16_t encoding = key->identity.encodings[which];
	const size_t start = text->size;

	while (cursor.left) {
		const uint32_t point = encoding == OP_CAPTURED_UCS4   ? op_cursor_u32(&cursor)
		                       : encoding == OP_CAPTURED_UCS2 ? op_cursor_u16(&cursor)
		                                                      : op_cursor_u8(&cursor);

		add_code_point(text, encoding == OP_CAPTURED_BYTES && point >= 0x80 ? 0xdc00 | point
		                                                                    : point);
	}
	if (key->identity.sizes[which] == OP_CAPTURED_TEXT_MAX)
		op_text_add(text, "...");
	op_text_char(text, '\0');
	return start;
}

static struct op_frame method_of(const struct resolver *resolver, const struct key *key)
{
	const struct op_frame no_memory = { .role = OP_FRAME_UNKNOWN, .cause = OP_CAUSE_NO_MEMORY };
	AUTO_TEXT struct op_text texts = { 0 };
	AUTO_TEXT struct op_text name = { 0 };
	AUTO_TEXT struct op_text full_name = { 0 };
	size_t starts[TEXTS];

	for (size_t i = 0; i < TEXTS; i++)
		starts[i] = add_text(&texts, key, i);
	if (texts.failed)
		return no_memory;
	struct op_function_texts function = {
		texts.data + starts[NAME],      texts.data + starts[SCOPE],
		texts.data + starts[FILE_NAME], key->identity.first_line,
		key->identity.ambiguous,        key->identity.variant
	};

	resolver->language->name_function(&name, &function);
	function.ambiguous = true;
	resolver->language->name_function(&full_name, &function);

	const char *no_file = resolver->language->builtin_image ?: "[no file]";
	/* Python calls what is no file <string>. */
	const bool has_source = *function.file && *function.file != '<';
	const struct op_method method = { *function.file ? function.file : no_file,
		                          op_text_string(&name),
		                          *function.file ? function.file : NULL,
		                          op_text_string(&full_name),
		                          function.name,
		                          has_source ? resolver->origin : NULL };

	return name.failed || full_name.failed ? no_memory
	                                       : op_methods_add(resolver->methods, &method);
}

static struct function *add_function(struct resolver *resolver, const struct key *key,
                                     uint64_t hash)
{
	const uint16_t *sizes = key->identity.sizes;
	const size_t bytes =
		sizeof(struct function) + sizes[NAME] + sizes[SCOPE] + sizes[FILE_NAME];
	const struct op_frame frame = method_of(resolver, key);
	struct function *function = frame.image ? malloc(bytes) : NULL;

	if (!function || !op_map_put(&resolver->functions->by_hash, hash, function)) {
		resolver->shortage = frame.cause ?: OP_CAUSE_NO_MEMORY;
		free(function);
		return NULL;
	}
	*function = (struct function){ key->identity, frame };
	for (size_t i = 0, at = 0; i < TEXTS; at += sizes[i++])
		memcpy(function->texts + at, key->texts[i], sizes[i]);
	resolver->functions->bytes += bytes;
	return function;
}

/* Returns NULL, with `shortage` set, if the function has no name. */
static struct function *function_at(struct resolver *resolver, size_t offset)
{
	struct function *function;
	struct key key;

	resolver->shortage = OP_CAUSE_INTERPRETER_NAME;
	if (!read_key(resolver, offset, &key))
		return NULL;
	uint64_t hash = hash_key(&key);

	while ((function = op_map_get(&resolver->functions->by_hash, hash)) &&
	       !has_key(function, &key))
		hash++;
	return function ?: add_function(resolver, &key, hash);
}

static size_t size_of_lines(const struct function *function)
{
	return function->table.capacity +
	       function->lines.rows.capacity * sizeof(struct op_line_row);
}

static void take_part(struct resolver *resolver, struct function *function, const uint8_t *data,
                      size_t size)
{
	struct op_text *table = &function->table;

	resolver->functions->bytes -= size_of_lines(function);
	op_text_bytes(table, data, size);
	function->lines.rows.count = 0;
	if (table->failed || !resolver->language->decode_lines(
				     resolver->layout, op_cursor_over(table->data, table->size),
				     function->identity.first_line, &function->lines))
		function->parts = 0;
	else
		function->parts =
			size == OP_CAPTURED_PART_BYTES ? function->parts + 1 : OP_CAPTURED_PARTS;
	if (function->parts % OP_CAPTURED_PARTS == 0)
		op_text_free(table);
	resolver->functions->bytes += size_of_lines(function);
}

/* Line tables follow the frames that need them. Returns false if a record is malformed. */
static bool take_line_tables(struct resolver *resolver)
{
	struct op_cursor cursor = records_from(resolver, sizeof(struct op_captured_stack));
	struct op_captured_record record;
	const uint8_t *data;

	while (next_record(&cursor, &record, &data)) {
		if (record.kind != OP_CAPTURED_LINES || !resolver->language->decode_lines)
			continue;
		struct function *function = function_at(resolver, record.value);

		if (function && record.flags == function->parts &&
		    function->parts < OP_CAPTURED_PARTS)
			take_part(resolver, function, data, record.size);
	}
	return !cursor.failed;
}

static struct op_frame frame_of(struct resolver *resolver, const struct op_captured_record *record)
{
	const struct function *function = function_at(resolver, record->function);

	if (!function)
		return (struct op_frame){ .role = OP_FRAME_UNKNOWN, .cause = resolver->shortage };
	return op_method_at_line(function->frame,
	                         resolver->language->decode_lines && !record->flags
	                                 ? op_line_at(&function->lines, record->value)
	                                 : record->value);
}

static void end_entry(struct op_interpreted_stack *stack, uint64_t stack_address)
{
	if (stack->count > (stack->entry_count ? stack->entries[stack->entry_count - 1].end : 0))
		stack->entries[stack->entry_count++] =
			(struct op_interpreter_entry){ stack_address, stack->count };
}

static void take_frames(struct resolver *resolver, struct op_interpreted_stack *stack)
{
	struct op_cursor cursor = records_from(resolver, sizeof(struct op_captured_stack));
	struct op_captured_record record;
	const uint8_t *data;
	uint64_t address;

	while (next_record(&cursor, &record, &data)) {
		if (record.kind == OP_CAPTURED_ENTRY) {
			memcpy(&address, data, sizeof(address));
			end_entry(stack, address);
		} else if (record.kind == OP_CAPTURED_ABSENT) {
			if (stack->absent_count < ARRAY_SIZE(stack->absent))
				memcpy(&stack->absent[stack->absent_count++], data,
				       sizeof(address));
		} else if (record.kind == OP_CAPTURED_GAPS) {
			stack->gaps = true;
		} else if (record.kind == OP_CAPTURED_FRAME) {
			if (stack->count == ARRAY_SIZE(stack->frames)) {
				stack->cut = OP_CAUSE_DEPTH;
				break;
			}
			stack->frames[stack->count++] = frame_of(resolver, &record);
		}
	}
	end_entry(stack, 0);
}

void op_functions_resolve(struct op_functions *functions, struct op_methods *methods,
                          const struct op_language *language, struct op_section captured,
                          const struct op_source_origin *origin, struct op_interpreted_stack *stack)
{
	static const enum op_cause causes[] = {
		[OP_CAPTURED_DEPTH] = OP_CAUSE_DEPTH,
		[OP_CAPTURED_FULL] = OP_CAUSE_INTERPRETER_DEEP,
		[OP_CAPTURED_UNLINKED] = OP_CAUSE_INTERPRETER_UNLINKED,
		[OP_CAPTURED_TORN] = OP_CAUSE_INTERPRETER_TORN,
		[OP_CAPTURED_REFUSED] = OP_CAUSE_INTERPRETER_REFUSED,
		[OP_CAPTURED_UNORDERED] = OP_CAUSE_SUBINTERPRETER,
	};
	struct op_cursor cursor = op_cursor_over(captured.data, captured.size);
	struct op_captured_stack header;

	op_cursor_copy(&cursor, &header, sizeof(header));
	if (functions->epoch != methods->epoch || functions->bytes > MAX_BYTES) {
		op_functions_free(functions);
		functions->epoch = methods->epoch;
	}
	struct resolver resolver = {
		functions, methods, language, captured, origin, header.layout
	};

	if (header.end >= ARRAY_SIZE(causes) || !take_line_tables(&resolver))
		header.end = OP_CAPTURED_TORN;
	stack->count = stack->entry_count = stack->absent_count = 0;
	stack->cut = causes[header.end];
	stack->gaps = false;
	stack->based = header.end == OP_CAPTURED_BASED;
	if (header.end < OP_CAPTURED_TORN)
		take_frames(&resolver, stack);
}

void op_functions_free(struct op_functions *functions)
{
	struct function *function;

	for (size_t at = 0; (function = op_map_next(&functions->by_hash, &at));) {
		op_text_free(&function->table);
		free(function->lines.rows.items);
		free(function);
	}
	op_map_free(&functions->by_hash);
	*functions = (struct op_functions){ 0 };
}
