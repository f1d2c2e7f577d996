#include "runtimes/walker/client.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/capability.h"
#include "elf/worker_protocol.h"
#include "elf/worker_spawn.h"
#include "runtimes/walker/protocol.h"

enum {
	START_WAIT_MS = 2000,
	WALK_WAIT_MS = 1000,
	SCAN_WAIT_MS = 2000,
};

static const uint64_t spin_ns = 500 * NS_PER_US;
static const uint64_t restart_ns = NS_PER_SEC;

struct op_walker_client {
	enum op_walker_use use;
	struct op_remote *remote; /* NULL if a worker walks */
	int socket;               /* -1 while there is no worker */
	int memory;               /* the caller's, or -1 */
	pid_t pid;
	uint64_t next_start;
	uint64_t cpu_ns;
	uint64_t waited_ns; /* for a snapshot's answers */
	struct op_walk_answer answer;
};

static bool is_privileged(void)
{
	for (unsigned capability = 0; capability < 64; capability++)
		if (op_has_capability(capability))
			return true;
	return geteuid() == 0;
}

struct op_walker_client *op_walker_client_new(enum op_walker_use use)
{
	AUTO_FREE struct op_walker_client *client = calloc(1, sizeof(*client));

	if (!client || (!is_privileged() && !(client->remote = op_remote_new())))
		return NULL;
	client->use = use;
	client->socket = client->memory = -1;
	return TAKE(client);
}

static uint64_t ns_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_usec * NS_PER_US;
}

uint64_t op_walker_client_finish(struct op_walker_client *client)
{
	struct rusage usage = { 0 };

	if (client->socket < 0)
		return client->cpu_ns;
	/* Without CAP_KILL, the closed socket ends it. */
	op_close(&client->socket);
	kill(client->pid, SIGKILL);
	TEMP_FAILURE_RETRY(wait4(client->pid, NULL, 0, &usage));
	return client->cpu_ns += ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
}

uint64_t op_walker_client_cpu_ns(const struct op_walker_client *client)
{
	clockid_t clock;

	return client->socket < 0 || clock_getcpuclockid(client->pid, &clock)
	               ? client->cpu_ns
	               : client->cpu_ns + op_clock_ns(clock);
}

void op_walker_client_free(struct op_walker_client *client)
{
	if (!client)
		return;
	op_walker_client_finish(client);
	op_remote_free(client->remote);
	free(client);
}

static void give_up(struct op_walker_client *client)
{
	op_walker_client_finish(client);
	client->next_start = op_now() + restart_ns;
}

/* Returns the size of the worker's message, or at most 0. */
static ssize_t receive(int socket, void *to, size_t size, uint64_t spin_until, int wait_ms)
{
	struct pollfd readable = { socket, POLLIN };

	while (op_now() < spin_until && poll(&readable, 1, 0) == 0)
		continue;
	if (!readable.revents && TEMP_FAILURE_RETRY(poll(&readable, 1, wait_ms)) <= 0)
		return -1;
	return recv(socket, to, size, MSG_DONTWAIT);
}

static void start(struct op_walker_client *client)
{
	uint64_t magic = OP_WALK_MAGIC;

	if (client->remote || client->socket >= 0 || op_now() < client->next_start)
		return;
	const int socket = op_worker_spawn(
		&(struct op_worker_program){ "runtimes", "oprofilefs-walker" }, &client->pid, NULL);

	client->socket = MAX(socket, -1);
	if (socket < 0 || send(socket, &magic, sizeof(magic), MSG_NOSIGNAL) < 0 ||
	    receive(socket, &magic, sizeof(magic), 0, START_WAIT_MS) != sizeof(magic) ||
	    magic != OP_WALK_MAGIC)
		give_up(client);
}

void op_walker_client_prepare(struct op_walker_client *client)
{
	client->waited_ns = 0;
	start(client);
}

void op_walker_client_use_file(struct op_walker_client *client, int memory)
{
	client->memory = memory;
	if (client->remote)
		op_remote_use_file(client->remote, memory);
}

static uint32_t index_of(const struct op_language *language)
{
	uint32_t index = 0;

	while (op_languages[index] != language)
		index++;
	return index;
}

static struct op_section ask(struct op_walker_client *client,
                             const struct op_walk_question *question, uint64_t *ended)
{
	const bool spins = client->use == OP_WALKER_FOR_SNAPSHOT;
	struct op_walk_answer *answer = &client->answer;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/mem", question->thread.outer_tid);
	AUTO_CLOSE int opened = client->memory < 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	const int memory = MAX(opened, client->memory);

	if (memory < 0)
		return (struct op_section){ 0 };
	const uint64_t asked = op_now();
	const ssize_t size = op_worker_send(client->socket, question, sizeof(*question), &memory, 1)
	                             ?: receive(client->socket, answer, sizeof(*answer),
	                                        spins ? asked + spin_ns : 0, WALK_WAIT_MS);

	client->waited_ns += spins ? op_now() - asked : 0;
	if (size < (ssize_t)sizeof(answer->ended) || answer->ended < asked) {
		give_up(client);
		return (struct op_section){ 0 };
	}
	*ended = answer->ended;
	return (struct op_section){ answer->bytes,
		                    (uint32_t)((size_t)size - sizeof(answer->ended)) };
}

struct op_section op_walker_client_walk(struct op_walker_client *client,
                                        const struct op_remote_target *target,
                                        struct op_remote_thread thread, uint64_t *ended)
{
	size_t unused;

	/* The sandbox may not ask the kernel about another process. */
	if (syscall(SYS_get_robust_list, thread.outer_tid, &thread.robust_list, &unused) < 0)
		thread.robust_list = 0;
	struct op_walk_question question = { target->target, thread,
		                             .forget = client->use == OP_WALKER_FOR_SNAPSHOT };

	*ended = UINT64_MAX;
	if (client->remote) {
		if (question.forget)
			op_remote_forget(client->remote);
		return op_remote_walk(client->remote, target, thread);
	}
	if (client->waited_ns > OP_WALKER_LIFE_NS - WALK_WAIT_MS * NS_PER_MS)
		return (struct op_section){ 0 };
	question.language = index_of(target->language);
	start(client);
	return client->socket < 0 ? (struct op_section){ 0 } : ask(client, &question, ended);
}

void op_walker_client_scan(struct op_walker_client *client, const struct op_language *language,
                           uint32_t layout, int file, struct op_repeated_names *repeated)
{
	const struct op_walk_question question = { .target.layout = layout,
		                                   .language = index_of(language),
		                                   .scans = true };

	if (client->remote) {
		op_repeated_names_scan(file, language->list_definitions, layout, repeated);
		return;
	}
	start(client);
	if (client->socket >= 0 &&
	    (op_worker_send(client->socket, &question, sizeof(question), &file, 1) < 0 ||
	     receive(client->socket, repeated, sizeof(*repeated), 0, SCAN_WAIT_MS) !=
	             sizeof(*repeated)))
		give_up(client);
	if (client->socket < 0)
		repeated->count = 0;
}
