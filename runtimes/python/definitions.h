/* Lists the functions and classes that Python source defines, by its indentation alone. */
#pragma once

#include "runtimes/repeated_names.h"

/* The names are those of code objects: from 3.11, the qualified ones. False when out of memory. */
bool op_python_list_definitions(uint32_t minor, struct op_cursor text,
                                struct op_name_hashes *names);
