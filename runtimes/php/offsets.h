/* What the arrays of an op_walk_target hold for PHP. Its cookie is &executor_globals. */
#pragma once

#include <stdint.h>

enum op_php_address {
	OP_PHP_FILE_START, /* the interpreter's code lies between this and the cookie */
};

/* Each is the offset of a field, unless it says otherwise. */
enum op_php_offset {
	OP_PHP_GLOBALS_FRAME,
	OP_PHP_FRAME_BYTES, /* how many to read */
	OP_PHP_FRAME_OP,
	OP_PHP_FRAME_FUNCTION,
	OP_PHP_FRAME_OBJECT,
	OP_PHP_FRAME_CALL_INFO,
	OP_PHP_FRAME_PREVIOUS,
	OP_PHP_BUILTIN_BYTES, /* how many to read of any function */
	OP_PHP_FUNCTION_NAME,
	OP_PHP_FUNCTION_CLASS,
	OP_PHP_FUNCTION_BYTES, /* and of one that is written in PHP */
	OP_PHP_FUNCTION_OP_COUNT,
	OP_PHP_FUNCTION_OPS,
	OP_PHP_FUNCTION_FILE,
	OP_PHP_FUNCTION_FIRST_LINE,
	OP_PHP_CLASS_NAME,
	OP_PHP_GENERATOR_FRAME,
	OP_PHP_GENERATOR_AWAITED,  /* the one that it yields from */
	OP_PHP_GENERATOR_STAND_IN, /* a frame that stands for all those that wait */
	OP_PHP_OP_LINE,
	OP_PHP_STRING_TYPE,
	OP_PHP_STRING_SIZE,
	OP_PHP_STRING_DATA,
	OP_PHP_OFFSETS,
};

enum {
	OP_PHP_OP_BYTES = 32,
	OP_PHP_BUILTIN = 1, /* the types of function */
	OP_PHP_USER_FUNCTION = 2,
	OP_PHP_EVAL_CODE = 4,
	OP_PHP_CALL_TOP = 1 << 17, /* execute_ex returns when this frame does */
	OP_PHP_CALL_GENERATOR = 1 << 24,
	OP_PHP_IS_STRING = 6,
};

/* Returns the offsets for a ZEND_MODULE_API_NO on a 64-bit machine, or NULL. */
const uint16_t *op_php_layout(uint32_t api);
