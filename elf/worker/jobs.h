/* The work itself, on bytes in memory. elf/worker_protocol.h gives the inputs and answers. */
#pragma once

#include "elf/worker/input.h"

/* Writes to `output`, so that a large index is never in memory twice. */
int op_job_index(struct op_subject *subject, uint32_t wanted, int output, struct op_error *err);

int op_job_find(struct op_subject *subject, struct op_cursor input, struct op_text *answer,
                struct op_error *err);
/* On x86, call op_x86_decoder_load first. */
int op_job_check_offset(struct op_subject *subject, struct op_cursor input, struct op_text *answer,
                        struct op_error *err);
void op_job_lines(const struct op_subject *subject, struct op_cursor input, struct op_text *answer);
void op_job_demangle(struct op_cursor input, struct op_text *answer);

/* Appends the C++ or Rust name, without parameters or hash, or else `name` as it is. */
void op_demangle(const char *name, struct op_text *text);

int op_job_write(int output, const void *bytes, size_t size, struct op_error *err);
