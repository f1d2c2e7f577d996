#include "report/pprof/file.h"

#include "base/gzip.h"

enum {
	/* The fields of a profile that are not plain numbers. */
	MESSAGE_FIELDS = 1 << PROFILE_SAMPLE_TYPE | 1 << PROFILE_SAMPLE | 1 << PROFILE_MAPPING |
	                 1 << PROFILE_LOCATION | 1 << PROFILE_FUNCTION | 1 << PROFILE_STRING |
	                 1 << PROFILE_PERIOD_TYPE,
};

static bool is_gzip(struct op_cursor bytes)
{
	return bytes.left >= 2 && bytes.at[0] == 0x1f && bytes.at[1] == 0x8b;
}

static bool is_profile_field(uint64_t number, bool is_bytes)
{
	if (!number || number > PROFILE_LAST_STANDARD)
		return number >= PROFILE_HEADING && is_bytes;
	return number == PROFILE_COMMENT || is_bytes == (MESSAGE_FIELDS >> number & 1);
}

bool op_pprof_begins(struct op_cursor bytes)
{
	AUTO_TEXT struct op_text plain = { 0 };
	size_t fields = 0;

	if (is_gzip(bytes)) {
		op_gunzip(&bytes, 0, &plain);
		bytes = op_cursor_over(plain.data, plain.size);
	}
	for (; bytes.left && fields < 4; fields++) {
		const uint64_t key = op_protobuf_read_varint(&bytes);
		const uint64_t value = op_protobuf_read_varint(&bytes);
		const bool is_bytes = (key & 7) == OP_PROTOBUF_BYTES;

		if ((!is_bytes && (key & 7) != OP_PROTOBUF_VARINT) ||
		    !is_profile_field(key >> 3, is_bytes))
			return false;
		op_cursor_take(&bytes, is_bytes ? value : 0);
	}
	return fields > 1;
}

static int fail_too_large(struct op_error *err)
{
	return op_fail(err, EFBIG, "too large: a pprof file may have %d MiB, unpacked",
	               OP_PPROF_MAX_BYTES >> 20);
}

static int unpack(struct op_pprof_file *file, struct op_cursor *bytes, struct op_error *err)
{
	struct op_cursor end = *bytes;

	/* gzip ends with the unpacked size, which spares unpacking a file only to refuse it. */
	op_cursor_take(&end, end.left - MIN(end.left, sizeof(uint32_t)));
	const uint32_t stated = le32toh(op_cursor_u32(&end));

	file->plain.limit = OP_PPROF_MAX_BYTES + 2 * OP_GUNZIP_CHUNK_BYTES;
	const int status = op_gunzip(
		bytes, stated > OP_PPROF_MAX_BYTES ? 16 * MIB : OP_PPROF_MAX_BYTES, &file->plain);

	if (status == Z_MEM_ERROR)
		return op_fail_memory(err);
	if (status == Z_OK && stated > OP_PPROF_MAX_BYTES)
		return op_fail(err, EFBIG,
		               "too large, or cut short: a pprof file may have %d MiB, unpacked",
		               OP_PPROF_MAX_BYTES >> 20);
	if (status == Z_OK)
		return fail_too_large(err);
	if (status != Z_STREAM_END)
		return op_fail(err, EBADMSG, "%s; copy or save it again",
		               status == Z_BUF_ERROR ? "cut short" : "damaged: it does not unpack");
	if (bytes->left)
		return op_fail(err, EBADMSG,
		               "damaged: more follows its gzip data; to sum profiles, give each "
		               "file to opfs report");
	*bytes = op_cursor_over(file->plain.data, file->plain.size);
	return 0;
}

static struct op_pprof_messages *list_for(struct op_pprof_file *file, uint32_t number)
{
	if (number <= PROFILE_LAST_STANDARD)
		return &file->standard[number];
	return number >= PROFILE_HEADING && number <= PROFILE_ACCESS
	               ? &file->extensions[number - PROFILE_HEADING]
	               : NULL;
}

static int split(struct op_pprof_file *file, struct op_cursor bytes, struct op_error *err)
{
	size_t count = 0;

	for (struct op_protobuf_field field; op_protobuf_next(&bytes, &field);) {
		struct op_pprof_messages *messages = list_for(file, field.number);

		if (!messages)
			continue;
		if (!is_profile_field(field.number, field.is_bytes))
			return op_fail(err, EBADMSG, "damaged: field %u has the wrong type",
			               field.number);
		if (!field.is_bytes && field.number != PROFILE_COMMENT) {
			file->numbers[field.number] = field.value;
			continue;
		}
		if (++count > OP_PPROF_MAX_MESSAGES)
			return op_fail(err, EFBIG,
			               "too large: a pprof file may have %d samples, locations, "
			               "functions and strings",
			               OP_PPROF_MAX_MESSAGES);
		if (!OP_VECTOR_PUSH(&messages->list, op_protobuf_varints(&field)))
			return op_fail_memory(err);
	}
	if (bytes.failed)
		return op_fail(err, EBADMSG, "damaged or cut short: a field is not whole");
	return 0;
}

int op_pprof_file_open(struct op_pprof_file *file, struct op_cursor bytes, struct op_error *err)
{
	int result = bytes.left > OP_PPROF_MAX_BYTES ? fail_too_large(err) : 0;

	if (result == 0 && is_gzip(bytes))
		result = unpack(file, &bytes, err);
	if (result < 0)
		return result;
	if (!bytes.left)
		return op_fail(err, EBADMSG, "empty, so not a pprof file");
	if (bytes.left >= 7 && memcmp(bytes.at, "PERFILE", 7) == 0)
		return op_fail(
			err, EBADMSG,
			"a perf recording, which cannot be packed or piped; give the plain file");
	if (!op_pprof_begins(bytes) || is_gzip(bytes))
		return op_fail(err, EBADMSG, "not a pprof file");
	return split(file, bytes, err);
}

void op_pprof_file_free(struct op_pprof_file *file)
{
	op_text_free(&file->plain);
	for (size_t i = 0; i < ARRAY_SIZE(file->standard); i++)
		free(file->standard[i].list.items);
	for (size_t i = 0; i < ARRAY_SIZE(file->extensions); i++)
		free(file->extensions[i].list.items);
}
