#include "cli/push/split.h"

#include "base/gzip.h"
#include "base/protobuf.h"

/* The fields of each message that are indexes in the string table. */
#define FIELD(number) (UINT32_C(1) << (number))
#define PROFILE_STRINGS (FIELD(7) | FIELD(8) | FIELD(13) | FIELD(14) | FIELD(15))
#define VALUE_TYPE_STRINGS (FIELD(1) | FIELD(2))
#define LABEL_STRINGS (FIELD(1) | FIELD(2) | FIELD(4))
#define MAPPING_STRINGS (FIELD(5) | FIELD(6))
#define FUNCTION_STRINGS (FIELD(2) | FIELD(3) | FIELD(4))

/* A profile that is older than the last part by more than this tells of a clock set back. */
#define CLOCK_STEP_NS (60 * NS_PER_SEC)

/* Writes one part. Mappings, locations and functions keep their ids; strings get new indexes. */
struct writer {
	const struct push_pprof *pprof;
	struct op_text plain;
	struct op_text sample;
	struct op_text message;
	uint32_t *string_index; /* by the old index; 0 if not written yet */
	uint32_t string_count;
	uint32_t other_index; /* of PUSH_OTHER */
	bool *has_mapping;    /* by id */
	bool *has_location;
	bool *has_function;
	bool malformed;
};

static void writer_free(struct writer *writer)
{
	op_text_free(&writer->plain);
	op_text_free(&writer->sample);
	op_text_free(&writer->message);
	free(writer->string_index);
	free(writer->has_mapping);
	free(writer->has_location);
	free(writer->has_function);
}

static uint32_t put_string(struct writer *writer, struct op_cursor string)
{
	op_protobuf_bytes(&writer->plain, PROFILE_STRING, string.at, string.left);
	return writer->string_count++;
}

static uint32_t need_string(struct writer *writer, uint64_t index)
{
	const struct op_cursor string = push_message_at(&writer->pprof->strings, index);

	writer->malformed |= string.failed;
	if (string.failed || !index)
		return 0;
	if (!writer->string_index[index])
		writer->string_index[index] = put_string(writer, string);
	return writer->string_index[index];
}

static void copy_field(struct writer *writer, struct op_text *out,
                       const struct op_protobuf_field *field, uint32_t strings)
{
	if (field->is_bytes)
		op_protobuf_bytes(out, field->number, field->bytes.at, field->bytes.left);
	else if (field->number < 32 && strings & FIELD(field->number))
		op_protobuf_number(out, field->number, need_string(writer, field->value));
	else
		op_protobuf_number(out, field->number, field->value);
}

static void copy_message(struct writer *writer, struct op_text *out, uint32_t number,
                         struct op_cursor message, uint32_t strings)
{
	for (struct op_protobuf_field field; op_protobuf_next(&message, &field);)
		copy_field(writer, &writer->message, &field, strings);
	writer->malformed |= message.failed;
	op_protobuf_nest(out, number, &writer->message);
}

/* Returns true, once in each part, for an id that exists. 0 stands for none. */
static bool is_first_use(struct writer *writer, const struct push_messages *messages, bool *has,
                         uint64_t id)
{
	writer->malformed |= id > messages->list.count;
	if (!id || id > messages->list.count || has[id])
		return false;
	has[id] = true;
	return true;
}

static void need_mapping(struct writer *writer, uint64_t id)
{
	const struct push_messages *mappings = &writer->pprof->mappings;

	if (is_first_use(writer, mappings, writer->has_mapping, id))
		copy_message(writer, &writer->plain, PROFILE_MAPPING,
		             push_message_at(mappings, id - 1), MAPPING_STRINGS);
}

static void need_function(struct writer *writer, uint64_t id)
{
	const struct push_messages *functions = &writer->pprof->functions;

	if (is_first_use(writer, functions, writer->has_function, id))
		copy_message(writer, &writer->plain, PROFILE_FUNCTION,
		             push_message_at(functions, id - 1), FUNCTION_STRINGS);
}

static void need_location(struct writer *writer, uint64_t id)
{
	if (!is_first_use(writer, &writer->pprof->locations, writer->has_location, id))
		return;
	struct op_cursor location = push_message_at(&writer->pprof->locations, id - 1);

	op_protobuf_bytes(&writer->plain, PROFILE_LOCATION, location.at, location.left);
	for (struct op_protobuf_field field; op_protobuf_next(&location, &field);) {
		if (field.number == LOCATION_MAPPING)
			need_mapping(writer, field.value);
		if (field.number == LOCATION_LINE)
			need_function(writer, push_field_value(field.bytes, LINE_FUNCTION));
	}
	writer->malformed |= location.failed;
}

static void copy_label(struct writer *writer, struct op_cursor label, uint8_t replaced)
{
	if (!replaced || !push_field_value(label, LABEL_STRING) ||
	    push_label_of(writer->pprof, label) >= replaced) {
		copy_message(writer, &writer->sample, SAMPLE_LABEL, label, LABEL_STRINGS);
		return;
	}
	if (!writer->other_index)
		writer->other_index =
			put_string(writer, op_cursor_over(PUSH_OTHER, strlen(PUSH_OTHER)));
	op_protobuf_number(&writer->message, LABEL_KEY,
	                   need_string(writer, push_field_value(label, LABEL_KEY)));
	op_protobuf_number(&writer->message, LABEL_STRING, writer->other_index);
	op_protobuf_nest(&writer->sample, SAMPLE_LABEL, &writer->message);
}

static void copy_sample(struct writer *writer, struct op_cursor sample, uint8_t replaced)
{
	for (struct op_protobuf_field field; op_protobuf_next(&sample, &field);) {
		if (field.number == SAMPLE_LABEL) {
			copy_label(writer, field.bytes, replaced);
			continue;
		}
		copy_field(writer, &writer->sample, &field, 0);
		if (field.number != SAMPLE_LOCATIONS)
			continue;
		need_location(writer, field.value);
		while (field.bytes.left)
			need_location(writer, op_protobuf_read_varint(&field.bytes));
	}
	writer->malformed |= sample.failed;
	op_protobuf_nest(&writer->plain, PROFILE_SAMPLE, &writer->sample);
}

static void copy_header(struct writer *writer, uint64_t time_ns)
{
	const struct push_pprof *pprof = writer->pprof;

	put_string(writer, op_cursor_over("", 0));
	for (size_t i = 0; i < pprof->header.count; i++) {
		const struct op_protobuf_field *field = &pprof->header.items[i];

		if (field->number == PROFILE_SAMPLE_TYPE || field->number == PROFILE_PERIOD_TYPE)
			copy_message(writer, &writer->plain, field->number, field->bytes,
			             VALUE_TYPE_STRINGS);
		else
			copy_field(writer, &writer->plain, field, PROFILE_STRINGS);
	}
	op_protobuf_number(&writer->plain, PROFILE_TIME, time_ns);
	/* The first mapping stands for the main program. */
	need_mapping(writer, pprof->mappings.list.count ? 1 : 0);
}

/* Writes as many samples as fit, from `*next` on. */
static int write_part(const struct push_pprof *pprof, const uint8_t *replaced, uint64_t time_ns,
                      size_t *next, struct push_part *part)
{
	const size_t first = *next;
	const size_t end = MIN(pprof->samples.list.count, first + PUSH_PART_SAMPLES);
	CLEANUP(writer_free)
	struct writer writer = {
		.pprof = pprof,
		.string_index = calloc(pprof->strings.list.count + 1, sizeof(uint32_t)),
		.has_mapping = calloc(pprof->mappings.list.count + 1, sizeof(bool)),
		.has_location = calloc(pprof->locations.list.count + 1, sizeof(bool)),
		.has_function = calloc(pprof->functions.list.count + 1, sizeof(bool)),
	};

	if (!writer.string_index || !writer.has_mapping || !writer.has_location ||
	    !writer.has_function)
		return -ENOMEM;
	copy_header(&writer, time_ns);
	for (; *next < end; ++*next) {
		const size_t before = writer.plain.size;

		copy_sample(&writer, pprof->samples.list.items[*next], replaced[*next]);
		/* All that a sample newly needs is written with it, so it is undone by a cut. */
		if (writer.plain.size > PUSH_PART_BYTES && *next > first) {
			writer.plain.size = before;
			break;
		}
	}
	if (writer.malformed)
		return -EBADMSG;
	part->plain_bytes = writer.plain.size;
	return !writer.plain.failed && op_gzip(&writer.plain, &part->gzipped) ? 0 : -ENOMEM;
}

/*
 * Pyroscope takes profiles of one series with the same time, to the millisecond, for replicas, and
 * keeps only one. So each part is at least a millisecond later than the part before it.
 */
static uint64_t next_time(struct push_splitter *splitter, uint64_t time_ns)
{
	const uint64_t earliest = splitter->last_time_ns + NS_PER_MS;

	if (time_ns < earliest && earliest - time_ns < CLOCK_STEP_NS)
		time_ns = earliest;
	splitter->last_time_ns = time_ns;
	return time_ns;
}

int push_split(struct push_splitter *splitter, const struct op_text *gzipped, const char *type,
               uint64_t now, struct push_parts *parts, struct op_error *err)
{
	CLEANUP(push_pprof_free) struct push_pprof pprof = { 0 };
	int result = push_pprof_read(&pprof, gzipped, err);
	const size_t count = pprof.samples.list.count;
	size_t next = 0;

	if (result < 0)
		return result;
	AUTO_FREE uint8_t *replaced = malloc(count + 1);

	if (!replaced || (type && !push_pprof_rename_type(&pprof, type)) ||
	    !push_series_admit(&splitter->series, &pprof, now, replaced))
		return op_fail_memory(err);
	for (size_t i = 0; i < count; i++)
		parts->relabelled += replaced[i] != 0;
	do {
		result = OP_VECTOR_PUSH(&parts->list, (struct push_part){ 0 })
		                 ? write_part(&pprof, replaced, next_time(splitter, pprof.time_ns),
		                              &next, &parts->list.items[parts->list.count - 1])
		                 : -ENOMEM;
	} while (result == 0 && next < count);
	if (result == 0)
		return 0;
	push_parts_free(parts);
	return result == -ENOMEM ? op_fail_memory(err)
	                         : op_fail(err, EBADMSG, "the daemon's pprof is malformed");
}

void push_parts_free(struct push_parts *parts)
{
	for (size_t i = 0; i < parts->list.count; i++)
		op_text_free(&parts->list.items[i].gzipped);
	free(parts->list.items);
	*parts = (struct push_parts){ 0 };
}
