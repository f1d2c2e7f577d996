#include "symbols/debuginfod.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/file.h"
#include "elf/worker_protocol.h"
#include "elf/worker_spawn.h"
#include "proc/mapped_file.h"

enum {
	DOWNLOAD_MS = 10 * 60 * 1000,
	CACHED_MS = 2000,
};

bool op_debuginfod_is_enabled(const struct op_symbolizer *symbolizer)
{
	const char *urls = secure_getenv("DEBUGINFOD_URLS");

	return !symbolizer->shared && urls && urls[strspn(urls, " ")];
}

/* Returns a socket to it, or -errno. */
static int start(pid_t *pid, const struct op_build_id *id, enum op_fetch how)
{
	/* What libdebuginfod and libcurl read. */
	static const char *const variables[] = {
		"DEBUGINFOD_",  "HOME=",        "XDG_CACHE_HOME=", "http_proxy=",
		"https_proxy=", "HTTPS_PROXY=", "all_proxy=",      "ALL_PROXY=",
		"no_proxy=",    "NO_PROXY=",    "SSL_CERT_",       NULL,
	};
	char forget[] = "--forget";
	char hex[2 * OP_BUILD_ID_MAX + 1] = { 0 };
	const struct op_worker_program program = {
		"elf",
		"oprofilefs-debuginfod",
		{ hex, how == OP_FETCH_FORGET ? forget : NULL },
		variables,
	};

	for (size_t i = 0; i < 2 * (size_t)id->size; i++)
		hex[i] = "0123456789abcdef"[id->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
	return op_worker_spawn(&program, pid, NULL);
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
	pid_t pid = 0;
	AUTO_CLOSE int socket = start(&pid, id, how);

	if (socket < 0)
		return socket;
	const int result = receive(socket, how == OP_FETCH_DOWNLOAD ? DOWNLOAD_MS : CACHED_MS);

	kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return result;
}
