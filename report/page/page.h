/* `report.html`: a profile, and the script that shows it, in one file that loads nothing else. */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

/* False means out of memory, as may the text's `failed`. */
bool op_render_page(const struct op_symbolized_profile *profile, struct op_text *text);
