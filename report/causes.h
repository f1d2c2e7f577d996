/* What the notes say of each cause. */
#pragma once

#include "base/cause.h"
#include "base/text.h"
#include "profile/run_stats.h"

/* "The cause; the hint", with no full stop. There is no hint where nothing would help. */
void op_format_cause(struct op_text *text, enum op_cause cause, const struct op_run_stats *stats);
