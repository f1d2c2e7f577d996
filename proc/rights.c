#include "proc/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"

enum {
	LABEL_BYTES = 256,
};

/* Returns the last of a line's four ids, which is the one that files are checked against. */
static long long file_id_of(const char *at, bool *differ)
{
	long long id = -1;

	for (int i = 0; i < 4; i++) {
		const long long before = id;
		char *end;

		id = strtoll(at, &end, 10);
		if (end == at)
			return -1;
		*differ |= i && id != before;
		at = end;
	}
	return id;
}

static bool parse_groups(const char *at, struct op_rights *rights)
{
	for (char *end; at += strspn(at, " \t"), *at != '\n'; at = end) {
		const gid_t group = (gid_t)strtoul(at, &end, 10);

		if (end == at || !OP_VECTOR_PUSH(&rights->groups, group))
			return false;
	}
	return true;
}

bool op_proc_shares(int proc, const char *link)
{
	char path[64];
	struct stat theirs;
	struct stat ours;

	snprintf(path, sizeof(path), "/proc/self/%s", link);
	/* A kernel without a kind of namespace has no link for it. */
	if (stat(path, &ours) < 0)
		return errno == ENOENT;
	return fstatat(proc, link, &theirs, 0) == 0 && theirs.st_dev == ours.st_dev &&
	       theirs.st_ino == ours.st_ino;
}

bool op_rights_read(int proc, struct op_rights *rights)
{
	AUTO_TEXT struct op_text status = { 0 };

	if (op_read_file(proc, "status", MIB, &status) < 0)
		return false;
	const char *fields = op_text_string(&status);

	rights->may_change = strtoull(op_after(fields, "\nCapPrm:"), NULL, 16) &
	                     (CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID));

	const long long uid = file_id_of(op_after(fields, "\nUid:"), &rights->may_change);
	const long long gid = file_id_of(op_after(fields, "\nGid:"), &rights->may_change);

	rights->uid = (uid_t)uid;
	rights->gid = (gid_t)gid;
	/* In another user namespace they cover only some files, and ours would cover all. */
	if (op_proc_shares(proc, "ns/user"))
		rights->capabilities =
			(uint32_t)strtoull(op_after(fields, "\nCapEff:"), NULL, 16) &
			(CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH));
	return uid >= 0 && gid >= 0 && parse_groups(op_after(fields, "\nGroups:"), rights);
}

void op_rights_free(struct op_rights *rights)
{
	free(rights->groups.items);
}

static bool has_groups(const struct op_rights *rights)
{
	const size_t count = rights->groups.count;
	AUTO_FREE gid_t *own = calloc(count + 1, sizeof(*own));

	return own && getgroups((int)count + 1, own) == (int)count &&
	       (!count || memcmp(own, rights->groups.items, count * sizeof(*own)) == 0);
}

/*
 * Changes only the calling thread, which is why setgroups is not the C library's. The real and
 * effective ids stay, so that their owner can neither signal nor trace the thread.
 */
bool op_rights_take(const struct op_rights *rights)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (!has_groups(rights) &&
	    syscall(SYS_setgroups, rights->groups.count, rights->groups.items) < 0)
		return false;
	setfsgid(rights->gid);
	setfsuid(rights->uid);
	if ((gid_t)setfsgid((gid_t)-1) != rights->gid ||
	    (uid_t)setfsuid((uid_t)-1) != rights->uid || syscall(SYS_capget, &header, sets) < 0)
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
bool op_has_stricter_label(int proc)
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
