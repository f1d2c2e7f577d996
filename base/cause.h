/*
 * Why a frame has no name or line, or a stack has no root. A cause is set where it is observed, and
 * travels with the frame or the name; report/causes.c has the sentence and the hint for each.
 */
#pragma once

enum op_cause {
	OP_CAUSE_NONE,

	/* The address lies in no known mapping. */
	OP_CAUSE_UNMAPPED,
	OP_CAUSE_NO_PTRACE,      /* /proc/PID was refused, and we lack CAP_SYS_PTRACE */
	OP_CAUSE_PROC_FORBIDDEN, /* it was refused although we have it */
	OP_CAUSE_PROC_LATE,
	OP_CAUSE_PROCESS_GONE,
	OP_CAUSE_OTHER_NAMESPACE,
	OP_CAUSE_TASK_BUDGET,

	/* The daemon or its worker ran out of a resource. */
	OP_CAUSE_RLIMIT_NOFILE,
	OP_CAUSE_RLIMIT_FSIZE,
	OP_CAUSE_RLIMIT_AS, /* or RLIMIT_DATA */
	OP_CAUSE_FILE_MAX,
	OP_CAUSE_NO_MEMORY,
	OP_CAUSE_NO_THREAD,
	OP_CAUSE_NO_PROCESS,
	OP_CAUSE_QUEUE_FULL,
	OP_CAUSE_INDEX_BUDGET,
	OP_CAUSE_PERF_MAP_BUDGET,
	OP_CAUSE_METHOD_BUDGET,

	/* The file could not be indexed. */
	OP_CAUSE_FILE_GONE,
	OP_CAUSE_NO_MAP_FILES,   /* only /proc/PID/map_files still leads to it */
	OP_CAUSE_NO_READ_SEARCH, /* it was refused, and we lack CAP_DAC_READ_SEARCH */
	OP_CAUSE_FILE_FORBIDDEN, /* it was refused although we have it */
	OP_CAUSE_FILE_STALLED,
	OP_CAUSE_FILE_REWRITTEN,
	OP_CAUSE_FILE_UNREADABLE,
	OP_CAUSE_NOT_ELF,
	OP_CAUSE_FILE_DAMAGED,
	OP_CAUSE_FILE_TOO_LARGE,
	OP_CAUSE_INDEX_LATE,
	OP_CAUSE_NO_INDEXER,
	OP_CAUSE_WORKER_TIMEOUT,
	OP_CAUSE_WORKER_DIED,
	OP_CAUSE_NO_BUILD_ID,
	OP_CAUSE_BUILD_ID_UNMATCHED,
	OP_CAUSE_VDSO_32,

	/* The image has no name or line for the address. */
	OP_CAUSE_STRIPPED,
	OP_CAUSE_NO_SYMBOL,
	OP_CAUSE_NO_LINE_TABLE,
	OP_CAUSE_DWARF_PARTIAL,
	OP_CAUSE_GO_CALLS,
	OP_CAUSE_ONLY_LINE_TABLES,
	OP_CAUSE_DOWNLOADING,
	OP_CAUSE_LINES_UNSUPPORTED,
	OP_CAUSE_RUNTIME_NO_LINE,
	OP_CAUSE_NO_PERF_MAP,
	OP_CAUSE_PERF_MAP_UNTRUSTED,
	OP_CAUSE_PERF_MAP_INCOMPLETE,
	OP_CAUSE_PERF_MAP_TOO_LARGE,
	OP_CAUSE_JITDUMP_INCOMPLETE,
	OP_CAUSE_JITDUMP_UNUSABLE,
	OP_CAUSE_CODE_REPLACED,
	OP_CAUSE_RECORDED_JIT,
	OP_CAUSE_RECORDED_UNKNOWN,
	OP_CAUSE_KERNEL_HIDDEN,
	OP_CAUSE_OTHER_KERNEL,
	OP_CAUSE_NO_KERNEL_SYMBOL,

	/* The stack is cut. It also is by any cause above that leaves code without unwind rules. */
	OP_CAUSE_DEPTH,
	OP_CAUSE_DEPTH_MAX,
	OP_CAUSE_COPY_ENDED, /* a larger copy of the stack would go further */
	OP_CAUSE_COPY_MAX,   /* the largest would not */
	OP_CAUSE_COPY_SHORT, /* the kernel copied less than it was asked to */
	OP_CAUSE_COPY_NO_ROOM,
	OP_CAUSE_MAX_STACK,
	OP_CAUSE_NO_FRAME_POINTER,
	OP_CAUSE_NO_UNWINDER, /* the same, where unwind rules cannot be used instead */
	OP_CAUSE_SIGNAL_IN_CHAIN,
	OP_CAUSE_SIGNAL_STACK,
	OP_CAUSE_LANDING,
	OP_CAUSE_NO_RULES,
	OP_CAUSE_NOT_DECODED,
	OP_CAUSE_RED_ZONE,
	OP_CAUSE_RULE_UNSUPPORTED,
	OP_CAUSE_RULES_LATE,
	OP_CAUSE_JIT_FRAME,
	OP_CAUSE_GO_STACK_SWITCH,
	OP_CAUSE_GO_COPY_MAX,
	OP_CAUSE_BAD_CALLER,
	OP_CAUSE_NO_CALLERS,
	OP_CAUSE_RECORDED_CUT,

	/* An interpreter's frames, or a name among them, could not be read. */
	OP_CAUSE_INTERPRETER_TORN,
	OP_CAUSE_INTERPRETER_LATE, /* a reader came after the thread had run on */
	OP_CAUSE_INTERPRETER_REFUSED,
	OP_CAUSE_INTERPRETER_UNREAD,
	OP_CAUSE_INTERPRETER_UNLINKED,
	OP_CAUSE_SUBINTERPRETER,
	OP_CAUSE_INTERPRETER_DEEP,
	OP_CAUSE_INTERPRETER_NAME,

	/* A JIT runtime's frame has no name, or ends the stack. */
	OP_CAUSE_JIT_UNPROVEN,
	OP_CAUSE_JIT_BAD_FRAME,
	OP_CAUSE_JIT_CHAIN,
	OP_CAUSE_JIT_IN_HEAP,
	OP_CAUSE_JIT_EXITED,
	OP_CAUSE_JIT_LATE,
	OP_CAUSE_JIT_NO_READER,

	/* Some time of off-cpu or wall has no stack. */
	OP_CAUSE_WAIT_BEFORE_RUN,
	OP_CAUSE_WAIT_NOT_PERMITTED,
	OP_CAUSE_WAIT_SAMPLE_LOST,
	OP_CAUSE_WAIT_NOT_DRAWN,
	OP_CAUSE_RAN_UNSAMPLED,

	OP_CAUSES,
};

/* Returns the resource limit that -errno points to, where no file is at fault; or OP_CAUSE_NONE. */
enum op_cause op_shortage(int status);
/* Returns the cause for a -errno from the ELF worker or from building an index. */
enum op_cause op_cause_of_worker(int status);
/* For -errno from reading /proc/PID. */
enum op_cause op_cause_of_proc(int status);
/* For -errno from opening a mapped file. */
enum op_cause op_cause_of_open(int status);
