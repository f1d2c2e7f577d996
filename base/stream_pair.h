/* buffer_format=text+perf: two streams in one, as pieces that each start with this header. */
#pragma once

#include "base/util.h"

enum op_paired_stream {
	OP_PAIRED_TEXT,
	OP_PAIRED_PERF,
	OP_PAIRED_STREAMS,
};

struct op_piece_header {
	uint32_t stream; /* enum op_paired_stream */
	uint32_t size;   /* of the bytes that follow */
};
