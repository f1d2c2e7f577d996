/* DWARF that lies in other files: split units, packages of them, and what dwz has moved out. */
#pragma once

#include "elf/worker/dwarf/unit.h"

/* These append paths for an op_locate_answer, at which to look for the files. */

/* Returns false, and appends nothing, if the file has not been through dwz. */
bool op_want_alt(const struct op_elf *elf, struct op_text *paths);
void op_want_package(struct op_text *paths);
void op_want_split(const struct op_unit *skeleton, struct op_text *paths);

/* Both take from the input's supplements only what has the id that is asked for. */

/* Returns NULL if it is not among them. */
struct op_dwarf *op_load_alt(struct op_dwarf_pool *pool, const struct op_elf *elf,
                             const struct op_input *input);
/* Sets `split` in each open skeleton whose unit is among them. */
void op_attach_splits(struct op_dwarf *dwarf, const struct op_input *input);
