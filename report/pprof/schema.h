/*
 * The field numbers of profile.proto, and those from 100 on that hold what it has no place for.
 * Other readers skip them. They refer to no table, so a tool that renumbers strings can keep them.
 * A number that has been released keeps its meaning.
 */
#pragma once

#include "profile/symbolized.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,
	PROFILE_LAST_STANDARD = 15,
	PROFILE_HEADING = 100, /* a file that has one is ours, and its names are escaped */
	PROFILE_SOURCE = 101,
	PROFILE_ACCESS = 102,
	TYPE_NAME = 1,
	TYPE_UNIT = 2,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	/* Packed triples: the slice less the one before, samples, and weight with stolen time. */
	SAMPLE_SLICES = 100,
	SAMPLE_EXTRA = 101, /* repeated: a count of its group, or a branch */
	LABEL_KEY = 1,
	LABEL_STRING = 2,
	LABEL_NUMBER = 3,
	MAPPING_ID = 1,
	MAPPING_START = 2,
	MAPPING_LIMIT = 3,
	MAPPING_OFFSET = 4,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES = 8,
	MAPPING_HAS_LINES = 9,
	MAPPING_HAS_INLINED = 10,
	MAPPING_KIND = 100, /* enum op_mapping_kind */
	MAPPING_MODIFIED = 101,
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,
	LOCATION_MARKER = 100, /* bytes: what stands for its image, if it has no mapping */
	LOCATION_MARKER_KIND = 101,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_SYSTEM_NAME = 3,
	FUNCTION_FILE = 4,
};

/* A label whose value is a string of the task. */
struct op_pprof_task_label {
	const char *key;
	size_t offset;         /* of that string in struct op_symbolized_task */
	const char *others[3]; /* the keys that other programs use for it */
};

static const struct op_pprof_task_label op_pprof_task_labels[] = {
	{ "process", offsetof(struct op_symbolized_task, process_comm), { "process_name" } },
	{ "thread",
	  offsetof(struct op_symbolized_task, comm),
	  { "thread_name", "thread name", "comm" } },
	{ "cgroup", offsetof(struct op_symbolized_task, cgroup) },
	{ "command", offsetof(struct op_symbolized_task, command) },
};

static inline const char **op_pprof_task_string(struct op_symbolized_task *task, size_t label)
{
	return (const char **)(void *)((char *)task + op_pprof_task_labels[label].offset);
}
