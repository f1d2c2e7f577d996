#include "report/pprof/read.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "report/format.h"
#include "report/name_match.h"
#include "report/pprof/extension.h"
#include "report/pprof/reader.h"

/* Views hash a name at each use, so a few long names, used often, could take hours. */
#define MAX_NAME_USE_BYTES (UINT64_C(1) << 31)

enum {
	MAX_LINES = 1 << 24,
	MAX_COMMENTS = 32,
	SNIFF_BYTES = 4096,
};

struct mapping {
	uint32_t id;
	uint64_t bias; /* from an address to an offset in the file */
};

struct tables {
	struct op_pprof_reader reader;
	struct op_map mappings; /* from the file's ids to these, in `arena` */
	struct op_map functions;
	struct op_arena arena;
	OP_VECTOR(struct op_symbolized_line) lines; /* of the location being read */
	uint64_t name_use_bytes;
};

static void tables_free(struct tables *tables)
{
	op_pprof_file_free(&tables->reader.file);
	free(tables->reader.strings);
	op_map_free(&tables->reader.locations);
	op_map_free(&tables->mappings);
	op_map_free(&tables->functions);
	op_arena_free(&tables->arena);
	free(tables->lines.items);
}

static bool use_name(struct tables *tables, const char *name)
{
	tables->name_use_bytes += name ? strlen(name) : 0;
	return tables->name_use_bytes <= MAX_NAME_USE_BYTES ||
	       op_pprof_refuse(&tables->reader, EFBIG, "its frames' names add up to over 2 GiB");
}

static bool decode(struct op_pprof_reader *reader, struct op_cursor message,
                   struct op_protobuf_field *fields, size_t count)
{
	return op_protobuf_fields(message, fields, count) ||
	       op_pprof_refuse(reader, EBADMSG, "a message is not whole");
}

/* `value` is NULL if it could not be made. */
static void enter(struct op_pprof_reader *reader, struct op_map *map, uint64_t id, void *value)
{
	if (!id || op_map_get(map, id))
		op_pprof_refuse(reader, EBADMSG, "an id is 0, or is used twice");
	else
		op_pprof_check_memory(reader, value && op_map_put(map, id, value));
}

static struct op_build_id parse_build_id(const char *hex)
{
	struct op_build_id id = { 0 };

	for (; isxdigit((uint8_t)hex[0]) && isxdigit((uint8_t)hex[1]) && id.size < OP_BUILD_ID_MAX;
	     hex += 2)
		id.bytes[id.size++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return *hex ? (struct op_build_id){ 0 } : id;
}

static enum op_mapping_kind kind_of(uint64_t value)
{
	return (enum op_mapping_kind)MIN(value, OP_MAPPING_NONE);
}

static void read_mapping(struct tables *tables, struct op_cursor message)
{
	struct op_pprof_reader *reader = &tables->reader;
	struct op_protobuf_field fields[MAPPING_MODIFIED + 1];

	if (!decode(reader, message, fields, ARRAY_SIZE(fields)))
		return;
	const char *path = op_pprof_string_at(reader, fields[MAPPING_FILE].value);
	const struct op_symbolized_mapping mapping = {
		.path = *path ? path : "[unknown]",
		.kind = op_starts_with(path, "[kernel") ? OP_MAPPING_KERNEL
		                                        : kind_of(fields[MAPPING_KIND].value),
		.build_id =
			parse_build_id(op_pprof_string_at(reader, fields[MAPPING_BUILD_ID].value)),
		.modified_ns = fields[MAPPING_MODIFIED].value,
	};

	if (!use_name(tables, path))
		return;
	const struct mapping known = { op_symbolized_add_mapping(reader->profile, mapping),
		                       fields[MAPPING_OFFSET].value - fields[MAPPING_START].value };

	reader->main_mapping = reader->main_mapping ?: known.id;
	enter(reader, &tables->mappings, fields[MAPPING_ID].value,
	      known.id ? op_arena_copy(&tables->arena, &known, sizeof(known)) : NULL);
}

static void read_function(struct tables *tables, struct op_cursor message)
{
	struct op_pprof_reader *reader = &tables->reader;
	struct op_protobuf_field fields[FUNCTION_FILE + 1];

	if (!decode(reader, message, fields, ARRAY_SIZE(fields)))
		return;
	const uint64_t name = fields[FUNCTION_NAME].value ?: fields[FUNCTION_SYSTEM_NAME].value;
	const char *file = op_pprof_string_at(reader, fields[FUNCTION_FILE].value);
	const struct op_symbolized_function function = {
		name ? op_pprof_string_at(reader, name) : "[unknown]",
		*file ? file : NULL,
	};

	if (use_name(tables, function.name) && use_name(tables, file))
		enter(reader, &tables->functions, fields[FUNCTION_ID].value,
		      (void *)(uintptr_t)op_symbolized_add_function(reader->profile, function));
}

static bool read_line(struct tables *tables, struct op_cursor message, const char *image)
{
	struct op_pprof_reader *reader = &tables->reader;
	struct op_protobuf_field fields[LINE_NUMBER + 1];

	if (!decode(reader, message, fields, ARRAY_SIZE(fields)))
		return false;
	if (!fields[LINE_FUNCTION].value)
		return true;
	const uint32_t id =
		(uint32_t)(uintptr_t)op_map_get(&tables->functions, fields[LINE_FUNCTION].value);

	if (!id)
		return op_pprof_refuse(reader, EBADMSG, "it refers to a function that it lacks");
	if (tables->lines.count + reader->profile->lines.count >= MAX_LINES)
		return op_pprof_refuse(reader, EFBIG, "its locations may have 16777216 lines");
	const struct op_symbolized_function *function = op_symbolized_function(reader->profile, id);
	const uint64_t number = fields[LINE_NUMBER].value;
	const struct op_symbolized_line line = { id, function->file && number <= UINT32_MAX
		                                             ? (uint32_t)number
		                                             : 0 };

	return use_name(tables, function->name) && use_name(tables, function->file) &&
	       use_name(tables, image) &&
	       op_pprof_check_memory(reader, OP_VECTOR_PUSH(&tables->lines, line));
}

static uint32_t add_marker(struct op_symbolized_profile *profile, struct op_cursor name,
                           enum op_mapping_kind kind)
{
	const struct op_symbolized_mapping marker = {
		.path = name.left ? op_pprof_string(profile, name) : "[unknown]",
		.kind = kind,
		.is_marker = true,
	};

	return marker.path ? op_symbolized_add_mapping(profile, marker) : 0;
}

/* Names a location without lines as a function with no symbol is named. */
static bool add_unnamed_line(struct tables *tables, const struct op_symbolized_mapping *mapping,
                             uint64_t offset)
{
	char name[320] = "[unknown]";

	if (!mapping->is_marker || offset)
		snprintf(name, sizeof(name), "[%.255s+0x%" PRIx64 "]",
		         mapping->is_marker ? "unknown" : op_short_image(mapping->path), offset);
	const struct op_symbolized_line line = { op_symbolized_add_function(
		tables->reader.profile, (struct op_symbolized_function){ name }) };

	return use_name(tables, mapping->path) &&
	       op_pprof_check_memory(&tables->reader, OP_VECTOR_PUSH(&tables->lines, line));
}

/* Returns the profile's id for it, and sets the file's; 0 after a failure. */
static uint32_t read_location(struct tables *tables, struct op_cursor message, uint64_t *id)
{
	struct op_pprof_reader *reader = &tables->reader;
	struct op_symbolized_profile *profile = reader->profile;
	struct op_protobuf_field fields[LOCATION_MARKER_KIND + 1];

	if (!decode(reader, message, fields, ARRAY_SIZE(fields)))
		return 0;
	const struct mapping *known = op_map_get(&tables->mappings, fields[LOCATION_MAPPING].value);
	/* Some programs write no mappings at all, and their functions are user code. */
	const uint32_t mapping = known ? known->id
	                               : add_marker(profile, fields[LOCATION_MARKER].bytes,
	                                            kind_of(fields[LOCATION_MARKER_KIND].value));
	const uint64_t offset = fields[LOCATION_ADDRESS].value + (known ? known->bias : 0);

	if (!op_pprof_check_memory(reader, mapping))
		return 0;
	tables->lines.count = 0;
	for (struct op_protobuf_field field; op_protobuf_next(&message, &field);)
		if (field.number == LOCATION_LINE &&
		    !read_line(tables, field.bytes, op_symbolized_mapping(profile, mapping)->path))
			return 0;
	if (!tables->lines.count &&
	    !add_unnamed_line(tables, op_symbolized_mapping(profile, mapping), offset))
		return 0;
	*id = fields[LOCATION_ID].value;
	return op_symbolized_add_location(profile, mapping, MIN(offset, UINT64_MAX - 1),
	                                  tables->lines.items, (uint32_t)tables->lines.count);
}

static void read_tables(struct tables *tables)
{
	struct op_pprof_reader *reader = &tables->reader;
	const struct op_pprof_messages *lists = reader->file.standard;
	uint64_t id = 0;

	for (size_t i = 0; !reader->result && i < lists[PROFILE_MAPPING].list.count; i++)
		read_mapping(tables, lists[PROFILE_MAPPING].list.items[i]);
	for (size_t i = 0; !reader->result && i < lists[PROFILE_FUNCTION].list.count; i++)
		read_function(tables, lists[PROFILE_FUNCTION].list.items[i]);
	for (size_t i = 0; !reader->result && i < lists[PROFILE_LOCATION].list.count; i++) {
		const uintptr_t location =
			read_location(tables, lists[PROFILE_LOCATION].list.items[i], &id);

		enter(reader, &reader->locations, id, (void *)location);
	}
	reader->unknown_location = read_location(tables, (struct op_cursor){ 0 }, &id);
	op_pprof_check_memory(reader, reader->unknown_location);
}

struct value_type {
	const char *name;
	const char *unit;
};

static struct value_type read_type(struct op_pprof_reader *reader, struct op_cursor message)
{
	struct op_protobuf_field fields[TYPE_UNIT + 1];

	decode(reader, message, fields, ARRAY_SIZE(fields));
	return (struct value_type){ op_pprof_string_at(reader, fields[TYPE_NAME].value),
		                    op_pprof_string_at(reader, fields[TYPE_UNIT].value) };
}

/* Returns the nanoseconds in a unit, or 0 if it is not one of time. */
static uint64_t nanoseconds_in(const char *unit)
{
	static const char *const names[][2] = { { "nanoseconds", "ns" },
		                                { "microseconds", "us" },
		                                { "milliseconds", "ms" },
		                                { "seconds", "s" } };
	uint64_t ns = 1;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++, ns *= 1000)
		if (strcmp(unit, names[i][0]) == 0 || strcmp(unit, names[i][1]) == 0)
			return ns;
	return 0;
}

/* Describes another program's profile as far as it tells. */
static void describe_foreign(struct op_pprof_reader *reader, struct value_type type)
{
	struct op_symbolized_profile *profile = reader->profile;
	struct op_counter_stats *counter = &profile->stats.counters[0];
	const struct op_pprof_messages *period_type = &reader->file.standard[PROFILE_PERIOD_TYPE];
	const uint64_t ns = nanoseconds_in(type.unit);

	snprintf(counter->event, sizeof(counter->event), "%s", type.name);
	counter->period = 1;
	profile->stats.state = OP_RUN_ENDED;
	profile->stats.depth = OP_MAX_DEPTH;
	profile->why_empty = "the file has no sample with this value.";
	if (ns && op_starts_with(type.name, "cpu"))
		counter->unit = OP_UNIT_CPU_NS;
	else if (ns && strcmp(type.name, "delay") == 0)
		counter->unit = OP_UNIT_OFF_CPU_NS;
	else if (*type.unit && strcmp(type.unit, "count") != 0)
		op_pprof_check_memory(
			reader,
			(profile->saved_unit = op_pprof_safe_string(
				 profile, op_cursor_over(type.unit, strlen(type.unit)))) != NULL);
	reader->scale = counter->unit == OP_UNIT_EVENTS ? 1 : ns;
	if (counter->unit == OP_UNIT_CPU_NS && period_type->list.count)
		counter->period =
			reader->file.numbers[PROFILE_PERIOD] *
					nanoseconds_in(
						read_type(reader, period_type->list.items[0]).unit)
				?: 1;
	profile->lacks_period = counter->period == 1;
}

static void refuse_type(struct op_pprof_reader *reader, const struct value_type *types,
                        size_t count, const char *wanted)
{
	AUTO_TEXT struct op_text names = { 0 };

	for (size_t i = 0; i < count; i++) {
		op_text_add(&names, i ? ", " : "");
		op_text_escaped(&names, types[i].name, "");
	}
	reader->result = op_fail(reader->err, ENOENT, "no sample type '%s'; it has %s", wanted,
	                         op_text_string(&names));
}

static void choose_types(struct op_pprof_reader *reader, const char *wanted)
{
	const struct op_pprof_messages *list = &reader->file.standard[PROFILE_SAMPLE_TYPE];
	const size_t count = list->list.count;
	const char *usual = op_pprof_string_at(reader, reader->file.numbers[PROFILE_DEFAULT_TYPE]);
	struct value_type types[OP_PPROF_MAX_TYPES];
	size_t chosen = count - 1;

	if (!count || count > OP_PPROF_MAX_TYPES) {
		op_pprof_refuse(reader, EBADMSG, "it has no sample type, or over 64");
		return;
	}
	reader->count_type = OP_PPROF_NO_TYPE;
	for (size_t i = 0; i < count; i++) {
		types[i] = read_type(reader, list->list.items[i]);
		if (!reader->is_ours && strcmp(types[i].name, wanted ?: usual) == 0)
			chosen = i;
		if (strcmp(types[i].name, "samples") == 0 && reader->count_type == OP_PPROF_NO_TYPE)
			reader->count_type = i;
	}
	if (!reader->result && wanted && strcmp(types[chosen].name, wanted) != 0)
		refuse_type(reader, reader->is_ours ? &types[chosen] : types,
		            reader->is_ours ? 1 : count, wanted);
	reader->weight_type = chosen;
	reader->scale = 1;
	if (!reader->is_ours)
		describe_foreign(reader, types[chosen]);
}

static void read_comments(struct op_pprof_reader *reader)
{
	const struct op_pprof_messages *comments = &reader->file.standard[PROFILE_COMMENT];
	size_t count = 0;

	for (size_t i = 0; i < comments->list.count; i++) {
		for (struct op_cursor indexes = comments->list.items[i];
		     indexes.left && count++ < MAX_COMMENTS;) {
			AUTO_TEXT struct op_text note = { 0 };

			op_text_add(&note, "Comment: ");
			op_format_typed(&note, op_pprof_string_at(
						       reader, op_protobuf_read_varint(&indexes)));
			op_pprof_check_memory(
				reader,
				!note.failed && op_symbolized_add_note(reader->profile,
			                                               op_text_string(&note)));
		}
	}
}

static void read_extensions(struct op_pprof_reader *reader)
{
	if (reader->file.extensions[0].list.count > 1)
		op_pprof_refuse(reader, EBADMSG, "it is several profiles joined together");
	for (uint32_t number = PROFILE_HEADING; number <= PROFILE_ACCESS; number++) {
		const struct op_pprof_messages *messages =
			&reader->file.extensions[number - PROFILE_HEADING];

		for (size_t i = 0; !reader->result && i < messages->list.count; i++) {
			const int result = op_pprof_read_extension(reader->profile, number,
			                                           messages->list.items[i]);

			if (result == -E2BIG)
				op_pprof_refuse(reader, EFBIG, "it has too many notes or sources");
			else if (result < 0 && op_pprof_check_memory(reader, result != -ENOMEM))
				op_pprof_refuse(reader, EBADMSG,
				                "its heading or a source is not whole");
		}
	}
}

int op_pprof_read(struct op_symbolized_profile *profile, struct op_cursor bytes,
                  const char *sample_type, struct op_error *err)
{
	CLEANUP(tables_free) struct tables tables = { { .profile = profile, .err = err } };
	struct op_pprof_reader *reader = &tables.reader;
	const struct op_pprof_messages *strings = &reader->file.standard[PROFILE_STRING];
	struct op_counter_stats *counter = &profile->stats.counters[0];

	if ((reader->result = op_pprof_file_open(&reader->file, bytes, err)) < 0)
		return reader->result;
	if (!strings->list.count || strings->list.items[0].left)
		return op_fail(err, EBADMSG, "damaged or cut short: it has no table of strings");
	if (!(reader->strings = calloc(strings->list.count, sizeof(*reader->strings))))
		return op_fail_memory(err);
	reader->is_ours = reader->file.extensions[0].list.count;
	profile->is_saved = true;
	profile->stats.start_epoch_ns = reader->file.numbers[PROFILE_TIME];
	profile->stats.duration_ns = MIN(reader->file.numbers[PROFILE_DURATION], INT64_MAX);
	counter->enabled = counter->kernel = counter->user = true;
	if (reader->is_ours)
		read_extensions(reader);
	else
		read_comments(reader);
	choose_types(reader, sample_type);
	read_tables(&tables);
	op_pprof_read_samples(reader);
	counter->samples = profile->total.samples;
	counter->weight = profile->total.weight;
	return reader->result;
}

int op_pprof_load(struct op_symbolized_profile *profile, const char *path, const char *sample_type,
                  struct op_error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	AUTO_TEXT struct op_text bytes = { 0 };
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return op_fail_errno(err, "cannot open %s", path);
	int result = status.st_size > OP_PPROF_MAX_BYTES
	                     ? -EFBIG
	                     : op_read_all(fd, OP_PPROF_MAX_BYTES, &bytes);

	if (result == -EFBIG)
		return op_fail(err, EFBIG, "%s: too large: a pprof file may have %d MiB", path,
		               OP_PPROF_MAX_BYTES >> 20);
	if (result < 0)
		return op_fail_system(err, -result, "cannot read %s", path);
	result = op_pprof_read(profile, op_cursor_over(bytes.data, bytes.size), sample_type, err);
	if (result < 0)
		op_error_prefix(err, "%s", path);
	return result;
}

bool op_is_pprof_file(const char *path)
{
	uint8_t start[SNIFF_BYTES];
	const size_t size = op_peek_file(path, start, sizeof(start));

	return size && op_pprof_begins(op_cursor_over(start, size));
}
