/*
 * The stream of the original driver: words in host byte order. A record is OP_ESCAPE, a code and
 * its operands, or else a sample: an address and a counter's number.
 */
#pragma once

#include "base/util.h"

#define OP_ESCAPE UINT64_MAX
#define OP_NO_COOKIE UINT64_C(0)
#define OP_INVALID_COOKIE UINT64_MAX

/* In an instance, this directory holds a link to each cookie's file, named by the cookie in hex. */
#define OP_COOKIE_DIR "cookies"

enum op_oprofile_code {
	OP_OPROFILE_CODE_TASK =
		1, /* thread id, the executable's cookie; then always OP_OPROFILE_CODE_TGID */
	OP_OPROFILE_CODE_CPU = 2,    /* the CPU's number */
	OP_OPROFILE_CODE_COOKIE = 3, /* the file that later user addresses are offsets in */
	OP_OPROFILE_CODE_KERNEL = 4,
	OP_OPROFILE_CODE_USER = 5,
	OP_OPROFILE_CODE_MODULE = 6, /* the kernel's modules have changed */
	OP_OPROFILE_CODE_TGID = 7,   /* process id */
	OP_OPROFILE_CODE_TRACE = 8,  /* the next sample is followed by its callers */
	OP_OPROFILE_CODE_XEN = 10,
	OP_OPROFILE_CODE_IBS_FETCH =
		13,                   /* an address, then each register as a low and a high half */
	OP_OPROFILE_CODE_IBS_OP = 14, /* the same, then the branch target if it was asked for */
};

enum {
	OP_WORD_BYTES = sizeof(uint64_t),
	OP_IBS_FETCH_REGISTERS = 3,
	OP_IBS_OP_REGISTERS = 6,
};
