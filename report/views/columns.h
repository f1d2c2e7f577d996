/* What the blank-aligned views share. */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

/* Appends the title and the notes, as lines that start with "# ". */
void op_format_heading(struct op_text *text, const struct op_symbolized_profile *profile);

/* Returns the width of a column of images that is wide enough for most of the profile's. */
int op_image_column_width(const struct op_symbolized_profile *profile);
/* Appends an image's short name, without blanks, padded to `width`. */
void op_format_image_cell(struct op_text *text, const char *path, int width);
