#include "fs/options.h"

#include <getopt.h>

#include "base/parse.h"
#include "fs/legacy/legacy.h"

const char op_usage[] =
	"Usage: oprofilefs [-f] [-o OPTIONS] DIR\n"
	"Mounts the profiler on DIR, and returns once it answers. Then read DIR/README.\n"
	"\n"
	"  -f, --foreground   stay in the foreground\n"
	"  -o OPTIONS         separated by commas; \\, is a comma within a value:\n"
	"       legacy        the original kernel semantics, for OProfile's own tools\n"
	"       legacy=MODE   the same with a timer, or software events, for the CPU's counters\n"
	"       replay=FILE   take samples from a perf.data recording, or show a pprof file\n"
	"       pmu=NAME      encode for another CPU model, as libpfm4 names it\n"
	"       config=FILE   apply its path=value lines, making the instances that they name\n"
	"       ready_fd=N    write a byte to descriptor N once the mount answers\n"
	"      --files        describe every file\n"
	"  -h, --help         show this\n"
	"  -V, --version      show the version\n";

/* What mount(8) passes on from fstab, and that changes nothing here. */
static bool is_generic(const char *option)
{
	static const char *const generic[] = {
		"defaults", "rw",          "auto",       "noauto",   "nofail",   "_netdev", "user",
		"users",    "nouser",      "suid",       "nosuid",   "dev",      "nodev",   "exec",
		"noexec",   "noatime",     "atime",      "async",    "relatime", "",        "owner",
		"group",    "strictatime", "nodiratime", "lazytime", "silent",   NULL,
	};

	return op_parse_keyword(option, generic, NULL) >= 0 || strncasecmp(option, "x-", 2) == 0 ||
	       strncmp(option, "comment=", 8) == 0 || strncmp(option, "user=", 5) == 0;
}

/* Cuts the next option off the list, in place. */
static char *next_option(char **list)
{
	char *option = *list;
	char *to = option;
	char *from = option;

	for (; *from && *from != ','; from++)
		*to++ = from[0] == '\\' && (from[1] == ',' || from[1] == '\\') ? *++from : *from;
	*list = *from ? from + 1 : NULL;
	*to = '\0';
	return option;
}

static bool take_value(const char *option, const char *key, const char **value)
{
	if (!op_starts_with(option, key) || !option[strlen(key)])
		return false;
	*value = option + strlen(key);
	return true;
}

static int parse_list(struct op_options *options, char *list, struct op_error *err)
{
	while (list) {
		const char *option = next_option(&list);
		const char *descriptor;
		const char *mode = "";
		uint64_t number;

		if (strcmp(option, "legacy") == 0 || take_value(option, "legacy=", &mode)) {
			if (!(options->personality = op_legacy_personality(mode)))
				return op_fail(
					err, EINVAL,
					"unknown mode '%s' for legacy; use timer or software",
					mode);
			continue;
		}
		if (take_value(option, "ready_fd=", &descriptor) &&
		    op_parse_number(descriptor, 0, INT32_MAX, &number, NULL) == 0)
			options->ready_fd = (int)number;
		else if (!take_value(option, "replay=", &options->replay) &&
		         !take_value(option, "pmu=", &options->pmu) &&
		         !take_value(option, "config=", &options->config) && !is_generic(option))
			return op_fail(err, EINVAL, "unknown or incomplete mount option '%s'",
			               option);
	}
	return 0;
}

int op_options_parse(struct op_options *options, int argc, char **argv, struct op_error *err)
{
	static const struct option names[] = {
		{ "foreground", no_argument, NULL, 'f' },
		{ "files", no_argument, NULL, 'F' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	*options = (struct op_options){ .personality = &op_standard_personality, .ready_fd = -1 };
	opterr = 0;
	for (int letter; (letter = getopt_long(argc, argv, "fo:hV", names, NULL)) != -1;) {
		if (letter == 'f')
			options->foreground = true;
		else if (letter == 'h')
			options->asked = OP_ASKED_HELP;
		else if (letter == 'V')
			options->asked = OP_ASKED_VERSION;
		else if (letter == 'F')
			options->asked = OP_ASKED_FILES;
		else if (letter != 'o')
			return op_fail(err, EINVAL, "unknown or incomplete flag '%s'",
			               argv[optind - 1]);
		else if (parse_list(options, optarg, err) < 0)
			return -EINVAL;
	}
	if (options->asked == OP_ASKED_MOUNT && argc - optind != 1)
		return op_fail(err, EINVAL, "name one directory to mount on");
	options->dir = argv[optind];
	return 0;
}
