#include "runtimes/walker/client.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "elf/worker_protocol.h"
#include "elf/worker_spawn.h"
#include "runtimes/walker/protocol.h"

struct op_walker_client {
	pid_t worker;
	int socket; /* -1 once it has failed */
	uint64_t time_left;
	struct op_walker_answer answer;
};

struct op_walker_client *op_walker_client_new(const struct op_remote_target *target, uint32_t pid,
                                              uint32_t live_tid)
{
	struct op_walker_client *client = malloc(sizeof(*client));
	struct op_walker_setup setup = { OP_WALKER_MAGIC, .target = target->target };
	char path[64];
	pid_t worker;

	if (!client)
		return NULL;
	while (op_languages[setup.language] != target->language)
		setup.language++;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/mem", pid, live_tid);

	AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
	const int socket =
		memory < 0 ? -1 : op_worker_spawn("runtimes", "oprofilefs-walker", &worker, NULL);

	client->worker = socket < 0 ? 0 : worker;
	client->socket = MAX(socket, -1);
	client->time_left = OP_WALKER_LIFE_NS;
	if (socket >= 0 && op_worker_send(socket, &setup, sizeof(setup), &memory, 1) < 0)
		op_close(&client->socket);
	return client;
}

static uint64_t ns_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_usec * NS_PER_US;
}

uint64_t op_walker_client_free(struct op_walker_client *client)
{
	struct rusage usage = { 0 };

	if (!client)
		return 0;
	if (client->worker) {
		kill(client->worker, SIGKILL);
		TEMP_FAILURE_RETRY(wait4(client->worker, NULL, 0, &usage));
	}
	op_close(&client->socket);
	free(client);
	return ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
}

struct op_section op_walker_client_walk(struct op_walker_client *client,
                                        struct op_remote_thread thread)
{
	const size_t header = offsetof(struct op_walker_answer, bytes);
	struct op_walker_answer *answer = &client->answer;
	struct pollfd ready = { client->socket, POLLIN };
	const uint64_t began = op_now();
	ssize_t got = -1;

	if (client->socket >= 0 && client->time_left &&
	    send(client->socket, &thread, sizeof(thread), MSG_DONTWAIT | MSG_NOSIGNAL) > 0 &&
	    poll(&ready, 1, (int)(client->time_left / NS_PER_MS)) > 0)
		got = recv(client->socket, answer, header + OP_CAPTURED_MAX_BYTES, MSG_DONTWAIT);
	const uint64_t spent = op_now() - began;

	client->time_left -= MIN(spent, client->time_left);
	if (got >= (ssize_t)header && answer->size == (size_t)got - header)
		return (struct op_section){ answer->bytes, answer->size };
	op_close(&client->socket);
	return (struct op_section){ 0 };
}
