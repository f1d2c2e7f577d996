/*
 * Compares runtimes/ruby/layouts.c with the VM's declarations, which the compiler is told to
 * include first. MAJOR and MINOR are their version.
 */
#include "runtimes/ruby/offsets.h"
#include "tests/shell/layout_check.h"

#define AT(name, type, field) [OP_RUBY_##name] = offsetof(type, field)

typedef struct rb_iseq_constant_body body_t;

static const size_t offsets[OP_RUBY_OFFSETS] = {
	AT(VM_MAIN_THREAD, rb_vm_t, ractor.main_thread),
	AT(THREAD_VM, rb_thread_t, vm),
	AT(THREAD_FIBER, rb_thread_t, ec),
	AT(FIBER_STACK, rb_execution_context_t, vm_stack),
	AT(FIBER_STACK_WORDS, rb_execution_context_t, vm_stack_size),
	AT(FIBER_FRAME, rb_execution_context_t, cfp),
	AT(FIBER_TAG, rb_execution_context_t, tag),
	AT(FIBER_THREAD, rb_execution_context_t, thread_ptr),
	[OP_RUBY_FRAME_BYTES] = sizeof(rb_control_frame_t),
	AT(FRAME_PC, rb_control_frame_t, pc),
	AT(FRAME_SEQUENCE, rb_control_frame_t, iseq),
	AT(FRAME_ENVIRONMENT, rb_control_frame_t, ep),
	AT(FRAME_JIT_RETURN, rb_control_frame_t, jit_return),
	AT(SEQUENCE_CODE, rb_iseq_t, body),
	AT(CODE_WORDS, body_t, iseq_size),
	AT(CODE_INSTRUCTIONS, body_t, iseq_encoded),
	AT(CODE_PATH, body_t, location.pathobj),
	AT(CODE_LABEL, body_t, location.label),
	AT(CODE_FIRST_LINE, body_t, location.first_lineno),
	[OP_RUBY_FIRST_LINE_SHIFT] =
		sizeof(((body_t *)NULL)->location.first_lineno) == sizeof(VALUE),
	AT(CODE_FIRST_COLUMN, body_t, location.code_location.beg_pos.column),
	AT(CODE_ROWS, body_t, insns_info.body),
	AT(CODE_ROW_COUNT, body_t, insns_info.size),
	AT(CODE_RANKS, body_t, insns_info.succ_index_table),
	[OP_RUBY_ROW_BYTES] = sizeof(struct iseq_insn_info_entry),
	AT(STRING_EMBEDDED, struct RString, as.embed.ary),
	[OP_RUBY_SINGLETON_FLAG] = RUBY_FL_SINGLETON,
#if MINOR == 1
	AT(CLASS_VARIABLES, struct RClass, ptr),
#else
	[OP_RUBY_CLASS_VARIABLES] = sizeof(struct RClass) + offsetof(rb_classext_t, iv_ptr),
	AT(VM_SHAPES, rb_vm_t, shape_list),
#endif
};

#define SAME(theirs, ours) _Static_assert((int)(theirs) == (int)OP_RUBY_##ours, #ours)

SAME(RUBY_T_MASK, TYPE_MASK);
SAME(RUBY_T_STRING, IS_STRING);
SAME(RUBY_T_ARRAY, IS_ARRAY);
SAME(RUBY_T_IMEMO | imemo_iseq << RUBY_FL_USHIFT, IS_SEQUENCE);
SAME(RUBY_T_IMEMO | imemo_ment << RUBY_FL_USHIFT, IS_METHOD);
SAME(RUBY_T_IMEMO | imemo_svar << RUBY_FL_USHIFT, IS_SPECIALS);
SAME(RUBY_T_CLASS, IS_CLASS);
SAME(RUBY_T_MODULE, IS_MODULE);
SAME(RUBY_T_ICLASS, IS_INCLUSION);
SAME(offsetof(struct RBasic, klass), OBJECT_CLASS_AT);
SAME(offsetof(rb_method_entry_t, defined_class), OBJECT_CLASS_AT);
SAME(offsetof(struct vm_svar, cref_or_me), OBJECT_CLASS_AT);
SAME(VM_ENV_FLAG_LOCAL, LOCAL);
#if MINOR == 1
SAME(offsetof(rb_classext_t, iv_tbl), EXTENSION_TABLE);
SAME(offsetof(st_table, entries_bound), TABLE_END);
SAME(offsetof(st_table, entries), TABLE_ENTRIES);
#else
SAME(sizeof(rb_shape_t), SHAPE_BYTES);
SAME(offsetof(rb_shape_t, edge_name), SHAPE_NAME);
SAME(offsetof(rb_shape_t, next_iv_index), SHAPE_COUNT);
SAME(offsetof(rb_shape_t, type), SHAPE_TYPE);
SAME(offsetof(rb_shape_t, parent_id), SHAPE_PARENT);
SAME(SHAPE_IVAR, SHAPE_ADDS);
#endif
SAME(ISEQ_TYPE_METHOD, METHOD_CODE);
SAME(ISEQ_TYPE_BLOCK, BLOCK_CODE);
SAME(ISEQ_TYPE_MAIN, MAIN_CODE);
SAME(RSTRING_NOEMBED, STRING_IN_HEAP);
SAME(offsetof(struct RString, as.heap.ptr), STRING_POINTER);
SAME(RARRAY_EMBED_FLAG, ARRAY_IS_EMBEDDED);
SAME(offsetof(struct RArray, as.ary), ARRAY_EMBEDDED);
SAME(offsetof(struct RArray, as.heap.ptr), ARRAY_POINTER);
SAME(VM_FRAME_MAGIC_MASK, KIND_MASK);
SAME(VM_FRAME_MAGIC_TOP, TOP_FRAME);
SAME(VM_FRAME_MAGIC_DUMMY, DUMMY_FRAME);
SAME(VM_FRAME_FLAG_FINISH, FINISH);
SAME(VM_FRAME_FLAG_CFRAME, C_FRAME);

int main(void)
{
	return compare_layout(op_ruby_layout(MAJOR, MINOR), offsets, OP_RUBY_OFFSETS, MAJOR, MINOR);
}
