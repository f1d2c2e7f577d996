/*
 * As host_sampler.bpf.c, for a run that copies no stack and draws no waits. The verifier's first
 * passes go through all code, even what its constants rule out.
 */
#define IN_FIRST_NAMESPACE true
#define IS_BARE true
#include "sources/bpf/sampler.bpf.c"
