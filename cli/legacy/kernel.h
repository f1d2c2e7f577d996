/* The running kernel's code, as OProfile's tools need to see it. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

/* Start from { 0 }. */
struct op_legacy_kernel {
	uint64_t text;  /* _text, or _stext if it has none */
	uint64_t stext; /* _stext */
	uint64_t etext; /* _etext */
	OP_VECTOR(struct op_kernel_symbol) symbols;
};

struct op_kernel_symbol {
	uint64_t address;
	const char *name;
	bool global;
};

/*
 * Reads /proc/kallsyms's text, modifying it in place and keeping pointers into it. Modules are left
 * out.
 */
int op_kernel_parse(struct op_legacy_kernel *kernel, char *kallsyms, struct op_error *err);
void op_kernel_free(struct op_legacy_kernel *kernel);

/* An ELF file with the kernel's symbols at their running addresses, and no code. */
int op_kernel_image(const struct op_legacy_kernel *kernel, struct op_text *image,
                    struct op_error *err);

/*
 * Moves the range from a vmlinux's .text to its _etext to where that code runs now, which KASLR
 * changes at each boot. False if its length shows it to be some other range.
 */
bool op_kernel_relocate(const struct op_legacy_kernel *kernel, uint64_t *start, uint64_t *end);
