/* From a filter as a user writes it to one that means the same to the kernel. */
#pragma once

#include "base/error.h"
#include "base/trace_fields.h"

/*
 * Appends a filter for a system call's entry, whose comparisons then hold for the values that
 * reports show. What is malformed is left for the kernel to refuse.
 */
int op_filter_rewrite(struct op_text *out, const char *filter, const struct op_trace_format *format,
                      struct op_error *err);
