/* CPython's three formats of line table. */
#pragma once

#include "runtimes/language.h"

/* As op_language.decode_lines, for the version 3.`minor`. */
bool op_python_decode_lines(uint32_t minor, struct op_cursor table, uint32_t first_line,
                            struct op_line_rows *rows);
/* Gives the walk's last frame its line, if the table of its code object has several parts. */
void op_python_decode_long_table(struct op_walk *walk, uint64_t code);
