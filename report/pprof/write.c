/*
 * `pprof`: a gzipped profile.proto. Fields of a message may come in any order, so each sample,
 * location and string is written and compressed as it is met, and no message is held in memory.
 */
#include <ctype.h>

#include "base/gzip.h"
#include "base/id_map.h"
#include "base/protobuf.h"
#include "report/format.h"
#include "report/group_keys.h"
#include "report/notes.h"
#include "report/pprof/extension.h"
#include "report/pprof/extras.h"
#include "report/pprof/schema.h"
#include "report/stolen.h"
#include "report/views/views.h"

enum {
	BATCH_BYTES = 64 * 1024
};

struct mapping {
	const struct op_symbolized_mapping *source;
	uint64_t limit;
	bool has_lines;
};

struct writer {
	const struct op_symbolized_profile *profile;
	struct op_text *text;
	z_stream gzip;
	struct op_text plain;   /* fields of the profile, on their way to `gzip` */
	struct op_text message; /* one of those fields */
	struct op_text part;    /* a field of that */
	struct op_text string;
	struct op_group_keys strings; /* ids are indexes in the string table, whose entry 0 is "" */
	struct op_arena made;         /* the strings that nobody else owns */
	/* From the profile's ids to the file's, which are given in the order of first use. */
	struct op_id_map mapping_ids;
	struct op_id_map location_ids;
	struct op_id_map function_ids;
	uint32_t location_count;
	uint32_t function_count;
	OP_VECTOR(struct mapping) mappings;
	struct op_text labels;        /* each task's, encoded, after a byte of their length */
	struct op_id_map label_index; /* by task: where they are in `labels` */
};

static void writer_free(struct writer *writer)
{
	deflateEnd(&writer->gzip);
	op_text_free(&writer->plain);
	op_text_free(&writer->message);
	op_text_free(&writer->part);
	op_text_free(&writer->string);
	op_group_keys_free(&writer->strings);
	op_arena_free(&writer->made);
	op_id_map_free(&writer->function_ids);
	op_id_map_free(&writer->mapping_ids);
	op_id_map_free(&writer->location_ids);
	free(writer->mappings.items);
	op_text_free(&writer->labels);
	op_id_map_free(&writer->label_index);
}

/* Every failure ends up in plain.failed. */
static bool check(struct writer *writer, bool succeeded)
{
	writer->plain.failed |= !succeeded;
	return !writer->plain.failed;
}

static void compress_batch(struct writer *writer, bool is_last)
{
	op_gzip_add(&writer->gzip, &writer->plain, is_last, writer->text);
	writer->plain.size = 0;
}

static void end_message(struct writer *writer, uint32_t field)
{
	op_protobuf_nest(&writer->plain, field, &writer->message);
	if (writer->plain.size >= BATCH_BYTES)
		compress_batch(writer, false);
}

/* `string` must outlive the writer. A name is escaped here; anything else already is. */
static uint32_t add_string(struct writer *writer, const char *string, bool is_name)
{
	const size_t known = writer->strings.list.count;
	const uint32_t id = op_group_keys_add(&writer->strings,
	                                      (struct op_group_key){ string, .number = is_name });

	if (check(writer, id) && id > known) {
		if (is_name)
			op_format_name(&writer->string, string, "");
		else
			op_text_add(&writer->string, string);
		op_protobuf_nest(&writer->plain, PROFILE_STRING, &writer->string);
	}
	return id;
}

static uint32_t add_name(struct writer *writer, const char *name)
{
	return add_string(writer, name, true);
}

static const char *keep(struct writer *writer, const char *string)
{
	const char *copy = op_arena_string(&writer->made, string);

	return check(writer, copy) ? copy : "";
}

static void add_type(struct writer *writer, uint32_t field, const char *name, const char *unit)
{
	op_protobuf_number(&writer->message, TYPE_NAME, add_name(writer, name));
	op_protobuf_number(&writer->message, TYPE_UNIT, add_name(writer, unit));
	end_message(writer, field);
}

/* Profile stores make identifiers of types, and know "cpu" and "delay" from Go's own profiles. */
static const char *weight_name(struct writer *writer)
{
	const struct op_counter_stats *counter = op_symbolized_counter(writer->profile);
	char name[OP_STATS_NAME_MAX] = { 0 };

	if (counter->unit == OP_UNIT_WALL_NS)
		return "wall";
	if (counter->unit != OP_UNIT_EVENTS)
		return counter->unit == OP_UNIT_CPU_NS ? "cpu" : "delay";
	for (size_t i = 0; counter->event[i] && i + 1 < sizeof(name); i++)
		name[i] = isalnum((unsigned char)counter->event[i]) ? counter->event[i] : '_';
	return *name ? keep(writer, name) : "events";
}

static void add_heading(struct writer *writer)
{
	const struct op_symbolized_profile *profile = writer->profile;
	const char *name = weight_name(writer);
	const char *unit = op_symbolized_counter(profile)->unit != OP_UNIT_EVENTS ? "nanoseconds"
	                   : profile->saved_unit ?: "count";
	AUTO_TEXT struct op_text notes = { 0 };
	size_t at = 0;

	op_protobuf_nest(&writer->plain, PROFILE_STRING, &writer->string);
	add_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
	add_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
	add_type(writer, PROFILE_PERIOD_TYPE, name, unit);
	op_protobuf_number(&writer->plain, PROFILE_PERIOD,
	                   profile->total.samples ? op_own_weight(profile, profile->total.weight) /
	                                                    profile->total.samples
	                                          : op_symbolized_counter(profile)->period);
	op_protobuf_number(&writer->plain, PROFILE_TIME, profile->stats.start_epoch_ns);
	op_protobuf_number(&writer->plain, PROFILE_DURATION, profile->stats.duration_ns);
	op_format_title(&notes, profile);
	op_text_char(&notes, '\n');
	op_format_notes(&notes, "", profile);
	op_format_origin(&notes, "", &profile->stats);
	check(writer, !notes.failed);
	for (const char *note; (note = op_next_note(&notes, &at));)
		if (op_gap_kind_of_note(note) != OP_GAP_NO_LINE)
			op_protobuf_number(&writer->plain, PROFILE_COMMENT,
			                   add_string(writer, keep(writer, note), false));
	op_pprof_write_extensions(&writer->plain, profile);
}

/* Returns the file's id for a mapping of the profile; 0 for a marker. */
static uint32_t find_mapping(struct writer *writer, uint32_t id)
{
	const struct op_symbolized_mapping *source = op_symbolized_mapping(writer->profile, id);
	uint32_t *known = op_id_map_at(&writer->mapping_ids, id);

	if (!check(writer, known) || source->is_marker)
		return 0;
	if (!*known &&
	    check(writer, OP_VECTOR_PUSH(&writer->mappings, (struct mapping){ source, 1 })))
		*known = (uint32_t)writer->mappings.count;
	return *known;
}

static void add_function(struct writer *writer, uint32_t id)
{
	const struct op_symbolized_function *function = op_symbolized_function(writer->profile, id);
	uint32_t *known = op_id_map_at(&writer->function_ids, id);

	if (!check(writer, known) || *known)
		return;
	*known = ++writer->function_count;
	/* With no system name, pprof takes the name as final and does not shorten it. */
	op_protobuf_number(&writer->message, FUNCTION_ID, *known);
	op_protobuf_number(&writer->message, FUNCTION_NAME, add_name(writer, function->name));
	if (function->file)
		op_protobuf_number(&writer->message, FUNCTION_FILE,
		                   add_name(writer, function->file));
	end_message(writer, PROFILE_FUNCTION);
}

static void add_location(struct writer *writer, uint32_t id)
{
	const struct op_symbolized_profile *profile = writer->profile;
	uint32_t *known = op_id_map_at(&writer->location_ids, id);

	if (!check(writer, known) || *known)
		return;
	const struct op_symbolized_location *location = op_symbolized_location(profile, id);
	const uint32_t mapping = find_mapping(writer, location->mapping);

	/* A function is a message of its own, so each is written before this one is begun. */
	for (uint32_t i = 0; i < location->line_count; i++)
		add_function(writer, profile->lines.items[location->first_line + i].function);
	*known = ++writer->location_count;
	op_protobuf_number(&writer->message, LOCATION_ID, *known);
	if (mapping) {
		struct mapping *image = &writer->mappings.items[mapping - 1];

		image->limit = MAX(image->limit, location->address + 1);
		image->has_lines |= profile->lines.items[location->first_line].line != 0;
		op_protobuf_number(&writer->message, LOCATION_MAPPING, mapping);
		op_protobuf_number(&writer->message, LOCATION_ADDRESS, location->address);
	} else {
		const struct op_symbolized_mapping *marker =
			op_symbolized_mapping(profile, location->mapping);

		op_protobuf_bytes(&writer->message, LOCATION_MARKER, marker->path,
		                  strlen(marker->path));
		op_protobuf_number(&writer->message, LOCATION_MARKER_KIND, marker->kind);
	}
	for (uint32_t i = 0; i < location->line_count; i++) {
		const struct op_symbolized_line line =
			profile->lines.items[location->first_line + i];

		op_protobuf_number(&writer->part, LINE_FUNCTION,
		                   op_id_map_get(&writer->function_ids, line.function));
		op_protobuf_number(&writer->part, LINE_NUMBER, line.line);
		op_protobuf_nest(&writer->message, LOCATION_LINE, &writer->part);
	}
	end_message(writer, PROFILE_LOCATION);
}

static void add_locations(struct writer *writer, uint32_t stack_id)
{
	const struct op_symbolized_stack stack = op_symbolized_stack(writer->profile, stack_id);

	for (uint32_t left = stack.count; left; left--)
		if (!op_id_map_get(&writer->location_ids, stack.locations[left - 1]))
			add_location(writer, stack.locations[left - 1]);
}

static void add_label(struct writer *writer, const char *key, uint32_t field, uint32_t value)
{
	op_protobuf_number(&writer->part, LABEL_KEY, add_name(writer, key));
	op_protobuf_number(&writer->part, field, value);
	op_protobuf_nest(&writer->message, SAMPLE_LABEL, &writer->part);
}

/* Puts a task's labels in the message, which must be empty. */
static void add_labels(struct writer *writer, uint32_t id)
{
	struct op_symbolized_task task = *op_symbolized_task(writer->profile, id);
	uint32_t *offset = op_id_map_at(&writer->label_index, id);

	if (!check(writer, offset && !writer->labels.failed))
		return;
	if (*offset) {
		const char *labels = writer->labels.data + *offset;

		op_text_bytes(&writer->message, labels, (uint8_t)labels[-1]);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(op_pprof_task_labels); i++)
		if (*op_pprof_task_string(&task, i))
			add_label(writer, op_pprof_task_labels[i].key, LABEL_STRING,
			          add_name(writer, *op_pprof_task_string(&task, i)));
	if (task.pid)
		add_label(writer, "pid", LABEL_NUMBER, task.pid);
	op_text_char(&writer->labels, (char)writer->message.size);
	*offset = (uint32_t)writer->labels.size;
	op_text_bytes(&writer->labels, writer->message.data, writer->message.size);
}

/* The writer's own copy of some escaped text. */
static uint32_t add_escaped(struct writer *writer, const char *prefix, const char *bytes,
                            size_t size)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_text_printf(&text, "%s%.*s", prefix, (int)size, bytes);
	check(writer, !text.failed);
	return op_group_keys_find(&writer->strings, (struct op_group_key){ op_text_string(&text) })
	               ?: add_string(writer, keep(writer, op_text_string(&text)), false);
}

static void add_fields(struct writer *writer, const char *labels)
{
	for (struct op_label label; op_labels_next(&labels, &label);) {
		op_protobuf_number(
			&writer->part, LABEL_KEY,
			add_escaped(writer, OP_PPROF_FIELD_PREFIX, label.name, label.name_size));
		op_protobuf_number(&writer->part, LABEL_STRING,
		                   add_escaped(writer, "", label.value, label.value_size));
		op_protobuf_nest(&writer->message, SAMPLE_LABEL, &writer->part);
	}
}

static bool same_stack_and_thread(const struct op_symbolized_sample *a,
                                  const struct op_symbolized_sample *b)
{
	return a->stack == b->stack && a->task == b->task && a->tid == b->tid;
}

static int compare_samples(const void *left, const void *right)
{
	const struct op_symbolized_sample *a = left;
	const struct op_symbolized_sample *b = right;

	if (a->stack != b->stack)
		return a->stack < b->stack ? -1 : 1;
	if (a->task != b->task)
		return a->task < b->task ? -1 : 1;
	if (a->tid != b->tid)
		return a->tid < b->tid ? -1 : 1;
	return (a->slice > b->slice) - (a->slice < b->slice);
}

/*
 * Writes the first of the sorted samples, and those of the same stack and thread, as one: to other
 * tools, a sample for each slice would only make the file larger. Returns how many there were.
 */
static size_t add_sample(struct writer *writer, const struct op_symbolized_sample *first,
                         size_t left)
{
	const struct op_symbolized_profile *profile = writer->profile;
	const struct op_symbolized_stack stack = op_symbolized_stack(profile, first->stack);
	struct op_symbolized_total sum = { 0 };
	size_t count = 0;

	add_labels(writer, first->task);
	add_fields(writer, op_symbolized_task(profile, first->task)->fields);
	if (first->tid)
		add_label(writer, "tid", LABEL_NUMBER, first->tid);
	for (uint32_t slice = 0; count < left && same_stack_and_thread(first, &first[count]);
	     count++) {
		if (first[count].extra) {
			op_pprof_write_extra(&writer->message, profile, &first[count],
			                     &writer->location_ids);
			continue;
		}
		op_protobuf_varint(&writer->part, first[count].slice - slice);
		slice = first[count].slice;
		op_protobuf_varint(&writer->part, first[count].samples);
		op_protobuf_varint(&writer->part, first[count].weight);
		sum.samples += first[count].samples;
		sum.weight += first[count].weight;
	}
	const uint64_t weight = op_own_weight(profile, sum.weight);

	if (profile->slice_ns || weight != sum.weight)
		op_protobuf_nest(&writer->message, SAMPLE_SLICES, &writer->part);
	writer->part.size = 0;
	for (uint32_t i = 0; i < stack.count; i++)
		op_protobuf_varint(&writer->part,
		                   op_id_map_get(&writer->location_ids, stack.locations[i]));
	op_protobuf_nest(&writer->message, SAMPLE_LOCATIONS, &writer->part);
	op_protobuf_varint(&writer->part, sum.samples);
	op_protobuf_varint(&writer->part, weight);
	op_protobuf_nest(&writer->message, SAMPLE_VALUES, &writer->part);
	end_message(writer, PROFILE_SAMPLE);
	return count;
}

static void add_samples(struct writer *writer)
{
	const size_t count = writer->profile->samples.count;
	const struct op_symbolized_sample *samples = writer->profile->samples.items;
	AUTO_FREE struct op_symbolized_sample *sorted = NULL;

	if ((writer->profile->slice_ns || writer->profile->extras.count) && count) {
		sorted = calloc(count, sizeof(*sorted));
		if (!check(writer, sorted) || !sorted)
			return;
		samples = memcpy(sorted, samples, count * sizeof(*sorted));
		qsort(sorted, count, sizeof(*sorted), compare_samples);
	}
	for (size_t at = 0; at < count;)
		at += add_sample(writer, samples + at, count - at);
}

/* pprof takes the first mapping for the main program: make it that of the heaviest sample. */
static void add_main_mapping(struct writer *writer)
{
	const struct op_symbolized_profile *profile = writer->profile;
	uint32_t main_exe = 0;
	uint64_t max = 0;

	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		const uint32_t exe = op_symbolized_task(profile, sample->task)->exe;

		if (exe && sample->weight > max) {
			max = sample->weight;
			main_exe = exe;
		}
	}
	if (main_exe)
		find_mapping(writer, main_exe);
}

static void add_mapping(struct writer *writer, uint32_t id)
{
	const struct mapping *mapping = &writer->mappings.items[id - 1];
	const struct op_build_id build_id = mapping->source->build_id;
	char hex[2 * OP_BUILD_ID_MAX + 1] = { 0 };

	for (size_t i = 0; i < 2 * (size_t)build_id.size; i++)
		hex[i] = "0123456789abcdef"[build_id.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
	op_protobuf_number(&writer->message, MAPPING_ID, id);
	op_protobuf_number(&writer->message, MAPPING_LIMIT, mapping->limit);
	op_protobuf_number(&writer->message, MAPPING_FILE, add_name(writer, mapping->source->path));
	if (build_id.size)
		op_protobuf_number(&writer->message, MAPPING_BUILD_ID,
		                   add_name(writer, keep(writer, hex)));
	op_protobuf_number(&writer->message, MAPPING_HAS_FUNCTIONS, true);
	for (uint32_t field = MAPPING_HAS_FILES; field <= MAPPING_HAS_INLINED; field++)
		op_protobuf_number(&writer->message, field, mapping->has_lines);
	op_protobuf_number(&writer->message, MAPPING_KIND, mapping->source->kind);
	op_protobuf_number(&writer->message, MAPPING_MODIFIED, mapping->source->modified_ns);
	end_message(writer, PROFILE_MAPPING);
}

bool op_render_pprof(const struct op_symbolized_profile *profile, struct op_text *text)
{
	CLEANUP(writer_free) struct writer writer = { .profile = profile, .text = text };

	if (!op_gzip_begin(&writer.gzip))
		return false;
	add_heading(&writer);
	add_main_mapping(&writer);
	for (size_t i = 0; i < profile->samples.count; i++)
		add_locations(&writer, profile->samples.items[i].stack);
	for (size_t i = 0; i < profile->extras.count; i++)
		add_locations(&writer, profile->extras.items[i].branch);
	add_samples(&writer);
	for (uint32_t id = 1; id <= writer.mappings.count; id++)
		add_mapping(&writer, id);
	compress_batch(&writer, true);
	return !writer.plain.failed;
}
