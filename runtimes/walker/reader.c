#include "runtimes/walker/reader.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "proc/memory.h"
#include "proc/task.h"
#include "runtimes/walker/client.h"

enum {
	KNOWN_THREADS = 256,
};

/* Too short for a tid to be used again. */
static const uint64_t known_ns = NS_PER_SEC;

struct reader {
	struct op_walker_client *client;
	struct known_thread {
		struct op_remote_thread ids;
		uint32_t outer_pid;
		uint64_t until;
		bool refused; /* as by Yama, for the child of a process that can be read */
	} threads[KNOWN_THREADS];
	struct op_captured_stack refusal;
};

static void *new_state(void)
{
	AUTO_FREE struct reader *reader = calloc(1, sizeof(*reader));

	return reader && (reader->client = op_walker_client_new(OP_WALKER_FOR_READER))
	               ? TAKE(reader)
	               : NULL;
}

static void prepare(void *state)
{
	op_walker_client_prepare(((struct reader *)state)->client);
}

static void free_state(void *state)
{
	AUTO_FREE struct reader *reader = state;

	if (reader)
		op_walker_client_free(reader->client);
}

/* A thread is found by the id that it keeps in memory, which is that of its own pid namespace. */
static const struct known_thread *find_thread(struct reader *reader, uint32_t pid, uint32_t tid)
{
	struct known_thread *known = &reader->threads[tid % KNOWN_THREADS];
	AUTO_TEXT struct op_text text = { 0 };
	struct op_proc_status status = { 0 };
	struct op_error unused;
	char path[64];

	if (known->ids.outer_tid == tid && known->outer_pid == pid && op_now() < known->until)
		return known;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/status", pid, tid);
	if (op_read_file(AT_FDCWD, path, MIB, &text) < 0 ||
	    !op_proc_parse_status(op_cursor_over(text.data, text.size), &status))
		return NULL;
	*known = (struct known_thread){ { status.inner_pid, status.inner_tid, tid },
		                        pid,
		                        op_now() + known_ns,
		                        op_proc_check_memory(tid, &unused) < 0 };
	return known;
}

static struct op_section walk(void *state, const void *process, uint32_t pid, uint32_t tid,
                              uint64_t *ended)
{
	struct reader *reader = state;
	const struct op_walk_target *target = &((const struct op_remote_target *)process)->target;
	const struct known_thread *known = find_thread(reader, pid, tid);

	if (!known)
		return (struct op_section){ 0 };
	if (!known->refused)
		return op_walker_client_walk(reader->client, process, known->ids, ended);
	*ended = 0;
	reader->refusal =
		(struct op_captured_stack){ target->cookie, target->layout, OP_CAPTURED_REFUSED };
	return (struct op_section){ &reader->refusal, sizeof(reader->refusal) };
}

const struct op_host_walker op_reader_walker = { sizeof(struct op_remote_target), new_state,
	                                         prepare, free_state, walk };
