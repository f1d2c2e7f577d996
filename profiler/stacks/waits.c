#include "profiler/stacks/waits.h"

#include "symbols/image.h"

static bool is_in_c_library(const struct op_frame *frame)
{
	const char *file = frame->image ? basename(op_image_path(frame->image)) : "";

	return op_starts_with(file, "libc.so") || op_starts_with(file, "libc-2.") ||
	       op_starts_with(file, "libpthread") || op_starts_with(file, "ld-musl-");
}

static bool is_mutex_function(const char *function)
{
	function += strspn(function, "_");
	return op_starts_with(function, "pthread_mutex_") || op_starts_with(function, "mtx_") ||
	       op_starts_with(function, "GI___pthread_mutex_");
}

enum op_wait_evidence op_wait_evidence_of(const struct op_frame *frames,
                                          const struct op_name *names, size_t count)
{
	enum {
		INNERMOST = 5 /* musl's pthread_mutex_lock is this far from its system call */
	};
	size_t leaf = 0;

	while (leaf < count &&
	       (frames[leaf].type == OP_FRAME_TYPE_KERNEL || frames[leaf].role == OP_FRAME_KERNEL))
		leaf++;
	for (size_t i = leaf; i < MIN(count, leaf + INNERMOST); i++) {
		if (frames[i].image != frames[leaf].image)
			break;
		if (is_mutex_function(names[i].real.function))
			return OP_EVIDENCE_MUTEX;
	}
	return leaf < count && is_in_c_library(&frames[leaf]) &&
	                       strcmp(names[leaf].real.function, "syscall") != 0
	               ? OP_EVIDENCE_C_LIBRARY
	               : OP_EVIDENCE_NONE;
}

static uint64_t key_of(uint32_t process, uint32_t inner_tid)
{
	return (uint64_t)process << 32 | inner_tid;
}

/*
 * Returns the index of the thread that must go on before this one can, or the count. Waits that
 * were seen at different moments, or that time out, prove no deadlock. Nor does a thread's own tid
 * in a mutex that processes share: in another pid namespace, the holder may have the same.
 */
static size_t blocker_of(const struct op_dump *dump, const struct op_wait *waits, size_t at)
{
	const struct op_dumped_thread *thread = &dump->threads.items[at];

	if (waits[at].holder == thread && thread->mutex.shared)
		return dump->threads.count;
	return waits[at].holder && thread->simultaneous && !thread->mutex.timed
	               ? (size_t)(waits[at].holder - dump->threads.items)
	               : dump->threads.count;
}

/* `visits` has, for each thread, one more than the index from which it was first reached. */
static void follow(const struct op_dump *dump, struct op_wait *waits, size_t *visits, size_t from)
{
	const size_t count = dump->threads.count;
	size_t at = from;

	for (; at < count && !visits[at]; at = blocker_of(dump, waits, at))
		visits[at] = from + 1;
	if (at == count)
		return;
	for (; visits[at] == from + 1 && !waits[at].deadlock; at = blocker_of(dump, waits, at))
		waits[at].deadlock = true;
	if (!waits[at].deadlock && !waits[at].behind_deadlock)
		return;
	for (at = from; !waits[at].deadlock && !waits[at].behind_deadlock;
	     at = blocker_of(dump, waits, at))
		waits[at].behind_deadlock = true;
}

bool op_waits_find(const struct op_dump *dump, const enum op_wait_evidence *evidence,
                   struct op_wait *waits)
{
	const size_t count = dump->threads.count;
	CLEANUP(op_map_free) struct op_map living = { 0 };
	AUTO_FREE size_t *visits = calloc(count + 1, sizeof(*visits));

	for (size_t i = 0; visits && i < count; i++) {
		struct op_dumped_thread *thread = &dump->threads.items[i];

		if (!op_map_put(&living, key_of(thread->process, thread->inner_tid), thread))
			return false;
	}
	for (size_t i = 0; visits && i < count; i++) {
		const struct op_dumped_thread *thread = &dump->threads.items[i];
		const enum op_wait_evidence seen = thread->on_futex && !thread->moved
		                                           ? evidence[thread->stack]
		                                           : OP_EVIDENCE_NONE;
		const struct op_dumped_thread *holder =
			seen && thread->mutex.holder
				? op_map_get(&living, key_of(thread->process, thread->mutex.holder))
				: NULL;

		waits[i] =
			(struct op_wait){ holder || seen == OP_EVIDENCE_MUTEX, .holder = holder };
	}
	for (size_t i = 0; visits && i < count; i++)
		follow(dump, waits, visits, i);
	return visits;
}
