/* What hardware adds to a sample, in words. None of it holds a blank. */
#pragma once

#include "base/sample.h"
#include "base/text.h"
#include "base/trace_fields.h"

/* Such as load,L2-hit,snoop-none,tlb-L1-hit. What the CPU does not tell is left out. */
void op_format_data_src(struct op_text *text, uint64_t data_src);

/* Appends a tab and key=value for each field of the sections that the text format has. */
void op_format_sections(struct op_text *text, uint32_t counter, const struct op_sections *sections);

/* The same for a group's counts, a branch stack, and the fields that `format` describes. */
void op_format_extras(struct op_text *text, const struct op_trace_format *format,
                      const struct op_sections *sections);
