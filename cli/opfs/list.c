/* opfs list: the file `events`, for those who have no mount. */
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/files.h"
#include "cli/opfs/instance.h"

static const char usage[] =
	"Usage: opfs list [--mount DIR]\n"
	"\n"
	"Prints the events that work on this machine: a name for -e, a tab, and a description.\n"
	"\n"
	"  --mount DIR  ask this mount or instance, not a private mount\n";

static int read_events(const char *mount, struct op_text *events, struct op_error *err)
{
	/* Reading changes nothing, so another's mount needs no instance of our own. */
	if (mount) {
		AUTO_CLOSE int dir = opfs_open_dir(mount, err);

		return dir < 0 ? dir : opfs_read(dir, "events", events, err);
	}
	CLEANUP(opfs_instance_close) struct opfs_instance instance = { .dir = -1 };
	const int result = opfs_instance_open(&instance, NULL, NULL, err);

	return result < 0 ? result : opfs_read(instance.dir, "events", events, err);
}

int opfs_list(int argc, char **argv)
{
	AUTO_TEXT struct op_text events = { 0 };
	const char *mount = NULL;
	struct op_error err;
	const int status = opfs_take_mount_option(argc, argv, usage, &mount);

	if (status >= 0)
		return status;
	if (optind < argc)
		return opfs_misused(argv[0], "it takes no pattern; pipe it through grep");
	if (read_events(mount, &events, &err) < 0)
		return opfs_failed(&err);
	return opfs_print(op_text_string(&events));
}
