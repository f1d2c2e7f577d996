/* The file that a job is about, with the debug files that are its own. */
#pragma once

#include "base/text.h"
#include "elf/worker/elf_file.h"

struct op_subject {
	struct op_elf image;
	struct op_elf debug; /* open only if it matches */
	struct op_elf mini;  /* MiniDebugInfo, once it is asked for */
	struct op_text mini_bytes;
	const char *debug_link; /* or "" */
};

#define AUTO_SUBJECT CLEANUP(op_subject_close)

/* The subject starts as { 0 }, and is to be closed whatever the result. `debug` may be empty. */
int op_subject_open(struct op_subject *subject, struct op_cursor image, struct op_cursor debug,
                    struct op_error *err);
void op_subject_open_mini(struct op_subject *subject);
void op_subject_close(struct op_subject *subject);
