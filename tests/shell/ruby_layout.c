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
	AT(CODE_ROWS, body_t, insns_info.body),
	AT(CODE_ROW_COUNT, body_t, insns_info.size),
	AT(CODE_RANKS, body_t, insns_info.succ_index_table),
	[OP_RUBY_ROW_BYTES] = sizeof(struct iseq_insn_info_entry),
	AT(STRING_EMBEDDED, struct RString, as.embed.ary),
};

#define SAME(theirs, ours) _Static_assert((int)(theirs) == (int)OP_RUBY_##ours, #ours)

SAME(RUBY_T_MASK, TYPE_MASK);
SAME(RUBY_T_STRING, IS_STRING);
SAME(RUBY_T_ARRAY, IS_ARRAY);
SAME(RUBY_T_IMEMO | imemo_iseq << RUBY_FL_USHIFT, IS_SEQUENCE);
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
