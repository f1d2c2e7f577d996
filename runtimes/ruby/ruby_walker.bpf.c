/* Reads Ruby's frames with each sample. */
#include "runtimes/walk.bpf.h"

#include "runtimes/ruby/walk.h"

static __always_inline uint32_t walk_frames(struct op_walk *walk)
{
	return op_ruby_walk(walk);
}
