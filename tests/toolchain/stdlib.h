/* The system's <stdlib.h>, with the result type that C23 gives bsearch. */
#pragma once

#include_next <stdlib.h>

#include "const_results.h"

#ifndef bsearch
#define bsearch(key, items, count, size, compare)                                                  \
	KEEP_CONST(items, void, bsearch(key, items, count, size, compare))
#endif
