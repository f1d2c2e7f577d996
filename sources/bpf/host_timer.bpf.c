/* As host_sampler.bpf.c. */
#define IN_FIRST_NAMESPACE true
#include "sources/bpf/timer.bpf.c"
