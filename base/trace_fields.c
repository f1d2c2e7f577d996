#include "base/trace_fields.h"

#include <limits.h>

enum {
	COMMON_BYTES = 8,
	ARRAY_SHOWN_BYTES = 256,
};

static struct op_cursor slice(struct op_cursor raw, size_t offset, size_t size)
{
	op_cursor_take(&raw, offset);
	return op_cursor_split(&raw, size);
}

static uint64_t take_number(struct op_cursor *in, size_t size)
{
	switch (size) {
	case 1:
		return op_cursor_u8(in);
	case 2:
		return op_cursor_u16(in);
	case 4:
		return op_cursor_u32(in);
	default:
		return op_cursor_u64(in);
	}
}

static uint64_t number_at(struct op_cursor raw, size_t offset, size_t size)
{
	struct op_cursor in = slice(raw, offset, size);

	return take_number(&in, size);
}

static struct op_cursor located_by(struct op_cursor raw, size_t offset, bool relative)
{
	const uint64_t word = number_at(raw, offset, sizeof(uint32_t));

	return slice(raw, (word & UINT16_MAX) + (relative ? offset + sizeof(uint32_t) : 0),
	             word >> 16);
}

/* Cuts the bytes at their first NUL. */
static struct op_cursor string_in(struct op_cursor bytes)
{
	return op_cursor_over(bytes.at,
	                      bytes.left ? strnlen((const char *)bytes.at, bytes.left) : 0);
}

/* The kernel's own copy has dots for unprintable bytes, and ends a long path with three. */
static bool is_copy_of(struct op_cursor copy, const char *path, size_t size)
{
	const bool is_cut = copy.left > 3 && memcmp(copy.at + copy.left - 3, "...", 3) == 0;
	const size_t compared = is_cut ? copy.left - 3 : copy.left;

	if (is_cut ? size < compared : size != compared)
		return false;
	for (size_t i = 0; i < compared; i++)
		if (copy.at[i] != '.' && copy.at[i] != (uint8_t)path[i])
			return false;
	return true;
}

/* What was found is exact, but only the kernel's copy is certain to be of this call. */
static struct op_cursor path_of(const struct op_trace_field *field, struct op_cursor raw,
                                const char *found)
{
	const struct op_cursor copy = field->copy_offset
	                                      ? located_by(raw, field->copy_offset, false)
	                                      : (struct op_cursor){ 0 };
	const struct op_cursor text = string_in(copy);
	const size_t found_size = found ? strnlen(found, PATH_MAX) : 0;

	if (!text.left)
		return found ? op_cursor_over(found, found_size)
		             : (struct op_cursor){ .failed = true };
	if (found && is_copy_of(text, found, found_size))
		return op_cursor_over(found, found_size);
	return op_cursor_over(text.at, MIN(text.left, PATH_MAX));
}

/* Keeps the arguments and the paths, and not what the kernel may have copied of other buffers. */
static void add_system_call(struct op_sections *sections, const struct op_trace_format *format,
                            struct op_cursor raw, op_path_finder *find, void *context)
{
	struct {
		const struct op_trace_field *field;
		struct op_cursor text;
		char digits[OP_DIGITS_MAX];
	} paths[OP_TRACE_PATHS_MAX];
	size_t count = 0;
	size_t fixed = COMMON_BYTES;
	size_t text_size = 0;

	for (const struct op_trace_field *field = format->fields;
	     field < format->fields + format->count; field++) {
		fixed = MAX(fixed, (size_t)field->offset + field->size);
		if (field->kind != OP_TRACE_PATH || count == OP_TRACE_PATHS_MAX)
			continue;
		const uint64_t pointer = number_at(raw, field->offset, field->size);
		char *digits = paths[count].digits;
		struct op_cursor text = path_of(field, raw, find ? find(context, pointer) : NULL);

		if (text.failed)
			text = op_cursor_over(digits,
			                      (size_t)(op_put_hex(digits, pointer) - digits));
		paths[count].field = field;
		paths[count++].text = text;
		text_size += text.left + 1;
	}
	uint8_t *data = fixed <= raw.left
	                        ? op_sections_add(sections, OP_SECTION_FIELDS, fixed + text_size)
	                        : NULL;

	if (!data)
		return;
	memcpy(data, raw.at, fixed);
	for (size_t i = 0, at = fixed; i < count; at += paths[i++].text.left + 1) {
		const uint32_t word = (uint32_t)((paths[i].text.left + 1) << 16 | at);

		memset(data + paths[i].field->offset, 0, paths[i].field->size);
		memcpy(data + paths[i].field->offset, &word, sizeof(word));
		memcpy(data + at, paths[i].text.at, paths[i].text.left);
	}
}

void op_trace_add_section(struct op_sections *sections, const struct op_trace_format *format,
                          struct op_cursor raw, op_path_finder *find, void *context)
{
	if (!format->count || !raw.left)
		return;
	if (format->is_system_call) {
		add_system_call(sections, format, raw, find, context);
		return;
	}
	void *data = op_sections_add(sections, OP_SECTION_FIELDS, raw.left);

	if (data)
		memcpy(data, raw.at, raw.left);
}

static void format_string(struct op_text *text, struct op_cursor bytes)
{
	char string[2 * PATH_MAX];
	const size_t size = MIN(string_in(bytes).left, sizeof(string) - 1);

	if (size)
		memcpy(string, bytes.at, size);
	string[size] = '\0';
	op_text_escaped(text, string, "");
}

static void format_array(struct op_text *text, struct op_cursor bytes, size_t element_size)
{
	for (size_t at = 0; bytes.left >= element_size; at += element_size) {
		if (at)
			op_text_char(text, ',');
		if (at >= ARRAY_SHOWN_BYTES) {
			op_text_add(text, "...");
			return;
		}
		const uint64_t element = take_number(&bytes, element_size);

		(element_size == sizeof(element) ? op_text_hex : op_text_decimal)(text, element);
	}
}

static void format_number(struct op_text *text, const struct op_trace_field *field,
                          struct op_cursor bytes)
{
	const uint64_t value = take_number(&bytes, field->size);
	const uint64_t sign = UINT64_C(1) << ((8U * field->size - 1) & 63);

	if (field->kind == OP_TRACE_HEX) {
		op_text_hex(text, value);
	} else if (field->kind == OP_TRACE_SIGNED && value & sign) {
		op_text_char(text, '-');
		op_text_decimal(text, sign - (value - sign));
	} else {
		op_text_decimal(text, value);
	}
}

void op_trace_format_value(struct op_text *text, const struct op_trace_field *field,
                           struct op_section section)
{
	const struct op_cursor raw = op_cursor_over(section.data, section.size);
	const struct op_cursor bytes =
		field->place == OP_TRACE_INLINE
			? slice(raw, field->offset, field->size)
			: located_by(raw, field->offset, field->place == OP_TRACE_REL_LOC);

	if (bytes.failed || (size_t)field->offset + field->size > section.size)
		op_text_add(text, "[unknown]");
	else if (field->kind == OP_TRACE_STRING || field->kind == OP_TRACE_PATH)
		format_string(text, bytes);
	else if (field->kind == OP_TRACE_ARRAY)
		format_array(text, bytes, field->element_size);
	else
		format_number(text, field, bytes);
}

bool op_labels_next(const char **labels, struct op_label *label)
{
	const char *start = *labels;

	if (!start || !*start)
		return false;
	const char *end = strchrnul(start, '\t');
	const size_t name_size = strcspn(start, "=\t");
	const char *value = start + name_size + (start[name_size] == '=');

	*label = (struct op_label){ start, name_size, value, (size_t)(end - value) };
	*labels = end + (*end != '\0');
	return true;
}

bool op_labels_find(const char *labels, const char *name, struct op_label *label)
{
	while (op_labels_next(&labels, label))
		if (label->name_size == strlen(name) &&
		    memcmp(label->name, name, label->name_size) == 0)
			return true;
	return false;
}
