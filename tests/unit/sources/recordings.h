/* Builds small recordings in both formats, for tests and fuzzer seeds. */
#pragma once

#include "tests/unit/sources/records.h"

enum {
	RECORDED_FIELDS = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
	                  PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
	FIRST_ID = 100, /* each event has one id */
	RECORDED_PID = 7,
	MAX_EVENTS = 10,
};

struct section {
	uint32_t feature;
	struct builder content;
};

/* Fill in the events, and add records to `data` and features in rising order. */
struct draft {
	struct perf_event_attr events[MAX_EVENTS];
	uint32_t event_count;
	struct builder data;
	struct section sections[4];
	uint32_t section_count;
};

static inline struct perf_event_attr *add_event(struct draft *draft, uint32_t type, uint64_t config)
{
	draft->events[draft->event_count] = (struct perf_event_attr){
		.type = type,
		.size = sizeof(struct perf_event_attr),
		.config = config,
		.sample_period = 1000,
		.sample_type = RECORDED_FIELDS,
		.sample_id_all = 1,
	};
	return &draft->events[draft->event_count++];
}

static inline struct builder *add_feature(struct draft *draft, uint32_t feature)
{
	draft->sections[draft->section_count].feature = feature;
	return &draft->sections[draft->section_count++].content;
}

static inline void put_sized_string(struct builder *out, const char *string)
{
	PUT_HALVES(out, (uint32_t)strlen(string) + 1);
	put_bytes(out, string, strlen(string) + 1);
}

/* Leaves the record open, for the fields that its event adds. */
static inline void begin_sample(struct builder *out, uint32_t event, uint64_t time, uint32_t cpu)
{
	begin_record(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
	PUT_WORDS(out, FIRST_ID + event, 0x400000 + time);
	PUT_HALVES(out, RECORDED_PID, RECORDED_PID);
	PUT_WORDS(out, time);
	PUT_HALVES(out, cpu, 0);
}

static inline void put_sample(struct builder *out, uint32_t event, uint64_t time, uint32_t cpu)
{
	begin_sample(out, event, time, cpu);
	end_record(out);
}

static inline void end_with_trailer(struct builder *out, uint64_t time, uint32_t cpu)
{
	PUT_HALVES(out, RECORDED_PID, RECORDED_PID);
	PUT_WORDS(out, time);
	PUT_HALVES(out, cpu, 0);
	PUT_WORDS(out, FIRST_ID);
	end_record(out);
}

static inline void put_map(struct builder *out, uint16_t mode, const char *path, uint64_t time)
{
	begin_record(out, PERF_RECORD_MMAP, mode);
	PUT_HALVES(out, RECORDED_PID, RECORDED_PID);
	PUT_WORDS(out, 0x400000, 0x1000, 0);
	put_name(out, path);
	end_with_trailer(out, time, 0);
}

/* With `size` bytes of `byte`, in the old form that does not state the size. */
static inline void put_build_id(struct builder *out, const char *path, uint8_t byte, size_t size)
{
	uint8_t id[24] = { 0 };

	memset(id, byte, size);
	begin_record(out, 67, PERF_RECORD_MISC_USER);
	PUT_HALVES(out, UINT32_MAX);
	put_bytes(out, id, sizeof(id));
	put_name(out, path);
	end_record(out);
}

static inline void name_events(struct draft *draft, const char *const names[MAX_EVENTS])
{
	struct builder *out = add_feature(draft, 12);

	PUT_HALVES(out, draft->event_count, sizeof(draft->events[0]));
	for (uint32_t i = 0; i < draft->event_count; i++) {
		put_bytes(out, &draft->events[i], sizeof(draft->events[i]));
		PUT_HALVES(out, 1);
		put_sized_string(out, names[i] ? names[i] : "");
		PUT_WORDS(out, FIRST_ID + i);
	}
}

static inline void write_pipe_format(struct builder *out, const struct draft *draft)
{
	out->size = 0;
	put_bytes(out, "PERFILE2", 8);
	PUT_WORDS(out, 16);
	for (uint32_t i = 0; i < draft->event_count; i++) {
		begin_record(out, 64, 0);
		put_bytes(out, &draft->events[i], sizeof(draft->events[i]));
		PUT_WORDS(out, FIRST_ID + i);
		end_record(out);
	}
	/* As with perf, these leave later records unaligned. */
	for (uint32_t i = 0; i < draft->section_count; i++) {
		begin_record(out, 80, 0);
		PUT_WORDS(out, draft->sections[i].feature);
		put_bytes(out, draft->sections[i].content.bytes, draft->sections[i].content.size);
		end_record(out);
	}
	put_bytes(out, draft->data.bytes, draft->data.size);
}

static inline void write_file_format(struct builder *out, const struct draft *draft)
{
	const uint64_t attr_size = sizeof(draft->events[0]) + 16;
	const uint64_t ids = 104;
	const uint64_t attrs = ids + draft->event_count * sizeof(uint64_t);
	const uint64_t data = attrs + draft->event_count * attr_size;
	uint64_t content = data + draft->data.size + draft->section_count * 16;
	uint64_t features[4] = { 0 };

	for (uint32_t i = 0; i < draft->section_count; i++)
		features[draft->sections[i].feature / 64] |= UINT64_C(1)
		                                             << draft->sections[i].feature % 64;
	out->size = 0;
	put_bytes(out, "PERFILE2", 8);
	PUT_WORDS(out, ids, attr_size, attrs, data - attrs, data, draft->data.size, 0, 0);
	put_bytes(out, features, sizeof(features));
	for (uint32_t i = 0; i < draft->event_count; i++)
		PUT_WORDS(out, FIRST_ID + i);
	for (uint32_t i = 0; i < draft->event_count; i++) {
		put_bytes(out, &draft->events[i], sizeof(draft->events[i]));
		PUT_WORDS(out, ids + i * sizeof(uint64_t), sizeof(uint64_t));
	}
	put_bytes(out, draft->data.bytes, draft->data.size);
	for (uint32_t i = 0; i < draft->section_count; i++) {
		PUT_WORDS(out, content, draft->sections[i].content.size);
		content += draft->sections[i].content.size;
	}
	for (uint32_t i = 0; i < draft->section_count; i++)
		put_bytes(out, draft->sections[i].content.bytes, draft->sections[i].content.size);
}
