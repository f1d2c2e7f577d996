#include "cli/push/pprof.h"

#include "base/gzip.h"

#define MAX_PLAIN_BYTES (1024 * MIB)

uint64_t push_field_value(struct op_cursor message, uint32_t number)
{
	for (struct op_protobuf_field field; op_protobuf_next(&message, &field);)
		if (field.number == number)
			return field.value;
	return 0;
}

struct op_cursor push_message_at(const struct push_messages *messages, uint64_t index)
{
	return index < messages->list.count ? messages->list.items[index]
	                                    : (struct op_cursor){ .failed = true };
}

static int gunzip(const struct op_text *gzipped, struct op_text *plain)
{
	struct op_cursor bytes = op_cursor_over(gzipped->data, gzipped->size);

	plain->limit = MAX_PLAIN_BYTES;
	const int status = op_gunzip(&bytes, MAX_PLAIN_BYTES, plain);

	if (status == Z_MEM_ERROR)
		return -ENOMEM;
	return status == Z_STREAM_END ? 0 : -EBADMSG;
}

static int add_message(struct push_messages *messages, const struct op_protobuf_field *field)
{
	if (!field->is_bytes)
		return -EBADMSG;
	return OP_VECTOR_PUSH(&messages->list, field->bytes) ? 0 : -ENOMEM;
}

static int add_numbered(struct push_messages *messages, const struct op_protobuf_field *field)
{
	_Static_assert(MAPPING_ID == LOCATION_ID && LOCATION_ID == FUNCTION_ID,
	               "one serves for all");
	if (push_field_value(field->bytes, LOCATION_ID) != messages->list.count + 1)
		return -EBADMSG;
	return add_message(messages, field);
}

static int add_field(struct push_pprof *pprof, const struct op_protobuf_field *field)
{
	switch (field->number) {
	case PROFILE_SAMPLE:
		return add_message(&pprof->samples, field);
	case PROFILE_STRING:
		return add_message(&pprof->strings, field);
	case PROFILE_MAPPING:
		return add_numbered(&pprof->mappings, field);
	case PROFILE_LOCATION:
		return add_numbered(&pprof->locations, field);
	case PROFILE_FUNCTION:
		return add_numbered(&pprof->functions, field);
	case PROFILE_TIME:
		pprof->time_ns = field->value;
		return 0;
	default:
		pprof->sample_types += field->number == PROFILE_SAMPLE_TYPE;
		return OP_VECTOR_PUSH(&pprof->header, *field) ? 0 : -ENOMEM;
	}
}

int push_pprof_read(struct push_pprof *pprof, const struct op_text *gzipped, struct op_error *err)
{
	int result = gunzip(gzipped, &pprof->plain);
	struct op_cursor profile = op_cursor_over(pprof->plain.data, pprof->plain.size);

	for (struct op_protobuf_field field; result == 0 && op_protobuf_next(&profile, &field);)
		result = add_field(pprof, &field);
	if (result == -ENOMEM)
		return op_fail_memory(err);
	if (result < 0 || profile.failed || !pprof->sample_types || !pprof->strings.list.count)
		return op_fail(err, EBADMSG, "the daemon's pprof is malformed");
	return 0;
}

static struct op_protobuf_field *last_type(const struct push_pprof *pprof)
{
	struct op_protobuf_field *field = pprof->header.items + pprof->header.count - 1;

	while (field->number != PROFILE_SAMPLE_TYPE)
		field--;
	return field;
}

struct op_cursor push_pprof_type(const struct push_pprof *pprof)
{
	return push_message_at(&pprof->strings,
	                       push_field_value(last_type(pprof)->bytes, TYPE_NAME));
}

/* The old string stays: it may be a function's or a thread's name too. */
bool push_pprof_rename_type(struct push_pprof *pprof, const char *name)
{
	struct op_protobuf_field *type = last_type(pprof);

	op_protobuf_number(&pprof->type, TYPE_NAME, pprof->strings.list.count);
	op_protobuf_number(&pprof->type, TYPE_UNIT, push_field_value(type->bytes, TYPE_UNIT));
	type->bytes = op_cursor_over(pprof->type.data, pprof->type.size);
	for (size_t i = 0; i < pprof->header.count; i++)
		if (pprof->header.items[i].number == PROFILE_PERIOD_TYPE)
			pprof->header.items[i].bytes = type->bytes;
	return !pprof->type.failed &&
	       OP_VECTOR_PUSH(&pprof->strings.list, op_cursor_over(name, strlen(name)));
}

void push_pprof_free(struct push_pprof *pprof)
{
	op_text_free(&pprof->type);
	op_text_free(&pprof->plain);
	free(pprof->samples.list.items);
	free(pprof->strings.list.items);
	free(pprof->mappings.list.items);
	free(pprof->locations.list.items);
	free(pprof->functions.list.items);
	free(pprof->header.items);
}
