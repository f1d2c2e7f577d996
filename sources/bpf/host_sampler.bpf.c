/*
 * The sampler for a daemon in the first pid namespace. `pid` and `pid_namespace` share a slot of
 * the kernel's cache for CO-RE, so a program that names both costs two searches of all BTF at each
 * load.
 */
#define IN_FIRST_NAMESPACE true
#include "sources/bpf/sampler.bpf.c"
