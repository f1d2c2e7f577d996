#include "symbols/debuginfod.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "elf/worker_protocol.h"
#include "proc/mapped_file.h"

#define PROGRAM "oprofilefs-debuginfod"

enum {
	DOWNLOAD_MS = 10 * 60 * 1000,
	CACHED_MS = 2000,
	VARIABLES_MAX = 64,
};

bool op_debuginfod_is_enabled(const struct op_symbolizer *symbolizer)
{
	const char *urls = secure_getenv("DEBUGINFOD_URLS");

	return !symbolizer->shared && urls && urls[strspn(urls, " ")];
}

/* The environment may hold secrets, so only what libdebuginfod and libcurl read is passed on. */
static bool is_passed_on(const char *entry)
{
	static const char *const starts[] = {
		"DEBUGINFOD_",     "HOME=",
		"XDG_CACHE_HOME=", "http_proxy=",
		"https_proxy=",    "HTTPS_PROXY=",
		"all_proxy=",      "ALL_PROXY=",
		"no_proxy=",       "NO_PROXY=",
		"SSL_CERT_",       "ASAN_OPTIONS=",
		"UBSAN_OPTIONS=",  "LD_LIBRARY_PATH=",
	};

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (op_starts_with(entry, starts[i]))
			return true;
	return false;
}

/* Returns 0 or -errno. */
static int start(pid_t *pid, const struct op_build_id *id, enum op_fetch how, int socket)
{
	AUTO_TEXT struct op_text path = { 0 };
	char name[] = PROGRAM;
	char forget[] = "--forget";
	char hex[2 * OP_BUILD_ID_MAX + 1] = { 0 };
	char *const arguments[] = { name, hex, how == OP_FETCH_FORGET ? forget : NULL, NULL };
	char *environment[VARIABLES_MAX + 1] = { 0 };
	posix_spawn_file_actions_t actions;
	size_t count = 0;
	int code = -op_find_program("elf", PROGRAM, &path);

	for (size_t i = 0; i < 2 * (size_t)id->size; i++)
		hex[i] = "0123456789abcdef"[id->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
	for (char **entry = environ; entry && *entry && count < VARIABLES_MAX; entry++)
		if (is_passed_on(*entry))
			environment[count++] = *entry;
	if (code || (code = posix_spawn_file_actions_init(&actions)))
		return op_negative(code);
	code = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	if (!code)
		code = posix_spawn(pid, op_text_string(&path), &actions, NULL, arguments,
		                   environment);
	posix_spawn_file_actions_destroy(&actions);
	return code ? op_negative(code) : 0;
}

static int receive(int socket, int within_ms)
{
	struct pollfd end = { socket, POLLIN };
	int fds[OP_WORKER_FDS_MAX];
	struct stat status;
	char byte;

	if (TEMP_FAILURE_RETRY(poll(&end, 1, within_ms)) <= 0)
		return -ETIMEDOUT;
	int count = op_worker_receive(socket, &byte, 1, fds);

	while (count > 1)
		close(fds[--count]);
	return count == 1 ? op_only_regular(fds[0], &status) : -ENOENT;
}

int op_debuginfod_fetch(const struct op_build_id *id, enum op_fetch how)
{
	int ends[2];
	pid_t pid = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return op_negative(errno);
	AUTO_CLOSE int ours = ends[0];
	int result = start(&pid, id, how, ends[1]);

	close(ends[1]);
	if (result != 0 || pid <= 0)
		return result;
	result = receive(ours, how == OP_FETCH_DOWNLOAD ? DOWNLOAD_MS : CACHED_MS);
	kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return result;
}
