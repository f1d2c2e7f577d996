/* Defines `variable`, a const struct op_bpf_walker, from NAME.bpf.skel.h if the build has BPF. */
#pragma once

#include "sources/bpf/object.h"

#if OP_HAVE_BPF
#define OP_BPF_WALKER(variable, name) const struct op_bpf_walker variable = { &name##_image }
#else
#define OP_BPF_WALKER(variable, name) const struct op_bpf_walker variable = { NULL }
#endif
