/* A target's memory. It can change between any two reads, and may be made to mislead. */
#pragma once

#include "base/util.h"

struct op_memory {
	/* Reads all of the bytes, or returns false. */
	bool (*read)(struct op_memory *memory, uint64_t address, void *into, size_t size);
	int fd;
	bool exited; /* no read will succeed any more */
};

/* `fd` is open on /proc/PID/mem. */
struct op_memory op_memory_of(int fd);

static inline bool op_memory_read(struct op_memory *memory, uint64_t address, void *into,
                                  size_t size)
{
	return !size || memory->read(memory, address, into, size);
}

/* Returns a little-endian number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t op_memory_number(struct op_memory *memory, uint64_t address, size_t size);

static inline uint64_t op_memory_word(struct op_memory *memory, uint64_t address)
{
	return op_memory_number(memory, address, sizeof(uint64_t));
}

/* Reads a C string, cut to fit. Returns false, with an empty one, if it cannot be read. */
bool op_memory_string(struct op_memory *memory, uint64_t address, char *into, size_t size);

/*
 * Returns a view of `memory` that keeps the pages that it has read, for many small reads of what
 * does not change. It is freed with free(). NULL when out of memory.
 */
struct op_memory *op_memory_cached(struct op_memory *memory);
