/* The kernel's symbols and addresses, for OProfile's tools. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Makes OP_LEGACY_VMLINUX stand in for the running kernel. `dir` is OP_LEGACY_RUN_DIR, locked. */
int opfs_provide_vmlinux(int dir, struct op_error *err);

/* Turns START,END in hex, from a vmlinux, into the same range as it runs. */
int opfs_relocate_range(const char *range, struct op_text *running, struct op_error *err);
