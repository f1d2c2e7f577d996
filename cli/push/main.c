/* The command line of opfs push. */
#include "base/parse.h"
#include "cli/opfs/cli.h"
#include "cli/push/series.h"
#include "cli/push/session.h"

/* clang-format off */
static const char usage[] =
	"Usage: opfs push [OPTION...] URL|DIRECTORY\n"
	"\n"
	"Profiles the CPU time (cpu-clock) of the whole machine, or a target, until stopped. Each\n"
	"interval goes as pprof to the Pyroscope server at URL, or to a file in DIRECTORY.\n"
	"\n"
	"  -i, --interval SECONDS  the length of an interval (15)\n"
	"      --name NAME         the service's name, and the start of file names (oprofilefs)\n"
	"      --metrics FILE      rewrite FILE for Prometheus at each interval\n"
	OPFS_TARGET_HELP
	OPFS_SAMPLING_HELP("99")
	"\n"
	"For a directory:\n"
	"      --keep N            intervals to keep (240)\n"
	"\n"
	"For a server:\n"
	"      --label KEY=VALUE   beside host and cgroup; may be repeated\n"
	"      --series N          this machine's share of the server's active series (500)\n"
	"      --token-file FILE   a bearer token; or set OPFS_TOKEN\n"
	"      --user NAME         basic authentication, with the token as the password\n"
	"      --tenant ID         sent as X-Scope-OrgID\n"
	"      --ca-file FILE      trust these certificates, not the system's\n"
	"      --cert FILE         a client certificate\n"
	"      --key FILE          its key\n"
	"      --allow-http        send the token to another machine without TLS\n"
	"      --timeout SECONDS   for one request, and for the queue at the end (10)\n"
	"      --queue N           profiles that may wait; beyond it the oldest is dropped (120)\n"
	"      --resend            also repeat a request that got no answer; it may then count twice\n";
/* clang-format on */

enum {
	OPTION_ALLOW_HTTP = OPFS_OPTION_OWN,
	OPTION_CA_FILE,
	OPTION_CERT,
	OPTION_KEEP,
	OPTION_KEY,
	OPTION_LABEL,
	OPTION_METRICS,
	OPTION_NAME,
	OPTION_QUEUE,
	OPTION_RESEND,
	OPTION_SERIES,
	OPTION_TENANT,
	OPTION_TIMEOUT,
	OPTION_TOKEN,
	OPTION_TOKEN_FILE,
	OPTION_USER,
};

static const struct option names[] = {
	OPFS_LONG_OPTIONS,
	{ "allow-http", no_argument, NULL, OPTION_ALLOW_HTTP },
	{ "ca-file", required_argument, NULL, OPTION_CA_FILE },
	{ "cert", required_argument, NULL, OPTION_CERT },
	{ "help", no_argument, NULL, 'h' },
	{ "interval", required_argument, NULL, 'i' },
	{ "keep", required_argument, NULL, OPTION_KEEP },
	{ "key", required_argument, NULL, OPTION_KEY },
	{ "label", required_argument, NULL, OPTION_LABEL },
	{ "metrics", required_argument, NULL, OPTION_METRICS },
	{ "name", required_argument, NULL, OPTION_NAME },
	{ "queue", required_argument, NULL, OPTION_QUEUE },
	{ "resend", no_argument, NULL, OPTION_RESEND },
	{ "series", required_argument, NULL, OPTION_SERIES },
	{ "tenant", required_argument, NULL, OPTION_TENANT },
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
	/* Otherwise getopt would take it as an abbreviation of --token-file. */
	{ "token", optional_argument, NULL, OPTION_TOKEN },
	{ "token-file", required_argument, NULL, OPTION_TOKEN_FILE },
	{ "user", required_argument, NULL, OPTION_USER },
	{ 0 },
};

static int take_seconds(const char *name, const char *value, uint64_t *ns, struct op_error *err)
{
	if (op_parse_seconds(value, ns, NULL) < 0 || *ns < NS_PER_SEC / 10 ||
	    *ns > 86400 * NS_PER_SEC)
		return op_fail(err, EINVAL, "%s %s: write seconds, from 0.1 to 86400, with no unit",
		               name, value);
	return 0;
}

static int take_number(const char *name, const char *value, uint64_t min, uint64_t max,
                       uint64_t *number, struct op_error *err)
{
	const int result = op_parse_number(value, min, max, number, err);

	if (result < 0)
		op_error_prefix(err, "%s %s", name, value);
	return result;
}

static const char **string_for(struct push_options *options, int option)
{
	switch (option) {
	case OPTION_CA_FILE:
		return &options->ca_file;
	case OPTION_CERT:
		return &options->cert_file;
	case OPTION_KEY:
		return &options->key_file;
	case OPTION_METRICS:
		return &options->metrics;
	case OPTION_NAME:
		return &options->name;
	case OPTION_TENANT:
		return &options->tenant;
	case OPTION_TOKEN_FILE:
		return &options->token_file;
	case OPTION_USER:
		return &options->user;
	default:
		return NULL;
	}
}

static int take_option(struct push_options *options, int option, char *value, struct op_error *err)
{
	const char **string = string_for(options, option);

	if (string) {
		*string = value;
		return 0;
	}
	switch (option) {
	case 'i':
		return take_seconds("--interval", value, &options->interval_ns, err);
	case OPTION_TIMEOUT:
		return take_seconds("--timeout", value, &options->timeout_ns, err);
	case OPTION_KEEP:
		return take_number("--keep", value, 1, 100000, &options->keep, err);
	case OPTION_QUEUE:
		return take_number("--queue", value, 1, 10000, &options->queue, err);
	case OPTION_SERIES:
		return take_number("--series", value, PUSH_RESERVED_SERIES, 1000000,
		                   &options->series, err);
	case OPTION_ALLOW_HTTP:
		options->allow_http = true;
		return 0;
	case OPTION_RESEND:
		options->resend = true;
		return 0;
	case OPTION_LABEL:
		if (options->label_count == PUSH_LABELS_MAX)
			return op_fail(err, E2BIG, "at most %d labels", PUSH_LABELS_MAX);
		options->labels[options->label_count++] = value;
		return 0;
	case OPTION_TOKEN:
		return op_fail(
			err, EINVAL,
			"anyone can read a command line; use --token-file FILE or OPFS_TOKEN");
	default:
		return opfs_options_take(&options->common, option, value, err);
	}
}

static int complete(struct push_options *options, const char *destination, struct op_error *err)
{
	if (strstr(destination, "://"))
		options->url = destination;
	else if (destination[strcspn(destination, ":/")] == ':')
		return op_fail(err, EINVAL,
		               "start a URL with http:// or https://, and a directory with ./");
	else
		options->directory = destination;
	if (!opfs_is_name(options->name, OPFS_NAME_CHARACTERS))
		return op_fail(err, EINVAL, "--name: " OPFS_NAME_RULE(""));
	if (options->tenant && !opfs_is_name(options->tenant, OPFS_NAME_CHARACTERS))
		return op_fail(err, EINVAL, "--tenant: " OPFS_NAME_RULE(""));
	if (options->user &&
	    (strchr(options->user, ':') || !(options->token || options->token_file)))
		return op_fail(
			err, EINVAL,
			"--user takes a name alone; give its password by --token-file FILE or "
			"OPFS_TOKEN");
	if (options->directory && options->label_count)
		return op_fail(err, EINVAL,
		               "--label is for a server; files are told apart by --name");
	return opfs_options_check(&options->common, err);
}

int main(int argc, char **argv)
{
	struct push_options options = { .name = "oprofilefs",
		                        .interval_ns = 15 * NS_PER_SEC,
		                        .keep = 240,
		                        .timeout_ns = 10 * NS_PER_SEC,
		                        .queue = 120,
		                        .series = 500 };
	const char *variable = getenv("OPFS_TOKEN");
	AUTO_FREE char *token = variable ? strdup(variable) : NULL;
	struct op_error err;
	int option;

	/* The daemon must not inherit the token. */
	if (!opfs_fill_standard_descriptors() || (variable && !token) || unsetenv("OPFS_TOKEN") < 0)
		return opfs_failed_system(errno, "cannot start");
	options.token = token;
	while ((option = getopt_long(argc, argv, ":hi:" OPFS_SHORT_OPTIONS, names, NULL)) != -1) {
		if (option == 'h')
			return opfs_print(usage);
		if (option == '?' || option == ':')
			return opfs_bad_option("push", option, argv);
		if (take_option(&options, option, optarg, &err) < 0)
			return opfs_misused("push", "%s", err.text);
	}
	if (argc - optind != 1)
		return opfs_misused("push", "give one URL or directory");
	if (complete(&options, argv[optind], &err) < 0)
		return opfs_misused("push", "%s", err.text);
	if (!options.common.count && !options.common.frequency)
		options.common.frequency = "99";
	/*
	 * Pyroscope files only CPU time under process_cpu, where its users look for a CPU profile.
	 */
	if (!options.common.event_count)
		options.common.events[options.common.event_count++] = "cpu-clock";
	return push_session(&options);
}
