/* Sends the arguments and the user of each exec, as it ends. */
#include "sources/bpf/kernel.bpf.h"
#include "sources/bpf/task_events_abi.h"

struct inode {
	unsigned long i_ino;
} RELOCATED;

struct file {
	struct inode *f_inode;
} RELOCATED;

struct mm_struct___exec {
	unsigned long arg_start;
	unsigned long arg_end;
	struct file *exe_file;
} RELOCATED;

struct fs_struct {
	struct path {
		void *dentry;
	} RELOCATED root;
} RELOCATED;

struct cred {
	struct {
		__u32 val;
	} RELOCATED euid;
} RELOCATED;

struct task_struct___exec {
	struct mm_struct___exec *mm;
	struct fs_struct *fs;
	const struct cred *cred;
} RELOCATED;

struct op_bpf_events output SEC(".maps");

/* A dentry, since on btrfs and overlays an inode's numbers are not those that stat gives. */
OP_BPF_ARRAY(daemons_root, void *, 0);

static __always_inline void **noted_root(void)
{
	return op_bpf_only_entry(&daemons_root);
}

SEC("raw_tp")
int op_on_exec(void *context)
{
	struct task_struct___exec *task = (void *)bpf_get_current_task();
	struct mm_struct___exec *mm = BPF_CORE_READ(task, mm);
	void **root = noted_root();
	const __u64 start = BPF_CORE_READ(mm, arg_start);
	__u64 size = BPF_CORE_READ(mm, arg_end) - start;
	struct op_bpf_arguments arguments = {
		.exe_inode = BPF_CORE_READ(mm, exe_file, f_inode, i_ino),
		.uid = (__u32)bpf_get_current_uid_gid() ?: BPF_CORE_READ(task, cred, euid.val),
		.has_daemons_root = root && *root == BPF_CORE_READ(task, fs, root.dentry),
	};

	if (size > OP_BPF_ARGUMENT_BYTES - 1)
		size = OP_BPF_ARGUMENT_BYTES - 1;
	if (!bpf_probe_read_user(arguments.text, size, (void *)start))
		bpf_perf_event_output(context, &output, BPF_F_CURRENT_CPU, &arguments,
		                      sizeof(arguments));
	return 0;
}

/* It is not attached: the daemon runs it once. */
SEC("raw_tp")
int op_note_root(void *context)
{
	struct task_struct___exec *task = (void *)bpf_get_current_task();
	void **root = noted_root();

	if (root)
		*root = BPF_CORE_READ(task, fs, root.dentry);
	return 0;
}
