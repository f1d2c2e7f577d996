/* Compares runtimes/php/layouts.c with the headers of the PHP that this is compiled against. */
#include <php.h>
/* This needs the one above. */
#include <zend_generators.h>

#include "runtimes/php/offsets.h"
#include "tests/shell/layout_check.h"

#define AT(name, type, field) [OP_PHP_##name] = offsetof(type, field)

static const size_t offsets[OP_PHP_OFFSETS] = {
	AT(GLOBALS_FRAME, zend_executor_globals, current_execute_data),
	[OP_PHP_FRAME_BYTES] = THROUGH(zend_execute_data, prev_execute_data),
	AT(FRAME_OP, zend_execute_data, opline),
	AT(FRAME_FUNCTION, zend_execute_data, func),
	AT(FRAME_OBJECT, zend_execute_data, This.value.obj),
	AT(FRAME_CALL_INFO, zend_execute_data, This.u1.type_info),
	AT(FRAME_PREVIOUS, zend_execute_data, prev_execute_data),
	[OP_PHP_BUILTIN_BYTES] = THROUGH(zend_function, common.scope),
	AT(FUNCTION_NAME, zend_function, common.function_name),
	AT(FUNCTION_CLASS, zend_function, common.scope),
	[OP_PHP_FUNCTION_BYTES] = THROUGH(zend_op_array, line_start),
	AT(FUNCTION_OP_COUNT, zend_op_array, last),
	AT(FUNCTION_OPS, zend_op_array, opcodes),
	AT(FUNCTION_FILE, zend_op_array, filename),
	AT(FUNCTION_FIRST_LINE, zend_op_array, line_start),
	AT(CLASS_NAME, zend_class_entry, name),
	AT(GENERATOR_FRAME, zend_generator, execute_data),
	AT(GENERATOR_AWAITED, zend_generator, node.parent),
	AT(GENERATOR_STAND_IN, zend_generator, execute_fake),
	AT(OP_LINE, zend_op, lineno),
	AT(STRING_TYPE, zend_string, gc.u.type_info),
	AT(STRING_SIZE, zend_string, len),
	AT(STRING_DATA, zend_string, val),
};

_Static_assert(sizeof(zend_op) == OP_PHP_OP_BYTES && offsetof(zend_function, type) == 0, "");
_Static_assert(ZEND_INTERNAL_FUNCTION == OP_PHP_BUILTIN, "");
_Static_assert(ZEND_USER_FUNCTION == OP_PHP_USER_FUNCTION, "");
_Static_assert(ZEND_EVAL_CODE == OP_PHP_EVAL_CODE, "");
_Static_assert(ZEND_CALL_TOP == OP_PHP_CALL_TOP, "");
_Static_assert(ZEND_CALL_GENERATOR == OP_PHP_CALL_GENERATOR, "");
_Static_assert(IS_STRING == OP_PHP_IS_STRING && GC_TYPE_MASK == 0xf, "");

int main(void)
{
	return compare_layout(op_php_layout(ZEND_MODULE_API_NO), offsets, OP_PHP_OFFSETS,
	                      PHP_MAJOR_VERSION, PHP_MINOR_VERSION);
}
