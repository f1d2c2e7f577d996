#include <sys/resource.h>

#include "base/thread.h"
#include "elf/worker_client.h"
#include "symbols/idle.h"
#include "symbols/kernel/kernel.h"
#include "symbols/pin.h"

enum {
	PIN_AGE_SECONDS = 60,
	PIN_WAIT_SECONDS = 3,
	SYMBOLIZE_WAIT_SECONDS = 20,
	PINS_MAX = 4096,
	INDEX_MIB_MAX = 1024,
	CONFINED_PINS_MAX = 1024,
	CONFINED_WORKERS_MAX = 2,
};

static const struct op_workqueue_limits shared_limits = {
	.max_threads = OP_WORKQUEUE_MAX_THREADS,
	.max_user_threads = 8,
	.max_queue_jobs = 1 << 17,
};

static const struct op_workqueue_limits confined_limits = {
	.max_threads = 8,
	.max_user_threads = 4,
	.max_queue_jobs = 1 << 14,
	.cpu = { .percent = 25, .burst_ns = 5 * NS_PER_SEC },
};

/* The burst is for the first run, which needs every index at once. */
static const struct op_cpu_share confined_workers = { .percent = 25, .burst_ns = 30 * NS_PER_SEC };

static void release(struct op_ref *ref)
{
	struct op_symbolizer *symbolizer = CONTAINER_OF(ref, struct op_symbolizer, ref);

	op_idle_free_all(symbolizer);
	op_workqueue_free(symbolizer->workqueue);
	op_kernel_free(symbolizer->kernel);
	if (symbolizer->indexer)
		op_indexer_free(symbolizer->indexer);
	op_map_free(&symbolizer->files);
	op_map_free(&symbolizer->files_by_inode);
	op_map_free(&symbolizer->images);
	op_map_free(&symbolizer->quotas);
	if (symbolizer->shared) {
		symbolizer->shared->confined_count--;
		op_ref_put(&symbolizer->shared->ref);
	}
	free(symbolizer);
}

static void age(struct op_ref *ref)
{
	struct op_symbolizer *symbolizer = CONTAINER_OF(ref, struct op_symbolizer, ref);

	op_pins_age(symbolizer);
	op_idle_age(symbolizer);
}

static size_t quarter_of_descriptors(void)
{
	struct rlimit files;

	return getrlimit(RLIMIT_NOFILE, &files) ? PINS_MAX / 16 : MAX(files.rlim_cur / 4, 1);
}

static int create(struct op_symbolizer **result, struct op_symbolizer *shared, struct op_error *err)
{
	struct op_symbolizer *symbolizer = malloc(sizeof(*symbolizer));

	if (!symbolizer)
		return op_fail_memory(err);
	*symbolizer = (struct op_symbolizer){
		.workqueue = op_workqueue_new(&symbolizer->ref, age,
		                              shared ? &confined_limits : &shared_limits),
		.kernel = shared ? NULL : op_kernel_new(),
		.pin_age_ns = PIN_AGE_SECONDS * NS_PER_SEC,
		.pin_wait_ns = PIN_WAIT_SECONDS * NS_PER_SEC,
		.symbolize_wait_ns = SYMBOLIZE_WAIT_SECONDS * NS_PER_SEC,
		.pins_max = MIN(quarter_of_descriptors(), shared ? CONFINED_PINS_MAX : PINS_MAX),
		.confined_pins_max = quarter_of_descriptors(),
		.index_bytes_max = INDEX_MIB_MAX * MIB,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.job_ended = PTHREAD_COND_INITIALIZER,
		.pins = TAILQ_HEAD_INITIALIZER(symbolizer->pins),
		.idle = TAILQ_HEAD_INITIALIZER(symbolizer->idle),
	};
	op_ref_init(&symbolizer->ref, release);
	const int status = symbolizer->workqueue && (shared || symbolizer->kernel)
	                           ? op_indexer_new(&symbolizer->indexer, err)
	                           : op_fail_memory(err);

	if (status < 0)
		release(&symbolizer->ref);
	else
		*result = symbolizer;
	return status;
}

int op_symbolizer_new(struct op_symbolizer **result, struct op_error *err)
{
	return create(result, NULL, err);
}

int op_symbolizer_new_confined(struct op_symbolizer **result, struct op_symbolizer *shared,
                               struct op_error *err)
{
	const int status = create(result, shared, err);

	if (status < 0)
		return status;
	(*result)->shared = op_symbolizer_get(shared);
	shared->confined_count++;
	op_indexer_ration((*result)->indexer, CONFINED_WORKERS_MAX, confined_workers);
	return 0;
}

static void stop(struct op_work *job, bool cancelled UNUSED)
{
	struct op_symbolizer *symbolizer = CONTAINER_OF(job, struct op_symbolizer, stop);

	op_indexer_cancel(symbolizer->indexer);
	op_workqueue_stop(symbolizer->workqueue);
	op_ref_put(&symbolizer->ref);
}

void op_symbolizer_free(struct op_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	symbolizer->stop.run = stop;
	if (!symbolizer->shared ||
	    !op_workqueue_submit(symbolizer->shared->workqueue, op_queue_key(OP_QUEUE_SYSTEM, 2),
	                         &symbolizer->stop))
		stop(&symbolizer->stop, false);
}

void op_symbolizer_set_max_bytes(struct op_symbolizer *symbolizer, size_t bytes)
{
	LOCKED(&symbolizer->lock);

	symbolizer->index_bytes_max = bytes;
	op_idle_trim(symbolizer);
}

uint64_t op_symbolizer_throttled(struct op_symbolizer *symbolizer)
{
	return op_workqueue_throttled(symbolizer->workqueue) +
	       op_indexer_throttled(symbolizer->indexer);
}

void op_symbolizer_hurry(struct op_symbolizer *symbolizer)
{
	op_indexer_hurry(symbolizer->indexer);
}
