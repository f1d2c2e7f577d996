/* Where each version of CPython keeps what the walker reads, on 64-bit machines. */
#pragma once

#include "base/util.h"
#include "runtimes/python/offsets.h"

struct op_python_layout {
	bool free_threaded;
	uint16_t offsets[OP_PY_OFFSETS];
	/*
	 * From 3.13, _PyRuntime starts with a _Py_DebugOffsets. For each offset that it has, this
	 * says where; else it is 0.
	 */
	uint16_t published_at[OP_PY_OFFSETS];
};

/* Returns NULL for a version that is not known. */
const struct op_python_layout *op_python_layout(uint32_t minor, bool free_threaded);
