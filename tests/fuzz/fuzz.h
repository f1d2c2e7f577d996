/* What a fuzz target defines, and what it may use. */
#pragma once

#include "base/util.h"

/* Defined by each target. The input is never more than 64 KiB. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* Defined by a target that needs inputs to start from: calls fuzz_seed for each. */
__attribute__((weak)) void fuzz_make_seeds(void);

void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text);

/* The input with a NUL after it, for the caller to free. */
char *fuzz_string(const uint8_t *data, size_t size);
/* The path of a file that holds the input, until the next call. */
const char *fuzz_file(const uint8_t *data, size_t size);
/* Reads each byte, so that the sanitizer checks a pointer that a parser gave. */
void fuzz_touch(const void *bytes, size_t size);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
