/* What exec.bpf.c and move.bpf.c agree on with the daemon. It is compiled for both. */
#pragma once

#include <linux/types.h>

enum {
	OP_BPF_ARGUMENT_BYTES = 192, /* more than a profile keeps of a command line */
};

/* What an exec gave its program. */
struct op_bpf_arguments {
	__u64 exe_inode;
	__u32 uid; /* the real one, unless that is root */
	__u32 has_daemons_root;
	char text[OP_BPF_ARGUMENT_BYTES]; /* each word ends in a NUL, and NULs fill the rest */
};

struct op_bpf_departure {
	__u32 pid;
	__u32 tid; /* 0 for the whole process */
};
