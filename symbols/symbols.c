#include <sys/resource.h>

#include "base/thread.h"
#include "symbols/kernel.h"
#include "symbols/pin.h"

enum {
	PIN_AGE_SECONDS = 60,
	PIN_WAIT_SECONDS = 3,
	NAMING_WAIT_SECONDS = 20,
	PINS_MAX = 4096,
	INDEX_MIB_MAX = 512,
};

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
	free(symbols);
}

static void let_go_of_pins(struct op_ref *ref)
{
	op_pins_age(CONTAINER_OF(ref, struct op_symbols, ref));
}

/* Pins leave three quarters of the descriptors to events and readers. */
static size_t pins_allowed(void)
{
	struct rlimit files;

	return getrlimit(RLIMIT_NOFILE, &files) ? PINS_MAX / 16
	                                        : MAX(MIN(files.rlim_cur / 4, PINS_MAX), 1);
}

int op_symbols_new(struct op_symbols **result, struct op_error *err)
{
	struct op_symbols *symbols = malloc(sizeof(*symbols));

	if (!symbols)
		return op_fail_memory(err);
	*symbols = (struct op_symbols){
		.pool = op_pool_new(&symbols->ref, let_go_of_pins),
		.kernel = op_kernel_new(),
		.pin_age_ns = PIN_AGE_SECONDS * NS_PER_SEC,
		.pin_wait_ns = PIN_WAIT_SECONDS * NS_PER_SEC,
		.naming_wait_ns = NAMING_WAIT_SECONDS * NS_PER_SEC,
		.pins_max = pins_allowed(),
		.index_bytes_max = INDEX_MIB_MAX * MIB,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.job_ended = PTHREAD_COND_INITIALIZER,
		.pins = TAILQ_HEAD_INITIALIZER(symbols->pins),
	};
	op_ref_init(&symbols->ref, release);
	const int status = symbols->pool && symbols->kernel ? op_indexer_new(&symbols->indexer, err)
	                                                    : op_fail_memory(err);

	if (status < 0)
		release(&symbols->ref);
	else
		*result = symbols;
	return status;
}

void op_symbols_free(struct op_symbols *symbols)
{
	if (!symbols)
		return;
	op_indexer_cancel(symbols->indexer);
	op_pool_stop(symbols->pool);
	op_ref_put(&symbols->ref);
}

void op_symbols_announce(struct op_symbols *symbols)
{
	pthread_cond_broadcast(&symbols->job_ended);
	for (struct op_listener *listener = LIST_FIRST(&symbols->listeners); listener;
	     listener = LIST_NEXT(listener, link))
		if (atomic_exchange(&listener->armed, false))
			op_bell_ring(listener->bell);
}
