/*
 * The interpreters in a run's processes: finds them among the mappings, has their frames captured,
 * and adds those to stacks. For the run's thread.
 */
#pragma once

#include <sys/queue.h>

#include "base/walkers.h"
#include "runtimes/recognition.h"
#include "runtimes/remote.h"
#include "runtimes/source_rights.h"

struct op_process;
struct op_tasks;

enum op_capture_means {
	OP_CAPTURE_NONE,
	OP_CAPTURE_BPF,
	OP_CAPTURE_READERS,
};

/* A mapping that holds an interpreter, or may. */
struct op_interpreter {
	struct op_interpreter *next;        /* of the same process, by address */
	LIST_ENTRY(op_interpreter) pending; /* until its file has been examined */
	struct op_process *process;         /* NULL for an MMAP record that is not yet applied */
	uint32_t pid;
	struct op_mapping mapping; /* owns its image */
	struct op_build build;     /* with the addresses of this process; may have no language */
	enum op_cause failure;     /* why its file could not be examined */
	struct op_rights_record *rights; /* for a language whose source is scanned; or NULL */
	enum op_capture_means means;
	uint64_t since; /* when it was found; once it is known, when its walker was set */
	bool settled;
	bool embedded; /* its file is a program with code of its own */
	bool noted;
};

/* Start from zeroes. */
struct op_interpreters {
	struct op_walkers *walkers; /* NULL if frames cannot be captured with samples */
	LIST_HEAD(, op_interpreter) pending;
	struct op_recognitions recognitions;
	/* Why a walker could not be set, the last time. */
	struct op_error no_bpf;
	struct op_error no_reader;
	struct op_interpreter_scratch *scratch;
	uint64_t last_plain; /* the hash of a file whose first index had no language's marker */
};

/*
 * Loads the walkers of the languages that a command's words name, and of the files that the process
 * which is about to exec it has mapped. That takes longer than an interpreter's way to its first
 * call.
 */
void op_interpreters_expect(struct op_tasks *tasks, uint32_t pid, const char *command);

/* Returns NULL unless the mapping's file may be an interpreter, by its name or its size. */
struct op_interpreter *op_interpreter_new(struct op_tasks *tasks, uint32_t pid,
                                          struct op_process *process,
                                          const struct op_mapping *mapping);
/* Frees a list, which may be empty. */
void op_interpreter_drop(struct op_tasks *tasks, struct op_interpreter **list);

/* Takes each mapping of code that a process gains. */
void op_interpreters_map(struct op_tasks *tasks, struct op_process *process,
                         const struct op_mapping *mapping);
void op_interpreters_inherit(struct op_tasks *tasks, struct op_process *child,
                             const struct op_process *parent);
/* The process has gone. */
void op_interpreters_end(struct op_tasks *tasks, struct op_process *process);
/* Goes on with those whose files have been opened or examined. Never waits. */
void op_interpreters_poll(struct op_tasks *tasks);
/* After the processes have gone. */
void op_interpreters_free(struct op_interpreters *interpreters);

/*
 * Returns the known interpreter of a process that has a sample, or NULL, and notes why frames will
 * be missing. `queued_at` is set to the start time of a pending lookup, or 0.
 */
const struct op_interpreter *op_interpreter_of(struct op_tasks *tasks, struct op_process *process,
                                               uint64_t *queued_at);

/* Takes NULL. */
void op_interpreter_scratch_free(struct op_interpreter_scratch *scratch);
/* Returns where the unwinder is to put each frame's stack pointer, or NULL when out of memory. */
uint64_t *op_interpreters_stack_pointers(struct op_tasks *tasks);
/*
 * Adds the sample's interpreted frames to a trace whose user frames start at `first` and end for
 * the reason `cut`, and shortens it to the run's depth. Returns why the result is cut, if it is.
 * Needs op_interpreters_stack_pointers.
 */
enum op_cause op_interpreter_add_frames(struct op_tasks *tasks,
                                        const struct op_interpreter *interpreter,
                                        const struct op_sample *sample, uint32_t first,
                                        enum op_cause cut, struct op_stack_trace *trace);
