/* opfs decode: prints a stream of the original driver's words as text. */
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/oprofile_abi.h"
#include "base/table.h"
#include "cli/legacy/decoder.h"
#include "cli/legacy/paths.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"

enum {
	READ_BYTES = 32 << 10,
	NAMES_MAX_BYTES = 16 << 20,
};

static const char usage[] =
	"Usage: opfs decode [--mount DIR] [--branch-target] [FILE]\n"
	"Prints a stream of buffer_format=oprofile, from FILE or standard input, as text.\n"
	"\n"
	"  -m, --mount DIR      the instance that made the stream, which knows the names of its\n"
	"                       files (default: FILE's directory if it is one, or " OP_LEGACY_MOUNT
	")\n"
	"  -b, --branch-target  the stream was made with ibs_op/branch_target set\n";

struct session {
	struct op_decoder decoder;
	int cookies; /* the directory, or -1 */
	struct op_map names;
	struct op_arena strings;
	bool unresolved;
};

static void forget_names(struct session *session)
{
	op_map_free(&session->names);
	op_arena_free(&session->strings);
}

static void end_session(struct session *session)
{
	forget_names(session);
	op_close(&session->cookies);
}

static void look_up(struct session *session, uint64_t cookie, struct op_text *name)
{
	char path[PATH_MAX + 1] = "";
	char link[24];

	snprintf(link, sizeof(link), "%" PRIx64, cookie);
	if (session->cookies >= 0 && readlinkat(session->cookies, link, path, PATH_MAX) > 0) {
		op_text_escaped(name, path, ";");
	} else {
		op_text_printf(name, "[cookie %s]", link);
		session->unresolved = true;
	}
}

static void name_cookie(struct op_decoder *decoder, uint64_t cookie, struct op_text *out)
{
	struct session *session = CONTAINER_OF(decoder, struct session, decoder);
	const char *known = op_map_get(&session->names, cookie);
	AUTO_TEXT struct op_text name = { 0 };

	if (known) {
		op_text_add(out, known);
		return;
	}
	if (session->strings.bytes > NAMES_MAX_BYTES)
		forget_names(session);
	look_up(session, cookie, &name);
	char *kept = op_arena_string(&session->strings, op_text_string(&name));

	if (name.failed || !kept || !op_map_put(&session->names, cookie, kept))
		out->failed = true;
	else
		op_text_add(out, kept);
}

static int open_cookies(const char *mount)
{
	AUTO_CLOSE int dir = open(mount, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 ? -1 : openat(dir, OP_COOKIE_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int find_cookies(const char *file)
{
	AUTO_FREE char *copy = file ? strdup(file) : NULL;
	const int beside = copy ? open_cookies(dirname(copy)) : -1;

	return beside >= 0 ? beside : open_cookies(OP_LEGACY_MOUNT);
}

/* What was decoded before a fault is printed too. */
static int decode_all(struct op_decoder *decoder, int input, struct op_error *err)
{
	AUTO_TEXT struct op_text out = { 0 };
	uint8_t bytes[READ_BYTES];
	size_t held = 0;

	op_text_add(&out, OP_DECODER_HEADER);
	for (;;) {
		const ssize_t got =
			TEMP_FAILURE_RETRY(read(input, bytes + held, sizeof(bytes) - held));
		int result = got < 0 ? op_fail_errno(err, "cannot read the stream") : 0;
		struct op_cursor rest = op_cursor_over(bytes, held + (size_t)MAX(got, 0));

		if (got > 0)
			result = op_decoder_feed(decoder, &rest, &out, err);
		if (result < 0)
			op_decoder_finish(decoder, 0, &out, NULL);
		else if (got == 0)
			result = op_decoder_finish(decoder, held, &out, err);
		const int written = op_write_all(STDOUT_FILENO, out.data, out.size);

		if (written < 0)
			return op_fail_system(err, -written, "cannot write the text");
		if (result < 0 || got == 0)
			return result;
		out.size = 0;
		held = rest.left;
		memmove(bytes, rest.at, held);
	}
}

int opfs_decode(int argc, char **argv)
{
	static const struct option options[] = {
		{ "mount", required_argument, NULL, 'm' },
		{ "branch-target", no_argument, NULL, 'b' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	CLEANUP(end_session)
	struct session session = { .decoder.name = name_cookie, .cookies = -1 };
	const char *mount = NULL;
	struct op_error err;

	for (int option; (option = getopt_long(argc, argv, ":m:bh", options, NULL)) != -1;) {
		if (option == 'm')
			mount = optarg;
		else if (option == 'b')
			session.decoder.branch_target = true;
		else if (option == 'h')
			return opfs_print(usage);
		else
			return opfs_bad_option("decode", option, argv);
	}
	if (argc - optind > 1)
		return opfs_misused("decode", "name one file at most");
	const char *file = optind < argc && strcmp(argv[optind], "-") != 0 ? argv[optind] : NULL;

	session.cookies = mount ? open_cookies(mount) : find_cookies(file);
	if (mount && session.cookies < 0)
		return opfs_failed_system(errno, "cannot open %s/" OP_COOKIE_DIR, mount);
	AUTO_CLOSE int opened = file ? open(file, O_RDONLY | O_CLOEXEC) : -1;

	if (file && opened < 0)
		return opfs_failed_system(errno, "cannot open %s", file);
	if (decode_all(&session.decoder, file ? opened : STDIN_FILENO, &err) < 0)
		return opfs_failed(&err);
	if (session.unresolved)
		opfs_say("some files are shown as cookies; give --mount the instance that made the "
		         "stream, before its next run");
	return EXIT_SUCCESS;
}
