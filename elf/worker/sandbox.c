#include "elf/worker/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define NOBODY 65534
/* No user has this id, which was -1 in 16 bits. So only root can signal a worker. */
#define UNASSIGNED_ID 65535
/* Room for the program, its libraries and its stack, which are there before any limit is. */
#define OWN_ADDRESS_SPACE (64 * MIB)

bool op_sandbox_has_socket(void)
{
	int type = 0;

	return !getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type,
	                   &(socklen_t){ sizeof(type) }) &&
	       type == SOCK_SEQPACKET;
}

static int detach(bool own_session, struct op_error *err)
{
	sigset_t none;
	int dead_end[2];

	sigemptyset(&none);
	if ((own_session ? setsid() : setpgid(0, 0)) < 0 || chdir("/") < 0 ||
	    pipe2(dead_end, O_CLOEXEC) < 0 || dup2(dead_end[0], STDOUT_FILENO) < 0 ||
	    (!OP_SANITIZED && dup2(dead_end[0], STDERR_FILENO) < 0) ||
	    signal(SIGXFSZ, SIG_IGN) == SIG_ERR || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return op_fail_errno(err, "the indexer cannot start");
	closefrom(STDERR_FILENO + 1);
	return 0;
}

int op_sandbox_detach(struct op_error *err)
{
	return detach(true, err);
}

/* A denied system call fails and does not kill: C libraries try calls that they can do without. */
static int add_rules(scmp_filter_ctx rules)
{
	static const int allowed[] = { SCMP_SYS(write),      SCMP_SYS(brk),
		                       SCMP_SYS(munmap),     SCMP_SYS(mremap),
		                       SCMP_SYS(exit_group), SCMP_SYS(rt_sigreturn) };
	const struct scmp_arg_cmp not_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
	/* Shared memory and stacks would escape the limit on data. */
	const struct scmp_arg_cmp plain_memory =
		SCMP_A3(SCMP_CMP_MASKED_EQ, (uint32_t) ~(MAP_FIXED | MAP_NORESERVE),
	                MAP_PRIVATE | MAP_ANONYMOUS);
	int result =
		seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2, not_code, plain_memory);

	if (result == 0)
		result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 1, not_code);
	if (result == 0)
		result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(madvise), 1,
		                          SCMP_A2(SCMP_CMP_EQ, MADV_DONTNEED));
	if (result == 0 && OP_SANITIZED)
		result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(sigaltstack), 0);
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && result == 0; i++)
		result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, allowed[i], 0);
	return result;
}

static int add_reader_rules(scmp_filter_ctx rules)
{
	static const int allowed[] = { SCMP_SYS(read), SCMP_SYS(pread64), SCMP_SYS(clock_gettime) };
	int result = add_rules(rules);

	for (size_t i = 0; i < ARRAY_SIZE(allowed) && result == 0; i++)
		result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, allowed[i], 0);
	return result;
}

static int add_walker_rules(scmp_filter_ctx rules)
{
	return add_reader_rules(rules) ?: seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(recvmsg), 0)
	       ?: seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(close), 0);
}

/* The filter is compiled once, so that a worker has only to load it. */
static int compile(struct op_filter *filter, int (*add)(scmp_filter_ctx))
{
	AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);

	if (file < 0)
		return op_negative(errno);
	scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = rules ? add(rules) : -ENOMEM;

	if (result == 0)
		result = seccomp_export_bpf(rules, file);
	seccomp_release(rules);
	if (result < 0)
		return result;
	const ssize_t size = pread(file, filter->instructions, sizeof(filter->instructions), 0);

	if (size <= 0 || (size_t)size == sizeof(filter->instructions))
		return size < 0 ? op_negative(errno) : -E2BIG;
	filter->count = (uint16_t)((size_t)size / sizeof(struct sock_filter));
	return 0;
}

/* Root in a user namespace, or without CAP_SETUID, may have no other user to become. */
static bool changed_or_barred(int result)
{
	return result == 0 || errno == EPERM || errno == EINVAL;
}

/* A user namespace may have no id but those that are in use. */
static bool become(int (*set_ids)(uid_t, uid_t, uid_t))
{
	return set_ids(UNASSIGNED_ID, UNASSIGNED_ID, UNASSIGNED_ID) == 0 ||
	       changed_or_barred(set_ids(NOBODY, NOBODY, NOBODY));
}

static int drop_privileges(struct op_filter *filter, int (*add)(scmp_filter_ctx),
                           struct op_error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const struct rlimit no_core = { 0, 0 };

	if (geteuid() == 0 &&
	    (!changed_or_barred(setgroups(0, NULL)) || !become(setresgid) || !become(setresuid)))
		return op_fail_errno(err, "the indexer cannot stop being root");
	/* Not dumpable, so that the user's other processes cannot read workers or their files. */
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || setrlimit(RLIMIT_CORE, &no_core) < 0)
		return op_fail_errno(err, "the indexer cannot give up its privileges");
	const int result = compile(filter, add);

	return result < 0
	               ? op_fail_system(err, -result, "the indexer cannot make its seccomp filter")
	               : 0;
}

int op_sandbox_parent(struct op_filter *filter, struct op_error *err)
{
	return drop_privileges(filter, add_rules, err);
}

int op_sandbox_reader(struct op_filter *filter, struct op_error *err)
{
	return drop_privileges(filter, add_reader_rules, err);
}

int op_sandbox_walker(struct op_filter *filter, struct op_error *err)
{
	return detach(false, err) ?: drop_privileges(filter, add_walker_rules, err);
}

int op_sandbox_life(pid_t parent, uint64_t ns, struct op_error *err)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	const struct itimerspec when = { .it_value = { (time_t)(ns / NS_PER_SEC),
		                                       (long)(ns % NS_PER_SEC) } };
	timer_t timer;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
	    timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
	    timer_settime(timer, 0, &when, NULL) < 0)
		return op_fail_errno(err, "the indexer cannot limit its time");
	return getppid() == parent ? 0 : op_fail(err, EPIPE, "the indexer was killed");
}

static bool lower_limit(__rlimit_resource_t resource, uint64_t max)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return false;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, max);
	return setrlimit(resource, &limit) == 0;
}

int op_sandbox_worker(const struct op_filter *filter, const struct op_worker_limits *limits,
                      uint64_t mapped, struct op_error *err)
{
	const struct sock_fprog program = { filter->count,
		                            (struct sock_filter *)filter->instructions };

	/* A sanitizer's shadow memory is beyond any limit. */
	if (!lower_limit(RLIMIT_FSIZE, limits->answer) ||
	    (!OP_SANITIZED &&
	     (!lower_limit(RLIMIT_DATA, limits->memory) ||
	      !lower_limit(RLIMIT_AS, limits->memory + mapped + OWN_ADDRESS_SPACE))))
		return op_fail_errno(err, "the indexer cannot limit its memory");
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) < 0)
		return op_fail_errno(err, "the indexer cannot load its seccomp filter");
	return 0;
}
