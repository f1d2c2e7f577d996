/*
 * The call chains of our own perf stream are already unwound. Their user part starts with
 * PERF_CONTEXT_USER twice, which no kernel writes. Another comes before each frame that is not a
 * return address, and a kernel part after it means that the stack is cut.
 */
#pragma once

#include "base/sample.h"

/*
 * Moves the user part of such a chain into an OP_SECTION_UNWOUND, and leaves any other chain alone.
 * `buffer` holds the sample's sections, if it has any.
 */
void op_decode_unwound_chain(struct op_sample *sample, struct op_section_buffer *buffer);
