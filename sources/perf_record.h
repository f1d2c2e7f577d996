/* Parses the kernel's ring records, which are also those of a recording. */
#pragma once

#include "base/cursor.h"
#include "base/sample.h"
#include "base/uapi.h"

/* The pid and tid of a record that names no task. */
#define OP_NO_TASK UINT32_MAX

enum {
	OP_RECORD_TYPE_USER = 64, /* types from here on are written by tools, not the kernel */
};

enum op_record_kind {
	OP_RECORD_OTHER, /* well formed, and of no use to us */
	OP_RECORD_SAMPLE,
	OP_RECORD_SIDEBAND,
	OP_RECORD_LOST,         /* the ring was full */
	OP_RECORD_LOST_SAMPLES, /* the hardware dropped them */
	OP_RECORD_THROTTLE,
	OP_RECORD_UNTHROTTLE,
};

struct op_record {
	enum op_record_kind kind;
	uint64_t time; /* 0 if the record has none */
	uint32_t cpu;  /* `cpu` as passed, if the record has none */
	uint64_t lost;
	struct op_cursor raw; /* a sample's PERF_SAMPLE_RAW, after its size */
	/* These two are set only in a sample that has them. */
	struct op_cursor read; /* PERF_SAMPLE_READ */
	uint64_t stream_id;
	union {
		struct op_sample sample; /* all but `slot`; the period is attr's if it has none */
		struct op_sideband sideband;
	};
	struct op_section_buffer section_buffer; /* holds the sample's sections */
};

/*
 * `bytes` is one whole record, header first, aligned to 8 bytes, written by an event with these
 * attributes. The result points into it. False if it is malformed.
 *
 * A sample's flags tell what the record holds: KERNEL and EXACT; PRECISE if attr is; PERIOD if it
 * has one and attr gives a rate, or its hit carries a count. If attr asks for a memory access,
 * branches or RAW, its `sections` point into `record`, with room for more. Otherwise they are NULL.
 */
bool op_record_parse_bytes(const struct perf_event_attr *attr, const uint8_t *start, size_t size,
                           uint32_t cpu, struct op_record *record);

/*
 * The same. A cursor passed to a function goes through memory, which costs more than the parsing.
 */
static inline bool op_record_parse(const struct perf_event_attr *attr, struct op_cursor bytes,
                                   uint32_t cpu, struct op_record *record)
{
	return !bytes.failed && op_record_parse_bytes(attr, bytes.at, bytes.left, cpu, record);
}

/* The id of the event that wrote a record, from where `attr` puts it; 0 if it has none. */
uint64_t op_record_id(const struct perf_event_attr *attr, struct op_cursor bytes);
