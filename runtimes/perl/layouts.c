/* tests/shell/perl_layout.c checks these against an installed Perl's headers. */
#include <stddef.h>

#include "runtimes/perl/offsets.h"

/* clang-format off */

#define COMMON \
	[OP_PERL_STACK_BYTES] = 48, [OP_PERL_STACK_CONTEXTS] = 8, [OP_PERL_STACK_PREVIOUS] = 16, \
	[OP_PERL_STACK_TOP] = 32, [OP_PERL_STACK_TOP_CALL] = 40, [OP_PERL_STACK_TYPE] = 44, \
	[OP_PERL_CONTEXT_BYTES] = 104, [OP_PERL_CONTEXT_COP] = 16, [OP_PERL_CONTEXT_RETURN] = 48, \
	[OP_PERL_CONTEXT_OUTER_CALL] = 56, [OP_PERL_CONTEXT_SUB] = 72, \
	[OP_PERL_CONTEXT_EVAL_SUB] = 88, \
	[OP_PERL_OP_TYPE] = 32, [OP_PERL_COP_LINE] = 36, [OP_PERL_COP_FILE] = 48, \
	[OP_PERL_SUB_BYTES] = 96, [OP_PERL_SUB_STASH] = 32, [OP_PERL_SUB_START] = 40, \
	[OP_PERL_SUB_NAME] = 56, [OP_PERL_SUB_FILE] = 64, [OP_PERL_SUB_FLAGS] = 92, \
	[OP_PERL_GLOB_NAME] = 32, [OP_PERL_GLOB_STASH] = 40, [OP_PERL_HASH_MAX] = 24, \
	[OP_PERL_AUX_NAME_COUNT] = 28

#define INTERPRETER(cop) [OP_PERL_INTERPRETER_COP] = (cop), [OP_PERL_INTERPRETER_STACK] = (cop) + 16

#define FROM_5_36 COMMON, INTERPRETER(208), [OP_PERL_HASH_AUX] = 32

static const struct {
	uint32_t minor;
	uint16_t offsets[OP_PERL_OFFSETS];
} layouts[] = {
	{ 32, { COMMON, INTERPRETER(224), [OP_PERL_NEXTSTATE] = 195 } },
	{ 34, { COMMON, INTERPRETER(208), [OP_PERL_NEXTSTATE] = 195 } },
	{ 36, { FROM_5_36, [OP_PERL_NEXTSTATE] = 195 } },
	{ 38, { FROM_5_36, [OP_PERL_NEXTSTATE] = 198 } },
	{ 40, { FROM_5_36, [OP_PERL_NEXTSTATE] = 198 } },
	{ 42, { FROM_5_36, [OP_PERL_NEXTSTATE] = 202 } },
	{ 44, { FROM_5_36, [OP_PERL_NEXTSTATE] = 202 } },
};

/* clang-format on */

const uint16_t *op_perl_layout(uint32_t minor)
{
	for (size_t i = 0; i < sizeof(layouts) / sizeof(layouts[0]); i++)
		if (layouts[i].minor == minor)
			return layouts[i].offsets;
	return NULL;
}
