/* For a test that is linked with wrap_allocation. */
#pragma once

#include <stddef.h>

/* So many allocations succeed, and then one fails. */
static long until_failure = -1;

#define WRAP(type, name, parameters, arguments)                                                    \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return until_failure-- == 0 ? NULL : __real_##name arguments;                      \
	}
WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(char *, strdup, (const char *string), (string))
