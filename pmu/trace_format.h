/* Reads the `format` file of a tracepoint, the kernel's or a recording's. */
#pragma once

#include "base/trace_fields.h"

/* A text that is not a format has no fields. Returns false when out of memory. */
bool op_trace_format_parse(struct op_trace_format *format, const char *text, size_t size);
