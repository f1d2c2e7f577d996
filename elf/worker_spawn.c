#include "elf/worker_spawn.h"

#include <spawn.h>
#include <sys/socket.h>

#include "base/file.h"

/* Returns an errno. The environment may hold secrets, so only what the program needs is passed on.
 */
static int spawn(pid_t *pid, const char *path, const char *program, int input)
{
	static const char *const kept[] = { "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "TSAN_OPTIONS=",
		                            "UBSAN_OPTIONS=" };
	char *const arguments[] = { (char *)program, NULL };
	char *environment[ARRAY_SIZE(kept) + 1] = { 0 };
	size_t count = 0;
	posix_spawn_file_actions_t actions;

	for (char **entry = environ; entry && *entry; entry++)
		for (size_t i = 0; i < ARRAY_SIZE(kept) && count < ARRAY_SIZE(kept); i++)
			if (op_starts_with(*entry, kept[i]))
				environment[count++] = *entry;
	int code = posix_spawn_file_actions_init(&actions);

	if (code)
		return code;
	code = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	if (!code)
		code = posix_spawn(pid, path, &actions, NULL, arguments, environment);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

int op_worker_socket(int *theirs, struct op_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(err, "cannot make a socket for the indexer");
	*theirs = ends[1];
	return ends[0];
}

int op_worker_spawn(const char *build_folder, const char *program, pid_t *pid, struct op_error *err)
{
	AUTO_TEXT struct op_text path = { 0 };
	AUTO_CLOSE int theirs = -1;
	const int result = op_find_program(build_folder, program, &path);

	if (result < 0)
		return op_fail_system(err, -result, "cannot find %s", program);
	AUTO_CLOSE int ours = op_worker_socket(&theirs, err);
	const int code = ours < 0 ? 0 : spawn(pid, op_text_string(&path), program, theirs);

	return code ? op_fail_system(err, code, "cannot run %s", op_text_string(&path))
	            : op_take_fd(&ours);
}
