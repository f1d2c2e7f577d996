#include "report/causes.h"

struct wording {
	const char *cause;
	const char *hint;        /* NULL if nothing helps */
	const char *replay_hint; /* takes its place for a recording */
	const char *confined;    /* takes the place of both in a confined instance */
};

#define WITH_FRAME_POINTERS "build with -fno-omit-frame-pointer"
#define WITH_TABLES                                                                                \
	WITH_FRAME_POINTERS " or -fasynchronous-unwind-tables, or add .cfi directives to assembly"
#define WITH_DWARF "record with --call-graph dwarf"

static const struct wording wordings[OP_CAUSES] = {
	[OP_CAUSE_NONE] = { "the cause is not known" },

	[OP_CAUSE_UNMAPPED] = { "the address lay in no mapping that is known" },
	[OP_CAUSE_NO_PTRACE] = { "the profiler may not read /proc/PID of another user's process, "
	                         "or of a more privileged one",
	                         "give it CAP_SYS_PTRACE (docker run --cap-add SYS_PTRACE)" },
	[OP_CAUSE_PROC_FORBIDDEN] = { "/proc/PID was refused in spite of CAP_SYS_PTRACE, as by a "
	                              "security module or from a user namespace" },
	[OP_CAUSE_PROC_LATE] = { "the process's mappings had not yet been read from /proc" },
	[OP_CAUSE_PROCESS_GONE] = { "the process had exited or called exec before its /proc/PID "
	                            "could be read" },
	[OP_CAUSE_OTHER_NAMESPACE] = { "the task is outside the profiler's pid namespace",
	                               "profile from the host's (docker run --pid host)" },
	[OP_CAUSE_TASK_BUDGET] = { "the run's memory for tasks and mappings was used up",
	                           "profile fewer processes",
	                           .confined = "this instance's memory for tasks and mappings was "
	                                       "used up; raise its limit max_memory" },

	[OP_CAUSE_RLIMIT_NOFILE] = { "the profiler ran out of descriptors",
	                             "raise its RLIMIT_NOFILE (ulimit -n)" },
	[OP_CAUSE_RLIMIT_FSIZE] = { "the index, a file in memory, is past the profiler's limit on "
	                            "file size",
	                            "start it with a higher RLIMIT_FSIZE (ulimit -f)" },
	[OP_CAUSE_RLIMIT_AS] = { "the profiler ran into its limit on memory",
	                         "start it with a higher RLIMIT_AS or RLIMIT_DATA (ulimit -v, "
	                         "-d)" },
	[OP_CAUSE_FILE_MAX] = { "the machine ran out of descriptors", "raise fs.file-max" },
	[OP_CAUSE_NO_MEMORY] = { "the profiler ran out of memory",
	                         "raise its memory limit or free some" },
	[OP_CAUSE_NO_THREAD] = { "the profiler could not start a thread to read files",
	                         "raise its limit on tasks (ulimit -u, pids.max) or on memory "
	                         "(ulimit -v)" },
	[OP_CAUSE_NO_PROCESS] = { "the profiler could not start a worker process",
	                          "raise its limit on tasks (ulimit -u, pids.max)" },
	[OP_CAUSE_QUEUE_FULL] = { "too many files were waiting to be opened" },
	[OP_CAUSE_INDEX_BUDGET] = { "the memory for symbol tables of this file's owner is used up",
	                            "profile fewer programs",
	                            .confined = "this instance's memory for symbol tables is used "
	                                        "up; raise its limit max_symbol_memory" },
	[OP_CAUSE_PERF_MAP_BUDGET] = { "the memory for perf maps of this process's user is used up",
	                               "profile fewer processes",
	                               .confined = "this instance's memory for perf maps is used "
	                                           "up; raise its limit max_symbol_memory, and "
	                                           "profile again" },
	[OP_CAUSE_METHOD_BUDGET] = { "the memory for the names of a language's functions is used "
	                             "up",
	                             "rotate more often",
	                             .confined = "this instance's memory for names is used up; "
	                                         "raise its limit max_symbol_memory" },

	[OP_CAUSE_FILE_GONE] = { "the file had gone or been replaced before it could be opened" },
	[OP_CAUSE_NO_MAP_FILES] = { "the file is no longer at its path, and the profiler may not "
	                            "open /proc/PID/map_files",
	                            "give it CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN" },
	[OP_CAUSE_NO_READ_SEARCH] = { "the profiler may not read the file",
	                              "make it readable, or give the profiler "
	                              "CAP_DAC_READ_SEARCH" },
	[OP_CAUSE_FILE_FORBIDDEN] = { "the file was refused in spite of the profiler's "
	                              "capabilities, as on FUSE without allow_other" },
	[OP_CAUSE_FILE_STALLED] = { "the file's filesystem did not answer in time" },
	[OP_CAUSE_FILE_REWRITTEN] = { "the file was overwritten in place",
	                              "install a new build with mv or install, not cp" },
	[OP_CAUSE_FILE_UNREADABLE] = { "the file's filesystem failed to read or map it",
	                               "run a copy from another filesystem" },
	[OP_CAUSE_NOT_ELF] = { "the file is not in ELF format" },
	[OP_CAUSE_FILE_DAMAGED] = { "the file is damaged" },
	[OP_CAUSE_FILE_TOO_LARGE] = { "reading the file went past a worker's limit on memory or "
	                              "size" },
	[OP_CAUSE_INDEX_LATE] = { "the file's names were not ready in time", "read again" },
	[OP_CAUSE_NO_INDEXER] = { "oprofilefs-indexer is missing, may not be run, or is of another "
	                          "version",
	                          "install it, and start the profiler again" },
	[OP_CAUSE_WORKER_TIMEOUT] = { "reading the file took longer than a worker may" },
	[OP_CAUSE_WORKER_DIED] = { "the worker that was to read the file failed or was killed" },
	[OP_CAUSE_NO_BUILD_ID] = { "the recording has no build id for the file, and the file here "
	                           "may "
	                           "not be the one that was mapped",
	                           "record with --buildid-mmap" },
	[OP_CAUSE_BUILD_ID_UNMATCHED] = { "no file here has the recording's build id",
	                                  "put it at its path or in ~/.debug" },
	[OP_CAUSE_VDSO_32] = { "the vDSO of a 32-bit process is not read" },

	[OP_CAUSE_STRIPPED] = { "the file is stripped",
	                        "install its debug symbols, or build it without stripping" },
	[OP_CAUSE_NO_SYMBOL] = { "no symbol of the file covers the address" },
	[OP_CAUSE_NO_LINE_TABLE] = { "no line table covers the code",
	                             "build with -g, or install debug symbols" },
	[OP_CAUSE_DWARF_PARTIAL] = { "part of the DWARF is in a file that was not found",
	                             "put its debug, .dwo, .dwp or dwz file in place, and read "
	                             "again" },
	[OP_CAUSE_GO_CALLS] = { "Go's table of inlined calls is damaged, or of a version that is "
	                        "not known" },
	[OP_CAUSE_ONLY_LINE_TABLES] = { "the DWARF is only for line tables, so inlined functions "
	                                "lack their scopes, and those that share a name and a "
	                                "file are one row",
	                                "build with -g, clang's -fdebug-info-for-profiling, or "
	                                "Rust's debuginfo=limited" },
	[OP_CAUSE_DOWNLOADING] = { "the debug file is still being downloaded", "read again later" },
	[OP_CAUSE_LINES_UNSUPPORTED] = { "lines are not read for the kernel, the vDSO or JIT "
	                                 "code" },
	[OP_CAUSE_RUNTIME_NO_LINE] = { "the runtime has no line for the code, or it was not read "
	                               "with the sample" },
	[OP_CAUSE_NO_PERF_MAP] = { "the code is in no ELF file, and its process has no "
	                           "/tmp/perf-PID.map",
	                           "if it is JIT code, run node with --perf-basic-prof, Python "
	                           "with -X perf, or Java with "
	                           "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit" },
	[OP_CAUSE_PERF_MAP_UNTRUSTED] = { "/tmp/perf-PID.map is not a regular file of the "
	                                  "process's user, or is another program's by its time" },
	[OP_CAUSE_PERF_MAP_INCOMPLETE] = { "/tmp/perf-PID.map does not list this code",
	                                   "for Java, run jcmd PID Compiler.perfmap" },
	[OP_CAUSE_PERF_MAP_TOO_LARGE] = { "/tmp/perf-PID.map is past the limit on size, 128 MiB" },
	[OP_CAUSE_JITDUMP_INCOMPLETE] = { "jit-PID.dump does not list this code yet",
	                                  "read the profile again once the process has exited" },
	[OP_CAUSE_JITDUMP_UNUSABLE] = { "jit-PID.dump is damaged, over 4 GiB, or not a regular "
	                                "file "
	                                "of the process's user" },
	[OP_CAUSE_CODE_REPLACED] = { "the JIT put other code at the address at about that time" },
	[OP_CAUSE_RECORDED_JIT] = { "anonymous code in a recording has no names" },
	[OP_CAUSE_RECORDED_UNKNOWN] = { "the run that was recorded did not know it either" },
	[OP_CAUSE_KERNEL_HIDDEN] = { "the kernel hides its addresses",
	                             "give the profiler CAP_SYSLOG, with kernel.kptr_restrict "
	                             "below 2" },
	[OP_CAUSE_OTHER_KERNEL] = { "the recording is not known to be of the running kernel" },
	[OP_CAUSE_NO_KERNEL_SYMBOL] = { "the kernel has no name for this code, or has unloaded "
	                                "it" },

	[OP_CAUSE_DEPTH] = { "the stack is too deep", "raise backtrace_depth" },
	[OP_CAUSE_DEPTH_MAX] = { "the stack is deeper than the largest backtrace_depth" },
	[OP_CAUSE_COPY_ENDED] = { "the stack goes on past the bytes that were copied",
	                          "raise backtrace_bytes, up to 61440", WITH_DWARF ",65528" },
	[OP_CAUSE_COPY_MAX] = { "the stack goes on past the most bytes that can be copied",
	                        WITH_FRAME_POINTERS ", and leave backtrace_mode at auto",
	                        WITH_FRAME_POINTERS ", and record with --call-graph fp" },
	[OP_CAUSE_COPY_SHORT] = { "the kernel stopped copying the stack at a page that was not in "
	                          "memory" },
	[OP_CAUSE_COPY_NO_ROOM] = { "the ring was nearly full, so less of the stack was copied",
	                            "raise cpu_buffer_size, or sample less often" },
	[OP_CAUSE_MAX_STACK] = { "the kernel follows frame pointers for only "
	                         "kernel.perf_event_max_stack frames",
	                         "raise that between runs", "raise that, and record again" },
	[OP_CAUSE_NO_FRAME_POINTER] = { "the code keeps no frame pointer",
	                                WITH_FRAME_POINTERS ", or leave backtrace_mode at auto",
	                                WITH_FRAME_POINTERS ", or " WITH_DWARF },
	[OP_CAUSE_NO_UNWINDER] = { "the code keeps no frame pointer, and unwind tables are used "
	                           "only for x86-64 and arm64",
	                           WITH_FRAME_POINTERS },
	[OP_CAUSE_SIGNAL_IN_CHAIN] = { "frame pointers do not lead out of a signal handler",
	                               "leave backtrace_mode at auto", WITH_DWARF },
	[OP_CAUSE_SIGNAL_STACK] = { "a signal handler ran on a stack of its own, and only that "
	                            "one was copied" },
	[OP_CAUSE_LANDING] = { "an exception, longjmp or setcontext was replacing the registers "
	                       "that lead to the callers" },
	[OP_CAUSE_NO_RULES] = { "the code has no unwind tables, and neither its instructions nor a "
	                        "frame pointer tell where its caller is",
	                        WITH_TABLES },
	[OP_CAUSE_NOT_DECODED] = { "the code has no unwind tables or frame pointer, and was not "
	                           "decoded, which is done only for some megabytes of x86-64 code",
	                           WITH_TABLES },
	[OP_CAUSE_RED_ZONE] = { "the code keeps the way to its caller below the stack pointer, "
	                        "which is not copied" },
	[OP_CAUSE_RULE_UNSUPPORTED] = { "the code's unwind table needs a DWARF expression or a "
	                                "register that the unwinder does not follow" },
	[OP_CAUSE_RULES_LATE] = { "the file's unwind tables were not ready in time",
	                          "samples wait longer, up to 5 s, with a higher cpu_buffer_size "
	                          "or a lower rate" },
	[OP_CAUSE_JIT_FRAME] = { "JIT code has no unwind tables, and this keeps no frame pointer",
	                         "Java's does with -XX:+PreserveFramePointer, and "
	                         "Ruby's with --yjit-perf=fp; that of PCRE2 or numba cannot" },
	[OP_CAUSE_GO_STACK_SWITCH] = { "Go's runtime switched stacks, and no frame pointer leads "
	                               "back to the goroutine, as while its stack grows or C code "
	                               "uses that register" },
	[OP_CAUSE_GO_COPY_MAX] = { "the goroutine's stack goes on past the most bytes that can be "
	                           "copied" },
	[OP_CAUSE_BAD_CALLER] = { "the next frame is not in code or not on the stack, as at the "
	                          "base of a coroutine or where unwind tables are wrong" },
	[OP_CAUSE_NO_CALLERS] = { "the sample came without its callers", NULL, WITH_DWARF },
	[OP_CAUSE_RECORDED_CUT] = { "the stack was cut already when it was recorded" },

	[OP_CAUSE_INTERPRETER_TORN] = { "the interpreter was changing its frames, or they were "
	                                "damaged, so the stack has only native ones" },
	[OP_CAUSE_INTERPRETER_LATE] = { "the thread may have run on before its interpreter's "
	                                "frames "
	                                "were read, so the stack has only native ones",
	                                "mount as root, with BPF, which reads them with the "
	                                "sample" },
	[OP_CAUSE_INTERPRETER_REFUSED] = { "the interpreter's memory may not be read, so the stack "
	                                   "has only native frames",
	                                   "with kernel.yama.ptrace_scope 1, only the command of "
	                                   "opfs run and its descendants can be; lower it, or "
	                                   "mount as root" },
	[OP_CAUSE_INTERPRETER_UNREAD] = { "the interpreter's frames were not read with the sample, "
	                                  "so the stack has only native ones" },
	[OP_CAUSE_INTERPRETER_UNLINKED] = { "a generator was not linked to its caller, as under "
	                                    "throw() in Python 3.9" },
	[OP_CAUSE_SUBINTERPRETER] = { "the process has several Python interpreters, and nothing "
	                              "tells where in the stack each one's frames belong" },
	[OP_CAUSE_INTERPRETER_DEEP] = { "the interpreter's frames and their names did not fit in "
	                                "one sample" },
	[OP_CAUSE_INTERPRETER_NAME] = { "the function's name was not in the process's resident "
	                                "memory" },

	[OP_CAUSE_JIT_UNPROVEN] = { "the runtime may have replaced the code before it was read, or "
	                            "it is a stub that leads to WebAssembly" },
	[OP_CAUSE_JIT_BAD_FRAME] = { "the runtime's code was between frames, or in a stub whose "
	                             "caller cannot be told" },
	[OP_CAUSE_JIT_CHAIN] = { "the runtime's compiled code keeps no frame pointer",
	                         "write auto to backtrace_mode" },
	[OP_CAUSE_JIT_IN_HEAP] = { "a virtual thread's older frames were in the heap, and were not "
	                           "copied: that takes BPF, and a collector other than ZGC" },
	[OP_CAUSE_JIT_EXITED] = { "the process had exited before its runtime's code could be "
	                          "read" },
	[OP_CAUSE_JIT_LATE] = { "the runtime's code could not be read in time, as when it is "
	                        "swapped out or there are too many samples" },
	[OP_CAUSE_JIT_NO_READER] = { "oprofilefs-reader is missing, may not be run, or is of "
	                             "another version" },

	[OP_CAUSE_WAIT_BEFORE_RUN] = { "the wait began before the run, and ended before its stack "
	                               "was read" },
	[OP_CAUSE_WAIT_NOT_PERMITTED] = { "a wait's stack is taken in kernel mode, which is not "
	                                  "permitted",
	                                  "mount as root, or with CAP_PERFMON" },
	[OP_CAUSE_WAIT_SAMPLE_LOST] = { "no sample came from the switch that began the wait" },
	[OP_CAUSE_WAIT_NOT_DRAWN] = { "a long wait came among many short ones, of which only some "
	                              "have their stack taken" },
	[OP_CAUSE_RAN_UNSAMPLED] = { "the thread ran too briefly to be sampled",
	                             "sample more often with count" },
};

void op_format_cause(struct op_text *text, enum op_cause cause, const struct op_run_stats *stats)
{
	const struct wording *wording = &wordings[cause];
	const char *hint =
		stats->replay && wording->replay_hint ? wording->replay_hint : wording->hint;

	if (stats->hide_addresses && wording->confined) {
		op_text_add(text, wording->confined);
		return;
	}
	op_text_add(text, wording->cause);
	if (hint)
		op_text_printf(text, "; %s", hint);
}
