/* opfs legacy: runs a command with what OProfile's tools expect of the machine. */
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/legacy/paths.h"
#include "cli/legacy/vmlinux.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/process.h"

#define RANGE_OPTION "--kernel-range="
/* oprofiled's IBS code tests a pointer that it never set. These make new memory zero. */
#define ZEROED_HEAP "glibc.malloc.tcache_count=0:glibc.malloc.perturb=255"

static const char usage[] =
	"Usage: opfs legacy [--timer | --software] COMMAND [ARGUMENT...]\n"
	"Runs opcontrol, another of OProfile's tools, or a script that calls them. It mounts\n"
	"/dev/oprofile if need be, and that mount lasts until 'opcontrol --deinit'.\n"
	"\n"
	"  -t, --timer     sample by the timer, even where the CPU has counters\n"
	"  -s, --software  offer four counters of software events, such as CPU_CLOCK and\n"
	"                  PAGE_FAULTS, in place of the CPU's\n"
	"\n"
	"For kernel symbols, give opcontrol --vmlinux=" OP_LEGACY_VMLINUX ".\n";

struct setup {
	char mode[16];           /* as the file `legacy` has it; empty for any */
	struct op_text stand_in; /* our directory of stand-ins */
	struct op_text tools;    /* OProfile's directory of programs; may be empty */
	struct op_text range;    /* oprofiled's corrected option */
};

static void free_setup(struct setup *setup)
{
	op_text_free(&setup->stand_in);
	op_text_free(&setup->tools);
	op_text_free(&setup->range);
}

/* These read only sample files, so they do not remount after --deinit. */
static bool only_reports(const char *name)
{
	static const char *const reporters[] = { "opreport", "opannotate", "opgprof", "oparchive",
		                                 "opimport" };

	for (size_t i = 0; i < ARRAY_SIZE(reporters); i++)
		if (strcmp(name, reporters[i]) == 0)
			return true;
	return false;
}

/* Reads the mode of the existing mount. Returns -ENOENT if there is none. */
static int read_mount_mode(struct setup *setup, struct op_error *err)
{
	char mode[sizeof(setup->mode)];
	const int result = op_read_line(AT_FDCWD, OP_LEGACY_MOUNT "/legacy", mode, sizeof(mode));

	if (result == -ENOENT && access(OP_LEGACY_MOUNT "/cpu_type", F_OK) == 0)
		return op_fail(err, EBUSY,
		               OP_LEGACY_MOUNT " is mounted without -o legacy; unmount it first");
	if (result == -ENOTCONN)
		return op_fail(err, ENOTCONN,
		               "the daemon of " OP_LEGACY_MOUNT " has died; unmount it first");
	if (result < 0)
		return op_fail_system(err, -result, "cannot use " OP_LEGACY_MOUNT);
	if (*setup->mode && strcmp(setup->mode, mode) != 0)
		return op_fail(err, EBUSY,
		               OP_LEGACY_MOUNT " is mounted in %s mode; run 'opfs legacy opcontrol "
		                               "--deinit' first",
		               mode);
	memcpy(setup->mode, mode, sizeof(mode));
	return 0;
}

static int provide_mount(struct setup *setup, struct op_error *err)
{
	char option[32];
	struct op_error warning;

	if (geteuid() != 0)
		return op_fail(err, EPERM, "OProfile's tools profile the whole machine; be root");
	if (mkdir(OP_LEGACY_RUN_DIR, 0755) < 0 && errno != EEXIST)
		return op_fail_errno(err, "cannot make " OP_LEGACY_RUN_DIR);
	AUTO_CLOSE int dir = open(OP_LEGACY_RUN_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* Two calls at once must not both mount. */
	if (dir < 0 || flock(dir, LOCK_EX) < 0)
		return op_fail_errno(err, "cannot lock " OP_LEGACY_RUN_DIR);
	int result = read_mount_mode(setup, err);
	const bool first = result == -ENOENT;

	if (first) {
		snprintf(option, sizeof(option), "legacy%s%s", *setup->mode ? "=" : "",
		         setup->mode);
		result = opfs_mount(option, OP_LEGACY_MOUNT, err);
		if (result == 0)
			result = read_mount_mode(setup, err);
	}
	if (result == 0 && opfs_provide_vmlinux(dir, &warning) < 0 && first)
		opfs_say("there will be no " OP_LEGACY_VMLINUX ": %s", warning.text);
	return result;
}

/* Records `dir` as the directory of OProfile's tools, if it holds them and not our stand-ins. */
static bool try_tools(struct setup *setup, const char *dir, size_t length)
{
	char path[PATH_MAX];
	char real[PATH_MAX];

	if (length >= sizeof(path))
		return false;
	snprintf(path, sizeof(path), "%.*s", (int)length, dir);
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || faccessat(fd, "oprofiled", X_OK, 0) < 0 ||
	    faccessat(fd, "dcookie.so", F_OK, 0) == 0 || !realpath(path, real))
		return false;
	op_text_add(&setup->tools, real);
	return true;
}

static bool try_tools_in(struct setup *setup, const char *variable)
{
	for (const char *list = getenv(variable); list && *list; list += *list == ':') {
		const size_t length = strcspn(list, ":");

		if (try_tools(setup, list, length))
			return true;
		list += length;
	}
	return false;
}

static void find_tools(struct setup *setup, const char *command)
{
	const char *slash = strrchr(command, '/');

	if (!try_tools_in(setup, "OPDIR") &&
	    !(slash && try_tools(setup, command, (size_t)(slash - command))) &&
	    !try_tools_in(setup, "OPFS_LEGACY_TOOLS"))
		try_tools_in(setup, "PATH");
}

/* Sets a list to `first`, what it held (or else `fallback`), and `last`. Any may be empty. */
static bool extend_list(const char *variable, const char *first, const char *fallback,
                        const char *last)
{
	AUTO_TEXT struct op_text list = { 0 };
	const char *parts[] = { first, getenv(variable) ?: fallback, last };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (*parts[i])
			op_text_printf(&list, "%s%s", list.size ? ":" : "", parts[i]);
	return !list.failed && setenv(variable, op_text_string(&list), 1) == 0;
}

static int set_environment(struct setup *setup, const char *command, struct op_error *err)
{
	char self[PATH_MAX] = "";
	char option[32] = "";
	const bool software = strcmp(setup->mode, "software") == 0;
	const int result = op_find_program("cli", "legacy", &setup->stand_in);

	if (result < 0 || readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return op_fail_system(err, result < 0 ? -result : errno, "cannot find opfs itself");
	find_tools(setup, command);
	const char *stand_in = op_text_string(&setup->stand_in);
	const char *tools = op_text_string(&setup->tools);

	if (access(stand_in, X_OK) < 0)
		return op_fail_errno(err, "cannot use %s", stand_in);
	if (strpbrk(stand_in, ": \t\n"))
		return op_fail(err, EINVAL,
		               "opcontrol cannot use a path with blanks or colons, such as %s; "
		               "install oprofilefs elsewhere",
		               stand_in);
	if (software || strcmp(setup->mode, "timer") == 0)
		snprintf(option, sizeof(option), "--%s", setup->mode);
	if (setup->tools.failed || !extend_list("PATH", stand_in, "/usr/bin:/bin", tools) ||
	    setenv("OPDIR", stand_in, 1) < 0 || setenv("OPFS_LEGACY_TOOLS", tools, 1) < 0 ||
	    setenv("OPFS_LEGACY_PROGRAM", self, 1) < 0 ||
	    setenv("OPFS_LEGACY_OPTION", option, 1) < 0 ||
	    (software && setenv("OPROFILE_EVENTS_DIR", stand_in, 1) < 0))
		return op_fail_memory(err);
	return 0;
}

/* Sets up the environment and arguments that only oprofiled needs. */
static int prepare_daemon(struct setup *setup, char **argv, struct op_error *err)
{
	AUTO_TEXT struct op_text library = { 0 };
	struct op_error warning;

	op_text_printf(&library, "%s/dcookie.so", op_text_string(&setup->stand_in));
	if (library.failed || !extend_list("LD_PRELOAD", op_text_string(&library), "", ""))
		return op_fail_memory(err);
	/* The loader would only warn, and every sample from a file would be lost. */
	if (access(op_text_string(&library), R_OK) < 0)
		return op_fail_errno(err, "cannot use %s", op_text_string(&library));
	for (char **arg = argv + 1; *arg; arg++) {
		if (strstr(*arg, "--ext-feature=ibs") == *arg &&
		    !extend_list("GLIBC_TUNABLES", "", "", ZEROED_HEAP))
			return op_fail_memory(err);
		if (strstr(*arg, RANGE_OPTION) != *arg || setup->range.size)
			continue;
		op_text_add(&setup->range, RANGE_OPTION);
		if (opfs_relocate_range(*arg + strlen(RANGE_OPTION), &setup->range, &warning) < 0)
			opfs_say("kernel symbols may be wrong: %s", warning.text);
		else
			*arg = (char *)op_text_string(&setup->range);
	}
	return 0;
}

static int prepare(struct setup *setup, char **argv, struct op_error *err)
{
	const char *name = basename(argv[0]);
	int result = 0;

	if (!only_reports(name))
		result = provide_mount(setup, err);
	else if (!*setup->mode)
		read_mount_mode(setup, NULL);
	if (result == 0)
		result = set_environment(setup, argv[0], err);
	/* Without a slash, it is found in PATH as our stand-in, which comes back here with one. */
	if (result == 0 && strcmp(name, "oprofiled") == 0 && name != argv[0])
		result = prepare_daemon(setup, argv, err);
	return result;
}

int opfs_legacy(int argc, char **argv)
{
	static const struct option options[] = {
		{ "timer", no_argument, NULL, 't' },
		{ "software", no_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	CLEANUP(free_setup) struct setup setup = { 0 };
	struct op_error err;

	for (int option; (option = getopt_long(argc, argv, "+:tsh", options, NULL)) != -1;) {
		if (option == 'h')
			return opfs_print(usage);
		if (option != 't' && option != 's')
			return opfs_bad_option("legacy", option, argv);
		if (*setup.mode && *setup.mode != option)
			return opfs_misused("legacy", "choose one of --timer and --software");
		snprintf(setup.mode, sizeof(setup.mode), "%s",
		         option == 't' ? "timer" : "software");
	}
	if (optind == argc)
		return opfs_misused("legacy", "name a command, such as 'opcontrol --status'");
	if (prepare(&setup, argv + optind, &err) < 0)
		return opfs_failed(&err);
	execvp(argv[optind], argv + optind);
	op_error_set_system(&err, errno, "cannot run %s", argv[optind]);
	opfs_failed(&err);
	return err.code == ENOENT ? 127 : 126;
}
