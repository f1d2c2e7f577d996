/*
 * Opens a file that an interpreter names, with that process's own rights. They are also recorded
 * when it maps the interpreter, since a short process has gone before its samples are drained.
 */
#pragma once

#include <sys/stat.h>

#include "symbols/symbolizer.h"

/* A process, for as long as it has an interpreter's code mapped. */
struct op_source_owner {
	uint32_t pid;
	uint64_t time; /* at which that pid meant the process */
	uint64_t start;
	uint64_t end;
};

struct op_rights_record;

/* Never waits. Returns NULL when out of memory. */
struct op_rights_record *op_rights_record_request(struct op_symbolizer *symbolizer,
                                                  struct op_source_owner owner);
/* These two take NULL. */
struct op_rights_record *op_rights_record_get(struct op_rights_record *record);
void op_rights_record_put(struct op_rights_record *record);

/*
 * `record` is the owner's, that of a process which it was forked from, or NULL. Returns a
 * descriptor or -errno. May block.
 */
int op_source_open_as(const struct op_source_owner *owner, struct op_rights_record *record,
                      const char *path, struct stat *status);
