/* Names for frames. One op_symbols serves the whole daemon, so that indexes are shared. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "symbols/image.h"

struct op_symbols;

/* Cheap: threads and workers start when they are first needed, and sleep when they are not. */
int op_symbols_new(struct op_symbols **result, struct op_error *err);
/* Every image and every op_tasks must have gone. Does not wait for a stalled filesystem. */
void op_symbols_free(struct op_symbols *symbols);

enum op_name_quality {
	OP_NAME_SYMBOL,   /* a real name, or a marker such as [cut] */
	OP_NAME_FUNCTION, /* [gzip+0x4a30]: a function with no name, by its first file offset */
	OP_NAME_UNKNOWN,  /* [unknown] */
};

struct op_name {
	const char *symbol; /* demangled and not escaped; never NULL */
	const char *file;   /* the source file, if asked for and known; else NULL */
	/* Unless it is a real name: why not, and the remedy, as a constant sentence. May be NULL.
	 */
	const char *remedy;
	uint32_t line;
	enum op_name_quality quality;
};

enum op_naming {
	OP_NAMES_ONLY,
	OP_NAMES_AND_LINES,
};

/*
 * Names `count` frames of any kinds and images; many at once cost less than one at a time. The
 * strings live as long as both `strings` and the frames' images. Any thread may call this, but it
 * waits for indexes, for a bounded time: keep it out of the request loop and the draining. Fails
 * only with -ENOMEM; what cannot be named is [unknown].
 */
int op_symbols_name(struct op_symbols *symbols, const struct op_frame *frames, size_t count,
                    enum op_naming naming, struct op_name *names, struct op_arena *strings);
