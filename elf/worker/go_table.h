/*
 * The pclntab of Go 1.18 and later: the table in which the runtime looks up its own functions,
 * frame sizes, lines and inlined calls. Stripping does not remove it.
 */
#pragma once

#include "base/frame.h"
#include "elf/worker/elf_file.h"

struct op_go_table {
	uint32_t count;  /* of functions; 0 if the file has no table */
	uint8_t quantum; /* the unit of code offsets */
	bool since_1_20; /* which changed the layout of functions and of inlined calls */
	uint64_t text;   /* the address that functions count from */
	struct op_cursor names;
	struct op_cursor units;
	struct op_cursor files;
	struct op_cursor values;
	struct op_cursor functions;
	struct op_cursor funcdata;
};

enum op_go_flag {
	OP_GO_TOPFRAME = 1 << 0, /* the runtime's own tracebacks end here */
	OP_GO_SPWRITE = 1 << 1,  /* it sets the stack pointer in a way that `pcsp` does not tell */
};

struct op_go_function {
	const char *name;
	uint64_t address;
	uint32_t size; /* with the padding after it */
	uint32_t unit;
	/* Where its value tables start; 0 if it has none. */
	uint32_t pcsp;
	uint32_t pcfile;
	uint32_t pcline;
	uint32_t pcinline;
	uint32_t inline_tree; /* in `funcdata` */
	uint8_t flags;
};

/* A walk through a value table, which gives one number for each stretch of a function's code. */
struct op_go_values {
	struct op_cursor rest;
	uint8_t quantum;
	int32_t value;
	uint32_t start; /* of the stretch, in the function */
	uint32_t end;
};

/* Returns a table with no functions if the file has none that is sound. It borrows the file. */
struct op_go_table op_go_table_find(const struct op_elf *image);

/* Returns false if the entry is damaged, or is that of C code which Go's linker placed. */
bool op_go_function_get(const struct op_go_table *table, uint32_t index,
                        struct op_go_function *function);
bool op_go_function_find(const struct op_go_table *table, uint64_t address,
                         struct op_go_function *function);

struct op_go_values op_go_values_begin(const struct op_go_table *table, uint32_t start);
/* Moves to the next stretch. Returns false after the last. */
bool op_go_values_next(struct op_go_values *values);

/*
 * Lists an address's locations, innermost first, the last in the real function. Returns how many,
 * or 0 if the address is not in Go's code. If there are more than `max`, or the inlined calls are
 * damaged, it returns the real function alone, with no line.
 */
uint32_t op_go_locate(const struct op_go_table *table, uint64_t address,
                      struct op_location *locations, uint32_t max);
