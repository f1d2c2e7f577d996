/* opfs stacks: the file `stacks` of an instance that is set up for the purpose. */
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/files.h"
#include "cli/opfs/instance.h"
#include "cli/opfs/options.h"

static const char usage[] =
	"Usage: opfs stacks -p PIDS | -G PATH | -a [OPTION...]\n"
	"\n"
	"Prints what every thread is doing now, and stops none of them.\n"
	"\n"
	"  -p, --pid PIDS          these processes, with their children\n"
	"      --children WHICH    all or none\n"
	"  -G, --cgroup PATH       this cgroup, with those below it\n"
	"  -a, --all               the whole machine\n"
	"      --set PATH=VALUE    write any other setting, such as runtime_frames=all\n"
	"      --mount DIR         use this mount or instance, not a private mount\n";

static const struct option long_options[] = {
	{ "all", no_argument, NULL, 'a' },
	{ "cgroup", required_argument, NULL, 'G' },
	{ "children", required_argument, NULL, OPFS_OPTION_CHILDREN },
	{ "help", no_argument, NULL, 'h' },
	{ "mount", required_argument, NULL, OPFS_OPTION_MOUNT },
	{ "pid", required_argument, NULL, 'p' },
	{ "set", required_argument, NULL, OPFS_OPTION_SET },
	{ 0 },
};

static int read_stacks(const struct opfs_options *options, struct op_text *stacks,
                       struct op_error *err)
{
	CLEANUP(opfs_instance_close) struct opfs_instance instance = { .dir = -1 };
	int result = opfs_instance_open(&instance, options->mount, NULL, err);

	if (result == 0)
		result = opfs_options_apply(options, instance.dir, err);
	return result < 0 ? result : opfs_read(instance.dir, "stacks", stacks, err);
}

int opfs_stacks(int argc, char **argv)
{
	AUTO_TEXT struct op_text stacks = { 0 };
	struct opfs_options options = { 0 };
	struct op_error err;

	for (int option; (option = getopt_long(argc, argv, ":aG:hp:", long_options, NULL)) >= 0;) {
		if (option == 'h')
			return opfs_print(usage);
		if (option == '?' || option == ':')
			return opfs_bad_option(argv[0], option, argv);
		if (opfs_options_take(&options, option, optarg, &err) < 0)
			return opfs_misused(argv[0], "%s", err.text);
	}
	if (optind < argc || !opfs_options_has_target(&options))
		return opfs_misused(argv[0], "name the processes with -p, --cgroup or -a");
	if (opfs_options_check(&options, &err) < 0)
		return opfs_misused(argv[0], "%s", err.text);
	if (read_stacks(&options, &stacks, &err) < 0)
		return opfs_failed(&err);
	return opfs_print(op_text_string(&stacks));
}
