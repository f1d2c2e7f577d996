#include "tasks/jit_stacks.h"

#include <linux/perf_event.h>

#include "elf/arch.h"
#include "runtimes/jit/capture.h"

/* A process has one BPF program, and an interpreter's cannot be done without. */
void op_jit_stacks_request(struct op_tasks *tasks, struct op_process *process)
{
	const struct op_tasks_options *options = &tasks->options;

	if (tasks->interpreters.walkers && process->alive && !process->interpreters)
		op_jit_capture_update(process->jit, tasks->interpreters.walkers,
		                      options->regs_mask ? OP_JIT_COPY_NONE
		                      : options->depth   ? OP_JIT_COPY_STACK
		                                         : OP_JIT_COPY_LEAF);
}

void op_jit_leaf_position(const struct op_sample *sample, struct op_unwind_position *position)
{
	const struct op_arch *machine = op_arch_find(op_arch_native());
	const struct op_capture *capture = &sample->capture;
	const uint64_t mask = op_unwind_regs_mask();

	*position = (struct op_unwind_position){ sample->pc, true, .regs = position->regs };
	/* The registers of a precise sample may be those of a later moment. */
	if (!capture->stack_size || capture->regs_abi != PERF_SAMPLE_REGS_ABI_64 ||
	    capture->reg_count != (uint32_t)__builtin_popcountll(mask) ||
	    sample->flags & OP_SAMPLE_PRECISE)
		return;
	for (uint32_t reg = 0; reg <= machine->pc; reg++) {
		const uint64_t below = (UINT64_C(1) << machine->perf_register[reg]) - 1;

		position->regs[reg] = capture->regs[__builtin_popcountll(mask & below)];
		position->known |= UINT64_C(1) << reg;
	}
	position->stack_base = position->regs[machine->sp];
}
