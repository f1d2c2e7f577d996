/* From addresses to lines and inlined functions. Only the units that hold one are searched. */
#pragma once

#include "elf/worker/dwarf/census.h"
#include "elf/worker/locations.h"

/*
 * Answers the queries that have no locations yet; the strings live in the pool. Where that takes
 * other files, and `wants` is not NULL, it lists them there instead, as an op_locate_answer does.
 * Takes the census if it is needed and not known.
 */
void op_dwarf_locate(struct op_dwarf_pool *pool, const struct op_input *input,
                     struct op_queries queries, struct op_census *census, struct op_text *wants);
