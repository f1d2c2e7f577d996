/* tests/shell/php_layout.c checks these against an installed PHP's headers. */
#include <stddef.h>

#include "runtimes/php/offsets.h"

/* clang-format off */

#define LAYOUT(frame, op_count, ops, file, stand_in) { \
	[OP_PHP_GLOBALS_FRAME] = (frame), [OP_PHP_FRAME_BYTES] = 56, [OP_PHP_FRAME_FUNCTION] = 24, \
	[OP_PHP_FRAME_CALL_INFO] = 40, [OP_PHP_FRAME_PREVIOUS] = 48, \
	[OP_PHP_BUILTIN_BYTES] = 24, [OP_PHP_FUNCTION_NAME] = 8, [OP_PHP_FUNCTION_CLASS] = 16, \
	[OP_PHP_FUNCTION_BYTES] = (file) + 16, [OP_PHP_FUNCTION_OP_COUNT] = (op_count), \
	[OP_PHP_FUNCTION_OPS] = (ops), [OP_PHP_FUNCTION_FILE] = (file), \
	[OP_PHP_FUNCTION_FIRST_LINE] = (file) + 8, [OP_PHP_CLASS_NAME] = 8, [OP_PHP_OP_LINE] = 24, \
	[OP_PHP_FRAME_OBJECT] = 32, [OP_PHP_GENERATOR_FRAME] = 56, \
	[OP_PHP_GENERATOR_AWAITED] = 152, [OP_PHP_GENERATOR_STAND_IN] = (stand_in), \
	[OP_PHP_STRING_TYPE] = 4, [OP_PHP_STRING_SIZE] = 16, [OP_PHP_STRING_DATA] = 24 }

static const struct {
	uint32_t api;
	uint16_t offsets[OP_PHP_OFFSETS];
} layouts[] = {
	{ 20200930, LAYOUT(488, 68, 72, 144, 192) },  /* 8.0 */
	{ 20210902, LAYOUT(488, 68, 72, 144, 184) },  /* 8.1 */
	{ 20220829, LAYOUT(488, 80, 88, 152, 184) },  /* 8.2 */
	{ 20230831, LAYOUT(488, 76, 80, 144, 184) },  /* 8.3 */
	{ 20240924, LAYOUT(488, 96, 104, 168, 184) }, /* 8.4 */
	{ 20250925, LAYOUT(512, 96, 104, 168, 184) }, /* 8.5 */
	{ 20260924, LAYOUT(512, 96, 104, 168, 184) }, /* 8.6 */
};

/* clang-format on */

const uint16_t *op_php_layout(uint32_t api)
{
	for (size_t i = 0; i < sizeof(layouts) / sizeof(layouts[0]); i++)
		if (layouts[i].api == api)
			return layouts[i].offsets;
	return NULL;
}
