#include "proc/memory.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/file.h"
#include "base/worker_socket.h"

/* Enough for an ELF file's segments and build id, and short of any that is relocated. */
#define HEADER_BYTES KIB

static ssize_t read_memory(uint32_t pid, uint64_t address, void *into, size_t size)
{
	return process_vm_readv((pid_t)pid, &(struct iovec){ into, size }, 1,
	                        &(struct iovec){ (void *)(uintptr_t)address, size }, 1, 0);
}

int op_proc_touch(uint32_t pid, uint64_t address)
{
	char byte;

	return read_memory(pid, address, &byte, 1) < 0 ? op_negative(errno) : 0;
}

enum op_header_match op_proc_match_header(uint32_t pid, uint64_t address, int fd)
{
	uint8_t mapped[HEADER_BYTES];
	uint8_t stored[HEADER_BYTES];

	if (read_memory(pid, address, mapped, sizeof(mapped)) != sizeof(mapped) ||
	    pread(fd, stored, sizeof(stored), 0) != sizeof(stored))
		return OP_HEADER_UNREAD;
	return memcmp(mapped, stored, sizeof(stored)) ? OP_HEADER_OTHER : OP_HEADER_SAME;
}

int op_proc_borrow_memory(uint32_t tid)
{
	static const struct timeval wait = { .tv_sec = 2 };
	int fds[OP_WORKER_FDS_MAX];

	if (!getenv(OP_ANCESTOR_VARIABLE))
		return -EACCES;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
		return op_negative(errno);
	AUTO_CLOSE int ours = fds[0];
	const bool asked = setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait)) == 0 &&
	                   op_worker_send(STDIN_FILENO, &tid, sizeof(tid), &fds[1], 1) == 0;

	close(fds[1]);
	return asked && op_worker_receive(ours, &tid, sizeof(tid), fds) == 1 ? fds[0] : -EACCES;
}

int op_proc_check_memory(uint32_t pid, struct op_error *err)
{
	/* Nothing is mapped at address 0, and the kernel checks our rights first. */
	const int result = op_proc_touch(pid, 0);
	int64_t scope = 0;

	if (result == 0 || result == -EFAULT || result == -ESRCH)
		return 0;
	AUTO_CLOSE int borrowed = op_proc_borrow_memory(pid);

	if (borrowed >= 0)
		return 0;
	op_read_number(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &scope);
	if (scope == 1)
		return op_fail(
			err, EPERM,
			"with kernel.yama.ptrace_scope 1, only the command of opfs run and its "
			"descendants can be read");
	if (scope > 1)
		return op_fail(err, EPERM, "kernel.yama.ptrace_scope %d forbids reading its memory",
		               (int)scope);
	return op_fail(err, EPERM,
	               "its memory may not be read, as it is not dumpable or not ours, or by a "
	               "security policy");
}
