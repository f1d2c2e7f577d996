/* opfs report and opfs diff: the files of a profile, made from saved ones. */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/reports.h"
#include "cli/report/recording.h"
#include "proc/source_file.h"
#include "report/narrow.h"
#include "report/pprof/read.h"
#include "report/report.h"
#include "report/sum.h"

#define SAMPLE_TYPE_HELP                                                                           \
	"      --sample-type NAME  which event of a recording, or which values of another\n"       \
	"                          program's profile, such as alloc_space\n"

/* clang-format off */
static const char report_usage[] =
	"Usage: opfs report [OPTION...] FILE...\n"
	"\n"
	"Shows a saved profile: a pprof file from 'opfs run -o FILE.pb.gz', from profile/pprof, or\n"
	"from any other program; or a .data file, ours or perf's. Several are summed, and - is\n"
	"standard input.\n"
	"\n"
	"  -o, --output FILE       write FILE instead; may be repeated. By its ending:\n"
	"                            .html all in one page   .svg flame graph   .pb.gz pprof\n"
	"                            .folded stacks   .txt report\n"
	OPFS_REPORT_HELP
	OPFS_ONLY_HELP
	"      --trust-paths       also read source files that not everyone may read\n"
	SAMPLE_TYPE_HELP
	"  -q, --quiet             do not say which files were written\n";

static const char diff_usage[] =
	"Usage: opfs diff [OPTION...] OLD NEW\n"
	"\n"
	"Lists functions by how much their own time changed between two saved profiles.\n"
	"\n"
	"  -o, --output FILE       write FILE instead: .svg is a flame graph, .txt the list\n"
	OPFS_ONLY_HELP
	SAMPLE_TYPE_HELP
	"  -q, --quiet             do not say which files were written\n";
/* clang-format on */

enum {
	OUTPUTS_MAX = 8,
	OPTION_ONLY = 256,
	OPTION_REPORT,
	OPTION_SAMPLE_TYPE,
	OPTION_SOURCE,
	OPTION_TRUST_PATHS,
};

struct request {
	bool is_diff;
	bool quiet;
	bool trusts_paths;
	const char *report;
	const char *sample_type;
	struct op_text only;
	const char *outputs[OUTPUTS_MAX];
	size_t output_count;
};

static void request_free(struct request *request)
{
	op_text_free(&request->only);
}

static bool is_standard_output(const char *path)
{
	return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* Returns the name of the view that a file of this name gets, or NULL. */
static const char *view_for(const struct request *request, const char *path)
{
	static const struct {
		const char *ending;
		const char *view[2]; /* in a report, and in a diff */
	} formats[] = {
		{ ".svg", { "flamegraph.svg", "diff.svg" } },
		{ ".html", { "report.html" } },
		{ ".pb.gz", { "pprof" } },
		{ ".pprof", { "pprof" } },
		{ ".folded", { "folded" } },
	};
	const char *dot = strrchr(path, '.');

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		const size_t length = strlen(formats[i].ending);

		if (strlen(path) >= length &&
		    strcasecmp(path + strlen(path) - length, formats[i].ending) == 0)
			return formats[i].view[request->is_diff];
	}
	return is_standard_output(path) || (dot && strcasecmp(dot, ".txt") == 0) ? request->report
	                                                                         : NULL;
}

static int add_output(struct request *request, const char *path, struct op_error *err)
{
	if (!view_for(request, path))
		return op_fail(err, EINVAL, "-o %s: the ending names the format; use %s", path,
		               request->is_diff ? ".svg or .txt"
		                                : ".html, .svg, .pb.gz, .folded or .txt");
	if (request->output_count == OUTPUTS_MAX)
		return op_fail(err, E2BIG, "-o may be given at most %d times", OUTPUTS_MAX);
	request->outputs[request->output_count++] = path;
	return 0;
}

static int add_only(struct request *request, const char *term, struct op_error *err)
{
	struct op_narrowing narrowing;
	int result = opfs_add_only(&request->only, term, err);

	if (result == 0 &&
	    (result = op_narrowing_parse(&narrowing, op_text_string(&request->only), err)) < 0)
		op_error_prefix(err, "--only %s", term);
	return result;
}

static int take_option(struct request *request, int option, struct op_error *err)
{
	if (request->is_diff && (option == OPTION_REPORT || option == OPTION_SOURCE))
		return op_fail(err, EINVAL, "--report and --source are options of 'opfs report'");
	if (option == 'o')
		return add_output(request, optarg, err);
	if (option == OPTION_REPORT)
		return opfs_choose_report(&request->report, optarg, err);
	if (option == OPTION_ONLY || option == OPTION_SOURCE)
		return add_only(request, option == OPTION_ONLY ? optarg : "detail=source", err);
	if (option == OPTION_SAMPLE_TYPE)
		request->sample_type = optarg;
	request->trusts_paths |= option == OPTION_TRUST_PATHS;
	request->quiet |= option == 'q';
	return 0;
}

static int load(struct op_symbolized_profile *profile, const struct request *request,
                const char *path, struct op_error *err)
{
	if (opfs_is_recording(path))
		return opfs_load_recording(profile, path, request->sample_type, err);
	return op_pprof_load(profile, strcmp(path, "-") == 0 ? "/dev/stdin" : path,
	                     request->sample_type, err);
}

static int load_sum(struct op_symbolized_profile *sum, const struct request *request,
                    char *const *paths, int count, struct op_error *err)
{
	CLEANUP(op_gap_sums_free) struct op_gap_sums gaps = { 0 };
	char note[64];

	if (count == 1)
		return load(sum, request, paths[0], err);
	for (int i = 0; i < count; i++) {
		AUTO_SYMBOLIZED struct op_symbolized_profile more = { 0 };
		int result = load(&more, request, paths[i], err);

		if (result == 0 && i)
			result = op_check_summable(sum, paths[0], &more, paths[i], err);
		if (result < 0)
			return result;
		if (!op_sum_add(sum, &gaps, &more, paths[i]))
			return op_fail(err, ENOMEM, "%s: out of memory, or the sum is too large",
			               paths[i]);
	}
	snprintf(note, sizeof(note), "Summed: %d files, one after the other.", count);
	return op_symbolized_add_note(sum, note) && op_gap_sums_note(&gaps, sum)
	               ? 0
	               : op_fail_memory(err);
}

static bool read_sources(struct op_source_reader *reader UNUSED, struct op_source_file *files,
                         size_t count)
{
	AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int cwd = open(".", O_PATH | O_CLOEXEC);

	return op_source_files_read(root, cwd, OP_SOURCE_MAX_BYTES, files, count);
}

static bool read_trusted_sources(struct op_source_reader *reader, struct op_source_file *files,
                                 size_t count)
{
	for (size_t i = 0; i < count; i++)
		files[i].is_trusted = true;
	return read_sources(reader, files, count);
}

/* An ordinary user may look at their own files, but these do not go unseen into one to send on. */
static bool trusts_paths(struct request *request)
{
	const char *only = request->only.size ? op_text_string(&request->only) : NULL;

	return request->trusts_paths ||
	       (geteuid() && !(op_report_needs(OP_REPORT_PPROF, only) & OP_NEEDS_SOURCE));
}

static int render(const char *view, const struct op_report_input *input, struct op_text *text,
                  struct op_error *err)
{
	const struct op_trace_format *format = &op_symbolized_counter(input->saved)->format;
	struct op_report_input with_field = *input;

	if (!(with_field.field = opfs_field_of(view)))
		return op_report_render((enum op_report)op_report_named(view), input, text, err);
	for (uint32_t i = 0; i < format->count; i++)
		if (strcmp(format->fields[i].name, with_field.field) == 0)
			return op_report_render(OP_REPORT_FIELD, &with_field, text, err);
	return op_fail(err, ENOENT, "the profile has no field '%s'", with_field.field);
}

/* `path` is NULL for the report that is printed when no file is named. */
static int write_output(const struct request *request, const struct op_report_input *input,
                        const char *path, struct op_error *err)
{
	const char *view = path ? view_for(request, path) : request->report;
	const size_t rows = path ? SIZE_MAX : opfs_rows_for(view, STDOUT_FILENO);
	AUTO_TEXT struct op_text text = { 0 };
	AUTO_TEXT struct op_text top = { 0 };
	int result = render(view, input, &text, err);

	if (result < 0)
		return result;
	if (rows != SIZE_MAX) {
		opfs_add_table(&top, op_text_string(&text), rows);
		return top.failed ? op_fail_memory(err)
		                  : opfs_print_report(STDOUT_FILENO, &top, err);
	}
	if (!path || is_standard_output(path))
		return opfs_print_report(STDOUT_FILENO, &text, err);
	result = opfs_write_file(path, &text, err);
	if (result == 0 && !request->quiet)
		opfs_say("wrote %s", path);
	return result;
}

static int show(struct request *request, char *const *paths, int count, struct op_error *err)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };
	AUTO_SYMBOLIZED struct op_symbolized_profile old = { 0 };
	struct op_source_reader reader = { trusts_paths(request) ? read_trusted_sources
		                                                 : read_sources };
	const struct op_report_input base = { .saved = &old };
	const struct op_report_input input = {
		.saved = &profile,
		.narrowing = request->only.size ? op_text_string(&request->only) : NULL,
		.base = request->is_diff ? &base : NULL,
		.source_reader = &reader,
	};
	int result;

	if (!request->is_diff)
		result = load_sum(&profile, request, paths, count, err);
	else if ((result = load(&old, request, paths[0], err)) == 0 &&
	         (result = load(&profile, request, paths[1], err)) == 0)
		result = op_check_comparable(&old, paths[0], &profile, paths[1], err);
	for (size_t i = 0; result == 0 && i < MAX(request->output_count, 1); i++)
		result = write_output(request, &input, request->outputs[i], err);
	return result;
}

/* opfs starts it with the command's name as its first argument. */
int main(int argc, char **argv)
{
	static const struct option names[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "only", required_argument, NULL, OPTION_ONLY },
		{ "output", required_argument, NULL, 'o' },
		{ "quiet", no_argument, NULL, 'q' },
		{ "report", required_argument, NULL, OPTION_REPORT },
		{ "sample-type", required_argument, NULL, OPTION_SAMPLE_TYPE },
		{ "source", no_argument, NULL, OPTION_SOURCE },
		{ "trust-paths", no_argument, NULL, OPTION_TRUST_PATHS },
		{ 0 },
	};
	CLEANUP(request_free) struct request request = { 0 };
	struct op_error err;

	if (!opfs_fill_standard_descriptors())
		return EXIT_FAILURE;
	if (--argc < 1)
		return opfs_misused("", "run 'opfs report' or 'opfs diff'");
	argv++;
	request.is_diff = strcmp(argv[0], "diff") == 0;
	request.report = request.is_diff ? "diff" : "top";
	for (int option; (option = getopt_long(argc, argv, ":ho:q", names, NULL)) != -1;) {
		if (option == 'h')
			return opfs_print(request.is_diff ? diff_usage : report_usage);
		if (option == '?' || option == ':')
			return opfs_bad_option(argv[0], option, argv);
		if (take_option(&request, option, &err) < 0)
			return opfs_misused(argv[0], "%s", err.text);
	}
	if (request.is_diff ? argc - optind != 2 : argc == optind)
		return opfs_misused(argv[0], "give %s, as 'opfs run -o FILE.pb.gz' saves",
		                    request.is_diff ? "two files, the old and the new" : "a file");
	signal(SIGPIPE, SIG_IGN);
	return show(&request, argv + optind, argc - optind, &err) < 0 ? opfs_failed(&err) : 0;
}
