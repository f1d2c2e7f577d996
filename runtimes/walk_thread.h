/* Finds the C library's record of the thread being walked, for interpreters that keep no list. */
#pragma once

#include "runtimes/walk.h"

#ifdef __bpf__
struct task_struct___robust {
	void *robust_list;
} __attribute__((preserve_access_index));
#else
#include <sys/syscall.h>
#include <unistd.h>
#endif

/* Offsets in glibc's struct pthread. */
enum {
	OP_GLIBC_ROBUST_LIST = OP_WALK_X86 ? 0x2e0 : 0xe0,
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

/*
 * Returns the thread's pthread_t, or 0 unless its C library is glibc. That gives the kernel each
 * thread's list of robust mutexes, whose address another process may ask for.
 */
OP_WALK_INLINE uint64_t op_walk_pthread(struct op_walk *walk)
{
	uint64_t list = 0;
#ifdef __bpf__
	const struct task_struct___robust *task = (void *)bpf_get_current_task_btf();

	bpf_core_read(&list, sizeof(list), &task->robust_list);
#else
	size_t size;

	if (OP_WALK_X86 && walk->thread_pointer)
		list = walk->thread_pointer + OP_GLIBC_ROBUST_LIST;
	else if (!walk->tid || syscall(SYS_get_robust_list, walk->tid, &list, &size) < 0)
		return 0;
#endif
	const uint64_t pthread = list - OP_GLIBC_ROBUST_LIST;

	return list && op_walk_pointer(walk, pthread + OP_GLIBC_SPECIFIC_POINTER) ==
	                               pthread + OP_GLIBC_SPECIFIC
	               ? pthread
	               : 0;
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
