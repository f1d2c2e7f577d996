/* opfs: a front end that works through the files of oprofilefs. */
#include "base/file.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"

static int help(int argc, char **argv);

static int run_program(const char *name, char **argv)
{
	AUTO_TEXT struct op_text path = { 0 };
	const int result = op_find_program("cli", name, &path);

	if (result < 0)
		return opfs_failed_system(-result, "cannot run %s", name);
	execv(op_text_string(&path), argv);
	return opfs_failed_system(errno, "cannot run %s", op_text_string(&path));
}

/* It is a program of its own, so that no other command pays for loading libcurl. */
static int push(UNUSED int argc, char **argv)
{
	argv[0] = program_invocation_name;
	return run_program("opfs-push", argv);
}

/* These two have the daemon's views linked in, so that they need neither FUSE nor privileges. */
static int report_or_diff(int argc, char **argv)
{
	AUTO_FREE char **words = calloc((size_t)argc + 2, sizeof(*words));

	if (!words)
		return opfs_failed_system(ENOMEM, "cannot run opfs-report");
	words[0] = program_invocation_name;
	memcpy(words + 1, argv, (size_t)argc * sizeof(*words));
	return run_program("opfs-report", words);
}

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", opfs_run, "Profile a command, a process, a cgroup or the machine" },
	{ "stat", opfs_stat, "Count events in the same" },
	{ "stacks", opfs_stacks, "Show what every thread of a process is doing now" },
	{ "report", report_or_diff, "Show saved profiles, ours or any other pprof files" },
	{ "diff", report_or_diff, "Show what changed from one saved profile to another" },
	{ "list", opfs_list, "Print the events that work on this machine" },
	{ "check", opfs_check, "Try what this machine should be able to do, and check the counts" },
	{ "save", opfs_save, "Write the settings of a mount as path=value lines" },
	{ "load", opfs_load, "Apply such lines, all or none" },
	{ "share", opfs_share, "Hand a user or a container an instance that sees one cgroup" },
	{ "push", push, "Profile without end, into Pyroscope or a directory" },
	{ "legacy", opfs_legacy, "Run OProfile's own tools, such as opcontrol" },
	{ "decode", opfs_decode, "Print a stream of buffer_format=oprofile as text" },
	{ "help", help, "Show this, or a command's options" },
};

static int run_command(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(argv[0], commands[i].name) == 0)
			return commands[i].run(argc, argv);
	if (strcmp(argv[0], "record") == 0)
		return opfs_misused("", "there is no '%s'; 'opfs run' records and reports",
		                    argv[0]);
	return opfs_misused("", "unknown command '%s'", argv[0]);
}

static int help(int argc, char **argv)
{
	AUTO_TEXT struct op_text text = { 0 };
	char option[] = "--help";

	if (argc > 1 && argv[1][0] != '-')
		return run_command(2, (char *[]){ argv[1], option, NULL });
	op_text_add(&text, "Usage: opfs COMMAND [OPTION...]\n\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		op_text_printf(&text, "  %-8s%s\n", commands[i].name, commands[i].summary);
	op_text_add(&text, "\nTry 'opfs run -o flame.svg -- COMMAND'. "
	                   "'opfs --version' shows the version.\n");
	return text.failed ? EXIT_FAILURE : opfs_print(op_text_string(&text));
}

int main(int argc, char **argv)
{
	if (!opfs_fill_standard_descriptors())
		return EXIT_FAILURE;
	if (argc < 2)
		return opfs_misused("", "name a command, such as 'opfs run -- ls'");
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
		return help(1, argv + 1);
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)
		return opfs_print("opfs " OP_VERSION "\n");
	return run_command(argc - 1, argv + 1);
}
