/* Names stubs, and tells apart the many routines that share a blob called StubRoutines. */
#pragma once

#include "runtimes/hotspot/code_cache.h"

/* Returns the routine of `blob` that holds `pc`, or NULL. It lasts until the next call. */
const struct op_routine *op_hotspot_routine(struct op_hotspot *vm, const struct op_blob *blob,
                                            uint64_t pc);
/* Returns the id for a stub's name, or 0. `entry` is where it was called, if that is known. */
uint32_t op_hotspot_stub_function(struct op_hotspot *vm, struct op_blob *blob, uint64_t entry);
