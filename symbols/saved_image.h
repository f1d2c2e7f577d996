/* An image of a recording that carries its own names. */
#pragma once

#include "base/saved_names.h"
#include "symbols/symbolizer.h"

/*
 * The `generation` of each of its frames must be that frame's id in `names`, which it borrows. What
 * the run had no name or line for is looked up in this machine's file of the same build id.
 * Returns NULL when out of memory.
 */
struct op_image *op_saved_image_new(struct op_symbolizer *symbolizer,
                                    const struct op_saved_names *names, uint32_t id);
