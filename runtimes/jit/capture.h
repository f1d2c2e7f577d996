/* Has a BPF program add to a JIT runtime's samples, and takes apart what it has added. */
#pragma once

#include "base/sample.h"
#include "base/walkers.h"
#include "runtimes/jit/readers.h"

/* Sets the program for the reader's process, unless nothing has changed since the last call. */
void op_jit_capture_update(struct op_jit_reader *reader, struct op_walkers *walkers,
                           enum op_jit_copy copy);

/* Returns the sample; or `with`, which is the same with the program's registers and stack. */
const struct op_sample *op_jit_sample_with_stack(const struct op_sample *sample,
                                                 struct op_sample *with);
/* Returns the sample's op_frozen with its chunks; the size is 0 if it has none. */
struct op_section op_jit_frozen_of(const struct op_sample *sample);
