/*
 * What a recording says about its records: events, their ids and names, build ids. A file has
 * these in sections; a pipe has them as records among the others.
 */
#pragma once

#include "base/arena.h"
#include "base/saved_names.h"
#include "base/table.h"
#include "base/vector.h"
#include "pmu/evsel.h"
#include "sources/replay/replay.h"
#include "sources/replay/window.h"

enum {
	OP_RECORDED_EVENTS_MAX = 64,
	OP_RECORDED_NAME_MAX = 256,
};

struct op_recorded_event {
	struct perf_event_attr attr;
	char name[OP_RECORDED_NAME_MAX]; /* not escaped; empty if the recording gives none */
	uint64_t samples;
	uint32_t counter;                       /* OP_COUNTERS if it has none */
	const struct op_recorded_event *leader; /* of its group; or NULL */
	bool is_read; /* it only counts, and its leader's samples read it */
	bool has_format;
	struct op_trace_format format;
};

/* Start from zeroes. It points into itself, so it must not move. */
struct op_header {
	struct op_recorded_event events[OP_RECORDED_EVENTS_MAX];
	uint32_t event_count;
	struct op_map event_by_id;
	OP_VECTOR(struct op_recorded_file {
		const char *path;
		struct op_build_id build_id;
	})
	files;
	struct op_table file_by_path;
	struct op_arena paths;
	struct op_saved_names names;
	struct op_recording_origin origin;
	uint32_t ibs_fetch_type; /* 0 if there is no such PMU */
	uint32_t ibs_op_type;
	bool foreign; /* from another architecture */
	uint64_t data_start;
	uint64_t data_end;
};

/* Reads all that lies outside the records. */
int op_header_read(struct op_header *header, int fd, uint64_t file_size, struct op_error *err);
void op_header_free(struct op_header *header);

/*
 * Takes in a record that a tool wrote, not the kernel. `extra` is set to the bytes that belong to
 * it beyond its stated size.
 */
int op_header_take_record(struct op_header *header, struct op_cursor record, uint64_t *extra,
                          struct op_error *err);

/* Whether op_header_take_feature has a use for this feature. */
bool op_header_wants_feature(uint64_t feature);
int op_header_take_feature(struct op_header *header, uint64_t feature, struct op_cursor bytes,
                           struct op_error *err);
/* A list of build id records. */
int op_header_take_build_ids(struct op_header *header, struct op_cursor bytes,
                             struct op_error *err);

/* The formats of tracepoints: as a feature, or from where they follow their record in a pipe. */
int op_header_take_tracing_data(struct op_header *header, struct op_cursor in,
                                struct op_error *err);
int op_header_read_tracing_data(struct op_header *header, int fd, uint64_t offset, uint64_t size,
                                struct op_error *err);
int op_header_take_groups(struct op_header *header, struct op_cursor in, struct op_error *err);

/* Of a mapping's file; its size is 0 if the recording has none, or has two that differ. */
struct op_build_id op_header_build_id(const struct op_header *header, const char *path);

#define op_fail_damaged(err, what, ...)                                                            \
	op_fail(err, EINVAL, "the recording is damaged: " what "; copy or record it again",        \
	        ##__VA_ARGS__)
