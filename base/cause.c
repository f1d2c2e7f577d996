#include "base/cause.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/capability.h"

static bool is_limited(__rlimit_resource_t resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

enum op_cause op_shortage(int status)
{
	switch (status) {
	case -EMFILE:
		return OP_CAUSE_RLIMIT_NOFILE;
	case -ENFILE:
		return OP_CAUSE_FILE_MAX;
	case -EDQUOT:
		return OP_CAUSE_RLIMIT_FSIZE;
	case -ENOMEM:
		return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA) ? OP_CAUSE_RLIMIT_AS
		                                                        : OP_CAUSE_NO_MEMORY;
	default:
		return OP_CAUSE_NONE;
	}
}

enum op_cause op_cause_of_worker(int status)
{
	switch (status) {
	case -ENOEXEC:
		return OP_CAUSE_FILE_DAMAGED;
	case -EFBIG:
		return OP_CAUSE_FILE_TOO_LARGE;
	case -ETIMEDOUT:
		return OP_CAUSE_WORKER_TIMEOUT;
	case -EAGAIN:
		return OP_CAUSE_NO_PROCESS;
	case -ENODEV:
	case -EIO:
		return OP_CAUSE_FILE_UNREADABLE;
	case -ENOENT:
	case -EACCES:
	case -EPROTO:
		return OP_CAUSE_NO_INDEXER;
	default:
		return op_shortage(status) ?: OP_CAUSE_WORKER_DIED;
	}
}

enum op_cause op_cause_of_proc(int status)
{
	if (status == -EACCES || status == -EPERM)
		return op_has_capability(CAP_SYS_PTRACE) ? OP_CAUSE_PROC_FORBIDDEN
		                                         : OP_CAUSE_NO_PTRACE;
	if (status == -ENOENT || status == -ESRCH)
		return OP_CAUSE_PROCESS_GONE;
	return op_shortage(status);
}

enum op_cause op_cause_of_open(int status)
{
	switch (status) {
	case -EACCES:
	case -EPERM:
		return op_has_capability(CAP_DAC_READ_SEARCH) || op_has_capability(CAP_DAC_OVERRIDE)
		               ? OP_CAUSE_FILE_FORBIDDEN
		               : OP_CAUSE_NO_READ_SEARCH;
	case -ENOENT:
		return OP_CAUSE_FILE_GONE;
	case -ESTALE:
		return OP_CAUSE_FILE_REWRITTEN;
	case -EFBIG: /* the vDSO is copied into a memory file */
		return OP_CAUSE_RLIMIT_FSIZE;
	default:
		return op_shortage(status) ?: OP_CAUSE_FILE_UNREADABLE;
	}
}
