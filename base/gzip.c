#include "base/gzip.h"

enum {
	GZIP_WINDOW = 15 + 16
};

bool op_gzip_begin(z_stream *stream)
{
	return deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) ==
	       Z_OK;
}

void op_gzip_add(z_stream *stream, const struct op_text *plain, bool is_last,
                 struct op_text *gzipped)
{
	uint8_t chunk[16 * 1024];

	stream->next_in = (const uint8_t *)plain->data;
	stream->avail_in = (uInt)plain->size;
	do {
		stream->next_out = chunk;
		stream->avail_out = sizeof(chunk);
		gzipped->failed |=
			deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_ERROR;
		op_text_bytes(gzipped, chunk, sizeof(chunk) - stream->avail_out);
	} while (!stream->avail_out);
	stream->next_out = NULL;
}

bool op_gzip(const struct op_text *plain, struct op_text *gzipped)
{
	z_stream stream = { 0 };

	if (!op_gzip_begin(&stream))
		return false;
	op_gzip_add(&stream, plain, true, gzipped);
	deflateEnd(&stream);
	return !gzipped->failed;
}

int op_gunzip(struct op_cursor *bytes, size_t max, struct op_text *plain)
{
	z_stream stream = { .next_in = bytes->at, .avail_in = (uInt)bytes->left };
	int status = inflateInit2(&stream, GZIP_WINDOW);

	while (status == Z_OK && plain->size <= max) {
		stream.next_out = (uint8_t *)op_text_room(plain, OP_GUNZIP_CHUNK_BYTES);
		stream.avail_out = OP_GUNZIP_CHUNK_BYTES;
		status = stream.next_out ? inflate(&stream, Z_NO_FLUSH) : Z_MEM_ERROR;
		plain->size += OP_GUNZIP_CHUNK_BYTES - stream.avail_out;
	}
	*bytes = op_cursor_over(stream.next_in, stream.avail_in);
	inflateEnd(&stream);
	return status;
}
