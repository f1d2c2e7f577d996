#include "elf/worker_spawn.h"

#include <spawn.h>
#include <sys/socket.h>

#include "base/file.h"

enum {
	VARIABLES_MAX = 64,
};

static bool starts_with_any(const char *text, const char *const *starts)
{
	for (; starts && *starts; starts++)
		if (op_starts_with(text, *starts))
			return true;
	return false;
}

/* Returns an errno. */
static int spawn(pid_t *pid, const char *path, const struct op_worker_program *program, int input)
{
	static const char *const needed[] = { "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "TSAN_OPTIONS=",
		                              "UBSAN_OPTIONS=", NULL };
	char *const arguments[] = { (char *)program->name, program->arguments[0],
		                    program->arguments[1], NULL };
	char *environment[VARIABLES_MAX + 1] = { 0 };
	size_t count = 0;
	posix_spawn_file_actions_t actions;

	for (char **entry = environ; entry && *entry && count < VARIABLES_MAX; entry++)
		if (starts_with_any(*entry, needed) || starts_with_any(*entry, program->variables))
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

int op_worker_spawn(const struct op_worker_program *program, pid_t *pid, struct op_error *err)
{
	AUTO_TEXT struct op_text path = { 0 };
	AUTO_CLOSE int theirs = -1;
	const int result = op_find_program(program->build_folder, program->name, &path);

	if (result < 0)
		return op_fail_system(err, -result, "cannot find %s", program->name);
	AUTO_CLOSE int ours = op_worker_socket(&theirs, err);
	const int code = ours < 0 ? 0 : spawn(pid, op_text_string(&path), program, theirs);

	return code ? op_fail_system(err, code, "cannot run %s", op_text_string(&path))
	            : op_take_fd(&ours);
}
