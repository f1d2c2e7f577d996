/* oprofilefs-walker: walks the interpreter's frames of one process, with no privileges. */
#include <stdio.h>

#include "elf/worker/sandbox.h"
#include "runtimes/jit/worker/memory.h"
#include "runtimes/walker/protocol.h"

struct walker {
	struct op_walk walk;
	struct op_walk_state state;
	struct op_walk_cache cache;
	struct op_memory *pages;
	struct op_walker_answer answer;
};

static bool read_memory(struct op_walk *walk, void *to, uint32_t size, uint64_t from)
{
	return op_memory_read(CONTAINER_OF(walk, struct walker, walk)->pages, from, to, size);
}

/* Nothing is kept from the last walk: pages change, and the daemon may have dropped its answer. */
static bool answer(const struct op_language *language, const struct op_walk_target *target,
                   struct op_memory *memory, struct op_remote_thread thread)
{
	AUTO_FREE struct op_memory *pages = op_memory_cached(memory);
	AUTO_FREE struct walker *walker = calloc(1, sizeof(*walker));

	if (!pages || !walker)
		return false;
	walker->pages = pages;
	walker->walk = (struct op_walk){
		.target = target,
		.state = &walker->state,
		.cache = &walker->cache,
		.out = walker->answer.bytes,
		.thread_pointer = thread.thread_pointer,
		.time = op_now(),
		.tid = thread.tid,
		.pid = thread.pid,
		.read = read_memory,
	};
	walker->answer.size = language->walk(&walker->walk);
	return write(STDIN_FILENO, &walker->answer,
	             offsetof(struct op_walker_answer, bytes) + walker->answer.size) > 0;
}

int main(void)
{
	struct op_walker_setup setup;
	struct op_remote_thread thread;
	struct op_filter filter;
	int fds[OP_WORKER_FDS_MAX];

	if (!op_sandbox_has_socket()) {
		(void)fputs(
			"oprofilefs-walker is started by oprofilefs, and is of no use by itself\n",
			stderr);
		return 2;
	}
	if (op_sandbox_detach(NULL) < 0 || op_sandbox_reader(&filter, NULL) < 0 ||
	    op_worker_receive(STDIN_FILENO, &setup, sizeof(setup), fds) != 1 ||
	    setup.magic != OP_WALKER_MAGIC ||
	    op_sandbox_worker(&filter, &(struct op_worker_limits){ .memory = 4 * MIB }, 0, NULL) <
	            0)
		_exit(1);
	const struct op_language *const *language = op_languages;
	struct op_memory memory = op_memory_of(fds[0]);

	while (*language && setup.language--)
		language++;
	while (*language && read(STDIN_FILENO, &thread, sizeof(thread)) == sizeof(thread) &&
	       answer(*language, &setup.target, &memory, thread))
		continue;
	_exit(0); /* a leak checker could not attach to a process that is not dumpable */
}
