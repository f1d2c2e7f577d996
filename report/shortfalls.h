/* What a counter of a run did not count or sample, in notes as report/notes.h has them. */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

void op_format_shortfalls(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile);
