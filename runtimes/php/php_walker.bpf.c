/* Reads PHP's frames with each sample. */
#include "runtimes/walk.bpf.h"

#include "runtimes/php/walk.h"

/* Where pt_regs has the engine's two registers: r14 and r15, or x27 and x28. */
enum {
	FRAME_REGISTER = OP_WALK_X86 ? 1 : 27,
	OP_REGISTER = OP_WALK_X86 ? 0 : 28,
};

static __always_inline uint32_t walk_frames(struct op_walk *walk)
{
	const __u64 *registers = (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 frame;
	__u64 op;

	bpf_probe_read_kernel(&frame, sizeof(frame), registers + FRAME_REGISTER);
	bpf_probe_read_kernel(&op, sizeof(op), registers + OP_REGISTER);
	return op_php_walk(walk, frame, op);
}
