/* opfs share: makes a confined instance and hands it over. */
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/commands.h"
#include "cli/opfs/config.h"
#include "cli/opfs/files.h"
#include "cli/opfs/privileges.h"

static const char usage[] =
	"Usage: opfs share NAME --cgroup PATH [OPTION...]\n"
	"       opfs share NAME --remove [--mount DIR] [--save]\n"
	"\n"
	"Makes an instance that sees one cgroup, and prints how to mount it in a container.\n"
	"\n"
	"  --cgroup PATH        the cgroup, such as /system.slice/web.service\n"
	"  --user USER[:GROUP]  hand it to this user (names or numbers)\n"
	"  --kernel             let it see the names of kernel functions\n"
	"  --events KIND        software, or hardware to add the CPU's counters\n"
	"  --max-rate N         samples a second on each CPU\n"
	"  --max-memory BYTES   with K, M or G if you like\n"
	"  --max-symbol-memory BYTES\n"
	"                       the same for symbol tables, unwind tables and perf maps\n"
	"  --save               also record it in " OPFS_DEFAULT_CONFIG ", for restarts\n"
	"  --config FILE        the same, in FILE\n"
	"  --remove             remove the instance; with --save or --config, its record too\n"
	"  --mount DIR          the mount (" OPFS_DEFAULT_MOUNT ")\n";

/* In the order of writing: an instance is handed over only once it is confined. */
enum limit {
	LIMIT_CGROUP,
	LIMIT_KERNEL,
	LIMIT_EVENTS,
	LIMIT_MAX_RATE,
	LIMIT_MAX_MEMORY,
	LIMIT_MAX_SYMBOL_MEMORY,
	LIMIT_OWNER,
	LIMITS,
};

static const char *const limit_files[LIMITS] = { "cgroup",   "kernel",     "events",
	                                         "max_rate", "max_memory", "max_symbol_memory",
	                                         "owner" };

struct share {
	const char *name;
	const char *mount;
	const char *config;         /* NULL: no record */
	const char *limits[LIMITS]; /* NULL: the default */
	char *user;
	char owner[sizeof("4294967295:4294967295")];
	uid_t uid;
	bool remove;
};

static int find_owner(struct share *share, struct op_error *err)
{
	char *group = share->user;
	const char *user = strsep(&group, ":");
	const struct passwd *account = getpwnam(user);
	uint64_t uid = account ? account->pw_uid : 0;

	if (!account && op_parse_number(user, 0, UINT32_MAX - 1, &uid, NULL) < 0)
		return op_fail(err, ENOENT, "there is no user '%s'; give a name or a uid", user);
	if (!account)
		account = getpwuid((uid_t)uid);
	uint64_t gid = account ? account->pw_gid : uid;
	const struct group *named = group ? getgrnam(group) : NULL;

	if (named)
		gid = named->gr_gid;
	else if (group && op_parse_number(group, 0, UINT32_MAX - 1, &gid, NULL) < 0)
		return op_fail(err, ENOENT, "there is no group '%s'; give a name or a gid", group);
	share->uid = (uid_t)uid;
	snprintf(share->owner, sizeof(share->owner), "%u:%u", (uid_t)uid, (gid_t)gid);
	share->limits[LIMIT_OWNER] = share->owner;
	return 0;
}

/* One word for a shell. */
static void add_word(struct op_text *text, const char *word)
{
	if (!word[strspn(word, OPFS_NAME_CHARACTERS "/:@=,")]) {
		op_text_add(text, word);
		return;
	}
	op_text_char(text, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			op_text_add(text, "'\\'");
		op_text_char(text, *word);
	}
	op_text_char(text, '\'');
}

/* Unlike -v, --mount fails if its source is missing. Its value is a line of CSV. */
static void add_mount(struct op_text *text, const char *instance)
{
	AUTO_TEXT struct op_text value = { 0 };
	const char *quote = strpbrk(instance, ",\"\n") ? "\"" : "";

	op_text_printf(&value, "type=bind,%ssource=", quote);
	for (; *instance; instance++) {
		if (*instance == '"')
			op_text_char(&value, '"');
		op_text_char(&value, *instance);
	}
	op_text_printf(&value, "%s,target=" OPFS_DEFAULT_MOUNT, quote);
	op_text_add(text, " --mount ");
	add_word(text, op_text_string(&value));
	text->failed |= value.failed;
}

static void add_engine(struct op_text *text, const char *engine, const struct share *share,
                       const char *cgroup, const char *instance)
{
	const char *last = strrchr(cgroup, '/');
	const char *ending = strrchr(cgroup, '.');
	/* Under systemd, both engines take a slice by its name alone. */
	const bool slice = last && ending && strcmp(ending, ".slice") == 0;

	op_text_printf(text, "%s run --cgroup-parent ", engine);
	add_word(text, slice ? last + 1 : cgroup);
	if (share->user)
		op_text_printf(text, " --user %s", share->owner);
	add_mount(text, instance);
	op_text_add(text, " IMAGE\n");
}

static void describe(struct op_text *text, const struct share *share, const char *cgroup,
                     const char *instance)
{
	op_text_add(text, "# ");
	op_text_escaped(text, instance, "");
	op_text_add(text, " sees the cgroup ");
	op_text_escaped(text, cgroup, "");
	op_text_printf(text, " and belongs to uid %u.\n\n# Docker\n", share->uid);
	add_engine(text, "docker", share, cgroup, instance);
	op_text_add(text, "\n# Podman\n");
	add_engine(text, "podman", share, cgroup, instance);
	op_text_add(text, "\n# Kubernetes, for a pod in that cgroup\n"
	                  "spec:\n"
	                  "  containers:\n"
	                  "  - name: CONTAINER\n");
	if (share->user)
		op_text_printf(text, "    securityContext: {runAsUser: %u}\n", share->uid);
	op_text_add(text, "    volumeMounts:\n"
	                  "    - {name: oprofile, mountPath: " OPFS_DEFAULT_MOUNT "}\n"
	                  "  volumes:\n"
	                  "  - name: oprofile\n"
	                  "    hostPath: {type: Directory, path: \"");
	op_text_escaped(text, instance, "\"");
	op_text_add(text, "\"}\n");
}

/* `record` gets the limits that were given, as the daemon now shows them. */
static int confine(const struct share *share, int dir, struct op_text *cgroup,
                   struct op_text *record, struct op_error *err)
{
	AUTO_TEXT struct op_text other = { 0 };

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		const char *path = OPFS_PATH("limits/%s/%s", share->name, limit_files[limit]);
		struct op_text *value = limit == LIMIT_CGROUP ? cgroup : &other;

		if (!share->limits[limit])
			continue;
		int result = opfs_set(dir, path, share->limits[limit], err);

		if (result == 0)
			result = opfs_get(dir, path, value, err);
		if (result < 0)
			return result;
		op_text_printf(record, "%s=%s\n", path, op_text_string(value));
	}
	return record->failed ? op_fail_memory(err) : 0;
}

static int set_up(const struct share *share, int dir, struct op_text *text, struct op_error *err)
{
	AUTO_FREE char *mount = realpath(share->mount, NULL);
	AUTO_TEXT struct op_text instance = { 0 };
	AUTO_TEXT struct op_text cgroup = { 0 };
	AUTO_TEXT struct op_text record = { 0 };

	if (!mount)
		return op_fail_errno(err, "%s", share->mount);
	const int result = confine(share, dir, &cgroup, &record, err);

	if (result < 0)
		return result;
	opfs_warn_of_privileged(op_text_string(&cgroup), share->uid);
	op_text_printf(&instance, "%s/instances/%s", mount, share->name);
	describe(text, share, op_text_string(&cgroup), op_text_string(&instance));
	if (instance.failed || text->failed)
		return op_fail_memory(err);
	if (!share->config)
		return 0;
	return opfs_config_record(share->config, share->name, op_text_string(&record), err);
}

static int add_instance(const struct share *share, int dir, struct op_text *text,
                        struct op_error *err)
{
	const char *path = OPFS_PATH("instances/%s", share->name);

	if (mkdirat(dir, path, S_IRWXU) < 0) {
		if (errno == EEXIST)
			return op_fail(
				err, EEXIST,
				"%s exists; change it in %s/limits/%s, or run 'opfs share %s "
				"--remove' first",
				path, share->mount, share->name, share->name);
		if (errno == ENOENT)
			return op_fail(err, ENOENT,
			               "%s holds no instances; name the top of a mount",
			               share->mount);
		return opfs_fail_refused(dir, "instances", errno, err);
	}
	const int result = set_up(share, dir, text, err);

	if (result < 0 && opfs_remove_instance(dir, path, NULL) < 0)
		opfs_say("could not remove %s again", path);
	return result;
}

static int remove_instance(const struct share *share, int dir, struct op_error *err)
{
	/* Otherwise its holder could keep it, by a file that is open or by starting it again. */
	opfs_set(dir, OPFS_PATH("limits/%s/owner", share->name),
	         OPFS_PATH("%u:%u", geteuid(), getegid()), NULL);

	const int result = opfs_remove_instance(dir, OPFS_PATH("instances/%s", share->name), err);

	/* A record may outlive its instance. */
	if (!share->config || (result < 0 && result != -ENOENT))
		return result;
	return opfs_config_record(share->config, share->name, NULL, err);
}

static int carry_out(struct share *share)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct op_error err;
	sigset_t all;

	if (share->user && find_owner(share, &err) < 0)
		return opfs_failed(&err);
	AUTO_CLOSE int dir = opfs_open_dir(share->mount, &err);

	if (dir < 0)
		return opfs_failed(&err);
	/* Ctrl-C must not leave an instance half made. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	const int result = share->remove ? remove_instance(share, dir, &err)
	                                 : add_instance(share, dir, &text, &err);

	return result < 0 ? opfs_failed(&err) : opfs_print(op_text_string(&text));
}

int opfs_share(int argc, char **argv)
{
	enum {
		OPTION_LIMIT = 256
	};
	static const struct option names[] = {
		{ "cgroup", required_argument, NULL, OPTION_LIMIT + LIMIT_CGROUP },
		{ "config", required_argument, NULL, 'c' },
		{ "events", required_argument, NULL, OPTION_LIMIT + LIMIT_EVENTS },
		{ "help", no_argument, NULL, 'h' },
		{ "kernel", no_argument, NULL, OPTION_LIMIT + LIMIT_KERNEL },
		{ "max-memory", required_argument, NULL, OPTION_LIMIT + LIMIT_MAX_MEMORY },
		{ "max-rate", required_argument, NULL, OPTION_LIMIT + LIMIT_MAX_RATE },
		{ "max-symbol-memory", required_argument, NULL,
		  OPTION_LIMIT + LIMIT_MAX_SYMBOL_MEMORY },
		{ "mount", required_argument, NULL, 'm' },
		{ "remove", no_argument, NULL, 'r' },
		{ "save", no_argument, NULL, 's' },
		{ "user", required_argument, NULL, 'u' },
		{ 0 },
	};
	struct share share = { .mount = OPFS_DEFAULT_MOUNT, .uid = geteuid() };

	for (int option; (option = getopt_long(argc, argv, ":h", names, NULL)) != -1;) {
		if (option >= OPTION_LIMIT)
			share.limits[option - OPTION_LIMIT] = optarg ? op_trim(optarg) : "1";
		else if (option == 'c')
			share.config = optarg;
		else if (option == 's')
			share.config = share.config ? share.config : OPFS_DEFAULT_CONFIG;
		else if (option == 'm')
			share.mount = optarg;
		else if (option == 'r')
			share.remove = true;
		else if (option == 'u')
			share.user = optarg;
		else
			return option == 'h' ? opfs_print(usage)
			                     : opfs_bad_option("share", option, argv);
	}
	if (argc - optind != 1)
		return opfs_misused("share", "give one name for the instance");
	share.name = argv[optind];
	if (!opfs_is_name(share.name, OPFS_NAME_CHARACTERS "@"))
		return opfs_misused("share", "'%s': " OPFS_NAME_RULE("'@', "), share.name);
	if (!share.remove && (!share.limits[LIMIT_CGROUP] || !*share.limits[LIMIT_CGROUP]))
		return opfs_misused("share", "give the cgroup that it may see, with --cgroup PATH");
	return carry_out(&share);
}
