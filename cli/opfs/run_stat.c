/* The command lines of opfs run and opfs stat. */
#include "base/parse.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/measure.h"
#include "cli/opfs/reports.h"

/* clang-format off */
static const char run_usage[] =
	"Usage: opfs run [OPTION...] [--] COMMAND [ARG...]\n"
	"       opfs run [OPTION...] -p PIDS | --cgroup PATH | -a\n"
	"\n"
	"Samples a command with its children, or else a target until Ctrl-C, and shows where the time\n"
	"went: on standard error if there is a command, whose exit status it then gives.\n"
	"\n"
	OPFS_TARGET_HELP
	OPFS_SAMPLING_HELP("999")
	"  -o, --output FILE       write FILE instead; may be repeated. By its ending:\n"
	"                            .html all in one page   .svg flame graph   .pb.gz pprof\n"
	"                            .folded stacks   .txt report   .prom metrics\n"
	"                            .tsv samples   .data samples for perf\n"
	"                          '-o -' prints the report on standard output\n"
	OPFS_REPORT_HELP
	OPFS_ONLY_HELP
	"  -q, --quiet             print nothing beside the files, not even what they miss\n";

static const char stat_usage[] =
	"Usage: opfs stat [OPTION...] [--] COMMAND [ARG...]\n"
	"       opfs stat [OPTION...] -p PIDS | --cgroup PATH | -a\n"
	"\n"
	"Counts events of a command with its children, or else of a target until Ctrl-C, and prints\n"
	"the summary: on standard error if there is a command, whose exit status it then gives.\n"
	"\n"
	OPFS_TARGET_HELP
	"  -r, --repeat N          run the command N times, and print the means with their errors\n"
	"  -I, --interval-print MS also print the counts of every MS milliseconds\n"
	"  -o, --output FILE       write FILE instead (- is standard output; .prom gets metrics)\n"
	"  -q, --quiet             do not say which files were written\n";
/* clang-format on */

enum {
	OPTION_REPORT = OPFS_OPTION_OWN,
	OPTION_ONLY,
	OPTION_SOURCE,
};

static int take_stat_option(struct opfs_outputs *outputs, int option, struct op_error *err)
{
	uint64_t number;

	if (!outputs->counts_only)
		return op_fail(err, EINVAL, "-%c is an option of 'opfs stat'", option);
	if (op_parse_number(optarg, 1, option == 'r' ? 10000 : INT32_MAX, &number, err) < 0) {
		op_error_prefix(err, "-%c %s", option, optarg);
		return -EINVAL;
	}
	*(option == 'r' ? &outputs->repeats : &outputs->interval_ms) = (uint32_t)number;
	return 0;
}

static int take_option(struct opfs_options *options, struct opfs_outputs *outputs,
                       struct op_text *only, int option, struct op_error *err)
{
	if (option == 'r' || option == 'I')
		return take_stat_option(outputs, option, err);
	if (option == 'o')
		return opfs_outputs_add(outputs, optarg, err);
	if (option == OPTION_REPORT)
		return opfs_choose_report(&outputs->report, optarg, err);
	if ((option == OPTION_ONLY || option == OPTION_SOURCE) && outputs->counts_only)
		return op_fail(err, EINVAL, "--only and --source need samples; use 'opfs run'");
	if (option == OPTION_ONLY || option == OPTION_SOURCE)
		return opfs_add_only(only, option == OPTION_ONLY ? optarg : "detail=source", err);
	outputs->quiet |= option == 'q';
	return opfs_options_take(options, option, optarg, err);
}

static int parse_and_measure(int argc, char **argv, const char *usage, struct opfs_outputs *outputs)
{
	static const struct option names[] = {
		OPFS_LONG_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ "only", required_argument, NULL, OPTION_ONLY },
		{ "interval-print", required_argument, NULL, 'I' },
		{ "output", required_argument, NULL, 'o' },
		{ "quiet", no_argument, NULL, 'q' },
		{ "repeat", required_argument, NULL, 'r' },
		{ "report", required_argument, NULL, OPTION_REPORT },
		{ "source", no_argument, NULL, OPTION_SOURCE },
		{ 0 },
	};
	struct opfs_options options = { 0 };
	AUTO_TEXT struct op_text only = { 0 };
	struct op_error err;
	int option;

	while ((option = getopt_long(argc, argv, "+:hI:o:qr:" OPFS_SHORT_OPTIONS, names, NULL)) !=
	       -1) {
		if (option == 'h')
			return opfs_print(usage);
		if (option == '?' || option == ':')
			return opfs_bad_option(argv[0], option, argv);
		if (take_option(&options, outputs, &only, option, &err) < 0)
			return opfs_misused(argv[0], "%s", err.text);
	}
	char *const *command = optind < argc ? argv + optind : NULL;

	if (opfs_options_check(&options, &err) < 0)
		return opfs_misused(argv[0], "%s", err.text);
	if (!command && !opfs_options_has_target(&options) && !options.cpus)
		return opfs_misused(argv[0], "give a command, or -p PID, --cgroup PATH or -a");
	if (outputs->counts_only && !options.count && !options.frequency)
		options.count = "0";
	if (outputs->counts_only && !options.depth)
		options.depth = "0";
	if (only.size && strcmp(outputs->report, "summary") == 0)
		return opfs_misused(argv[0], "the summary is of the whole run; leave out --only");
	outputs->only = only.size ? op_text_string(&only) : NULL;
	outputs->print_to = command ? STDERR_FILENO : STDOUT_FILENO;
	if (outputs->repeats && (!command || outputs->interval_ms))
		return opfs_misused(argv[0], "-r needs a command, and does not go with -I");
	return (outputs->repeats ? opfs_measure_repeatedly : opfs_measure)(&options, outputs,
	                                                                   command);
}

int opfs_run(int argc, char **argv)
{
	return parse_and_measure(argc, argv, run_usage, &(struct opfs_outputs){ .report = "top" });
}

int opfs_stat(int argc, char **argv)
{
	return parse_and_measure(
		argc, argv, stat_usage,
		&(struct opfs_outputs){ .report = "summary", .counts_only = true });
}
