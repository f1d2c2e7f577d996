/* The checks that need no PMU and no loop of known instructions. */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/bpf.h"
#include "cli/opfs/check.h"
#include "cli/opfs/files.h"

#define MISSING_PATH "/nonexistent/opfs-check"
#define FAULTS "0/event=page-faults\n0/count=1\n0/precise=1"

enum {
	TIMES = 100,
	PAGE_STEP = 64 * 1024, /* the largest page size */
	OTHER_FAULTS_MAX = 100,
	MORE_CALLS = 8,
	SLEEP_MS = 50,
};

/* A child has these at the same addresses, and only children write them. */
static volatile char pages[TIMES * PAGE_STEP];
static volatile uint64_t watched;

static bool is_in_pages(const char *line)
{
	return opfs_sample_number(line, "addr=") - (uintptr_t)pages < sizeof(pages);
}

/* ASan would fault in a page of its shadow memory for each. */
__attribute__((no_sanitize("address"))) static NOINLINE void touch(size_t from, size_t end)
{
	/* A larger page would take one fault for many. The first and last may hold other data. */
	const uintptr_t start = ((uintptr_t)pages + PAGE_STEP - 1) / PAGE_STEP * PAGE_STEP;

	madvise((void *)start, sizeof(pages) - PAGE_STEP, MADV_NOHUGEPAGE);
	for (size_t i = from; i < end; i++)
		pages[i * PAGE_STEP + PAGE_STEP / 2] = 1;
}

static void touch_all(void)
{
	touch(1, TIMES - 1);
}

enum opfs_verdict opfs_check_faults(struct opfs_check *check)
{
	uint64_t samples = 0;
	uint64_t known = 0;

	if (!opfs_trial(check, touch_all, FAULTS))
		return OPFS_ABSENT;
	for (const char *line; (line = opfs_trial_sample(check)); samples++)
		known += is_in_pages(line);
	const uint64_t value = opfs_trial_value(check, 0);

	return opfs_judge(
		check, known == TIMES - 2 && value == samples && value < TIMES + OTHER_FAULTS_MAX,
		"%" PRIu64 " of %d page faults sampled; %" PRIu64 " samples for %" PRIu64
		" counted in all",
		known, TIMES - 2, samples, value);
}

enum opfs_verdict opfs_check_groups(struct opfs_check *check)
{
	uint64_t counted = 0;
	uint64_t samples = 0;
	bool is_first = true;

	if (!opfs_trial(check, touch_all,
	                FAULTS "\n1/event=minor-faults\n1/count=0\n1/leader=0\n1/enabled=1"))
		return OPFS_ABSENT;
	/* A fault is minor only once it is over, so each sample has that of the one before. */
	for (const char *line; (line = opfs_trial_sample(check));) {
		if (!is_in_pages(line))
			continue;
		samples += !is_first;
		counted += is_first ? 0 : opfs_sample_number(line, "counter.1=");
		is_first = false;
	}
	return opfs_judge(check, samples == TIMES - 3 && counted == samples,
	                  "%" PRIu64 " of %d minor faults read at the samples of page-faults",
	                  counted, TIMES - 3);
}

static void descend(uint64_t calls, size_t page);

/* No compiler can inline or unroll a call through this. */
static void (*volatile call_descend)(uint64_t calls, size_t page) = descend;

static void descend(uint64_t calls, size_t page)
{
	if (calls)
		call_descend(calls - 1, page);
	else
		touch(page, page + 1);
	watched++; /* no tail call */
}

static void touch_at_two_depths(void)
{
	call_descend(1, 1);
	call_descend(1 + MORE_CALLS, 2);
	watched++;
}

enum opfs_verdict opfs_check_stacks(struct opfs_check *check)
{
	int depths[2] = { 0 };
	size_t count = 0;
	bool is_cut = false;

	if (!opfs_trial(check, touch_at_two_depths, FAULTS "\nbacktrace_depth=64"))
		return OPFS_ABSENT;
	for (const char *line; (line = opfs_trial_sample(check)) && count < ARRAY_SIZE(depths);) {
		if (!is_in_pages(line))
			continue;
		is_cut |= strstr(line, "[cut]") != NULL;
		for (const char *at = opfs_sample_text(line, "stack="); at;
		     at = strchr(at + 1, ';'))
			depths[count]++;
		count++;
	}
	const enum opfs_verdict verdict =
		opfs_judge(check, depths[1] - depths[0] == MORE_CALLS,
	                   "%d more calls made a stack of %d frames into one of %d", MORE_CALLS,
	                   depths[0], depths[1]);

	if (!is_cut)
		return verdict;
	op_error_set(&check->said, 0,
	             "they stop short of their root; 'opfs run' on a program tells why");
	return OPFS_ABSENT;
}

static void read_zeroes(void)
{
	AUTO_CLOSE int zeroes = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	const uint64_t end = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + 30 * NS_PER_MS;
	char block[16 * KIB];

	while (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end && read(zeroes, block, sizeof(block)) > 0)
		;
}

enum opfs_verdict opfs_check_kernel(struct opfs_check *check)
{
	uint64_t samples = 0;
	uint64_t named = 0;

	if (!opfs_trial(check, read_zeroes, "0/event=cpu-clock\n0/kernel=1\n0/user=0"))
		return OPFS_ABSENT;
	for (const char *line; (line = opfs_trial_sample(check)); samples++)
		named += !strstr(line, "\t[unknown]");
	if (samples && !named) {
		op_error_set(
			&check->said, 0,
			"its functions have no names; run as root, or lower kernel.kptr_restrict");
		return OPFS_ABSENT;
	}
	return opfs_judge(check, samples, "%" PRIu64 " samples, %" PRIu64 " with a function's name",
	                  samples, named);
}

static void sleep_briefly(void)
{
	usleep(SLEEP_MS * 1000);
}

enum opfs_verdict opfs_check_off_cpu(struct opfs_check *check)
{
	const uint64_t start = op_now();

	if (!opfs_trial(check, sleep_briefly, "0/event=off-cpu"))
		return OPFS_ABSENT;
	const uint64_t away = opfs_trial_value(check, 0);

	return opfs_judge(check, away > SLEEP_MS * NS_PER_MS / 2 && away < op_now() - start,
	                  "%.1f ms away from the CPU, with a sleep of %d", (double)away / NS_PER_MS,
	                  SLEEP_MS);
}

static enum opfs_verdict judge_hits(struct opfs_check *check, const char *wanted, const char *what)
{
	const uint64_t value = opfs_trial_value(check, 0);
	uint64_t samples = 0;

	for (const char *line; (line = opfs_trial_sample(check));)
		samples += strstr(line, wanted) != NULL;
	return opfs_judge(check, value == TIMES && samples == TIMES,
	                  "%d %s: %" PRIu64 " counted, %" PRIu64 " sampled", TIMES, what, value,
	                  samples);
}

static void write_watched(void)
{
	for (uint64_t i = 0; i < TIMES; i++)
		watched = i;
}

enum opfs_verdict opfs_check_breakpoints(struct opfs_check *check)
{
	return opfs_trial(check, write_watched, "0/event=mem:%#" PRIxPTR ":w\n0/kernel=0",
	                  (uintptr_t)&watched)
	               ? judge_hits(check, "", "writes")
	               : OPFS_ABSENT;
}

/* Every other call passes the filter. */
static void open_missing(void)
{
	char path[] = MISSING_PATH;

	for (int i = 0; i < 2 * TIMES; i++)
		close(openat(AT_FDCWD, path, i % 2 ? O_WRONLY : O_RDONLY));
}

enum opfs_verdict opfs_check_tracepoints(struct opfs_check *check)
{
	if (!opfs_trial(check, open_missing,
	                "0/event=syscalls:sys_enter_openat\n0/filter=flags & %d", O_WRONLY))
		return OPFS_ABSENT;
	if (!strstr(op_text_string(&check->samples), "\tfield.filename=0x"))
		return judge_hits(check, "\tfield.filename=" MISSING_PATH "\t",
		                  "filtered calls with their path");
	if (judge_hits(check, "", "filtered calls") == OPFS_WRONG)
		return OPFS_WRONG;
	op_error_set(&check->said, 0,
	             "they count, but paths are pointers, as reading them takes BPF");
	return OPFS_ABSENT;
}

static void call_libc(void)
{
	for (int i = 0; i < TIMES; i++)
		watched = (uint64_t)getppid();
}

enum opfs_verdict opfs_check_uprobes(struct opfs_check *check)
{
	Dl_info libc = { .dli_fname = "" };

	dladdr(dlsym(RTLD_NEXT, "getppid"), &libc);
	return opfs_trial(check, call_libc, "0/event=uprobe:%.800s:getppid", libc.dli_fname)
	               ? judge_hits(check, "", "calls")
	               : OPFS_ABSENT;
}

enum opfs_verdict opfs_check_bpf(struct opfs_check *check)
{
	const struct bpf_insn code[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1 },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	AUTO_CLOSE int program = op_bpf_load(BPF_PROG_TYPE_PERF_EVENT, code, ARRAY_SIZE(code));

	if (program == -EPERM || program == -EACCES)
		op_error_set(&check->said, 0,
		             "loading a program is not permitted; run as root, or with CAP_BPF and "
		             "CAP_PERFMON, outside any container");
	else if (program < 0)
		op_error_set_system(
			&check->said, -program,
			"it takes a kernel with CONFIG_BPF_EVENTS, and this one refuses");
	else if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		op_error_set(
			&check->said, 0,
			"programs load, but the kernel does not describe its types; that takes "
			"CONFIG_DEBUG_INFO_BTF");
	else
		return opfs_judge(check, true,
		                  "a program loads, and the kernel describes its types");
	return OPFS_ABSENT;
}

/* The daemon is no ancestor of its targets, so a child reads its parent. Returns an errno or 0. */
static int read_parent(void)
{
	static const char known[] = MISSING_PATH;
	char copy[sizeof(known)] = "";

	if (process_vm_readv(getppid(), &(struct iovec){ copy, sizeof(copy) }, 1,
	                     &(struct iovec){ (char *)known, sizeof(known) }, 1, 0) < 0)
		return errno;
	return strcmp(copy, known) == 0 ? 0 : EILSEQ;
}

enum opfs_verdict opfs_check_memory(struct opfs_check *check)
{
	const pid_t child = fork();
	int status = 0;

	if (child == 0)
		_exit(read_parent());
	const int code = child < 0 || waitpid(child, &status, 0) < 0 ? errno
	                 : WIFEXITED(status)                         ? WEXITSTATUS(status)
	                                                             : EPERM;

	if (!code || code == EILSEQ)
		return opfs_judge(check, !code, "another process's string was read%s",
		                  code ? ", and differs" : "");
	op_error_set_system(
		&check->said, code,
		"run as root or with CAP_SYS_PTRACE, or lower kernel.yama.ptrace_scope; "
		"another process cannot be read");
	return OPFS_ABSENT;
}
