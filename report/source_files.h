/* Adds the text of its source files to a profile. Whoever asks for the report reads them. */
#pragma once

#include "base/source_file.h"
#include "profile/symbolized.h"

/*
 * Adds the heaviest files that the profile's functions name. Text that `saved` holds is preferred
 * to what `reader` finds; either may be NULL. Returns false when out of memory.
 */
bool op_add_source_files(struct op_symbolized_profile *profile,
                         const struct op_symbolized_profile *saved,
                         struct op_source_reader *reader);
