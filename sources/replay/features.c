/* The optional parts of a recording's header that bear on its samples. */
#include <stdio.h>

#include "base/perf_data.h"
#include "sources/replay/header.h"

#if defined(__x86_64__)
#define ARCHITECTURE "x86_64"
#elif defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#else
#define ARCHITECTURE "" /* whose registers nothing unwinds */
#endif

#define KERNEL_NAME "[kernel.kallsyms]"

enum {
	FILES_MAX = 1 << 20,
};

/* A length, then that many bytes, which hold a NUL. */
static const char *take_string(struct op_cursor *in)
{
	struct op_cursor field = op_cursor_split(in, op_cursor_u32(in));

	return op_cursor_string(&field);
}

static struct op_recorded_file *find_file(const struct op_header *header, const char *path)
{
	struct op_probe probe =
		op_table_probe(&header->file_by_path, op_hash_bytes(path, strlen(path)));

	for (uint32_t id; (id = op_table_next(&header->file_by_path, &probe));)
		if (strcmp(header->files.items[id - 1].path, path) == 0)
			return &header->files.items[id - 1];
	return NULL;
}

struct op_build_id op_header_build_id(const struct op_header *header, const char *path)
{
	/* The kernel's mapping has a symbol after its name. */
	const bool kernel = op_starts_with(path, KERNEL_NAME);
	const struct op_recorded_file *file = find_file(header, kernel ? KERNEL_NAME : path);

	return file ? file->build_id : (struct op_build_id){ 0 };
}

static int add_file(struct op_header *header, const char *path, struct op_build_id build_id,
                    struct op_error *err)
{
	struct op_recorded_file *known = find_file(header, path);

	if (known) {
		/* Two files had this path, and nothing says which of them a mapping was. */
		if (memcmp(&known->build_id, &build_id, sizeof(build_id)) != 0)
			known->build_id = (struct op_build_id){ 0 };
		return 0;
	}
	if (header->files.count == FILES_MAX || header->paths.bytes > 128 * MIB)
		return op_fail(err, E2BIG,
		               "the recording has build ids for over %d files, or 128 MiB of paths",
		               FILES_MAX);

	const struct op_recorded_file file = { op_arena_string(&header->paths, path), build_id };

	if (!file.path || !OP_VECTOR_PUSH(&header->files, file) ||
	    !op_table_add(&header->file_by_path, op_hash_bytes(path, strlen(path)),
	                  (uint32_t)header->files.count))
		return op_fail_memory(err);
	return 0;
}

/* Before Linux 5.11 the size was not kept: shorter ids, of 8 or 16 bytes, end in zeroes. */
static uint8_t padded_size(const uint8_t bytes[OP_BUILD_ID_MAX])
{
	size_t used = OP_BUILD_ID_MAX;

	while (used && !bytes[used - 1])
		used--;
	return !used ? 0 : used <= 8 ? 8 : used <= 16 ? 16 : OP_BUILD_ID_MAX;
}

int op_header_take_build_ids(struct op_header *header, struct op_cursor bytes, struct op_error *err)
{
	int status = 0;

	while (status == 0 && bytes.left) {
		struct perf_event_header start;
		struct op_build_id id = { 0 };
		uint8_t field[OP_BUILD_ID_MAX + 4];

		op_cursor_copy(&bytes, &start, sizeof(start));

		struct op_cursor body =
			op_cursor_split(&bytes, (uint64_t)start.size - sizeof(start));
		const unsigned mode = start.misc & PERF_RECORD_MISC_CPUMODE_MASK;

		op_cursor_u32(&body);
		op_cursor_copy(&body, field, sizeof(field));
		id.size = start.misc & OP_PERF_BUILD_ID_HAS_SIZE ? field[OP_BUILD_ID_MAX]
		                                                 : padded_size(field);

		const char *path = op_cursor_string(&body);

		if (body.failed || id.size > OP_BUILD_ID_MAX)
			return op_fail_damaged(err, "its list of build ids is malformed");
		memcpy(id.bytes, field, id.size);
		if (mode != PERF_RECORD_MISC_GUEST_KERNEL && mode != PERF_RECORD_MISC_GUEST_USER)
			status = add_file(header, path, id, err);
	}
	return status;
}

static int take_architecture(struct op_header *header, struct op_cursor in,
                             struct op_error *err UNUSED)
{
	header->foreign = strcmp(take_string(&in), ARCHITECTURE) != 0;
	return 0;
}

static int take_host(struct op_header *header, struct op_cursor in, struct op_error *err UNUSED)
{
	snprintf(header->origin.host, sizeof(header->origin.host), "%s", take_string(&in));
	return 0;
}

static int take_command(struct op_header *header, struct op_cursor in, struct op_error *err UNUSED)
{
	char *command = header->origin.command;
	const size_t size = sizeof(header->origin.command);
	size_t used = 0;

	for (uint32_t words = op_cursor_u32(&in); words && in.left && used < size; words--)
		used += (size_t)snprintf(command + used, size - used, "%s%s", used ? " " : "",
		                         take_string(&in));
	return 0;
}

static int take_clock(struct op_header *header, struct op_cursor in, struct op_error *err UNUSED)
{
	const uint32_t version = op_cursor_u32(&in);

	op_cursor_u32(&in);
	header->origin.epoch_ns = op_cursor_u64(&in);
	header->origin.clock_ns = op_cursor_u64(&in);
	if (version != 1 || in.failed)
		header->origin.epoch_ns = 0;
	return 0;
}

static int take_event_names(struct op_header *header, struct op_cursor in, struct op_error *err)
{
	const uint32_t count = op_cursor_u32(&in);
	const uint32_t attr_size = op_cursor_u32(&in);

	for (uint32_t i = 0; i < MIN(count, header->event_count); i++) {
		op_cursor_take(&in, attr_size);

		const uint32_t id_count = op_cursor_u32(&in);

		snprintf(header->events[i].name, OP_RECORDED_NAME_MAX, "%s", take_string(&in));
		op_cursor_take_array(&in, id_count, sizeof(uint64_t));
	}
	return in.failed ? op_fail_damaged(err, "its list of event names is malformed") : 0;
}

static int take_pmus(struct op_header *header, struct op_cursor in, struct op_error *err)
{
	for (uint32_t count = op_cursor_u32(&in); count && !in.failed; count--) {
		const uint32_t type = op_cursor_u32(&in);
		const char *name = take_string(&in);

		if (strcmp(name, "ibs_fetch") == 0)
			header->ibs_fetch_type = type;
		else if (strcmp(name, "ibs_op") == 0)
			header->ibs_op_type = type;
	}
	return in.failed ? op_fail_damaged(err, "its list of PMUs is malformed") : 0;
}

/* Keys and values. One value has a line for each event: name,type,config. */
static int take_simpleperf_info(struct op_header *header, struct op_cursor in,
                                struct op_error *err UNUSED)
{
	while (in.left) {
		const char *key = op_cursor_string(&in);
		const char *line = op_cursor_string(&in);

		if (strcmp(key, "event_type_info") != 0)
			continue;
		for (uint32_t i = 0; i < header->event_count && *line; i++) {
			snprintf(header->events[i].name, OP_RECORDED_NAME_MAX, "%.*s",
			         (int)strcspn(line, ",\n"), line);
			line += strcspn(line, "\n");
			line += *line == '\n';
		}
	}
	return 0;
}

static int (*const readers[])(struct op_header *, struct op_cursor, struct op_error *) = {
	[OP_PERF_FEATURE_TRACING_DATA] = op_header_take_tracing_data,
	[OP_PERF_FEATURE_BUILD_ID] = op_header_take_build_ids,
	[OP_PERF_FEATURE_HOSTNAME] = take_host,
	[OP_PERF_FEATURE_ARCH] = take_architecture,
	[OP_PERF_FEATURE_CMDLINE] = take_command,
	[OP_PERF_FEATURE_EVENT_DESC] = take_event_names,
	[OP_PERF_FEATURE_PMU_MAPPINGS] = take_pmus,
	[OP_PERF_FEATURE_GROUP_DESC] = op_header_take_groups,
	[OP_PERF_FEATURE_CLOCK_DATA] = take_clock,
	[OP_PERF_FEATURE_SIMPLEPERF_INFO] = take_simpleperf_info,
};

bool op_header_wants_feature(uint64_t feature)
{
	return feature < ARRAY_SIZE(readers) && readers[feature];
}

int op_header_take_feature(struct op_header *header, uint64_t feature, struct op_cursor bytes,
                           struct op_error *err)
{
	/* A tool that fails to describe something leaves its feature empty. */
	if (!op_header_wants_feature(feature) || !bytes.left)
		return 0;
	return readers[feature](header, bytes, err);
}
