/* perf's tracing data, which holds the format of each tracepoint in a recording. */
#include "pmu/trace_format.h"
#include "sources/replay/header.h"

#define MAGIC "\027\010Dtracing"

enum {
	TRACING_DATA_MAX = 64 << 20,
};

static struct op_cursor take_file(struct op_cursor *in)
{
	return op_cursor_split(in, op_cursor_u64(in));
}

/* Returns the number on a format's second line, or UINT64_MAX. */
static uint64_t id_of(struct op_cursor text)
{
	static const char key[] = "\nID: ";
	const uint8_t *found = text.left ? memmem(text.at, text.left, key, strlen(key)) : NULL;
	char digits[OP_DIGITS_MAX] = "";

	if (!found)
		return UINT64_MAX;
	op_cursor_take(&text, (size_t)(found - text.at) + strlen(key));
	op_cursor_copy(&text, digits, MIN(text.left, sizeof(digits) - 1));
	return strtoull(digits, NULL, 10);
}

static bool take_formats(struct op_header *header, struct op_cursor *in)
{
	for (uint32_t count = op_cursor_u32(in); count && !in->failed; count--) {
		const struct op_cursor text = take_file(in);
		const uint64_t id = id_of(text);

		for (struct op_recorded_event *event = header->events;
		     text.left && event < header->events + header->event_count; event++) {
			if (event->attr.type != PERF_TYPE_TRACEPOINT || event->attr.config != id ||
			    !(event->attr.sample_type & PERF_SAMPLE_RAW) || event->has_format)
				continue;
			event->has_format = true;
			if (!op_trace_format_parse(&event->format, (const char *)text.at,
			                           text.left))
				return false;
		}
	}
	return true;
}

/* Samples are of use without their fields, so data that cannot be read is passed over. */
int op_header_take_tracing_data(struct op_header *header, struct op_cursor in, struct op_error *err)
{
	const uint8_t *magic = op_cursor_take(&in, strlen(MAGIC));

	if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
		return 0;
	op_cursor_string(&in);  /* the version */
	op_cursor_take(&in, 6); /* the byte order, and the sizes of a long and of a page */
	for (int i = 0; i < 2; i++) {
		op_cursor_string(&in); /* header_page, then header_event */
		take_file(&in);
	}
	bool done = take_formats(header, &in); /* ftrace's own */

	for (uint32_t systems = op_cursor_u32(&in); done && systems && !in.failed; systems--) {
		op_cursor_string(&in);
		done = take_formats(header, &in);
	}
	return done ? 0 : op_fail_memory(err);
}

int op_header_read_tracing_data(struct op_header *header, int fd, uint64_t offset, uint64_t size,
                                struct op_error *err)
{
	if (!size || size > TRACING_DATA_MAX)
		return 0;
	AUTO_FREE uint8_t *bytes = malloc(size);
	const int status = bytes ? op_read_at(fd, offset, bytes, size, err) : op_fail_memory(err);

	return status < 0 ? status
	                  : op_header_take_tracing_data(header, op_cursor_over(bytes, size), err);
}
