/*
 * What the arrays of an op_walk_target hold for Ruby. Its cookie is &ruby_current_vm_ptr, or in a
 * stripped build &ruby_api_version.
 */
#pragma once

#include <stdint.h>

enum op_ruby_address {
	OP_RUBY_OBJECT_CLASS, /* rb_cObject */
};

/*
 * Each is the offset of a field, unless it says otherwise. A fiber is an execution context, and
 * code is the body of an instruction sequence.
 */
enum op_ruby_offset {
	OP_RUBY_VM_MAIN_THREAD,
	OP_RUBY_VM_SHAPES, /* only in 3.2 */
	OP_RUBY_THREAD_VM,
	OP_RUBY_THREAD_FIBER,
	OP_RUBY_FIBER_STACK,
	OP_RUBY_FIBER_STACK_WORDS,
	OP_RUBY_FIBER_FRAME,
	OP_RUBY_FIBER_TAG,
	OP_RUBY_FIBER_THREAD,
	OP_RUBY_FRAME_BYTES, /* its size */
	OP_RUBY_FRAME_PC,
	OP_RUBY_FRAME_SEQUENCE,
	OP_RUBY_FRAME_ENVIRONMENT,
	OP_RUBY_FRAME_JIT_RETURN,
	OP_RUBY_SEQUENCE_CODE,
	OP_RUBY_CODE_WORDS,
	OP_RUBY_CODE_INSTRUCTIONS,
	OP_RUBY_CODE_PATH,
	OP_RUBY_CODE_LABEL,
	OP_RUBY_CODE_FIRST_LINE,
	OP_RUBY_FIRST_LINE_SHIFT, /* 1 where it is a Fixnum */
	OP_RUBY_CODE_FIRST_COLUMN,
	OP_RUBY_CODE_ROWS,
	OP_RUBY_CODE_ROW_COUNT,
	OP_RUBY_CODE_RANKS, /* the last that is read */
	OP_RUBY_ROW_BYTES,  /* the size of a row, which starts with its line */
	OP_RUBY_STRING_EMBEDDED,
	OP_RUBY_CLASS_VARIABLES, /* in 3.1, its extension; 0 from 3.3, which has the next two */
	OP_RUBY_CLASS_NAME,
	OP_RUBY_CLASS_ATTACHED,
	OP_RUBY_SINGLETON_FLAG, /* a mask */
	OP_RUBY_OFFSETS,
	OP_RUBY_TLS_FIBER = OP_RUBY_OFFSETS, /* ruby_current_ec, which each file places itself */
};

/* For builds from 3.3 that have no symbols but those that they export, on x86-64. */
enum {
	OP_RUBY_STRIPPED = UINT16_MAX, /* in place of OP_RUBY_TLS_FIBER */
	OP_RUBY_TAG_VALUE = 8,
	OP_RUBY_TAG_CODE = 24, /* in the buffer of __builtin_setjmp */
	OP_RUBY_TAG_OUTER = 56,
	OP_RUBY_LIBC_TAG_CODE = 72, /* with _setjmp; scrambled, but always in the same way */
	OP_RUBY_LIBC_TAG_OUTER = 216,
	OP_RUBY_NIL = 4,
};

/* How a class keeps its variables in 3.1, and then in 3.2. */
enum {
	OP_RUBY_EXTENSION_TABLE = 8,
	OP_RUBY_TABLE_END = 40,
	OP_RUBY_TABLE_ENTRIES = 48,
	OP_RUBY_SHAPE_BYTES = 32,
	OP_RUBY_SHAPE_NAME = 8,
	OP_RUBY_SHAPE_COUNT = 16,
	OP_RUBY_SHAPE_TYPE = 24,
	OP_RUBY_SHAPE_PARENT = 28,
	OP_RUBY_SHAPE_ADDS = 1, /* the type of one that adds a variable */
};

/* What all known versions agree on. Every object starts with its flags. */
enum {
	OP_RUBY_TYPE_MASK = 0x1f,
	OP_RUBY_IS_CLASS = 2,
	OP_RUBY_IS_MODULE = 3,
	OP_RUBY_IS_STRING = 5,
	OP_RUBY_IS_ARRAY = 7,
	OP_RUBY_IS_INCLUSION = 0x1c, /* stands for a module among a class's ancestors */
	OP_RUBY_OBJECT_CLASS_AT = 8,
	OP_RUBY_MEMO_MASK = 0xf01f, /* for the types of the VM's own objects */
	OP_RUBY_IS_SPECIALS = 0x201a,
	OP_RUBY_IS_METHOD = 0x601a,
	OP_RUBY_IS_SEQUENCE = 0x701a,
	OP_RUBY_METHOD_CODE = 1, /* code starts with its type */
	OP_RUBY_BLOCK_CODE = 2,
	OP_RUBY_MAIN_CODE = 7,
	OP_RUBY_STRING_IN_HEAP = 1 << 13,
	OP_RUBY_STRING_SIZE = 16, /* in the flags, if the bytes are embedded here */
	OP_RUBY_STRING_SIZE_SHIFT = 14,
	OP_RUBY_STRING_POINTER = 24,
	OP_RUBY_ARRAY_IS_EMBEDDED = 1 << 13,
	OP_RUBY_ARRAY_EMBEDDED = 16,
	OP_RUBY_ARRAY_POINTER = 32,
	/* The flags of a frame, with which its environment starts. */
	OP_RUBY_KIND_MASK = 0x7fff0001,
	OP_RUBY_TOP_FRAME = 0x44440001,
	OP_RUBY_DUMMY_FRAME = 0x79990001,
	OP_RUBY_LOCAL = 0x2,   /* it lies within no other */
	OP_RUBY_FINISH = 0x20, /* rb_vm_exec returns when this frame does */
	OP_RUBY_C_FRAME = 0x80,
};

/* The `variant` of a function. */
enum {
	OP_RUBY_OF_SINGLETON = 1,
	OP_RUBY_COLUMN_SHIFT = 1, /* a block's, from 1; else 0 */
};

/* Returns the offsets for a version on a 64-bit machine, or NULL. */
const uint16_t *op_ruby_layout(uint32_t major, uint32_t minor);
