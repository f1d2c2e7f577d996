/* What hardware adds to a sample, in words. None of it holds a blank. */
#pragma once

#include "base/sample.h"
#include "base/text.h"

/* Such as load,L2-hit,snoop-none,tlb-L1-hit. What the CPU does not tell is left out. */
void op_format_data_src(struct op_text *text, uint64_t data_src);

/* A tab and key=value for each field of the detail that `flags` says is set. */
void op_format_detail(struct op_text *text, uint32_t counter, uint32_t flags,
                      const struct op_sample_detail *detail);
