#include "profiler/stacks/mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>

enum {
	LOCK_PI2 = 13, /* older headers lack it */
	MAX_TID = 1 << 22,
	GLIBC_CONTENDED = 2,
	GLIBC_RECURSIVE = 1,
	GLIBC_TYPE = 3,
	GLIBC_ROBUST = 16,
	GLIBC_PLAIN_KINDS = GLIBC_TYPE | 128 | 256 | 512, /* shared, with elision or without */
	MUSL_HAS_OWNER = 15,
	MUSL_TYPES = MUSL_HAS_OWNER | 128,
};

enum futex_argument {
	ADDRESS,
	OPERATION,
	VALUE,
	TIMEOUT,
};

static int command_of(const struct op_thread_view *view)
{
	return (int)view->arguments[OPERATION] & FUTEX_CMD_MASK;
}

static bool inherits_priority(const struct op_thread_view *view)
{
	return command_of(view) == FUTEX_LOCK_PI || command_of(view) == LOCK_PI2;
}

uint64_t op_futex_memory_address(const struct op_thread_view *view)
{
	if (view->state == 'R' || view->is_32_bit || view->syscall != SYS_futex ||
	    !(command_of(view) == FUTEX_WAIT || command_of(view) == FUTEX_WAIT_BITSET ||
	      inherits_priority(view)))
		return 0;
	return view->arguments[ADDRESS] - offsetof(struct op_futex_memory, word);
}

static uint32_t holder_of(const struct op_thread_view *view, const struct op_futex_memory *memory)
{
	const uint32_t in_word = memory->word & FUTEX_TID_MASK;

	if (inherits_priority(view))
		return in_word;
	if (memory->word != (uint32_t)view->arguments[VALUE])
		return 0;
	if (memory->word == GLIBC_CONTENDED) {
		const bool recursive = (memory->kind & GLIBC_TYPE) == GLIBC_RECURSIVE;

		return !(memory->kind & ~(uint32_t)GLIBC_PLAIN_KINDS) && memory->users &&
		                       memory->users < MAX_TID && (recursive || !memory->count)
		               ? memory->owner
		               : 0;
	}
	const bool robust = memory->kind & GLIBC_ROBUST && memory->owner == in_word;
	/* The word of musl's normal mutex holds EBUSY, which is no tid. */
	const bool musl =
		memory->musl_type & MUSL_HAS_OWNER && !(memory->musl_type & ~(uint32_t)MUSL_TYPES);

	return memory->word & FUTEX_WAITERS && (robust || musl) ? in_word : 0;
}

struct op_mutex_wait op_mutex_wait_of(const struct op_thread_view *view,
                                      const struct op_futex_memory *memory)
{
	const uint32_t holder = holder_of(view, memory);

	return (struct op_mutex_wait){ .holder = holder <= MAX_TID ? holder : 0,
		                       .timed = view->arguments[TIMEOUT],
		                       .shared =
		                               !(view->arguments[OPERATION] & FUTEX_PRIVATE_FLAG) };
}
