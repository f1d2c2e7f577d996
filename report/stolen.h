/* Separates the time that a hypervisor stole from the targets' CPU time, alike in every format. */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

/* Returns the stolen part of a clock's value; 0 if that is too small a share to tell from noise. */
uint64_t op_stolen_ns(const struct op_counter_stats *counter);

/* Returns the part of `weight`, that of all the counter's samples, which stands for stolen time. */
uint64_t op_stolen_weight(const struct op_counter_stats *counter, uint64_t weight);

/* Returns a weight less its share of the stolen time, which no sample is known to hold more of. */
uint64_t op_own_weight(const struct op_symbolized_profile *profile, uint64_t weight);

/* Appends the note, as in report/notes.h, if time was stolen. */
void op_format_stolen_note(struct op_text *text, const char *prefix,
                           const struct op_counter_stats *counter);
