/*
 * A stream has its attributes and features as records before the rest. A file has them in sections,
 * which are appended here; its longer header takes the place of those records.
 */
#include "cli/opfs/perf_file.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/file.h"
#include "base/perf_data.h"
#include "base/sample.h"
#include "base/table.h"

enum {
	EVENTS_MAX = 64,
	FEATURES = 64,
	WORD = sizeof(uint64_t),
};

struct event {
	uint8_t attr[PERF_ATTR_SIZE_VER5];
	uint64_t id;
	char name[256];
};

struct conversion {
	FILE *in;
	struct op_perf_file_header header;
	struct event events[EVENTS_MAX];
	uint32_t event_count;
	struct op_text features[FEATURES];
	struct op_map files; /* those in OP_PERF_FEATURE_BUILD_ID, by a hash */
	uint64_t times[2];   /* of the first sample and the last */
	uint8_t body[UINT16_MAX];
};

static void conversion_free(struct conversion **conversion)
{
	if (!*conversion)
		return;
	if ((*conversion)->in)
		fclose((*conversion)->in);
	for (size_t i = 0; i < FEATURES; i++)
		op_text_free(&(*conversion)->features[i]);
	op_map_free(&(*conversion)->files);
	free(*conversion);
}

static void add_u32(struct op_text *out, size_t value)
{
	op_text_bytes(out, &(uint32_t){ (uint32_t)value }, sizeof(uint32_t));
}

static size_t padded_size(const char *string)
{
	return (strlen(string) / WORD + 1) * WORD;
}

static void add_padded(struct op_text *out, const char *string)
{
	op_text_add(out, string);
	op_text_bytes(out, &(uint64_t){ 0 }, padded_size(string) - strlen(string));
}

static void add_string(struct op_text *out, const char *string)
{
	add_u32(out, padded_size(string));
	add_padded(out, string);
}

static bool take_attr(struct conversion *conversion, struct op_cursor body)
{
	struct op_cursor start = body;

	if (conversion->event_count == EVENTS_MAX)
		return false;
	struct event *event = &conversion->events[conversion->event_count++];
	const uint32_t size = sizeof(event->attr);

	op_cursor_u32(&start);
	struct op_cursor attr = op_cursor_split(&body, op_cursor_u32(&start));

	/* The stream uses no later field, and every perf knows attributes of this size. */
	op_cursor_copy(&attr, event->attr, size);
	memcpy(event->attr + offsetof(struct perf_event_attr, size), &size, sizeof(size));
	event->id = op_cursor_u64(&body);
	return !attr.failed && !body.failed;
}

static void take_name(struct conversion *conversion, struct op_cursor body)
{
	const uint64_t type = op_cursor_u64(&body);
	const uint64_t id = op_cursor_u64(&body);

	for (uint32_t i = 0; i < conversion->event_count; i++)
		if (type == OP_PERF_UPDATE_NAME && conversion->events[i].id == id)
			snprintf(conversion->events[i].name, sizeof(conversion->events[i].name),
			         "%.255s", op_cursor_string(&body));
}

/* The data follows the record, which gives its size. */
static bool take_tracing_data(struct conversion *conversion, struct op_cursor body)
{
	struct op_text *out = &conversion->features[OP_PERF_FEATURE_TRACING_DATA];
	const uint32_t size = op_cursor_u32(&body);
	char *room = op_text_room(out, size);

	if (room)
		out->size += size;
	return room && fread(room, 1, size, conversion->in) == size;
}

static void take_build_id(struct conversion *conversion, uint16_t misc, struct op_cursor body)
{
	static const char kernel[] = "[kernel.kallsyms]";
	struct op_text *out = &conversion->features[OP_PERF_FEATURE_BUILD_ID];
	uint8_t id[OP_BUILD_ID_MAX + 4] = { 0 }; /* its bytes, then its size */

	op_cursor_take(&body, (size_t)4 * WORD);
	id[OP_BUILD_ID_MAX] = (uint8_t)op_cursor_u8(&body);
	op_cursor_take(&body, 3);
	op_cursor_copy(&body, id, OP_BUILD_ID_MAX);
	op_cursor_u64(&body);
	const char *mapped = op_cursor_string(&body);
	const char *path = op_starts_with(mapped, kernel) ? kernel : mapped;
	const uint64_t hash =
		op_hash_mix(op_hash_bytes(id, sizeof(id)), op_hash_bytes(path, strlen(path)));
	const struct perf_event_header header = {
		.misc = (misc & PERF_RECORD_MISC_CPUMODE_MASK) | OP_PERF_BUILD_ID_HAS_SIZE,
		.size = (uint16_t)(sizeof(header) + sizeof(pid_t) + sizeof(id) + padded_size(path)),
	};

	if (body.failed || op_map_get(&conversion->files, hash))
		return;
	out->failed |= !op_map_put(&conversion->files, hash, conversion);
	op_text_bytes(out, &header, sizeof(header));
	add_u32(out, UINT32_MAX); /* the host, not a guest */
	op_text_bytes(out, id, sizeof(id));
	add_padded(out, path);
}

/* Every sample of the stream starts with its id, address, task and time. */
static void take_time(struct conversion *conversion, struct op_cursor body)
{
	op_cursor_take(&body, (size_t)3 * WORD);
	const uint64_t time = op_cursor_u64(&body);

	conversion->times[0] = MIN(conversion->times[0] ?: time, time);
	conversion->times[1] = MAX(conversion->times[1], time);
}

static bool take_record(struct conversion *conversion, struct perf_event_header header,
                        struct op_cursor body)
{
	if (header.type == OP_PERF_RECORD_ATTR)
		return take_attr(conversion, body);
	if (header.type == OP_PERF_RECORD_TRACING_DATA)
		return take_tracing_data(conversion, body);
	if (header.type == OP_PERF_RECORD_EVENT_UPDATE) {
		take_name(conversion, body);
		return true;
	}
	if (header.type == OP_PERF_RECORD_FEATURE) {
		const uint64_t feature = op_cursor_u64(&body);

		if (feature < FEATURES)
			op_text_bytes(&conversion->features[feature], body.at, body.left);
		return true;
	}
	if (!conversion->header.data.offset)
		conversion->header.data.offset = (uint64_t)ftello(conversion->in) - header.size;
	if (header.type == PERF_RECORD_SAMPLE)
		take_time(conversion, body);
	if (header.type == PERF_RECORD_MMAP2 && header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		take_build_id(conversion, header.misc, body);
	return true;
}

static int read_stream(struct conversion *conversion)
{
	FILE *in = conversion->in;
	struct perf_event_header header;
	bool good =
		fread(&conversion->header, offsetof(struct op_perf_file_header, attr_size), 1, in);

	while (good && fread(&header, sizeof(header), 1, in)) {
		const size_t size = header.size - sizeof(header);

		good = header.size >= sizeof(header) &&
		       fread(conversion->body, 1, size, in) == size &&
		       take_record(conversion, header, op_cursor_over(conversion->body, size));
	}
	return good && !ferror(in) ? 0 : -EIO;
}

/* Only the stream of a replay does not name its clock. */
static bool is_live(const struct event *event)
{
	struct perf_event_attr attr = { 0 };

	memcpy(&attr, event->attr, sizeof(event->attr));
	return attr.use_clockid;
}

static void describe_machine(struct op_text features[FEATURES])
{
	const uint64_t now[] = { op_clock_ns(CLOCK_REALTIME), op_now() };
	struct utsname machine;

	add_u32(&features[OP_PERF_FEATURE_CLOCK_DATA], 1); /* the version */
	add_u32(&features[OP_PERF_FEATURE_CLOCK_DATA], CLOCK_MONOTONIC);
	op_text_bytes(&features[OP_PERF_FEATURE_CLOCK_DATA], now, sizeof(now));
	if (uname(&machine) == 0) {
		add_string(&features[OP_PERF_FEATURE_HOSTNAME], machine.nodename);
		add_string(&features[OP_PERF_FEATURE_OSRELEASE], machine.release);
		add_string(&features[OP_PERF_FEATURE_ARCH], machine.machine);
	}
	add_u32(&features[OP_PERF_FEATURE_NRCPUS], (size_t)sysconf(_SC_NPROCESSORS_CONF));
	add_u32(&features[OP_PERF_FEATURE_NRCPUS], (size_t)sysconf(_SC_NPROCESSORS_ONLN));
}

static void describe_run(struct conversion *conversion, char *const *command)
{
	struct op_text *events = &conversion->features[OP_PERF_FEATURE_EVENT_DESC];
	size_t words = 0;

	while (command && command[words])
		words++;
	if (words)
		add_u32(&conversion->features[OP_PERF_FEATURE_CMDLINE], words);
	for (size_t i = 0; i < words; i++)
		add_string(&conversion->features[OP_PERF_FEATURE_CMDLINE], command[i]);
	add_u32(events, conversion->event_count);
	add_u32(events, sizeof(conversion->events[0].attr));
	for (uint32_t i = 0; i < conversion->event_count; i++) {
		const struct event *event = &conversion->events[i];

		op_text_bytes(events, event->attr, sizeof(event->attr));
		add_u32(events, 1);
		add_string(events, event->name);
		op_text_bytes(events, &event->id, sizeof(event->id));
	}
	op_text_bytes(&conversion->features[OP_PERF_FEATURE_SAMPLE_TIME], conversion->times,
	              sizeof(conversion->times));
}

/* Makes all that follows the records, which end at `end`, and completes the header. */
static void make_sections(struct conversion *conversion, uint64_t end, struct op_text *out)
{
	struct op_perf_file_header *header = &conversion->header;
	const struct op_text *features = conversion->features;
	uint64_t at = end;

	for (size_t i = 0; i < FEATURES; i++) {
		header->features[0] |= (uint64_t)(features[i].size > 0) << i;
		at += features[i].size ? sizeof(struct op_perf_section) : 0;
		out->failed |= features[i].failed;
	}
	for (size_t i = 0; i < FEATURES; at += features[i++].size)
		if (features[i].size)
			op_text_bytes(out, &(struct op_perf_section){ at, features[i].size },
			              sizeof(struct op_perf_section));
	for (size_t i = 0; i < FEATURES; i++)
		if (features[i].size)
			op_text_bytes(out, features[i].data, features[i].size);
	for (uint32_t i = 0; i < conversion->event_count; i++)
		op_text_bytes(out, &conversion->events[i].id, WORD);
	header->size = sizeof(*header);
	header->data.size = end - header->data.offset;
	header->attr_size = sizeof(conversion->events[0].attr) + sizeof(struct op_perf_section);
	header->attrs = (struct op_perf_section){ end + out->size,
		                                  conversion->event_count * header->attr_size };
	for (uint32_t i = 0; i < conversion->event_count; i++, at += WORD) {
		op_text_bytes(out, conversion->events[i].attr, sizeof(conversion->events[i].attr));
		op_text_bytes(out, &(struct op_perf_section){ at, WORD },
		              sizeof(struct op_perf_section));
	}
}

int opfs_perf_file_finish(int fd, char *const *command)
{
	CLEANUP(conversion_free) struct conversion *conversion = calloc(1, sizeof(*conversion));
	AUTO_TEXT struct op_text sections = { 0 };
	struct stat file;
	char path[32];

	if (!conversion)
		return -ENOMEM;
	if (fstat(fd, &file) < 0)
		return op_negative(errno);
	if (!S_ISREG(file.st_mode) || !file.st_size)
		return 0;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (!(conversion->in = fopen(path, "re")))
		return op_negative(errno);
	int result = read_stream(conversion);

	/* If no counter sampled, there is no event, and nothing for a file to hold. */
	if (result < 0 || conversion->header.data.offset < sizeof(conversion->header))
		return result;
	if (is_live(&conversion->events[0]))
		describe_machine(conversion->features);
	describe_run(conversion, command);
	make_sections(conversion, (uint64_t)file.st_size, &sections);
	result = sections.failed ? -ENOMEM : op_write_all(fd, sections.data, sections.size);
	if (result == 0 && lseek(fd, 0, SEEK_SET) < 0)
		result = op_negative(errno);
	if (result == 0)
		return op_write_all(fd, &conversion->header, sizeof(conversion->header));
	/* On a full disk, what is left is the stream. */
	return ftruncate(fd, file.st_size) < 0 ? op_negative(errno) : result;
}
