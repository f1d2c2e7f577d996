/*
 * oprofilefs-debuginfod BUILD_ID [--forget]: fetches one debug file, and sends its descriptor over
 * the socket that is its standard input. It is the only part of the daemon that uses the network.
 */
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "elf/worker_protocol.h"

#define ROOT_CACHE "/var/cache/oprofilefs"
/* No user has this id, and it is not the workers'. */
#define UNASSIGNED_ID 65533
#define NOBODY 65534
#define FILE_MAX (UINT64_C(8) << 30)

/*
 * Root's cache is open to all, inside a folder that is closed to all. So this process can use it as
 * its working directory once it is another user, and needs no chown.
 */
static bool enter_root_cache(void)
{
	const char *chosen = getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR);
	const char *top = chosen && *chosen ? chosen : ROOT_CACHE;
	struct stat status;

	(void)mkdir(top, 0700);
	if (chdir(top) < 0)
		return false;
	(void)mkdir("private", 0700);
	AUTO_CLOSE int folder = open("private", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (folder < 0 || fstat(folder, &status) < 0 || status.st_uid != 0 ||
	    status.st_mode & 077 || fchdir(folder) < 0)
		return false;
	const mode_t mask = umask(0);

	(void)mkdir("debuginfod", 0777);
	umask(mask);
	return chdir("debuginfod") == 0 && setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, ".", 1) == 0;
}

static bool become(uid_t id)
{
	return setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0;
}

/* Root that cannot become another user fetches nothing. */
static bool drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct rlimit size;

	if (geteuid() == 0 && (!enter_root_cache() || setgroups(0, NULL) < 0 ||
	                       (!become(UNASSIGNED_ID) && !become(NOBODY))))
		return false;
	if (getrlimit(RLIMIT_FSIZE, &size) < 0)
		return false;
	size.rlim_cur = size.rlim_max = MIN(size.rlim_cur, FILE_MAX);
	return syscall(SYS_capset, &header, none) == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && setrlimit(RLIMIT_FSIZE, &size) == 0;
}

/* The library calls this about once a second. The download ends when the daemon has gone. */
static int is_abandoned(debuginfod_client *client UNUSED, long done UNUSED, long total UNUSED)
{
	struct pollfd daemon = { .fd = STDIN_FILENO };

	return poll(&daemon, 1, 0) > 0;
}

int main(int count, char **arguments)
{
	AUTO_FREE char *path = NULL;

	if (count < 2 || *arguments[1] == '-') {
		(void)fputs("oprofilefs-debuginfod is started by oprofilefs, and is of no use by "
		            "itself\n",
		            stderr);
		return 2;
	}
	const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

	if (setsid() < 0 || dup2(nowhere, STDOUT_FILENO) < 0 ||
	    (!getenv(DEBUGINFOD_VERBOSE_ENV_VAR) && dup2(nowhere, STDERR_FILENO) < 0))
		_exit(1);
	closefrom(STDERR_FILENO + 1);
	debuginfod_client *client = drop_privileges() ? debuginfod_begin() : NULL;

	if (!client)
		_exit(1);
	debuginfod_set_progressfn(client, is_abandoned);
	const int file =
		debuginfod_find_debuginfo(client, (const unsigned char *)arguments[1], 0, &path);

	/* A leak checker could not attach to a process that is not dumpable. */
	_exit(file < 0 ||
	      (count > 2 ? unlink(path) : op_worker_send(STDIN_FILENO, "", 1, &file, 1)) < 0);
}
