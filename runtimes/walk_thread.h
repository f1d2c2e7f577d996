/* Finds the C library's record of the thread being walked, for interpreters that keep no list. */
#pragma once

#include "runtimes/walk.h"

#ifdef __bpf__
struct task_struct___tid {
	int *clear_child_tid;
} __attribute__((preserve_access_index));
#endif

/* Offsets in glibc's struct pthread. */
enum {
	OP_GLIBC_TID = OP_WALK_X86 ? 0x2d0 : 0xd0,
	OP_GLIBC_ROBUST_LIST = OP_GLIBC_TID + 0x10,
	OP_GLIBC_SPECIFIC = OP_GLIBC_ROBUST_LIST + 0x30, /* a sequence number and a value a key */
	OP_GLIBC_SPECIFIC_KEYS = 32,
	OP_GLIBC_SPECIFIC_POINTER = OP_GLIBC_SPECIFIC + 16 * OP_GLIBC_SPECIFIC_KEYS,
};

OP_WALK_INLINE bool op_walk_is_main_thread(const struct op_walk *walk)
{
#ifdef __bpf__
	return bpf_get_current_pid_tgid() >> 32 == walk->tid;
#else
	return walk->pid == walk->tid;
#endif
}

/* glibc tells the kernel of two of its fields. Another process may ask for one of them. */
OP_WALK_INLINE uint64_t op_walk_likely_pthread(const struct op_walk *walk)
{
	uint64_t field = 0;

	if (OP_WALK_X86 && walk->thread_pointer)
		return walk->thread_pointer;
#ifdef __bpf__
	const struct task_struct___tid *task = (void *)bpf_get_current_task_btf();

	bpf_core_read(&field, sizeof(field), &task->clear_child_tid);
	return field ? field - OP_GLIBC_TID : 0;
#else
	field = walk->robust_list;
	return field ? field - OP_GLIBC_ROBUST_LIST : 0;
#endif
}

/* Returns the thread's pthread_t, or 0 unless its C library is glibc. */
OP_WALK_INLINE uint64_t op_walk_pthread(struct op_walk *walk)
{
	const uint64_t pthread = op_walk_likely_pthread(walk);
	const uint64_t specific = op_walk_pointer(walk, pthread + OP_GLIBC_SPECIFIC_POINTER);

	return specific == pthread + OP_GLIBC_SPECIFIC ? pthread : 0;
}

/* As pthread_getspecific. Returns 0 if the value cannot be found. */
OP_WALK_INLINE uint64_t op_walk_specific(struct op_walk *walk, uint64_t pthread, uint32_t key)
{
	const uint64_t block =
		key < OP_GLIBC_SPECIFIC_KEYS * OP_GLIBC_SPECIFIC_KEYS
			? op_walk_pointer(walk, pthread + OP_GLIBC_SPECIFIC_POINTER +
	                                                key / OP_GLIBC_SPECIFIC_KEYS * 8)
			: 0;

	return block ? op_walk_pointer(walk, block + key % OP_GLIBC_SPECIFIC_KEYS * 16 + 8) : 0;
}

/* Returns the address of the thread's table of thread-local blocks, or 0. */
OP_WALK_INLINE uint64_t op_walk_tls_table(struct op_walk *walk)
{
	const uint64_t pointer = walk->thread_pointer ?: OP_WALK_X86 ? op_walk_pthread(walk) : 0;

	return pointer ? op_walk_pointer(walk, pointer + (OP_WALK_X86 ? 8 : 0)) : 0;
}
