#include "fs/asker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/thread.h"
#include "fs/instance_dir.h"
#include "proc/source_file.h"

#define WAIT_NS (5 * NS_PER_SEC)

enum {
	LABEL_BYTES = 256,
	MAX_STALLED = 4, /* threads of one instance */
};

static const char unknown_asker[] = "is not read: the daemon cannot take on your rights";

/* Shared with the thread, which a stalled filesystem may keep for ever. */
struct reading {
	struct op_ref ref;
	struct op_asker asker;
	pthread_mutex_t lock;
	pthread_cond_t ended;
	bool done;
	bool out_of_memory;
	const char *problem; /* of all the files */
	int root;
	int cwd;
	struct op_arena paths;
	size_t count;
	struct op_source_file files[];
};

struct rights {
	OP_VECTOR(gid_t) groups;
	uint32_t capabilities; /* those of the first word that let it read files */
};

/* Returns what follows "KEY:" in a status file, or "". A task's name has its newlines escaped. */
static const char *field_of(struct op_text *status, const char *key)
{
	const char *at = strstr(op_text_string(status), key);

	return at ? at + strlen(key) : "";
}

/* Returns the last of a line's four ids, which is the one that files are checked against. */
static long long file_id_of(const char *at)
{
	long long id = -1;

	for (int i = 0; i < 4; i++) {
		char *end;

		id = strtoll(at, &end, 10);
		if (end == at)
			return -1;
		at = end;
	}
	return id;
}

static bool parse_groups(const char *at, struct rights *rights)
{
	for (char *end; at += strspn(at, " \t"), *at != '\n'; at = end) {
		const gid_t group = (gid_t)strtoul(at, &end, 10);

		if (end == at || !OP_VECTOR_PUSH(&rights->groups, group))
			return false;
	}
	return true;
}

static bool read_rights(int proc, const struct op_asker *asker, struct rights *rights)
{
	AUTO_TEXT struct op_text status = { 0 };
	struct op_caller daemon;
	struct op_caller caller;

	if (op_caller_identify_self(&daemon, NULL) < 0 ||
	    op_caller_identify(asker->thread, &caller, NULL) < 0 ||
	    op_read_file(proc, "status", MIB, &status) < 0 ||
	    file_id_of(field_of(&status, "\nUid:")) != asker->uid ||
	    file_id_of(field_of(&status, "\nGid:")) != asker->gid)
		return false;
	/* In another user namespace they cover only some files, and ours would cover all. */
	if (caller.user_ns == daemon.user_ns)
		rights->capabilities =
			(uint32_t)strtoull(field_of(&status, "\nCapEff:"), NULL, 16) &
			(CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH));
	return parse_groups(field_of(&status, "\nGroups:"), rights);
}

static bool has_groups(const struct rights *rights)
{
	const size_t count = rights->groups.count;
	AUTO_FREE gid_t *own = calloc(count + 1, sizeof(*own));

	return own && getgroups((int)count + 1, own) == (int)count &&
	       (!count || memcmp(own, rights->groups.items, count * sizeof(*own)) == 0);
}

/*
 * Changes only the calling thread, which is why setgroups is not the C library's. The real and
 * effective ids stay, so that the asker can neither signal nor trace the thread.
 */
static bool take_rights(const struct op_asker *asker, const struct rights *rights)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (!has_groups(rights) &&
	    syscall(SYS_setgroups, rights->groups.count, rights->groups.items) < 0)
		return false;
	setfsgid(asker->gid);
	setfsuid(asker->uid);
	if ((gid_t)setfsgid((gid_t)-1) != asker->gid || (uid_t)setfsuid((uid_t)-1) != asker->uid ||
	    syscall(SYS_capget, &header, sets) < 0)
		return false;
	const uint32_t kept = sets[0].permitted & rights->capabilities;

	sets[0] = (struct __user_cap_data_struct){ .effective = kept, .permitted = kept };
	sets[1] = (struct __user_cap_data_struct){ 0 };
	return syscall(SYS_capset, &header, sets) == 0;
}

/*
 * A thread cannot take on another's SELinux or AppArmor label. The profiles that container runtimes
 * apply by default deny only kernel interfaces, which are never read.
 */
static bool has_stricter_label(int proc)
{
	static const char *const lenient[] = { "docker-default ", "cri-containerd.apparmor.d ",
		                               "containers-default-" };
	char theirs[LABEL_BYTES] = "";
	char ours[LABEL_BYTES] = "";
	const int result = op_read_line(proc, "attr/current", theirs, sizeof(theirs));

	if (result < 0)
		return result != -EINVAL && result != -ENOENT && result != -EOPNOTSUPP;
	for (size_t i = 0; i < ARRAY_SIZE(lenient); i++)
		if (op_starts_with(theirs, lenient[i]))
			return false;
	op_read_line(AT_FDCWD, "/proc/self/attr/current", ours, sizeof(ours));
	return strcmp(theirs, ours) != 0 && !strstr(theirs, "unconfined");
}

/* Returns why no file can be read, or NULL. */
static const char *become_asker(struct reading *reading)
{
	struct rights rights = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", reading->asker.thread);
	AUTO_CLOSE int proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (proc < 0)
		return unknown_asker;
	if (has_stricter_label(proc))
		return "is not read: a security module confines you; save pprof and use opfs "
		       "report";
	reading->root = openat(proc, "root", O_PATH | O_CLOEXEC);
	reading->cwd = openat(proc, "cwd", O_PATH | O_CLOEXEC);
	const bool became = reading->root >= 0 && reading->cwd >= 0 &&
	                    read_rights(proc, &reading->asker, &rights) &&
	                    take_rights(&reading->asker, &rights);

	free(rights.groups.items);
	return became ? NULL : unknown_asker;
}

static void release(struct op_ref *ref)
{
	struct reading *reading = CONTAINER_OF(ref, struct reading, ref);

	for (size_t i = 0; i < reading->count; i++)
		op_text_free(&reading->files[i].text);
	op_arena_free(&reading->paths);
	reading->asker.instance_dir->source_readers--;
	op_ref_put(&reading->asker.instance_dir->ref);
	pthread_cond_destroy(&reading->ended);
	pthread_mutex_destroy(&reading->lock);
	free(reading);
}

static void *read_as_asker(void *argument)
{
	struct reading *reading = argument;

	op_thread_name("source");
	reading->problem = become_asker(reading);
	reading->out_of_memory =
		!reading->problem &&
		!op_source_files_read(reading->root, reading->cwd, reading->asker.max_bytes,
	                              reading->files, reading->count);
	op_close(&reading->root);
	op_close(&reading->cwd);
	pthread_mutex_lock(&reading->lock);
	reading->done = true;
	pthread_cond_signal(&reading->ended);
	pthread_mutex_unlock(&reading->lock);
	op_ref_put(&reading->ref);
	return NULL;
}

static struct reading *reading_new(const struct op_asker *asker, const struct op_source_file *files,
                                   size_t count)
{
	struct reading *reading = calloc(1, sizeof(*reading) + count * sizeof(*files));

	if (!reading)
		return NULL;
	op_ref_init(&reading->ref, release);
	pthread_mutex_init(&reading->lock, NULL);
	pthread_cond_init(&reading->ended, NULL);
	reading->asker = *asker;
	reading->root = reading->cwd = -1;
	reading->count = count;
	op_ref_get(&asker->instance_dir->ref);
	asker->instance_dir->source_readers++;
	for (size_t i = 0; i < count; i++) {
		reading->files[i].named_by = files[i].named_by;
		reading->files[i].path = op_arena_string(&reading->paths, files[i].path);
		if (!reading->files[i].path) {
			op_ref_put(&reading->ref);
			return NULL;
		}
	}
	return reading;
}

/* Returns why no file was read, or NULL. */
static const char *run_thread(struct reading *reading)
{
	static const char stalled[] = "is not read: a filesystem does not answer";
	const uint64_t deadline = op_now() + WAIT_NS;
	pthread_t thread;

	if (reading->asker.instance_dir->source_readers > MAX_STALLED)
		return stalled;
	op_ref_get(&reading->ref);
	if (op_thread_start(&thread, read_as_asker, reading, NULL) < 0) {
		op_ref_put(&reading->ref);
		return "is not read: no thread could be started";
	}
	pthread_detach(thread);
	LOCKED(&reading->lock);

	while (!reading->done && op_cond_wait_until(&reading->ended, &reading->lock, deadline))
		continue;
	return reading->done ? reading->problem : stalled;
}

bool op_asker_read(struct op_source_reader *reader, struct op_source_file *files, size_t count)
{
	struct reading *reading =
		reading_new(CONTAINER_OF(reader, struct op_asker, reader), files, count);

	if (!reading)
		return false;
	const char *problem = run_thread(reading);
	const bool succeeded = problem || !reading->out_of_memory;

	for (size_t i = 0; i < count; i++) {
		files[i].problem = problem ?: reading->files[i].problem;
		if (problem)
			continue;
		files[i].modified_ns = reading->files[i].modified_ns;
		files[i].text = reading->files[i].text;
		reading->files[i].text = (struct op_text){ 0 };
	}
	op_ref_put(&reading->ref);
	return succeeded;
}
