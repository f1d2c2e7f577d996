/* The encoder of the original driver's words. Its `begin` may be called again at any time. */
#pragma once

#include "base/oprofile_abi.h"
#include "report/stream/cookies.h"
#include "report/stream/encoder.h"

/* `cookies` must outlive it, and not be cleared meanwhile. NULL when out of memory. */
struct op_encoder *op_oprofile_encoder_new(struct op_cookies *cookies,
                                           const struct op_run_stats *stats);

/* Appends a record that has no operand, or one. */
void op_oprofile_add_code(struct op_text *out, enum op_oprofile_code code);
void op_oprofile_add_switch(struct op_text *out, enum op_oprofile_code code, uint64_t operand);
