/* What perf.data adds to the kernel's records, for those who write it and those who read it. */
#pragma once

#include <stdint.h>

#define OP_PERF_MAGIC UINT64_C(0x32454c4946524550) /* PERFILE2, where the low byte comes first */

enum op_perf_record {
	OP_PERF_RECORD_ATTR = 64,
	OP_PERF_RECORD_TRACING_DATA = 66,
	OP_PERF_RECORD_BUILD_ID = 67,
	OP_PERF_RECORD_FINISHED_ROUND = 68,
	OP_PERF_RECORD_AUXTRACE = 71,
	OP_PERF_RECORD_EVENT_UPDATE = 78,
	OP_PERF_RECORD_FEATURE = 80,
	OP_PERF_RECORD_COMPRESSED = 81,
	OP_PERF_RECORD_COMPRESSED2 = 83, /* states the size of its data, and is padded */
	/* Types above this keep the high half of their size in `misc`. */
	OP_PERF_RECORD_SIMPLEPERF = 32768,
	OP_PERF_RECORD_SIMPLEPERF_EVENT_ID = 32774,
};

enum op_perf_feature {
	OP_PERF_FEATURE_TRACING_DATA = 1,
	OP_PERF_FEATURE_BUILD_ID = 2,
	OP_PERF_FEATURE_HOSTNAME = 3,
	OP_PERF_FEATURE_OSRELEASE = 4,
	OP_PERF_FEATURE_ARCH = 6,
	OP_PERF_FEATURE_NRCPUS = 7,
	OP_PERF_FEATURE_CMDLINE = 11,
	OP_PERF_FEATURE_EVENT_DESC = 12,
	OP_PERF_FEATURE_BRANCH_STACK = 15,
	OP_PERF_FEATURE_PMU_MAPPINGS = 16,
	OP_PERF_FEATURE_GROUP_DESC = 17,
	OP_PERF_FEATURE_SAMPLE_TIME = 21,
	OP_PERF_FEATURE_DIRECTORY = 24,
	OP_PERF_FEATURE_CLOCK_DATA = 29,
	OP_PERF_FEATURE_SIMPLEPERF_INFO = 129,
};

enum {
	OP_PERF_UPDATE_NAME = 2,
	OP_PERF_BUILD_ID_HAS_SIZE = 1 << 15,
	OP_PERF_FEATURE_WORDS = 4,
};

struct op_perf_section {
	uint64_t offset;
	uint64_t size;
};

struct op_perf_file_header {
	uint64_t magic;
	uint64_t size; /* a stream's header ends here */
	uint64_t attr_size;
	struct op_perf_section attrs;
	struct op_perf_section data;
	struct op_perf_section event_types;
	uint64_t features[OP_PERF_FEATURE_WORDS];
};
