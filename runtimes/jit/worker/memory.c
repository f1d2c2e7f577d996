#include "runtimes/jit/worker/memory.h"

enum {
	PAGE_BYTES = 4096,
	CACHED_PAGES = 61,
};

struct page_cache {
	struct op_memory view;
	struct op_memory *memory;
	uint64_t ends[CACHED_PAGES]; /* of each page; 0 for none */
	uint8_t pages[CACHED_PAGES][PAGE_BYTES];
};

static bool read_file(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	if (memory->exited || address > INT64_MAX)
		return false;
	const ssize_t got = pread(memory->fd, into, size, (off_t)address);

	/* An address that is not mapped gives an error instead. */
	memory->exited = got == 0;
	return got == (ssize_t)size;
}

struct op_memory op_memory_of(int fd)
{
	return (struct op_memory){ read_file, fd };
}

uint64_t op_memory_number(struct op_memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return op_memory_read(memory, address, &number, MIN(size, sizeof(number))) ? number : 0;
}

bool op_memory_string(struct op_memory *memory, uint64_t address, char *into, size_t size)
{
	/* The page after the string's last may not be mapped. */
	for (size_t at = 0, part; at < size - 1; at += part) {
		part = MIN(size - 1 - at, PAGE_BYTES - (address + at) % PAGE_BYTES);
		if (!op_memory_read(memory, address + at, into + at, part)) {
			into[0] = '\0';
			return false;
		}
		if (memchr(into + at, 0, part))
			break;
	}
	into[size - 1] = '\0';
	return true;
}

static bool read_cached(struct op_memory *view, uint64_t address, void *into, size_t size)
{
	struct page_cache *cache = CONTAINER_OF(view, struct page_cache, view);

	for (size_t at = 0, part; at < size; at += part) {
		const size_t offset = (address + at) % PAGE_BYTES;
		const uint64_t start = address + at - offset;
		const size_t slot = start / PAGE_BYTES % CACHED_PAGES;

		if (cache->ends[slot] != start + PAGE_BYTES - 1) {
			cache->ends[slot] = 0;
			if (!op_memory_read(cache->memory, start, cache->pages[slot], PAGE_BYTES))
				return false;
			cache->ends[slot] = start + PAGE_BYTES - 1;
		}
		part = MIN(size - at, PAGE_BYTES - offset);
		memcpy((uint8_t *)into + at, cache->pages[slot] + offset, part);
	}
	return true;
}

struct op_memory *op_memory_cached(struct op_memory *memory)
{
	struct page_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return NULL;
	cache->view = (struct op_memory){ read_cached, -1 };
	cache->memory = memory;
	return &cache->view;
}
