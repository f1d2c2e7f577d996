/* A thread dump as text: a block for each distinct stack, those in a deadlock first, then notes. */
#pragma once

#include "base/text.h"
#include "profiler/stacks/dump.h"
#include "symbols/symbolizer.h"

struct op_dump_style {
	bool inline_frames;
	bool confined;
	const char *no_iterator; /* why the threads were read from /proc; or NULL */
};

/* Waits for names. Returns 0 or -ENOMEM. */
int op_dump_format(const struct op_dump *dump, struct op_symbolizer *symbolizer,
                   const struct op_dump_style *style, struct op_text *text);
