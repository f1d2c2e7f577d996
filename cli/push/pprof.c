#define ZLIB_CONST
#include "cli/push/pprof.h"

#include <zlib.h>

#define MAX_PLAIN_BYTES (1024 * MIB)
enum {
	GZIP_WINDOW = 15 + 16,
	CHUNK_BYTES = 64 * 1024,
};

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

/* Runs inflate or deflate over all of `in`. Returns zlib's last status. */
static int run_zlib(z_stream *stream, int (*step)(z_streamp, int), int flush,
                    const struct op_text *in, struct op_text *out)
{
	int status = Z_OK;

	stream->next_in = (const uint8_t *)in->data;
	stream->avail_in = (uInt)in->size;
	while (status == Z_OK) {
		stream->next_out = (uint8_t *)op_text_room(out, CHUNK_BYTES);
		stream->avail_out = CHUNK_BYTES;
		if (!stream->next_out)
			return Z_MEM_ERROR;
		status = step(stream, flush);
		out->size += CHUNK_BYTES - stream->avail_out;
	}
	return status;
}

static int gunzip(const struct op_text *gzipped, struct op_text *plain)
{
	z_stream stream = { 0 };

	if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
		return -ENOMEM;
	plain->limit = MAX_PLAIN_BYTES;
	const int status = run_zlib(&stream, inflate, Z_NO_FLUSH, gzipped, plain);

	inflateEnd(&stream);
	if (status == Z_MEM_ERROR)
		return -ENOMEM;
	return status == Z_STREAM_END ? 0 : -EBADMSG;
}

bool push_gzip(const struct op_text *plain, struct op_text *gzipped)
{
	z_stream stream = { 0 };

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) !=
	    Z_OK)
		return false;
	const int status = run_zlib(&stream, deflate, Z_FINISH, plain, gzipped);

	deflateEnd(&stream);
	return status == Z_STREAM_END;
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

void push_pprof_free(struct push_pprof *pprof)
{
	op_text_free(&pprof->plain);
	free(pprof->samples.list.items);
	free(pprof->strings.list.items);
	free(pprof->mappings.list.items);
	free(pprof->locations.list.items);
	free(pprof->functions.list.items);
	free(pprof->header.items);
}
