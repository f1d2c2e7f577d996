#include "report/stream/cookies.h"

#include <errno.h>

#include "base/arena.h"
#include "base/oprofile_abi.h"
#include "base/table.h"
#include "base/vector.h"

enum {
	/* oprofiled hashes a cookie by its bits from 7 up. */
	COOKIE_STEP = 128,
	/* What the map and the list take for one entry, at their emptiest. */
	ENTRY_OVERHEAD = 96,
};

struct entry {
	uint64_t cookie;
	uint32_t index;
	char path[];
};

struct op_cookies {
	pthread_mutex_t lock;
	struct op_arena arena;
	struct op_map by_cookie;
	OP_VECTOR(const struct entry *) list;
	size_t bytes;
	size_t max_bytes;
};

struct op_cookies *op_cookies_new(size_t max_bytes)
{
	struct op_cookies *cookies = malloc(sizeof(*cookies));

	if (cookies)
		*cookies = (struct op_cookies){ .lock = PTHREAD_MUTEX_INITIALIZER,
			                        .max_bytes = max_bytes };
	return cookies;
}

void op_cookies_clear(struct op_cookies *cookies)
{
	LOCKED(&cookies->lock);

	op_arena_free(&cookies->arena);
	op_map_free(&cookies->by_cookie);
	free(cookies->list.items);
	cookies->list = (__typeof__(cookies->list)){ 0 };
	cookies->bytes = 0;
}

void op_cookies_free(struct op_cookies *cookies)
{
	if (!cookies)
		return;
	op_cookies_clear(cookies);
	pthread_mutex_destroy(&cookies->lock);
	free(cookies);
}

static bool store(struct op_cookies *cookies, uint64_t cookie, const char *path)
{
	const size_t path_size = strlen(path) + 1;
	const size_t size = sizeof(struct entry) + path_size;

	if (size + ENTRY_OVERHEAD > cookies->max_bytes - cookies->bytes ||
	    !OP_VECTOR_RESERVE(&cookies->list, cookies->list.count + 1))
		return false;
	struct entry *entry = op_arena_alloc(&cookies->arena, size);

	if (!entry)
		return false;
	cookies->bytes += size + ENTRY_OVERHEAD;
	entry->cookie = cookie;
	entry->index = (uint32_t)cookies->list.count;
	memcpy(entry->path, path, path_size);
	if (!op_map_put(&cookies->by_cookie, cookie, entry))
		return false;
	cookies->list.items[cookies->list.count++] = entry;
	return true;
}

uint64_t op_cookies_add(struct op_cookies *cookies, const char *path)
{
	uint64_t cookie = op_hash_bytes(path, strlen(path)) / COOKIE_STEP * COOKIE_STEP;
	LOCKED(&cookies->lock);

	for (;; cookie += COOKIE_STEP) {
		if (cookie == OP_NO_COOKIE)
			continue;
		const struct entry *entry = op_map_get(&cookies->by_cookie, cookie);

		if (!entry)
			return store(cookies, cookie, path) ? cookie : OP_INVALID_COOKIE;
		if (strcmp(entry->path, path) == 0)
			return cookie;
	}
}

int op_cookies_find(struct op_cookies *cookies, uint64_t cookie)
{
	LOCKED(&cookies->lock);
	const struct entry *entry = op_map_get(&cookies->by_cookie, cookie);

	return entry ? (int)entry->index : -ENOENT;
}

uint64_t op_cookies_at(struct op_cookies *cookies, uint32_t index, struct op_text *path)
{
	LOCKED(&cookies->lock);

	if (index >= cookies->list.count)
		return OP_NO_COOKIE;
	if (path)
		op_text_add(path, cookies->list.items[index]->path);
	return cookies->list.items[index]->cookie;
}
