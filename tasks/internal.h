/* The inside of op_tasks: its processes and threads. Only the run's thread touches any of it. */
#pragma once

#include "base/vector.h"
#include "runtimes/methods.h"
#include "symbols/image_open.h"
#include "symbols/kernel/kernel.h"
#include "tasks/address_space.h"
#include "tasks/cgroup_paths.h"
#include "tasks/interpreters.h"
#include "tasks/saved_stacks.h"
#include "tasks/tasks.h"

#define OP_UNKNOWN_COMM "[unknown]"

struct op_proc_request;

/* Until an exec is over, samples have the user registers of the program before. */
enum op_exec_stage {
	OP_EXEC_OVER,
	OP_EXEC_MAPPING,
	OP_EXEC_MAPPED, /* and it may be over */
};

/* A process lasts as long as one of its threads does. */
struct op_process {
	LIST_HEAD(, op_thread) threads;
	uint32_t pid;
	uint32_t inner_pid;
	uint32_t parent;
	uint32_t alive; /* threads */
	uint64_t version;
	uint64_t born;          /* it is known to have existed by then; 0 if nothing is known */
	uint64_t known_at;      /* its mappings were all known then; 0 if they never were */
	uint64_t left_at;       /* it may have changed unseen since, outside the cgroup */
	uint64_t exec_at;       /* 0 unless the run has seen one */
	uint64_t program_since; /* its exec, or that of the process it was forked from; or later */
	uint64_t read_at;       /* from /proc */
	uint64_t reread_at;
	uint32_t rereads;
	enum op_cause unread; /* why some of its mappings could not be read or kept, if so */
	struct op_proc_request *request;
	struct op_address_space *space;
	struct op_image *exe;
	struct op_invocation *invocation;    /* made when it is first needed */
	struct op_image *perf_map;           /* made when it is first needed */
	struct op_image *inherited_perf_map; /* that of the process it was forked from */
	uint64_t jit_sampled_at;
	uint64_t perf_map_due;     /* when to read the map again; 0 until its first sample */
	struct op_jit_reader *jit; /* NULL unless it has a JIT runtime that can be read */
	uint64_t jit_code_size;    /* of the mapping by which `jit` was found */
	struct op_interpreter *interpreters;
	bool program_examined; /* for an interpreter that it embeds */
	enum op_exec_stage exec_stage;
	bool untracked; /* found not to be followed */
	char comm[OP_COMM_MAX];
};

struct op_thread {
	struct op_task task;
	struct op_process *process;
	uint64_t process_version; /* that `task` reflects; 0 after a change to the thread */
	uint32_t tid;
	bool alive;
	bool named; /* its name is known, or has been looked for */
	uint64_t gone_at;
	struct op_proc_request *request;
	LIST_ENTRY(op_thread) sibling;
	TAILQ_ENTRY(op_thread) gone; /* unless it is alive */
};

/* A side-band record that has been read and not yet applied, with the work started for it. */
struct op_early_open {
	LIST_ENTRY(op_early_open) link;
	uint64_t key;
	uint64_t time;
	uint64_t start; /* the addresses whose mapping it changes */
	uint64_t end;
	uint32_t pid;
	size_t bytes; /* of the budget */
	struct op_image *image;
	struct op_interpreter *interpreter;
	struct op_invocation *invocation;
	struct op_proc_request *request;
};

enum op_pseudo_image {
	OP_PSEUDO_ANON,
	OP_PSEUDO_HEAP,
	OP_PSEUDO_STACK,
	OP_PSEUDO_KERNEL_DATA,
	OP_PSEUDO_IMAGES,
};

struct op_tasks {
	struct op_symbolizer *symbolizer;
	struct op_tasks_options options;
	struct op_listener listener;
	struct op_budget budget;
	struct op_map threads;
	struct op_map processes;
	struct op_thread *last_thread;
	TAILQ_HEAD(, op_thread) gone;
	size_t alive;
	uint64_t unfollowed;
	uint64_t version;
	uint64_t perf_maps_asked_at; /* when all that are in use were last asked to catch up */
	uint64_t perf_map_grew_at;   /* the latest of any that is sampled */
	uint64_t lost_at; /* processes that were last known before this may have changed unseen */
	uint64_t sweep_at;
	uint32_t epoch; /* never 0 */
	struct op_map early_open_keys;
	LIST_HEAD(, op_early_open) early_opens;
	OP_VECTOR(struct op_image *) replaced; /* which the last trace may still borrow */
	struct op_task nobody;
	struct op_task idle;
	struct op_image *pseudo_images[OP_PSEUDO_IMAGES];
	struct op_image *vdso;
	struct op_image *kernel;
	struct op_address_space *kernel_code; /* loaded during the run */
	struct op_range lock_text;
	bool lock_text_known;
	struct op_cgroup_paths cgroups;
	uint64_t last_cgroup; /* that did not have to be waited for */
	struct op_unwinder *unwinder;
	struct op_saved_stacks saved;
	struct op_methods methods;
	struct op_interpreters interpreters;
	struct op_runtime_notes runtime_notes;
	struct op_jit_readers jit_readers;
};
