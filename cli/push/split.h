/* Splits a profile into parts that Pyroscope takes with its default limits. */
#pragma once

#include "cli/push/series.h"

/*
 * The server answers 429 to more than its burst size, 2 MiB unpacked, and to less while other
 * machines draw on the same allowance. Only a part of one sample can be larger than this.
 */
#define PUSH_PART_BYTES MIB
enum {
	PUSH_PART_SAMPLES = 16000,
};

/* A whole pprof, with some of the samples and only the locations and strings that those use. */
struct push_part {
	struct op_text gzipped;
	size_t plain_bytes;
};

struct push_parts {
	OP_VECTOR(struct push_part) list;
	uint64_t relabelled; /* rows with a label that reads PUSH_OTHER */
};

/* What lasts from one profile to the next. Start from { .series.limit = N }. */
struct push_splitter {
	struct push_series series;
	uint64_t last_time_ns;
};

/*
 * Puts each sample in exactly one part. There is at least one, unless it fails. `type`, if not
 * NULL, replaces the name of the last sample type.
 */
int push_split(struct push_splitter *splitter, const struct op_text *gzipped, const char *type,
               uint64_t now, struct push_parts *parts, struct op_error *err);
void push_parts_free(struct push_parts *parts);
