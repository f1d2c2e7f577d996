/*
 * tests/shell/ruby_layout.c checks these against the header that Ruby installs for MJIT. From 3.3
 * there is none, so only the tests of names and lines check them.
 */
#include <pthread.h>
#include <stddef.h>

#include "runtimes/ruby/offsets.h"

/* clang-format off */

#define COMMON \
	[OP_RUBY_VM_MAIN_THREAD] = 40, [OP_RUBY_THREAD_VM] = 32, [OP_RUBY_FIBER_STACK_WORDS] = 8, \
	[OP_RUBY_FIBER_FRAME] = 16, [OP_RUBY_FIBER_THREAD] = 48, [OP_RUBY_FRAME_SEQUENCE] = 16, \
	[OP_RUBY_FRAME_ENVIRONMENT] = 32, [OP_RUBY_SEQUENCE_CODE] = 16, [OP_RUBY_CODE_WORDS] = 4, \
	[OP_RUBY_CODE_INSTRUCTIONS] = 8, [OP_RUBY_CODE_PATH] = 64, [OP_RUBY_CODE_LABEL] = 80, \
	[OP_RUBY_CODE_FIRST_LINE] = 88, [OP_RUBY_ROW_BYTES] = 12, [OP_RUBY_FIBER_TAG] = 24

#define FRAME(bytes) [OP_RUBY_FRAME_BYTES] = (bytes), [OP_RUBY_FRAME_JIT_RETURN] = (bytes) - 8

#define ROWS(at) \
	[OP_RUBY_CODE_ROWS] = (at), [OP_RUBY_CODE_ROW_COUNT] = (at) + 16, \
	[OP_RUBY_CODE_RANKS] = (at) + 24

#define FROM_3_2 COMMON, ROWS(112), [OP_RUBY_THREAD_FIBER] = 48, [OP_RUBY_STRING_EMBEDDED] = 24, \
	[OP_RUBY_CODE_FIRST_COLUMN] = 100

#define VARIABLES(at) [OP_RUBY_CLASS_VARIABLES] = (at), [OP_RUBY_SINGLETON_FLAG] = 1 << 12

#define CLASS(attached, singleton_bit) [OP_RUBY_CLASS_NAME] = 152, \
	[OP_RUBY_CLASS_ATTACHED] = (attached), [OP_RUBY_SINGLETON_FLAG] = 1 << (singleton_bit)

static const struct {
	uint32_t major;
	uint32_t minor;
	uint16_t offsets[OP_RUBY_OFFSETS];
} layouts[] = {
	{ 3, 1, { COMMON, FRAME(64), ROWS(120), [OP_RUBY_THREAD_FIBER] = 40,
	          [OP_RUBY_FIRST_LINE_SHIFT] = 1, [OP_RUBY_STRING_EMBEDDED] = 16,
	          [OP_RUBY_CODE_FIRST_COLUMN] = 104, VARIABLES(24) } },
	{ 3, 2, { FROM_3_2, FRAME(64), VARIABLES(32),
	          [OP_RUBY_VM_SHAPES] = 296 + 2 * sizeof(pthread_mutex_t) } },
	{ 3, 3, { FROM_3_2, FRAME(56), CLASS(128, 12) } },
	{ 3, 4, { FROM_3_2, FRAME(56), CLASS(128, 13) } },
	{ 4, 0, { FROM_3_2, FRAME(56), CLASS(136, 13) } },
};

/* clang-format on */

const uint16_t *op_ruby_layout(uint32_t major, uint32_t minor)
{
	for (size_t i = 0; i < sizeof(layouts) / sizeof(layouts[0]); i++)
		if (layouts[i].major == major && layouts[i].minor == minor)
			return layouts[i].offsets;
	return NULL;
}
