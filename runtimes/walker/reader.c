#include "runtimes/walker/reader.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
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
	} threads[KNOWN_THREADS];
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
static const struct op_remote_thread *find_ids(struct reader *reader, uint32_t pid, uint32_t tid)
{
	struct known_thread *known = &reader->threads[tid % KNOWN_THREADS];
	AUTO_TEXT struct op_text text = { 0 };
	struct op_proc_status status = { 0 };
	char path[64];

	if (known->ids.outer_tid == tid && known->outer_pid == pid && op_now() < known->until)
		return &known->ids;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/status", pid, tid);
	if (op_read_file(AT_FDCWD, path, MIB, &text) < 0 ||
	    !op_proc_parse_status(op_cursor_over(text.data, text.size), &status))
		return NULL;
	*known = (struct known_thread){ { status.inner_pid, status.inner_tid, tid },
		                        pid,
		                        op_now() + known_ns };
	return &known->ids;
}

static struct op_section walk(void *state, const void *process, uint32_t pid, uint32_t tid,
                              uint64_t *ended)
{
	struct reader *reader = state;
	const struct op_remote_thread *ids = find_ids(reader, pid, tid);

	return ids ? op_walker_client_walk(reader->client, process, *ids, ended)
	           : (struct op_section){ 0 };
}

const struct op_host_walker op_reader_walker = { sizeof(struct op_remote_target), new_state,
	                                         prepare, free_state, walk };
