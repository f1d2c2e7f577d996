#include "sources/replay/window.h"

#include <inttypes.h>

enum {
	READ_AHEAD = 32 * 1024
};

int op_fail_cut(struct op_error *err, uint64_t end)
{
	return op_fail(err, EINVAL,
	               "the recording is cut short: it needs at least %" PRIu64
	               " bytes; copy or record it again",
	               end);
}

/* Returns the bytes read, which are at least `min`. */
static ssize_t read_between(int fd, uint64_t offset, uint8_t *into, size_t min, size_t max,
                            struct op_error *err)
{
	size_t size = 0;

	while (size < min) {
		const ssize_t got = pread(fd, into + size, max - size, (off_t)(offset + size));

		if (got < 0 && errno != EINTR)
			return op_fail_errno(err, "cannot read the recording");
		if (got == 0)
			return op_fail_cut(err, offset + min);
		if (got > 0)
			size += (size_t)got;
	}
	return (ssize_t)size;
}

int op_read_at(int fd, uint64_t offset, void *into, size_t size, struct op_error *err)
{
	const ssize_t got = read_between(fd, offset, into, size, size, err);

	return got < 0 ? (int)got : 0;
}

static int view(struct op_window *window, int fd, uint64_t offset, size_t size,
                struct op_cursor *bytes, struct op_error *err)
{
	uint8_t *start = (uint8_t *)window->words;
	uint64_t skip = offset - window->offset;

	if (fd != window->fd || skip > window->size || size > window->size - skip ||
	    skip % sizeof(uint64_t)) {
		const ssize_t got =
			read_between(fd, offset, start, size, MAX(size, READ_AHEAD), err);

		window->fd = fd;
		window->offset = offset;
		window->size = got < 0 ? 0 : (size_t)got;
		if (got < 0)
			return (int)got;
		skip = 0;
	}
	*bytes = op_cursor_over(start + skip, size);
	return 0;
}

int op_window_record(struct op_window *window, int fd, uint64_t offset,
                     struct perf_event_header *header, struct op_cursor *record,
                     struct op_error *err)
{
	const int status = view(window, fd, offset, sizeof(*header), record, err);

	if (status < 0)
		return status;
	op_cursor_copy(record, header, sizeof(*header));
	return view(window, fd, offset, MAX(header->size, sizeof(*header)), record, err);
}
