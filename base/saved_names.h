/*
 * The names that a run had, as its perf stream carries them and as a replay holds them.
 *
 * They are in records of a type that perf has retired, and passes over. Strings, images, frames and
 * stacks are each numbered from 1, in the order of their records, and come before what refers to
 * them. Each sample ends in an op_saved_trailer, after the fields that perf reads.
 */
#pragma once

#include "base/arena.h"
#include "base/frame.h"
#include "base/vector.h"

enum {
	OP_SAVED_RECORD_TYPE = 65,   /* PERF_RECORD_HEADER_EVENT_TYPE */
	OP_SAVED_MAGIC = 0x5346504f, /* OPFS, where the low byte comes first */
	OP_SAVED_RECORD_MIN = 80,    /* bytes: perf 7.2 warns of a shorter one, so zeroes follow */
	OP_SAVED_TRAILER_MAGIC = 0x504f,
	OP_SAVED_STRING_MAX = 65000,
	OP_SAVED_LOCATIONS_MAX = 4096,
	OP_SAVED_FLAGS = OP_SAMPLE_KERNEL | OP_SAMPLE_RUNNABLE,
	OP_SAVED_HELD = 1 << 15, /* the data of an OP_SECTION_HELD comes just before the trailer */
};

/* A record has the magic, one of these, and then these fields, each of 32 bits unless said. */
enum op_saved_record {
	OP_SAVED_STRING = 1, /* bytes, with a NUL */
	/* enum op_image_kind, path, struct op_build_id, and maybe op_image_modified (64) */
	OP_SAVED_IMAGE,
	OP_SAVED_FRAME, /* offset (64), image or 0, enum op_frame_role, enum op_frame_type */
	/*
	 * Frame, enum op_name_quality, 1 if the search for its line failed, count; then function,
	 * file or 0, and line for each location, innermost first; and maybe 1 if it lacks a scope.
	 * It replaces any earlier name of the frame, in the whole recording.
	 */
	OP_SAVED_NAME,
	OP_SAVED_STACK, /* count, then frames from the leaf */
	OP_SAVED_START, /* when the run began (64), if it has spans of time from then on */
};

_Static_assert(OP_FRAME_BLOCKED == 8 && OP_FRAME_TYPE_RUNTIME == 3 && OP_NAME_UNKNOWN == 2 &&
                       OP_SAVED_FLAGS == 0x11,
               "recordings hold these numbers");

struct op_saved_trailer {
	uint64_t pc; /* the sample's own, where perf was given that of a made-up symbol */
	uint32_t stack;
	uint16_t flags; /* of OP_SAVED_FLAGS, and OP_SAVED_HELD */
	uint16_t magic;
};

/* The data of an OP_SECTION_SAVED_STACK. */
struct op_saved_stack_section {
	uint32_t stack;
	uint32_t has_callers; /* 0 if the run kept none */
};

struct op_saved_image {
	const char *path;
	uint32_t kind; /* enum op_image_kind */
	struct op_build_id build_id;
	uint64_t modified_ns;
};

struct op_saved_frame {
	uint64_t offset;
	uint32_t image; /* 0 for a marker */
	enum op_frame_role role;
	enum op_frame_type type;
	struct op_name name; /* with lines */
};

struct op_saved_stack {
	const uint32_t *frames;
	uint32_t count; /* at least 1, and no more than an op_stack_trace holds */
};

/* Every id in it has been checked. The item with id N is at index N - 1. Start from zeroes. */
struct op_saved_names {
	OP_VECTOR(const char *) strings;
	OP_VECTOR(struct op_saved_image) images;
	OP_VECTOR(struct op_saved_frame) frames;
	OP_VECTOR(struct op_saved_stack) stacks;
	struct op_arena arena;
	uint64_t record_bytes;
	uint64_t start_ns; /* 0 if unknown */
};
