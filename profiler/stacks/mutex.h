/* Tells from a futex wait, and the memory around its word, who holds a pthread mutex. */
#pragma once

#include "sources/threads/view.h"

/* The memory from one word before the futex on. musl's mutex starts there, and glibc's after it. */
struct op_futex_memory {
	uint32_t musl_type;
	uint32_t word;
	uint32_t count;
	uint32_t owner;
	uint32_t users;
	uint32_t kind;
};

/* Any futex may happen to look like this. Only the thread's frames tell that it is a mutex. */
struct op_mutex_wait {
	uint32_t holder; /* in the process's own pid namespace; 0 if none is recorded */
	bool timed;
	bool shared; /* the holder may be in another process */
};

/* Returns the address of the thread's op_futex_memory, or 0 unless it waits for a futex. */
uint64_t op_futex_memory_address(const struct op_thread_view *view);
struct op_mutex_wait op_mutex_wait_of(const struct op_thread_view *view,
                                      const struct op_futex_memory *memory);
