/* Walks the user part of a sample's stack. Never waits, allocates or makes a system call. */
#pragma once

#include "base/section.h"
#include "elf/index.h"

/* The user registers that unwinding needs, as sample_regs_user; 0 where it cannot unwind. */
uint64_t op_unwind_regs_mask(void);

/* What lies at a code address. */
struct op_unwind_target {
	const struct op_mapping *mapping; /* NULL if nothing executable does */
	const struct op_index *index;     /* with unwind rows; NULL if there are none to be had */
	bool pending;                     /* the index is on its way */
	enum op_frame_type type;          /* of frames in the mapping */
	enum op_cause cause;              /* why there is no mapping or no index */
	bool has_runtime;                 /* a JIT runtime may have frames in the mapping */
};

/* Where a walk has got to. */
struct op_unwind_position {
	uint64_t pc;
	bool exact;          /* pc is not a return address */
	uint64_t known;      /* a bit for each of `regs`; 0 on the kernel's chain */
	uint64_t *regs;      /* by DWARF number */
	uint64_t stack_base; /* the address of the capture's copy */
	uint64_t missed;     /* set with OP_RUNTIME_CUT if this address outside the copy is why */
};

enum op_runtime_step {
	OP_RUNTIME_DECLINED, /* it is not the runtime's code, and nothing has changed */
	OP_RUNTIME_STEPPED,
	OP_RUNTIME_CUT, /* the trace's `cut` says why */
};

/* The process being unwound. */
struct op_unwind_space {
	/* Called only when an address is outside the mapping that it last returned. */
	struct op_unwind_target (*find)(struct op_unwind_space *space, uint64_t address,
	                                bool want_index);
	/*
	 * Called for code with `has_runtime`. Appends frames, until the trace has `max`, and moves
	 * the position to the native code that called them. On the kernel's chain it appends only
	 * those of the pc, and the chain leads on.
	 */
	enum op_runtime_step (*step_runtime)(struct op_unwind_space *space,
	                                     struct op_unwind_position *position, uint32_t max,
	                                     struct op_stack_trace *trace);
	/*
	 * Finds the index with the call sites of a file that defers them, and starts to build it.
	 * With neither an index nor a cause, callers in that file are not checked. May be NULL.
	 */
	struct op_unwind_target (*find_calls)(struct op_unwind_space *space,
	                                      const struct op_mapping *mapping);
	/* Unless NULL, gets the stack pointer of each frame that has one, at the frame's index. */
	uint64_t *stack_pointers;
	/* The only code that calls JIT code, if that has no frame but pushed registers; or NULL. */
	const struct op_mapping *jit_caller;
	/* The sample's, or NULL. They may hold the stack of a goroutine. */
	const struct op_sections *sections;
	const struct op_frame *in_sigreturn; /* set by the walk: a frame that is before its pc */
};

/* One thread's cache of unwind rules. */
struct op_unwinder;

/* `regs_mask` and `use_chain` are those of op_tasks_options. NULL when out of memory. */
struct op_unwinder *op_unwinder_new(uint64_t regs_mask, bool use_chain);
/* The same for samples of another machine, given as its EM_ number. */
struct op_unwinder *op_unwinder_new_for(uint32_t machine, uint64_t regs_mask, bool use_chain);
/* What the kernel was asked to capture, to tell why a stack is cut. */
void op_unwinder_set_limits(struct op_unwinder *unwinder, struct op_capture_limits limits);
void op_unwinder_free(struct op_unwinder *unwinder);

enum op_unwind_end {
	OP_UNWIND_ROOT,    /* it reached the thread's first function */
	OP_UNWIND_CUT,     /* it could go no further, or had `max` frames */
	OP_UNWIND_PENDING, /* as CUT, for want of an index that is on its way */
	OP_UNWIND_NONE,    /* the capture has no user part, as for a kernel thread */
};

/*
 * Appends user frames, innermost first, until the trace has `max`, and adds their mappings to it.
 * With registers it uses unwind rows, and frame pointers for code that has none; without, it takes
 * the user part of the kernel's chain, up to the first caller whose rows say that it keeps no frame
 * pointer. A chain is whole if it gets to the C library's start code. Unless `pc` is 0, it
 * replaces the pc among the sample's registers. If the stack is cut, the trace's `cut` says why.
 */
enum op_unwind_end op_unwind_from(struct op_unwinder *unwinder, const struct op_capture *capture,
                                  uint64_t pc, struct op_unwind_space *space, uint32_t max,
                                  struct op_stack_trace *trace);

static inline enum op_unwind_end op_unwind(struct op_unwinder *unwinder,
                                           const struct op_capture *capture,
                                           struct op_unwind_space *space, uint32_t max,
                                           struct op_stack_trace *trace)
{
	return op_unwind_from(unwinder, capture, 0, space, max, trace);
}

/* Whether the kernel's chain visibly began at another frame pointer than the registers hold. */
bool op_unwind_chain_differs(const struct op_unwinder *unwinder, const struct op_capture *capture);
