#include "runtimes/go/go.h"

#if OP_HAVE_BPF
#include "runtimes/go_walker.bpf.skel.h"
#endif
#include "sources/bpf/walker_skeleton.h"

OP_BPF_WALKER(op_go_walker, go_walker);
