/* What the arrays of an op_walk_target hold for CPython. Its cookie is &PyCode_Type. */
#pragma once

enum op_python_address {
	OP_PY_RUNTIME,   /* _PyRuntime */
	OP_PY_EVALUATOR, /* _PyEval_EvalFrameDefault */
};

/* Each is the offset of a field, unless it says otherwise; 0 where a version lacks the field. */
enum op_python_offset {
	OP_PY_MINOR, /* the version, such as 11 */
	OP_PY_RUNTIME_INTERPRETERS,
	OP_PY_INTERPRETER_NEXT,
	OP_PY_INTERPRETER_THREADS,
	OP_PY_THREAD_NEXT,
	OP_PY_THREAD_ID,
	OP_PY_THREAD_FRAME,      /* in 3.11 and 3.12, its _PyCFrame */
	OP_PY_THREAD_BASE_FRAME, /* from 3.15, it ends the list of frames in place of NULL */
	OP_PY_CFRAME_FRAME,
	OP_PY_CFRAME_PREVIOUS,
	OP_PY_FRAME_BYTES, /* how many to read */
	OP_PY_FRAME_PREVIOUS,
	OP_PY_FRAME_CODE,
	OP_PY_FRAME_INSTRUCTION, /* an index up to 3.10, and then a pointer */
	OP_PY_FRAME_ENTRY,       /* is_entry in 3.11, and then the owner */
	OP_PY_FRAME_TLBC_INDEX,  /* which thread's copy of the bytecode it runs */
	OP_PY_FRAME_GENERATOR,   /* from 3.11 a generator holds its frame instead */
	OP_PY_GENERATOR_RESUMER, /* gi_exc_state.previous_item, which is set while it runs */
	OP_PY_OBJECT_TYPE,
	OP_PY_OBJECT_SIZE, /* also a string's length */
	OP_PY_CODE_BYTES,  /* how many to read */
	OP_PY_CODE_FLAGS,
	OP_PY_CODE_FIRST_LINE,
	OP_PY_CODE_VARIABLES,
	OP_PY_CODE_FILE,
	OP_PY_CODE_NAME, /* from 3.11, the qualified one */
	OP_PY_CODE_LINES,
	OP_PY_CODE_BYTECODE,
	OP_PY_CODE_TLBC,
	OP_PY_TLBC_ENTRIES,
	OP_PY_TUPLE_ITEMS,
	OP_PY_BYTES_DATA,
	OP_PY_STRING_STATE,
	OP_PY_STRING_KIND_SHIFT, /* in the state: 3 bits of kind, then `compact` and `ascii` */
	OP_PY_STRING_ASCII_DATA,
	OP_PY_STRING_OTHER_DATA,
	OP_PY_OFFSETS,
};

enum {
	OP_PY_RESUMER_BEFORE_FRAME = 24, /* bytes, from 3.11 */
	OP_PY_OWNED_BY_GENERATOR = 1,
	OP_PY_OWNED_BY_ENTRY = 3, /* the owner of the frame that _PyEval_EvalFrameDefault keeps */
	OP_PY_CO_NESTED = 0x10,
};
