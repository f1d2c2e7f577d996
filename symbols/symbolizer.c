#include <sys/resource.h>

#include "base/thread.h"
#include "elf/worker_client.h"
#include "symbols/kernel/kernel.h"
#include "symbols/pin.h"

enum {
	PIN_AGE_SECONDS = 60,
	PIN_WAIT_SECONDS = 3,
	NAMING_WAIT_SECONDS = 20,
	PINS_MAX = 4096,
	INDEX_MIB_MAX = 1024,
	CONFINED_PINS_MAX = 1024,
	CONFINED_WORKERS_MAX = 2,
};

static const struct op_pool_limits shared_pool = {
	.max_threads = OP_POOL_MAX_THREADS,
	.max_user_threads = 8,
	.max_lane_jobs = 1 << 17,
};

static const struct op_pool_limits confined_pool = {
	.max_threads = 8,
	.max_user_threads = 4,
	.max_lane_jobs = 1 << 14,
	.cpu = { .percent = 25, .burst_ns = 5 * NS_PER_SEC },
};

/* The burst is for the first run, which needs every index at once. */
static const struct op_cpu_share confined_workers = { .percent = 25, .burst_ns = 30 * NS_PER_SEC };

static void release(struct op_ref *ref)
{
	struct op_symbols *symbols = CONTAINER_OF(ref, struct op_symbols, ref);

	op_pool_free(symbols->pool);
	op_kernel_free(symbols->kernel);
	if (symbols->indexer)
		op_indexer_free(symbols->indexer);
	op_map_free(&symbols->files);
	op_map_free(&symbols->files_by_inode);
	op_map_free(&symbols->images);
	op_map_free(&symbols->quotas);
	if (symbols->shared) {
		symbols->shared->confined_count--;
		op_ref_put(&symbols->shared->ref);
	}
	free(symbols);
}

static void let_go_of_pins(struct op_ref *ref)
{
	op_pins_age(CONTAINER_OF(ref, struct op_symbols, ref));
}

static size_t quarter_of_descriptors(void)
{
	struct rlimit files;

	return getrlimit(RLIMIT_NOFILE, &files) ? PINS_MAX / 16 : MAX(files.rlim_cur / 4, 1);
}

static int create(struct op_symbols **result, struct op_symbols *shared, struct op_error *err)
{
	struct op_symbols *symbols = malloc(sizeof(*symbols));

	if (!symbols)
		return op_fail_memory(err);
	*symbols = (struct op_symbols){
		.pool = op_pool_new(&symbols->ref, let_go_of_pins,
		                    shared ? &confined_pool : &shared_pool),
		.kernel = shared ? NULL : op_kernel_new(),
		.pin_age_ns = PIN_AGE_SECONDS * NS_PER_SEC,
		.pin_wait_ns = PIN_WAIT_SECONDS * NS_PER_SEC,
		.naming_wait_ns = NAMING_WAIT_SECONDS * NS_PER_SEC,
		.pins_max = MIN(quarter_of_descriptors(), shared ? CONFINED_PINS_MAX : PINS_MAX),
		.confined_pins_max = quarter_of_descriptors(),
		.index_bytes_max = INDEX_MIB_MAX * MIB,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.job_ended = PTHREAD_COND_INITIALIZER,
		.pins = TAILQ_HEAD_INITIALIZER(symbols->pins),
	};
	op_ref_init(&symbols->ref, release);
	const int status = symbols->pool && (shared || symbols->kernel)
	                           ? op_indexer_new(&symbols->indexer, err)
	                           : op_fail_memory(err);

	if (status < 0)
		release(&symbols->ref);
	else
		*result = symbols;
	return status;
}

int op_symbols_new(struct op_symbols **result, struct op_error *err)
{
	return create(result, NULL, err);
}

int op_symbols_new_confined(struct op_symbols **result, struct op_symbols *shared,
                            struct op_error *err)
{
	const int status = create(result, shared, err);

	if (status < 0)
		return status;
	(*result)->shared = op_symbols_get(shared);
	shared->confined_count++;
	op_indexer_ration((*result)->indexer, CONFINED_WORKERS_MAX, confined_workers);
	return 0;
}

static void stop(struct op_pool_job *job, bool cancelled UNUSED)
{
	struct op_symbols *symbols = CONTAINER_OF(job, struct op_symbols, stop);

	op_indexer_cancel(symbols->indexer);
	op_pool_stop(symbols->pool);
	op_ref_put(&symbols->ref);
}

void op_symbols_free(struct op_symbols *symbols)
{
	if (!symbols)
		return;
	symbols->stop.run = stop;
	if (!symbols->shared ||
	    !op_pool_submit(symbols->shared->pool, op_lane(OP_LANE_SYSTEM, 2), &symbols->stop))
		stop(&symbols->stop, false);
}

void op_symbols_set_max_bytes(struct op_symbols *symbols, size_t bytes)
{
	LOCKED(&symbols->lock);

	symbols->index_bytes_max = bytes;
}

uint64_t op_symbols_throttled(struct op_symbols *symbols)
{
	return op_pool_throttled(symbols->pool) + op_indexer_throttled(symbols->indexer);
}

void op_symbols_announce(struct op_symbols *symbols)
{
	pthread_cond_broadcast(&symbols->job_ended);
	for (struct op_listener *listener = LIST_FIRST(&symbols->listeners); listener;
	     listener = LIST_NEXT(listener, link))
		if (atomic_exchange(&listener->armed, false))
			op_bell_ring(listener->bell);
}
