/*
 * BPF reads only pages that the process has in its page tables. A forked worker lacks those of
 * files and shared memory until it touches them, and it may never touch the name of a function.
 * Reading a byte from outside brings such a page in, for later samples.
 */
#pragma once

#include "symbols/async.h"

enum {
	OP_ABSENT_PAGES = 32,
};

/* The latest requests of a run. Start from zeroes. */
struct op_absent_pages {
	struct op_page_request *requests[OP_ABSENT_PAGES];
};

/* Never waits, and may drop the request. */
void op_absent_pages_request(struct op_absent_pages *pages, struct op_symbolizer *symbolizer,
                             uint32_t pid, uint64_t address);
void op_absent_pages_free(struct op_absent_pages *pages);
