/* opfs check: tries what this machine should be able to do, on work whose counts are known. */
#include "cli/opfs/check.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/files.h"
#include "cli/opfs/instance.h"

static const char usage[] =
	"Usage: opfs check\n"
	"\n"
	"Tries each kind of event on work whose counts are known, and prints a line for each:\n"
	"  ok     it works, with the figures\n"
	"  no     this machine or user does not have it, with the cause and the way out\n"
	"  WRONG  it gave a wrong result; please report that, with all of the output\n"
	"\n"
	"Exits with 1 if a result is wrong, or if nothing can be profiled.\n";

static const struct {
	const char *name;
	opfs_checker *run;
	bool needs_pmu;
} checks[] = {
	{ "cpu-clock", opfs_check_clock },
	{ "software events", opfs_check_faults },
	{ "groups", opfs_check_groups },
	{ "stacks", opfs_check_stacks },
	{ "kernel mode", opfs_check_kernel },
	{ "off-cpu", opfs_check_off_cpu },
	{ "breakpoints", opfs_check_breakpoints },
	{ "tracepoints", opfs_check_tracepoints },
	{ "uprobes", opfs_check_uprobes },
	{ "BPF", opfs_check_bpf },
	{ "targets' memory", opfs_check_memory },
	{ "instructions", opfs_check_instructions, true },
	{ "branches", opfs_check_branch_count, true },
	{ "cycles samples", opfs_check_cycles, true },
	{ "hardware groups", opfs_check_hardware_group, true },
	{ "precise samples", opfs_check_precise, true },
	{ "branch stacks", opfs_check_branch_stacks, true },
};

static void print_line(enum opfs_verdict verdict, const char *name, const char *said)
{
	static const char *const words[] = { "ok", "no", "WRONG" };
	AUTO_TEXT struct op_text line = { 0 };

	op_text_printf(&line, "%-6s%-17s", words[verdict], name);
	op_text_escaped(&line, said, "");
	op_text_char(&line, '\n');
	opfs_print(op_text_string(&line));
}

static void print_machine(void)
{
	struct utsname system = { 0 };
	int64_t paranoid = 0;

	uname(&system);
	op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &paranoid);
	opfs_print(OPFS_PATH("opfs " OP_VERSION ", Linux %s, %s, uid %u, perf_event_paranoid %d\n",
	                     system.release, system.machine, getuid(), (int)paranoid));
}

static bool run_checks(struct opfs_check *check, bool has_pmu)
{
	bool good = true;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (checks[i].needs_pmu && !has_pmu)
			continue;
		const enum opfs_verdict verdict = checks[i].run(check);

		print_line(verdict, checks[i].name, check->said.text);
		good &= i ? verdict != OPFS_WRONG : verdict == OPFS_WORKS;
	}
	if (!has_pmu)
		print_line(OPFS_ABSENT, "hardware events",
		           "this machine has no PMU, as is usual in virtual machines; use "
		           "cpu-clock, or "
		           "have the hypervisor pass the PMU through");
	return good;
}

int opfs_check(int argc, char **argv)
{
	CLEANUP(opfs_instance_close) struct opfs_instance instance = { .dir = -1 };
	AUTO_TEXT struct op_text model = { 0 };
	struct opfs_check check = { 0 };

	if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0))
		return opfs_print(usage);
	if (argc > 1)
		return opfs_misused(argv[0], "it takes no arguments, and '%s' is one", argv[1]);
	print_machine();
	signal(SIGCHLD, SIG_DFL);
	if (opfs_instance_open(&instance, NULL, NULL, &check.said) < 0 ||
	    opfs_get(instance.dir, "cpu_type", &model, &check.said) < 0) {
		print_line(OPFS_ABSENT, "mount", check.said.text);
		return EXIT_FAILURE;
	}
	print_line(OPFS_WORKS, "mount", OPFS_PATH("cpu_type is %s", op_text_string(&model)));
	check.dir = instance.dir;
	const bool good = run_checks(&check, strcmp(op_text_string(&model), "timer") != 0);

	op_text_free(&check.samples);
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
