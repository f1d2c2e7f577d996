/*
 * Compares runtimes/python/layouts.c with the headers of the Python that this is compiled against.
 * Prints each difference, or else the version.
 */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <frameobject.h>
#if PY_MINOR_VERSION == 8
#include <internal/pycore_pystate.h>
#else
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "runtimes/python/layouts.h"

#ifdef Py_GIL_DISABLED
#define FREE_THREADED true
#else
#define FREE_THREADED false
#endif

#define AT(name, type, field) [OP_PY_##name] = offsetof(type, field)
#define PUBLISHED(name, field) AT(name, _Py_DebugOffsets, field)
#define AFTER(type, field) ((offsetof(type, field) + sizeof(((type *)NULL)->field) + 7) / 8 * 8)

static size_t offsets[OP_PY_OFFSETS] = {
	[OP_PY_MINOR] = PY_MINOR_VERSION,
	AT(THREAD_NEXT, PyThreadState, next),
	AT(THREAD_ID, PyThreadState, thread_id),
	AT(OBJECT_TYPE, PyObject, ob_type),
	AT(OBJECT_SIZE, PyVarObject, ob_size),
	AT(CODE_FIRST_LINE, PyCodeObject, co_firstlineno),
	AT(CODE_FILE, PyCodeObject, co_filename),
	AT(BYTES_DATA, PyBytesObject, ob_sval),
	AT(STRING_STATE, PyASCIIObject, state),
	[OP_PY_STRING_ASCII_DATA] = sizeof(PyASCIIObject),
	[OP_PY_STRING_OTHER_DATA] = sizeof(PyCompactUnicodeObject),
#if PY_MINOR_VERSION < 10
	AT(CODE_LINES, PyCodeObject, co_lnotab),
	[OP_PY_CODE_BYTES] = AFTER(PyCodeObject, co_lnotab),
#else
	AT(CODE_LINES, PyCodeObject, co_linetable),
	[OP_PY_CODE_BYTES] = AFTER(PyCodeObject, co_linetable),
#endif
#if PY_MINOR_VERSION < 13
	AT(RUNTIME_INTERPRETERS, _PyRuntimeState, interpreters.head),
	AT(INTERPRETER_NEXT, PyInterpreterState, next),
#endif
#if PY_MINOR_VERSION < 11
	AT(INTERPRETER_THREADS, PyInterpreterState, tstate_head),
	AT(THREAD_FRAME, PyThreadState, frame),
	[OP_PY_FRAME_BYTES] = 112,
	AT(FRAME_PREVIOUS, PyFrameObject, f_back),
	AT(FRAME_CODE, PyFrameObject, f_code),
	AT(FRAME_INSTRUCTION, PyFrameObject, f_lasti),
	AT(FRAME_GENERATOR, PyFrameObject, f_gen),
	AT(GENERATOR_RESUMER, PyGenObject, gi_exc_state.previous_item),
	AT(CODE_FLAGS, PyCodeObject, co_flags),
	AT(CODE_VARIABLES, PyCodeObject, co_varnames),
	AT(CODE_NAME, PyCodeObject, co_name),
	AT(TUPLE_ITEMS, PyTupleObject, ob_item),
#else
	[OP_PY_FRAME_BYTES] = AFTER(_PyInterpreterFrame, owner),
	AT(FRAME_PREVIOUS, _PyInterpreterFrame, previous),
	AT(CODE_NAME, PyCodeObject, co_qualname),
	AT(CODE_BYTECODE, PyCodeObject, co_code_adaptive),
#endif
#if PY_MINOR_VERSION == 11
	AT(FRAME_ENTRY, _PyInterpreterFrame, is_entry),
#elif PY_MINOR_VERSION > 11
	AT(FRAME_ENTRY, _PyInterpreterFrame, owner),
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
	AT(INTERPRETER_THREADS, PyInterpreterState, threads.head),
	AT(THREAD_FRAME, PyThreadState, cframe),
	AT(CFRAME_FRAME, _PyCFrame, current_frame),
	AT(CFRAME_PREVIOUS, _PyCFrame, previous),
	AT(FRAME_CODE, _PyInterpreterFrame, f_code),
	AT(FRAME_INSTRUCTION, _PyInterpreterFrame, prev_instr),
#elif PY_MINOR_VERSION > 12
	AT(THREAD_FRAME, PyThreadState, current_frame),
	AT(FRAME_CODE, _PyInterpreterFrame, f_executable),
	AT(FRAME_INSTRUCTION, _PyInterpreterFrame, instr_ptr),
#endif
#if PY_MINOR_VERSION >= 15
	AT(THREAD_BASE_FRAME, PyThreadState, base_frame),
#endif
#if PY_MINOR_VERSION >= 14 && FREE_THREADED
	AT(FRAME_TLBC_INDEX, _PyInterpreterFrame, tlbc_index),
	AT(CODE_TLBC, PyCodeObject, co_tlbc),
	AT(TLBC_ENTRIES, _PyCodeArray, entries),
#endif
};

static const size_t published_at[OP_PY_OFFSETS] = {
#if PY_MINOR_VERSION >= 13
	PUBLISHED(RUNTIME_INTERPRETERS, runtime_state.interpreters_head),
	PUBLISHED(INTERPRETER_NEXT, interpreter_state.next),
	PUBLISHED(INTERPRETER_THREADS, interpreter_state.threads_head),
	PUBLISHED(THREAD_NEXT, thread_state.next),
	PUBLISHED(THREAD_FRAME, thread_state.current_frame),
	PUBLISHED(THREAD_ID, thread_state.thread_id),
	PUBLISHED(FRAME_PREVIOUS, interpreter_frame.previous),
	PUBLISHED(FRAME_CODE, interpreter_frame.executable),
	PUBLISHED(FRAME_INSTRUCTION, interpreter_frame.instr_ptr),
	PUBLISHED(FRAME_ENTRY, interpreter_frame.owner),
	PUBLISHED(CODE_FILE, code_object.filename),
	PUBLISHED(CODE_NAME, code_object.qualname),
	PUBLISHED(CODE_LINES, code_object.linetable),
	PUBLISHED(CODE_FIRST_LINE, code_object.firstlineno),
	PUBLISHED(CODE_BYTECODE, code_object.co_code_adaptive),
#else
	0
#endif
#if PY_MINOR_VERSION >= 15
	PUBLISHED(THREAD_BASE_FRAME, thread_state.base_frame),
#endif
};

/* What the walker takes for granted. */
_Static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size), "");
_Static_assert(offsetof(PyTypeObject, tp_name) == offsetof(PyVarObject, ob_size) + 8, "");
_Static_assert(CO_NESTED == OP_PY_CO_NESTED, "");
#if PY_MINOR_VERSION >= 11
_Static_assert((int)FRAME_OWNED_BY_GENERATOR == (int)OP_PY_OWNED_BY_GENERATOR, "");
_Static_assert(offsetof(PyGenObject, gi_exc_state.previous_item) + OP_PY_RESUMER_BEFORE_FRAME ==
                       offsetof(PyGenObject, gi_iframe),
               "");
#endif
#if PY_MINOR_VERSION == 11
_Static_assert(offsetof(_PyInterpreterFrame, owner) == offsetof(_PyInterpreterFrame, is_entry) + 1,
               "");
#endif
#if PY_MINOR_VERSION >= 14
_Static_assert((int)FRAME_OWNED_BY_INTERPRETER == (int)OP_PY_OWNED_BY_ENTRY, "");
#elif PY_MINOR_VERSION >= 12
_Static_assert((int)FRAME_OWNED_BY_CSTACK == (int)OP_PY_OWNED_BY_ENTRY, "");
#endif

/* Returns 0 unless the three fields follow each other. */
static size_t kind_shift(void)
{
	const PyASCIIObject string = { .state = { .kind = 1, .compact = 1, .ascii = 1 } };
	uint32_t state;

	memcpy(&state, &string.state, sizeof(state));
	return state >> __builtin_ctz(state) == (1 | 8 | 16) ? (size_t)__builtin_ctz(state) : 0;
}

int main(void)
{
	const struct op_python_layout *layout = op_python_layout(PY_MINOR_VERSION, FREE_THREADED);
	int differences = 0;

	if (!layout)
		return puts("no layout") > 0;
	offsets[OP_PY_STRING_KIND_SHIFT] = kind_shift();
	for (int i = 0; i < OP_PY_OFFSETS; i++)
		if (layout->offsets[i] != offsets[i] || layout->published_at[i] != published_at[i])
			differences += printf("offset %d is %zu, published at %zu\n", i, offsets[i],
			                      published_at[i]);
	if (!differences)
		printf("3.%d%s\n", PY_MINOR_VERSION, FREE_THREADED ? "t" : "");
	return differences > 0;
}
