/* Walks V8's frames in a sample's copy of the stack. */
#pragma once

#include "runtimes/v8/vm.h"

void op_v8_walk(struct op_v8 *vm, const struct op_jit_question *question, bool is_preview);
