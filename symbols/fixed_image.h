/* Images whose frames all have the same name, such as [heap] or one BPF program. */
#pragma once

#include "symbols/symbolizer.h"

/* Copies both strings. Returns NULL when out of memory. */
struct op_image *op_fixed_image_new(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                    const char *path, const char *function);
/* The same for code that cannot be symbolized: every frame is [unknown], because of `cause`. */
struct op_image *op_fixed_image_unknown(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                        const char *path, enum op_cause cause);
