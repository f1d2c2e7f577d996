#include "runtimes/jit/capture.h"

#include <linux/perf_event.h>

#include "runtimes/jit/reader_internal.h"

#if OP_HAVE_BPF
#include "runtimes/jit/jit_walker.bpf.skel.h"
#endif
#include "sources/bpf/walker_skeleton.h"

extern const struct op_bpf_walker op_jit_walker;
OP_BPF_WALKER(op_jit_walker, jit_walker);

void op_jit_capture_update(struct op_jit_reader *reader, struct op_walkers *walkers,
                           enum op_jit_copy copy)
{
	struct op_jit_process *process = &reader->captured;
	const bool finds_chunks = copy != OP_JIT_COPY_LEAF && reader->chunks.entry;
	struct op_error err;

	if (reader->phase == OP_READER_FAILED) {
		if (process->copy || process->chunks.entry)
			walkers->clear(walkers, reader->pid);
		*process = (struct op_jit_process){ 0 };
		return;
	}
	/* The layout is taken once, so that a reader cannot keep the run's thread busy. */
	if (!OP_JIT_IS_BUILT_FOR ||
	    (process->copy == copy && (process->chunks.entry || !finds_chunks)))
		return;
	process->copy = copy;
	if (finds_chunks)
		process->chunks = reader->chunks;
	if (walkers->set(walkers, reader->pid, &op_jit_walker, process, &err) < 0 && copy)
		op_runtime_note(
			reader->readers->notes,
			"Interpreted %s code has no names: %s; write the runtime's own pid to "
			"pids, or raise backtrace_depth with backtrace_mode at auto.",
			op_jit_kinds[reader->kind].language, err.text);
}

static const struct op_jit_capture *capture_of(const struct op_sample *sample)
{
	const struct op_section section =
		op_sections_find(sample->sections, OP_SECTION_INTERPRETED);
	const struct op_jit_capture *capture = section.data;

	return section.size >= sizeof(*capture) && capture->magic == OP_JIT_CAPTURE_MAGIC &&
	                       (size_t)capture->stack_size + capture->frozen_size <=
	                               section.size - sizeof(*capture)
	               ? capture
	               : NULL;
}

const struct op_sample *op_jit_sample_with_stack(const struct op_sample *sample,
                                                 struct op_sample *with)
{
	const struct op_jit_capture *capture =
		sample->capture.reg_count ? NULL : capture_of(sample);

	if (!capture || !capture->stack_size)
		return sample;
	*with = *sample;
	with->capture.regs = capture->regs;
	with->capture.reg_count = OP_JIT_CAPTURED_REGISTERS;
	with->capture.regs_abi = PERF_SAMPLE_REGS_ABI_64;
	with->capture.stack = (const uint8_t *)(capture + 1);
	with->capture.stack_size = capture->stack_size;
	with->capture.copy_end = OP_COPY_LIMIT;
	return with;
}

struct op_section op_jit_frozen_of(const struct op_sample *sample)
{
	const struct op_jit_capture *capture = capture_of(sample);

	return capture ? (struct op_section){ (const uint8_t *)(capture + 1) + capture->stack_size,
		                              capture->frozen_size }
	               : (struct op_section){ 0 };
}
