/*
 * The names that a source file gives to more than one function. An interpreter's memory does not
 * tell, and which of them a run meets is chance. So a walker scans the file.
 */
#pragma once

#include "runtimes/source_rights.h"

struct op_language;

/* The one walker that scans a run's files. It starts with the first of them. */
struct op_source_scanner;

/* Returns NULL when out of memory. */
struct op_source_scanner *op_source_scanner_new(void);
/* Takes NULL. The walker ends with the last request. */
void op_source_scanner_put(struct op_source_scanner *scanner);

/* Whose source file it is, and how to read it. */
struct op_source_origin {
	struct op_source_owner owner;
	struct op_rights_record *rights; /* or NULL */
	struct op_source_scanner *scanner;
	const struct op_language *language;
	uint32_t layout;
};

struct op_namesakes;

enum {
	OP_NAMESAKES_BYTES = 1280, /* what one takes, beside its path */
};

/* Never waits. Returns NULL when out of memory. */
struct op_namesakes *op_namesakes_request(struct op_symbolizer *symbolizer, const char *path,
                                          const struct op_source_origin *origin);

/* These three take NULL. Any thread may call them, but a run's may not wait. */
void op_namesakes_wait(struct op_namesakes *namesakes, uint64_t deadline);
/* False unless the file has been read. */
bool op_namesakes_have(const struct op_namesakes *namesakes, uint64_t name_hash);
void op_namesakes_put(struct op_namesakes *namesakes);
