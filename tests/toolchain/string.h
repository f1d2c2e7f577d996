/* The system's <string.h>, with the result types that C23 gives its searches. */
#pragma once

#include_next <string.h>

#include "const_results.h"

#ifndef strchr
#define memchr(bytes, byte, size) KEEP_CONST(bytes, void, memchr(bytes, byte, size))
#define strchr(string, character) KEEP_CONST(string, char, strchr(string, character))
#define strpbrk(string, set) KEEP_CONST(string, char, strpbrk(string, set))
#define strrchr(string, character) KEEP_CONST(string, char, strrchr(string, character))
#define strstr(string, part) KEEP_CONST(string, char, strstr(string, part))
#endif
