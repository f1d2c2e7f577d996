#include "elf/answer_pool.h"

#include <sys/mman.h>

#include "base/ref.h"
#include "base/table.h"
#include "base/thread.h"
#include "elf/index_format.h"

struct op_answer_pool {
	struct op_ref ref;
	pthread_mutex_t lock;
	struct op_map by_key; /* holds no reference: an entry removes itself */
};

struct op_pooled {
	struct op_ref ref;
	struct op_answer_pool *pool;
	uint64_t key;
	struct op_answer answer;
};

void op_answer_free(struct op_answer *answer)
{
	if (answer->pooled)
		op_ref_put(&answer->pooled->ref);
	else if (answer->bytes)
		munmap((void *)answer->bytes, answer->size);
	*answer = (struct op_answer){ 0 };
}

static void release_pool(struct op_ref *ref)
{
	struct op_answer_pool *pool = CONTAINER_OF(ref, struct op_answer_pool, ref);

	op_map_free(&pool->by_key);
	free(pool);
}

struct op_answer_pool *op_answer_pool_new(void)
{
	struct op_answer_pool *pool = malloc(sizeof(*pool));

	if (pool) {
		*pool = (struct op_answer_pool){ .lock = PTHREAD_MUTEX_INITIALIZER };
		op_ref_init(&pool->ref, release_pool);
	}
	return pool;
}

void op_answer_pool_put(struct op_answer_pool *pool)
{
	if (pool)
		op_ref_put(&pool->ref);
}

static void release_pooled(struct op_ref *ref)
{
	struct op_pooled *pooled = CONTAINER_OF(ref, struct op_pooled, ref);

	pthread_mutex_lock(&pooled->pool->lock);
	op_map_withdraw(&pooled->pool->by_key, pooled->key, pooled);
	pthread_mutex_unlock(&pooled->pool->lock);
	op_answer_pool_put(pooled->pool);
	op_answer_free(&pooled->answer);
	free(pooled);
}

/* An index ends with its counts and its build id, so other pages are touched only for a match. */
static uint64_t key_of(const struct op_answer *answer)
{
	const size_t tail = MIN(answer->size, sizeof(struct op_index_trailer));

	return op_hash_mix(op_hash_bytes(answer->bytes + answer->size - tail, tail), answer->size);
}

/* Returns a reference to the entry with its key; or NULL, having made it that entry if it could. */
static struct op_pooled *find_or_add(struct op_answer_pool *pool, struct op_answer *answer)
{
	const uint64_t key = key_of(answer);
	LOCKED(&pool->lock);
	struct op_pooled *pooled = op_map_get(&pool->by_key, key);

	if (pooled && op_ref_revive(&pooled->ref))
		return pooled;
	pooled = malloc(sizeof(*pooled));
	if (!pooled || !op_map_put(&pool->by_key, key, pooled)) {
		free(pooled);
		return NULL;
	}
	*pooled = (struct op_pooled){ .pool = pool, .key = key, .answer = *answer };
	op_ref_init(&pooled->ref, release_pooled);
	op_ref_get(&pool->ref);
	answer->pooled = pooled;
	return NULL;
}

void op_answer_pool_share(struct op_answer_pool *pool, struct op_answer *answer)
{
	struct op_pooled *pooled = answer->size ? find_or_add(pool, answer) : NULL;

	if (!pooled)
		return;
	if (pooled->answer.size != answer->size ||
	    memcmp(pooled->answer.bytes, answer->bytes, answer->size) != 0) {
		op_ref_put(&pooled->ref);
		return;
	}
	op_answer_free(answer);
	*answer = (struct op_answer){ pooled->answer.bytes, pooled->answer.size, pooled };
}
