#include "sources/replay/inflate.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/perf_data.h"
#include "sources/replay/header.h"

#define INFLATED_MAX (UINT64_C(16) << 30)

enum {
	PIECE_BYTES = 32 << 10,
};

bool op_is_compressed_record(uint32_t type)
{
	return type == OP_PERF_RECORD_COMPRESSED || type == OP_PERF_RECORD_COMPRESSED2;
}

static int append(struct op_inflated *inflated, const uint8_t *bytes, size_t size, uint64_t max,
                  struct op_error *err)
{
	if (inflated->size + size > max)
		return op_fail(err, E2BIG,
		               "the recording unpacks to over %" PRIu64
		               " MiB, which would be kept in "
		               "memory; unpack it with: perf inject -i FILE -o NEW",
		               max / MIB);
	while (size) {
		const ssize_t written = TEMP_FAILURE_RETRY(write(inflated->fd, bytes, size));

		if (written < 0)
			return op_fail_errno(err, "cannot unpack the recording");
		bytes += written;
		size -= (size_t)written;
		inflated->size += (uint64_t)written;
	}
	return 0;
}

int op_inflate(struct op_inflated *inflated, struct op_cursor record, struct op_error *err)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	struct perf_event_header header;
	uint8_t piece[PIECE_BYTES];

	op_cursor_copy(&record, &header, sizeof(header));
	if (header.type == OP_PERF_RECORD_COMPRESSED2)
		record = op_cursor_split(&record, op_cursor_u64(&record));
	if (record.failed)
		return op_fail_damaged(err, "a compressed record has an impossible size");
	if (inflated->fd < 0 && (inflated->fd = memfd_create("recording", MFD_CLOEXEC)) < 0)
		return op_fail_errno(err, "cannot unpack the recording");
	if (!inflated->stream && !(inflated->stream = ZSTD_createDStream()))
		return op_fail_memory(err);
	ZSTD_inBuffer in = { record.at, record.left, 0 };
	ZSTD_outBuffer out = { piece, sizeof(piece), sizeof(piece) };
	int status = 0;

	while (status == 0 && (in.pos < in.size || out.pos == out.size)) {
		out.pos = 0;

		const size_t result = ZSTD_decompressStream(inflated->stream, &out, &in);

		if (ZSTD_isError(result))
			return op_fail_damaged(err,
			                       "its compressed records cannot be unpacked (%s)",
			                       ZSTD_getErrorName(result));
		status = append(inflated, piece, out.pos, MIN(memory / 4, INFLATED_MAX), err);
	}
	return status;
}

void op_inflate_end(struct op_inflated *inflated)
{
	ZSTD_freeDStream(TAKE(inflated->stream));
}
