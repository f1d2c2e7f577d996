/* mount.oprofilefs: what mount(8) runs for `-t oprofilefs`, and so for a line of fstab. */
#include <getopt.h>
#include <signal.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/process.h"

/* As mount(8) numbers them. */
enum {
	EXIT_BAD_CALL = 1,
	EXIT_MOUNT_FAILED = 32,
};

static const char usage[] = "Usage: mount.oprofilefs SOURCE DIR [-fnsv] [-o OPTIONS]\n"
			    "\n"
			    "Run by 'mount -t oprofilefs oprofilefs DIR'. SOURCE is ignored.\n"
			    "\n"
			    "  -o OPTIONS  those of oprofilefs, and the generic ones of fstab\n"
			    "  -f          do everything but mount\n"
			    "  -v          say what is passed to oprofilefs\n"
			    "  -n, -s      accepted and ignored\n";

static int add_options(struct op_text *kept, char *list, struct op_error *err)
{
	for (const char *option; (option = strsep(&list, ","));) {
		if (strcmp(option, "ro") == 0)
			return op_fail(
				err, EINVAL,
				"ro: the profiler is driven by writing to its files; use rw");
		if (strcmp(option, "remount") == 0)
			return op_fail(err, EINVAL,
			               "remount: options are fixed; unmount, then mount again");
		op_text_printf(kept, "%s%s", kept->size ? "," : "", option);
	}
	return kept->failed ? op_fail_memory(err) : 0;
}

int main(int argc, char **argv)
{
	static const struct option names[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	AUTO_TEXT struct op_text options = { 0 };
	struct op_error err;
	bool fake = false;
	bool verbose = false;

	for (int option; (option = getopt_long(argc, argv, ":fhno:st:vV", names, NULL)) != -1;) {
		if (option == 'h')
			return opfs_print(usage);
		if (option == 'V')
			return opfs_print("mount.oprofilefs " OP_VERSION "\n");
		if (option == '?' || option == ':') {
			opfs_bad_option("", option, argv);
			return EXIT_BAD_CALL;
		}
		if (option == 'o' && add_options(&options, optarg, &err) < 0)
			return opfs_failed(&err);
		fake |= option == 'f';
		verbose |= option == 'v';
	}
	if (argc - optind != 2) {
		opfs_misused("", "give a source, such as oprofilefs, and a directory");
		return EXIT_BAD_CALL;
	}
	if (verbose)
		opfs_say("mounting %s with options '%s'", argv[optind + 1],
		         op_text_string(&options));
	signal(SIGCHLD, SIG_DFL);
	if (!fake && opfs_mount(op_text_string(&options), argv[optind + 1], &err) < 0) {
		opfs_failed(&err);
		return EXIT_MOUNT_FAILED;
	}
	return EXIT_SUCCESS;
}
