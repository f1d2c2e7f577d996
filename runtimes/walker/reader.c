#include "runtimes/walker/reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "proc/memory.h"
#include "proc/task.h"
#include "runtimes/walker/client.h"

enum {
	KNOWN_THREADS = 256,
};

/* Too short for a tid to be used again. */
static const uint64_t known_ns = NS_PER_SEC;
static const uint64_t borrowed_ns = 5 * NS_PER_SEC;

struct reader {
	struct op_walker_client *client;
	struct known_thread {
		struct op_remote_thread ids;
		uint32_t outer_pid;
		uint64_t until;
		bool refused;         /* as for a child that is not dumpable */
		int memory;           /* borrowed from opfs, or -1 */
		uint64_t robust_list; /* when it was */
	} threads[KNOWN_THREADS];
	struct op_captured_stack refusal;
};

static void *new_state(void)
{
	AUTO_FREE struct reader *reader = calloc(1, sizeof(*reader));

	for (size_t i = 0; reader && i < KNOWN_THREADS; i++)
		reader->threads[i].memory = -1;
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

	for (size_t i = 0; reader && i < KNOWN_THREADS; i++)
		op_close(&reader->threads[i].memory);
	if (reader)
		op_walker_client_free(reader->client);
}

static uint64_t robust_list_of(uint32_t tid)
{
	uint64_t head = 0;
	size_t unused;

	return syscall(SYS_get_robust_list, tid, &head, &unused) < 0 ? 0 : head;
}

/*
 * A descriptor stays with the address space that an exec leaves. That is then empty, or after
 * vfork it is the parent's, and the thread has another robust list.
 */
static bool is_current(const struct known_thread *known)
{
	char byte;

	return pread(known->memory, &byte, 1, 0) != 0 &&
	       robust_list_of(known->ids.outer_tid) == known->robust_list;
}

/*
 * To borrow makes a read late, so descriptors are kept, but not for threads that are long unseen.
 */
static void gain_access(struct reader *reader, struct known_thread *known)
{
	const uint32_t tid = known->ids.outer_tid;
	const uint64_t now = op_now();

	known->refused = op_proc_touch(tid, 0) == -EPERM;
	if (!known->refused)
		return;
	for (size_t i = 0; i < KNOWN_THREADS; i++)
		if (reader->threads[i].until + borrowed_ns < now)
			op_close(&reader->threads[i].memory);
	known->robust_list = robust_list_of(tid);
	known->memory = op_proc_borrow_memory(tid);
	known->refused = known->memory < 0;
	known->memory = known->refused ? -1 : known->memory;
}

/* A thread is found by the id that it keeps in memory, which is that of its own pid namespace. */
static const struct known_thread *find_thread(struct reader *reader, uint32_t pid, uint32_t tid)
{
	struct known_thread *known = &reader->threads[tid % KNOWN_THREADS];
	AUTO_TEXT struct op_text text = { 0 };
	struct op_proc_status status = { 0 };
	char path[64];

	if (known->ids.outer_tid != tid || known->outer_pid != pid ||
	    (known->memory >= 0 && !is_current(known))) {
		op_close(&known->memory);
		known->until = 0;
	}
	if (op_now() < known->until)
		return known;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/status", pid, tid);
	if (op_read_file(AT_FDCWD, path, MIB, &text) < 0 ||
	    !op_proc_parse_status(op_cursor_over(text.data, text.size), &status))
		return NULL;
	known->ids = (struct op_remote_thread){ status.inner_pid, status.inner_tid, tid };
	known->outer_pid = pid;
	known->until = op_now() + known_ns;
	if (known->memory < 0)
		gain_access(reader, known);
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
	op_walker_client_use_file(reader->client, known->memory);
	if (!known->refused)
		return op_walker_client_walk(reader->client, process, known->ids, ended);
	*ended = 0;
	reader->refusal =
		(struct op_captured_stack){ target->cookie, target->layout, OP_CAPTURED_REFUSED };
	return (struct op_section){ &reader->refusal, sizeof(reader->refusal) };
}

const struct op_host_walker op_reader_walker = { sizeof(struct op_remote_target), new_state,
	                                         prepare, free_state, walk };
