/*
 * Takes the place of sampler.bpf.c where there is no stack to copy, and the events' own counts show
 * what the kernel has dropped. It is there for the walkers that may be loaded later.
 */
#include "sources/bpf/common.bpf.h"

SEC("perf_event")
int op_on_sample(void *context)
{
	return op_bpf_call_next(context);
}
