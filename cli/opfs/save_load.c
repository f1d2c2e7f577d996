/* opfs save and opfs load. */
#include <signal.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/files.h"
#include "cli/opfs/settings.h"

#define MOUNT_HELP "  --mount DIR  the mount or instance (" OPFS_DEFAULT_MOUNT ")\n"

static const char save_usage[] =
	"Usage: opfs save [--mount DIR] [FILE]\n"
	"\n"
	"Writes every setting as a path=value line, to FILE or standard output.\n"
	"\n" MOUNT_HELP;

static const char load_usage[] =
	"Usage: opfs load [--mount DIR] FILE\n"
	"\n"
	"Applies the path=value lines of FILE (- is standard input): all of them, or none.\n"
	"\n" MOUNT_HELP;

/* `file` is NULL if none was named. */
static int save(int dir, const char *file)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct op_error err;

	if (opfs_settings_format(dir, &text, &err) < 0)
		return opfs_failed(&err);
	if (!file || strcmp(file, "-") == 0)
		return opfs_print(op_text_string(&text));
	return opfs_write_file(file, &text, &err) < 0 ? opfs_failed(&err) : EXIT_SUCCESS;
}

static int load(int dir, const char *file)
{
	AUTO_SETTINGS_FILE struct op_settings_file wanted = { 0 };
	struct op_error err;
	sigset_t all;

	if (!file && isatty(STDIN_FILENO))
		return opfs_misused("load", "name the file to load");
	if (!file || strcmp(file, "-") == 0)
		file = "/dev/stdin";
	if (op_settings_file_read(&wanted, file, &err) < 0)
		return opfs_failed(&err);
	if (!wanted.settings.count) {
		opfs_say("%s: holds no settings", file);
		return EXIT_FAILURE;
	}
	/* Ctrl-C must not leave half of them. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (opfs_settings_apply(dir, &wanted, &err) == 0)
		return EXIT_SUCCESS;
	op_error_prefix(&err, "%s: not loaded", file);
	return opfs_failed(&err);
}

static int act_on_mount(int argc, char **argv, const char *usage,
                        int (*act)(int dir, const char *file))
{
	const char *mount = OPFS_DEFAULT_MOUNT;
	struct op_error err;
	const int status = opfs_take_mount_option(argc, argv, usage, &mount);

	if (status >= 0)
		return status;
	if (argc - optind > 1)
		return opfs_misused(argv[0], "name one file");
	AUTO_CLOSE int dir = opfs_open_dir(mount, &err);

	return dir < 0 ? opfs_failed(&err) : act(dir, argv[optind]);
}

int opfs_save(int argc, char **argv)
{
	return act_on_mount(argc, argv, save_usage, save);
}

int opfs_load(int argc, char **argv)
{
	return act_on_mount(argc, argv, load_usage, load);
}
