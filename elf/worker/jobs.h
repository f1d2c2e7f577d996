/* What workers do, on bytes in memory. elf/worker_protocol.h describes the inputs and answers. */
#pragma once

#include "elf/worker/input.h"

/* Writes to `output` as it goes, so that it never holds all of an index. */
int op_worker_index(struct op_input *input, uint32_t wanted, int output, struct op_error *err);

int op_worker_find(struct op_input *input, struct op_cursor args, struct op_text *answer,
                   struct op_error *err);
int op_worker_find_symbols(struct op_input *input, struct op_cursor args, struct op_text *answer,
                           struct op_error *err);
/* On x86, call op_x86_decoder_load first. */
int op_worker_check_offset(struct op_input *input, struct op_cursor args, struct op_text *answer,
                           struct op_error *err);
void op_worker_locate(const struct op_input *input, struct op_cursor args, struct op_text *answer);
void op_worker_demangle(struct op_cursor args, struct op_text *answer);
