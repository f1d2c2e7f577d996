/* The layout of the two formats, and the records that tools add to the kernel's. */
#include "sources/replay/header.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/perf_data.h"
#include "sources/replay/saved_names.h"

enum {
	IDS_MAX = 1 << 22,
	SECTION_MAX = 64 << 20,
};

struct file {
	int fd;
	uint64_t size;
};

void op_header_free(struct op_header *header)
{
	op_map_free(&header->event_by_id);
	free(header->files.items);
	op_table_free(&header->file_by_path);
	op_arena_free(&header->paths);
	op_saved_names_free(&header->names);
}

static int add_id(struct op_header *header, uint64_t event, uint64_t id, struct op_error *err)
{
	if (event >= header->event_count)
		return op_fail_damaged(err, "it gives an id to an event that it lacks");
	if (header->event_by_id.count >= IDS_MAX)
		return op_fail(err, E2BIG,
		               "the recording has over %d event ids; record fewer threads or CPUs",
		               IDS_MAX);
	if (!op_map_put(&header->event_by_id, id, &header->events[event]))
		return op_fail_memory(err);
	return 0;
}

static int fail_many_events(struct op_error *err)
{
	return op_fail(err, E2BIG,
	               "the recording has over %d events, and there are %d counters; record fewer",
	               OP_RECORDED_EVENTS_MAX, OP_NUMBERED_COUNTERS);
}

/* Takes attributes of any version. */
static int add_event(struct op_header *header, struct op_cursor attr, struct op_cursor ids,
                     struct op_error *err)
{
	int status = 0;

	if (attr.left < PERF_ATTR_SIZE_VER0)
		return op_fail_damaged(err, "an event's attributes have an impossible size");
	if (header->event_count == OP_RECORDED_EVENTS_MAX)
		return fail_many_events(err);

	struct perf_event_attr *known = &header->events[header->event_count++].attr;

	op_cursor_copy(&attr, known, MIN(attr.left, sizeof(*known)));
	known->size = sizeof(*known);
	while (status == 0 && ids.left >= sizeof(uint64_t))
		status = add_id(header, header->event_count - 1, op_cursor_u64(&ids), err);
	return status;
}

static int fail_directory(struct op_error *err)
{
	return op_fail(err, ENOTSUP,
	               "this is one part of a recording made with perf record --threads; record "
	               "without --threads");
}

static int take_attr_record(struct op_header *header, struct op_cursor body, struct op_error *err)
{
	struct op_cursor start = body;

	op_cursor_u32(&start);

	const uint32_t size = op_cursor_u32(&start);
	const struct op_cursor attr = op_cursor_split(&body, size ? size : PERF_ATTR_SIZE_VER0);

	return add_event(header, attr, body, err);
}

static void take_event_update(struct op_header *header, struct op_cursor body)
{
	const uint64_t type = op_cursor_u64(&body);
	struct op_recorded_event *event = op_map_get(&header->event_by_id, op_cursor_u64(&body));
	const char *name = op_cursor_string(&body);

	if (type == OP_PERF_UPDATE_NAME && event && *name)
		snprintf(event->name, sizeof(event->name), "%s", name);
}

static int take_simpleperf_ids(struct op_header *header, struct op_cursor body,
                               struct op_error *err)
{
	int status = 0;

	op_cursor_u64(&body);
	while (status == 0 && body.left >= 2 * sizeof(uint64_t)) {
		const uint64_t event = op_cursor_u64(&body);

		status = add_id(header, event, op_cursor_u64(&body), err);
	}
	return status;
}

int op_header_take_record(struct op_header *header, struct op_cursor record, uint64_t *extra,
                          struct op_error *err)
{
	struct op_cursor body = record;
	struct perf_event_header start;

	op_cursor_copy(&body, &start, sizeof(start));
	*extra = start.type > OP_PERF_RECORD_SIMPLEPERF ? (uint64_t)start.misc << 16 : 0;
	switch (start.type) {
	case OP_PERF_RECORD_ATTR:
		return take_attr_record(header, body, err);
	case OP_SAVED_RECORD_TYPE:
		return op_saved_names_take(&header->names, body, err);
	case OP_PERF_RECORD_TRACING_DATA:
		*extra = op_cursor_u32(&body);
		return 0;
	case OP_PERF_RECORD_BUILD_ID:
		return op_header_take_build_ids(header, record, err);
	case OP_PERF_RECORD_EVENT_UPDATE:
		take_event_update(header, body);
		return 0;
	case OP_PERF_RECORD_FEATURE: {
		const uint64_t feature = op_cursor_u64(&body);

		return op_header_take_feature(header, feature, body, err);
	}
	case OP_PERF_RECORD_SIMPLEPERF_EVENT_ID:
		return take_simpleperf_ids(header, body, err);
	case OP_PERF_RECORD_AUXTRACE:
		return op_fail(err, ENOTSUP,
		               "the recording holds a hardware trace; turn that into samples with: "
		               "perf inject --itrace --strip -i FILE -o NEW");
	default:
		return 0;
	}
}

static int check_section(struct file file, struct op_perf_section section, struct op_error *err)
{
	if (section.offset > INT64_MAX || section.size > INT64_MAX)
		return op_fail_damaged(err, "a section has an impossible place");
	if (section.offset + section.size > file.size)
		return op_fail_cut(err, section.offset + section.size);
	return 0;
}

/* The caller frees `*memory`, also on failure. */
static int load_section(struct file file, struct op_perf_section section, uint8_t **memory,
                        struct op_cursor *bytes, struct op_error *err)
{
	const int status = check_section(file, section, err);

	if (status < 0)
		return status;
	if (section.size > SECTION_MAX)
		return op_fail(err, E2BIG, "a section of the recording's header is over %d MiB",
		               SECTION_MAX >> 20);
	*memory = malloc(MAX(section.size, 1));
	if (!*memory)
		return op_fail_memory(err);
	*bytes = op_cursor_over(*memory, section.size);
	return op_read_at(file.fd, section.offset, *memory, section.size, err);
}

static int read_events(struct op_header *header, struct file file,
                       const struct op_perf_file_header *start, struct op_error *err)
{
	AUTO_FREE uint8_t *memory = NULL;
	struct op_cursor attrs = { 0 };
	uint64_t id_bytes = 0;

	if (start->attr_size <= sizeof(struct op_perf_section) ||
	    start->attrs.size % start->attr_size)
		return op_fail_damaged(err, "its list of events has an impossible size");

	int status = load_section(file, start->attrs, &memory, &attrs, err);

	while (status == 0 && attrs.left) {
		const struct op_cursor attr =
			op_cursor_split(&attrs, start->attr_size - sizeof(struct op_perf_section));
		AUTO_FREE uint8_t *id_memory = NULL;
		struct op_cursor ids = { 0 };
		struct op_perf_section place;

		op_cursor_copy(&attrs, &place, sizeof(place));
		status = load_section(file, place, &id_memory, &ids, err);
		id_bytes += ids.left;
		if (status == 0 && id_bytes > file.size)
			return op_fail_damaged(err, "its events share their ids");
		if (status == 0)
			status = add_event(header, attr, ids, err);
	}
	return status;
}

static bool has_feature(const struct op_perf_file_header *start, uint32_t feature)
{
	return start->features[feature / 64] >> (feature % 64) & 1;
}

/* The data is followed by the place of each feature whose bit is set. */
static int read_features(struct op_header *header, struct file file,
                         const struct op_perf_file_header *start, struct op_error *err)
{
	AUTO_FREE uint8_t *memory = NULL;
	struct op_perf_section table = { .offset = header->data_end };
	struct op_cursor places = { 0 };

	for (uint32_t feature = 0; feature < OP_PERF_FEATURE_WORDS * 64; feature++)
		table.size += has_feature(start, feature) ? sizeof(struct op_perf_section) : 0;

	int status = load_section(file, table, &memory, &places, err);

	for (uint32_t feature = 0; status == 0 && feature < OP_PERF_FEATURE_WORDS * 64; feature++) {
		AUTO_FREE uint8_t *content = NULL;
		struct op_cursor bytes = { 0 };
		struct op_perf_section place;

		if (!has_feature(start, feature))
			continue;
		op_cursor_copy(&places, &place, sizeof(place));
		status = op_header_wants_feature(feature)
		                 ? load_section(file, place, &content, &bytes, err)
		                 : check_section(file, place, err);
		if (status == 0 && content)
			status = op_header_take_feature(header, feature, bytes, err);
	}
	return status;
}

static int read_file_format(struct op_header *header, struct file file,
                            const struct op_perf_file_header *start, struct op_error *err)
{
	if (has_feature(start, OP_PERF_FEATURE_DIRECTORY))
		return fail_directory(err);
	if (!start->data.size)
		return op_fail(err, EINVAL,
		               "the recording was never finished: its recorder is still running, "
		               "or was killed; stop it with Ctrl-C or SIGINT");

	int status = check_section(file, start->data, err);

	header->data_start = start->data.offset;
	header->data_end = start->data.offset + start->data.size;
	if (status == 0)
		status = read_events(header, file, start, err);
	return status < 0 ? status : read_features(header, file, start, err);
}

static int fail_foreign(uint64_t magic, struct op_error *err)
{
	static const struct {
		const char *start;
		const char *evsel;
	} packers[] = {
		{ "\x1f\x8b", "gzip" },
		{ "\x28\xb5\x2f\xfd", "zstd" },
		{ "\xfd\x37zXZ", "xz" },
		{ "BZh", "bzip2" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(packers); i++)
		if (memcmp(&magic, packers[i].start, strlen(packers[i].start)) == 0)
			return op_fail(err, ENOTSUP, "the file is compressed; unpack it with %s -d",
			               packers[i].evsel);
	if (magic == __builtin_bswap64(OP_PERF_MAGIC))
		return op_fail(err, ENOTSUP,
		               "the recording has the other byte order; replay it on a machine "
		               "like the one that made it");
	if (memcmp(&magic, "PERFFILE", sizeof(magic)) == 0)
		return op_fail(err, ENOTSUP,
		               "the recording has perf's first format (PERFFILE); record it with a "
		               "newer perf");
	return op_fail(err, EINVAL,
	               "not a perf.data recording: it does not start with PERFILE2; make one with "
	               "perf record, or with buffer_format=perf");
}

int op_header_read(struct op_header *header, int fd, uint64_t file_size, struct op_error *err)
{
	const size_t pipe_size = offsetof(struct op_perf_file_header, attr_size);
	struct op_perf_file_header start = { 0 };

	if (!file_size)
		return op_fail(err, EINVAL, "the file is empty, so not a perf.data recording");

	const int status = op_read_at(fd, 0, &start, MIN(file_size, sizeof(start)), err);

	if (status < 0)
		return status;
	if (start.magic != OP_PERF_MAGIC)
		return fail_foreign(start.magic, err);
	if (file_size < pipe_size)
		return op_fail_cut(err, pipe_size);
	if (start.size == pipe_size) {
		header->data_start = pipe_size;
		header->data_end = file_size;
		return 0;
	}
	if (start.size != sizeof(start))
		return op_fail_damaged(err, "its header claims %" PRIu64 " bytes", start.size);
	if (file_size < sizeof(start))
		return op_fail_cut(err, sizeof(start));
	return read_file_format(header, (struct file){ fd, file_size }, &start, err);
}
