/*
 * Opens a recording: checks every record once, and puts them in time order. A piped one has no
 * length, so it looks whole if it was cut between two records.
 */
#include "sources/replay/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/perf_data.h"

#define FILE_MAX (UINT64_C(1) << 40)
#define LOST_MAX (UINT64_C(1) << 56)

enum {
	RECORDS_MAX = 1 << 26,
	RECORD_DEFERRED_CHAIN = 22,
	LOST_BY_FILTER = 1 << 15,
};

struct scan {
	struct op_recording *recording;
	uint64_t offset;
	uint64_t time; /* of the record before */
	uint64_t lost; /* as the kernel's records tell */
	uint64_t lost_in_rings;
	uint64_t lost_totals; /* as perf reads from each event when it stops */
	uint8_t run;
	struct op_window window;
	bool inflating; /* the record at hand is at `inflated_offset` */
	uint64_t inflated_offset;
	struct op_window inflated_window;
};

bool op_recording_parse(const struct op_recorded_event *event, struct op_cursor bytes,
                        struct op_record *record)
{
	if (!op_record_parse(&event->attr, bytes, 0, record))
		return false;
	if (record->cpu == UINT32_MAX)
		record->cpu = 0;
	return record->cpu < OP_MAX_CPUS;
}

/* Records that tools make up have the id 0, and the first event's layout. */
static struct op_recorded_event *find_event(struct op_header *header, uint32_t type,
                                            struct op_cursor bytes)
{
	if (header->event_count <= 1)
		return header->event_count ? header->events : NULL;

	struct op_recorded_event *event =
		op_map_get(&header->event_by_id, op_record_id(&header->events[0].attr, bytes));

	return event || type == PERF_RECORD_SAMPLE ? event : header->events;
}

static void count_sample(struct op_recording_info *info, struct op_recorded_event *event,
                         uint64_t time)
{
	event->samples++;
	info->first_time = MIN(info->first_time, time);
	info->last_time = MAX(info->last_time, time);
}

/* Whether the record is to be played. */
static bool count_loss(struct scan *scan, const struct perf_event_attr *attr, uint16_t misc,
                       const struct op_record *record)
{
	if (record->kind == OP_RECORD_LOST_SAMPLES && misc & LOST_BY_FILTER)
		return false;
	if (record->kind == OP_RECORD_LOST_SAMPLES && attr->read_format & PERF_FORMAT_LOST &&
	    !record->time) {
		scan->lost_totals += record->lost;
		return false;
	}
	scan->lost += record->lost;
	scan->lost_in_rings += record->kind == OP_RECORD_LOST ? record->lost : 0;
	return record->lost != 0;
}

static int scan_kernel_record(struct scan *scan, struct perf_event_header start,
                              struct op_cursor bytes, struct op_error *err)
{
	struct op_recording *recording = scan->recording;
	struct op_recorded_event *event = find_event(&recording->header, start.type, bytes);
	struct op_record record;

	if (start.type == RECORD_DEFERRED_CHAIN)
		return op_fail(err, ENOTSUP,
		               "the recording has deferred call chains; record it without 'defer'");
	if (!event)
		return op_fail_damaged(err, "the record at byte %" PRIu64 " is of no known event",
		                       scan->offset);
	if (!op_recording_parse(event, bytes, &record) ||
	    record.lost > LOST_MAX - scan->lost - scan->lost_totals)
		return op_fail_damaged(err, "the record at byte %" PRIu64 " is malformed",
		                       scan->offset);
	if (record.kind == OP_RECORD_OTHER)
		return 0;
	if ((record.kind == OP_RECORD_LOST || record.kind == OP_RECORD_LOST_SAMPLES) &&
	    !count_loss(scan, &event->attr, start.misc, &record))
		return 0;

	/* Without a trailer, a record's place in the file is all that dates it. */
	if (!record.time && !event->attr.sample_id_all && record.kind != OP_RECORD_SAMPLE)
		record.time = scan->time;
	if (record.time == UINT64_MAX)
		record.time = 0;
	if (record.kind == OP_RECORD_SAMPLE) {
		count_sample(&recording->info, event, record.time);
		op_header_note_reads(&recording->header, event, &record);
	}
	recording->info.cpus = MAX(recording->info.cpus, record.cpu + 1);
	if (record.time < scan->time)
		scan->run++;
	scan->time = record.time;

	const struct op_recorded entry = {
		.time = record.time,
		.offset = (scan->inflating ? scan->inflated_offset : scan->offset) & (FILE_MAX - 1),
		.inflated = scan->inflating,
		.event = (uint8_t)(event - recording->header.events),
		.run = scan->run,
	};

	if (recording->records.count == RECORDS_MAX)
		return op_fail(err, E2BIG,
		               "the recording has over %d records; record for less time, or split "
		               "it with perf record --switch-output",
		               RECORDS_MAX);
	return OP_VECTOR_PUSH(&recording->records, entry) ? 0 : op_fail_memory(err);
}

/* Scans the unpacked records that are whole by now. */
static int scan_inflated(struct scan *scan, struct op_error *err)
{
	const struct op_inflated *inflated = &scan->recording->inflated;
	struct perf_event_header start;
	struct op_cursor bytes;
	int status = 0;

	for (uint64_t left;
	     status == 0 && (left = inflated->size - scan->inflated_offset) >= sizeof(start);) {
		uint64_t extra = 0;

		if (left < OP_WINDOW_BYTES &&
		    ((status = op_read_at(inflated->fd, scan->inflated_offset, &start,
		                          sizeof(start), err)) < 0 ||
		     start.size > left))
			break;
		status = op_window_record(&scan->inflated_window, inflated->fd,
		                          scan->inflated_offset, &start, &bytes, err);
		if (status < 0)
			break;
		scan->inflating = true;
		status = start.type < OP_RECORD_TYPE_USER
		                 ? scan_kernel_record(scan, start, bytes, err)
		                 : op_header_take_record(&scan->recording->header, bytes, &extra,
		                                         err);
		scan->inflating = false;
		if (status == 0 && (start.size < sizeof(start) || extra))
			return op_fail_damaged(
				err, "a record packed at byte %" PRIu64 " has an impossible size",
				scan->offset);
		scan->inflated_offset += start.size;
	}
	return status;
}

static int scan_record(struct scan *scan, struct op_error *err)
{
	struct op_header *header = &scan->recording->header;
	struct perf_event_header start;
	struct op_cursor bytes;
	uint64_t extra = 0;
	int status = op_window_record(&scan->window, scan->recording->fd, scan->offset, &start,
	                              &bytes, err);

	if (status < 0)
		return status;
	if (start.type < OP_RECORD_TYPE_USER)
		status = scan_kernel_record(scan, start, bytes, err);
	else if (op_is_compressed_record(start.type))
		status = op_inflate(&scan->recording->inflated, bytes, err)
		                 ?: scan_inflated(scan, err);
	else
		status = op_header_take_record(header, bytes, &extra, err);
	if (status < 0)
		return status;

	const uint64_t end = scan->offset + start.size + extra;

	if (end > (uint64_t)scan->recording->opened.st_size)
		return op_fail_cut(err, end);
	if (end < scan->offset + sizeof(start) || end > header->data_end)
		return op_fail_damaged(err, "the record at byte %" PRIu64 " has an impossible size",
		                       scan->offset);
	scan->offset = end;
	return start.type == OP_PERF_RECORD_TRACING_DATA
	               ? op_header_read_tracing_data(header, scan->recording->fd, end - extra,
	                                             extra, err)
	               : 0;
}

static int compare_records(const void *left, const void *right)
{
	const struct op_recorded *a = left;
	const struct op_recorded *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	if (a->inflated != b->inflated)
		return a->inflated ? 1 : -1;
	return a->offset < b->offset ? -1 : a->offset > b->offset;
}

static int scan_records(struct op_recording *recording, struct op_error *err)
{
	AUTO_FREE struct scan *scan = calloc(1, sizeof(*scan));
	struct op_recording_info *info = &recording->info;

	if (!scan)
		return op_fail_memory(err);
	scan->recording = recording;
	scan->offset = recording->header.data_start;
	info->origin = &recording->header.origin;
	info->names = &recording->header.names;
	info->cpus = 1;
	info->first_time = UINT64_MAX;
	while (scan->offset < recording->header.data_end) {
		const int status = scan_record(scan, err);

		if (status < 0)
			return status;
	}
	op_inflate_end(&recording->inflated);
	if (scan->inflated_offset != recording->inflated.size)
		return op_fail_damaged(err, "its last compressed record is cut short");
	info->modified = (uint64_t)recording->opened.st_mtim.tv_sec * NS_PER_SEC +
	                 (uint64_t)recording->opened.st_mtim.tv_nsec;
	info->first_time = MIN(info->first_time, info->names->start_ns ?: UINT64_MAX);
	info->first_time = MIN(info->first_time, info->last_time);
	/* The totals include what LOST records told, and what was lost after the last of them. */
	recording->lost_at_end = scan->lost_totals - MIN(scan->lost_totals, scan->lost_in_rings);
	if (recording->records.count)
		qsort(recording->records.items, recording->records.count,
		      sizeof(struct op_recorded), compare_records);
	return 0;
}

static int open_file(struct op_recording *recording, const char *path, struct op_error *err)
{
	const struct stat *file = &recording->opened;

	/* Without O_NONBLOCK, a FIFO would wait for a writer. */
	recording->fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (recording->fd < 0 || fstat(recording->fd, &recording->opened) < 0)
		return op_fail_errno(err, "cannot open the recording");
	if (S_ISDIR(file->st_mode))
		return op_fail(err, EISDIR,
		               "this is a directory; name a perf.data file, recorded without "
		               "--threads or --kcore");
	if (!S_ISREG(file->st_mode))
		return op_fail(err, ESPIPE,
		               "this is a %s, and a recording is read more than once; save it to a "
		               "file first",
		               S_ISFIFO(file->st_mode) ? "pipe" : "device");
	if ((uint64_t)file->st_size > FILE_MAX)
		return op_fail(err, EFBIG, "the file is over 1 TiB; record for less time");
	return 0;
}

int op_recording_open(struct op_recording **recording, const char *path, struct op_error *err)
{
	struct op_recording *made = calloc(1, sizeof(*made));

	if (!made)
		return op_fail_memory(err);
	made->inflated.fd = -1;

	int status = open_file(made, path, err);

	if (status == 0)
		status = op_header_read(&made->header, made->fd, (uint64_t)made->opened.st_size,
		                        err);
	if (status == 0)
		status = scan_records(made, err);
	if (status == 0)
		status = op_recording_assign_counters(made, err);
	if (status < 0) {
		op_recording_free(made);
		op_error_prefix(err, "%.200s", path);
		return status;
	}
	*recording = made;
	return 0;
}

void op_recording_free(struct op_recording *recording)
{
	if (!recording)
		return;
	op_close(&recording->fd);
	op_inflate_end(&recording->inflated);
	op_close(&recording->inflated.fd);
	op_header_free(&recording->header);
	free(recording->records.items);
	free(recording);
}

const struct op_recording_info *op_recording_info(const struct op_recording *recording)
{
	return &recording->info;
}

int op_fail_changed(struct op_error *err)
{
	return op_fail(err, ESTALE,
	               "the recording has changed since it was mounted; mount it again");
}

int op_recording_check(const struct op_recording *recording, struct op_error *err)
{
	const struct stat *then = &recording->opened;
	struct stat now;

	if (fstat(recording->fd, &now) < 0)
		return op_fail_errno(err, "cannot read the recording");
	if (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != then->st_mtim.tv_nsec)
		return op_fail_changed(err);
	return 0;
}
