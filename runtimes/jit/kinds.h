/* The JIT runtimes that a reader knows, and how a process is found to have one. */
#pragma once

#include "runtimes/jit/protocol.h"

#ifdef __x86_64__
#define OP_JIT_IS_BUILT_FOR true
#else
#define OP_JIT_IS_BUILT_FOR false
#endif

struct op_jit_kind_info {
	const char *files[3]; /* its code is in a file with one of these base names */
	const char *program;  /* what is run to start it */
	const char *language;
	const char *image;     /* of its functions */
	bool image_is_file;    /* but for those with a source file, which is then their image */
	const char *supported; /* the versions, for a note */
	bool has_file_code;    /* it walks ranges of files too, so samples wait to learn them */
};

extern const struct op_jit_kind_info op_jit_kinds[OP_JIT_KINDS];

/* Returns the kind of runtime whose code is mapped from `path`, or OP_JIT_KINDS. */
enum op_jit_kind op_jit_kind_of(const char *path);
/* Whether a process is a runtime, or is held and about to run one, as far as its names tell. */
bool op_jit_is_program(uint32_t pid);
