/* A unit's source files and lines. A split unit has those of its skeleton. */
#pragma once

#include "elf/worker/dwarf/unit.h"

/* Returns the path of a file of the unit, without `.` and `..` parts; or NULL. */
const char *op_unit_file(struct op_unit *unit, uint64_t number);

typedef void op_row_visitor(void *context, uint64_t start, uint64_t end, uint64_t file,
                            uint32_t line);

/* Visits the rows of all sequences but those that the linker discarded. */
void op_unit_rows(struct op_unit *unit, const struct op_elf *image, op_row_visitor *visit,
                  void *context);
