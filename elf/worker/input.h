/* The file that a worker reads, with its matching debug files. */
#pragma once

#include "base/text.h"
#include "elf/worker/elf_file.h"

struct op_input {
	struct op_elf image;
	struct op_elf debug; /* open only if it matches */
	struct op_elf mini;  /* MiniDebugInfo, once it is asked for */
	struct op_text mini_bytes;
	const char *debug_link; /* or "" */
	/* Files that may hold more of its DWARF; see OP_WORKER_LOCATE. */
	const struct op_cursor *supplements;
	size_t supplement_count;
};

#define AUTO_INPUT CLEANUP(op_input_close)

/* `input` starts as { 0 }, and is to be closed whatever the result. `debug` may be empty. */
int op_input_open(struct op_input *input, struct op_cursor image, struct op_cursor debug,
                  struct op_error *err);
void op_input_open_mini(struct op_input *input);
void op_input_close(struct op_input *input);
