#include "runtimes/remote.h"

#include <sys/uio.h>

enum {
	PIECES_MAX = 1024, /* IOV_MAX */
	AHEAD_BYTES = 64 * KIB,
	DECODE_BYTES = MIB,
	/* A piece costs far more than its bytes, and neighbours are mostly read together. */
	LINE = 512,
	SLOTS = 2 * PIECES_MAX,
};

/*
 * A system call costs several times what one more piece of it does, and successive walks of a
 * thread read much the same. So each walk starts by reading, at once, the lines that the last one
 * used.
 */
struct op_remote {
	struct op_walk walk;
	struct op_walk_state state;
	struct op_walk_cache cache;
	_Alignas(uint64_t) uint8_t out[OP_WALK_OUT_BYTES];
	struct op_remote_thread thread;
	int file;       /* the memory to read, in place of the thread's; or -1 */
	bool is_single; /* the next walk */
	uint32_t count;
	struct line {
		uint64_t address;
		bool used;
	} lines[PIECES_MAX];
	uint16_t slots[SLOTS]; /* by address: one more than a line's index, or 0 */
	struct iovec pieces[PIECES_MAX];
	uint8_t bytes[PIECES_MAX][LINE];
};

static uint16_t *slot_of(struct op_remote *remote, uint64_t address)
{
	size_t at = (size_t)(op_walk_mix(0, address) >> 40);

	while (remote->slots[at % SLOTS] &&
	       remote->lines[remote->slots[at % SLOTS] - 1].address != address)
		at++;
	return &remote->slots[at % SLOTS];
}

static ssize_t read_pieces(struct op_remote *remote, const struct iovec *local, uint32_t count)
{
	if (remote->file >= 0)
		return pread(remote->file, local->iov_base, LINE,
		             (off_t)(uintptr_t)remote->pieces[0].iov_base);
	return process_vm_readv((pid_t)remote->thread.outer_tid, local, 1, remote->pieces, count,
	                        0);
}

/* Reads the lines from the first that is not held up to `end`, as far as that works. */
static void fetch(struct op_remote *remote, uint32_t end)
{
	const uint32_t count = end - remote->count;
	const struct iovec local = { remote->bytes[remote->count], (size_t)count * LINE };

	for (uint32_t i = 0; i < count; i++)
		remote->pieces[i] =
			(struct iovec){ (void *)(uintptr_t)remote->lines[remote->count + i].address,
			                LINE };
	const ssize_t size = count ? read_pieces(remote, &local, count) : 0;

	for (ssize_t i = 0; i < size / LINE; i++) {
		remote->lines[remote->count].used = false;
		*slot_of(remote, remote->lines[remote->count].address) =
			(uint16_t)(remote->count + 1);
		remote->count++;
	}
}

static void forget_lines(struct op_remote *remote)
{
	remote->count = 0;
	memset(remote->slots, 0, sizeof(remote->slots));
}

/* Returns NULL if the line cannot be read. */
static const uint8_t *line_at(struct op_remote *remote, uint64_t address)
{
	if (!*slot_of(remote, address)) {
		if (remote->count == PIECES_MAX)
			forget_lines(remote);
		remote->lines[remote->count].address = address;
		fetch(remote, remote->count + 1);
	}
	const uint16_t number = *slot_of(remote, address);

	if (!number)
		return NULL;
	remote->lines[number - 1].used = true;
	return remote->bytes[number - 1];
}

static bool read_memory(struct op_walk *walk, void *to, uint32_t size, uint64_t from)
{
	struct op_remote *remote = CONTAINER_OF(walk, struct op_remote, walk);

	for (uint32_t done = 0, part; done < size; done += part) {
		const uint32_t offset = (uint32_t)((from + done) % LINE);
		const uint8_t *line = from >= LINE ? line_at(remote, from + done - offset) : NULL;

		if (!line)
			return false;
		part = MIN(size - done, LINE - offset);
		memcpy((uint8_t *)to + done, line + offset, part);
	}
	return true;
}

static void read_ahead(struct op_remote *remote, struct op_remote_thread thread)
{
	uint32_t wanted = 0;
	/* A file gives one piece to a system call. */
	const bool pays = remote->file < 0 && thread.pid == remote->thread.pid;

	for (uint32_t i = 0; i < remote->count && pays; i++)
		if (remote->lines[i].used && wanted < AHEAD_BYTES / LINE)
			remote->lines[wanted++] = remote->lines[i];
	forget_lines(remote);
	remote->thread = thread;
	fetch(remote, wanted);
}

struct op_remote *op_remote_new(void)
{
	struct op_remote *remote = calloc(1, sizeof(*remote));

	if (remote)
		remote->file = -1;
	return remote;
}

void op_remote_use_file(struct op_remote *remote, int file)
{
	remote->file = file;
}

void op_remote_forget(struct op_remote *remote)
{
	memset(remote->cache.sent, 0, sizeof(remote->cache.sent));
	remote->is_single = true;
}

void op_remote_free(struct op_remote *remote)
{
	free(remote);
}

struct op_section op_remote_walk(struct op_remote *remote, const struct op_remote_target *target,
                                 struct op_remote_thread thread)
{
	remote->walk = (struct op_walk){
		.target = &target->target,
		.state = &remote->state,
		.cache = &remote->cache,
		.out = remote->out,
		.thread_pointer = thread.thread_pointer,
		.time = op_now(),
		.tid = thread.tid,
		.pid = thread.pid,
		.robust_list = thread.robust_list,
		.decode_budget = remote->is_single ? DECODE_BYTES : 0,
		.read = read_memory,
	};
	remote->is_single = false;
	read_ahead(remote, thread);
	return (struct op_section){ remote->out, target->language->walk(&remote->walk) };
}
