#include "runtimes/namesakes.h"

#include "runtimes/walker/client.h"
#include "symbols/async.h"

/* An instance that is not confined has no share of the CPU to bound its walker's work. */
#define RUN_BYTES_MAX (128 * MIB)

enum {
	QUEUES = 4,
	TURN_WAIT_SECONDS = 5,
};

struct op_source_scanner {
	struct op_ref ref;
	pthread_mutex_t lock;
	struct op_walker_client *client; /* NULL until it is needed */
	uint64_t bytes;
	uint64_t charged_ns;
};

struct op_namesakes {
	struct op_async async;
	struct op_source_origin origin; /* owns its scanner and rights, until the file is read */
	struct op_repeated_names repeated;
	char path[];
};

_Static_assert(sizeof(struct op_namesakes) <= OP_NAMESAKES_BYTES, "each must be paid for");

static void release_scanner(struct op_ref *ref)
{
	struct op_source_scanner *scanner = CONTAINER_OF(ref, struct op_source_scanner, ref);

	op_walker_client_free(scanner->client);
	pthread_mutex_destroy(&scanner->lock);
	free(scanner);
}

struct op_source_scanner *op_source_scanner_new(void)
{
	struct op_source_scanner *scanner = calloc(1, sizeof(*scanner));

	if (scanner) {
		op_ref_init(&scanner->ref, release_scanner);
		pthread_mutex_init(&scanner->lock, NULL);
	}
	return scanner;
}

void op_source_scanner_put(struct op_source_scanner *scanner)
{
	if (scanner)
		op_ref_put(&scanner->ref);
}

static void scan(struct op_namesakes *namesakes, int file, uint64_t size)
{
	const struct op_source_origin *origin = &namesakes->origin;
	struct op_source_scanner *scanner = origin->scanner;
	const struct timespec deadline = { time(NULL) + TURN_WAIT_SECONDS };

	/* A stalled filesystem may keep even a killed walker, and so the lock. */
	if (pthread_mutex_timedlock(&scanner->lock, &deadline) != 0)
		return;
	scanner->client = scanner->client ?: op_walker_client_new(OP_WALKER_FOR_SOURCE);
	scanner->bytes += size;
	if (scanner->client && scanner->bytes <= RUN_BYTES_MAX)
		op_walker_client_scan(scanner->client, origin->language, origin->layout, file,
		                      &namesakes->repeated);
	const uint64_t used_ns = scanner->client ? op_walker_client_cpu_ns(scanner->client) : 0;

	if (used_ns > scanner->charged_ns) {
		op_workqueue_charge(namesakes->async.symbolizer->workqueue,
		                    used_ns - scanner->charged_ns);
		scanner->charged_ns = used_ns;
	}
	pthread_mutex_unlock(&scanner->lock);
}

static void clear(struct op_async *async)
{
	struct op_source_origin *origin = &CONTAINER_OF(async, struct op_namesakes, async)->origin;

	op_source_scanner_put(TAKE(origin->scanner));
	op_rights_record_put(TAKE(origin->rights));
}

static void find(struct op_async *async)
{
	struct op_namesakes *namesakes = CONTAINER_OF(async, struct op_namesakes, async);
	const struct op_source_origin *origin = &namesakes->origin;
	struct stat status = { 0 };
	AUTO_CLOSE int file =
		op_source_open_as(&origin->owner, origin->rights, namesakes->path, &status);

	if (file >= 0 && status.st_size <= OP_SCANNED_BYTES_MAX)
		scan(namesakes, file, (uint64_t)status.st_size);
	clear(async);
}

struct op_namesakes *op_namesakes_request(struct op_symbolizer *symbolizer, const char *path,
                                          const struct op_source_origin *origin)
{
	struct op_namesakes *namesakes = calloc(1, sizeof(*namesakes) + strlen(path) + 1);

	if (!namesakes)
		return NULL;
	namesakes->async = (struct op_async){ .work = find, .clear = clear };
	namesakes->origin = *origin;
	op_ref_get(&origin->scanner->ref);
	op_rights_record_get(origin->rights);
	memcpy(namesakes->path, path, strlen(path) + 1);
	/* No device has these numbers, so a stalled file holds up only some of these requests. */
	op_async_send(&namesakes->async, symbolizer,
	              op_queue_key(OP_QUEUE_READ, UINT64_MAX - origin->owner.pid % QUEUES));
	return namesakes;
}

void op_namesakes_wait(struct op_namesakes *namesakes, uint64_t deadline)
{
	struct op_async *async = namesakes ? &namesakes->async : NULL;

	if (async && !op_async_is_done(async))
		op_async_wait(async, MIN(deadline,
		                         async->queued_at + async->symbolizer->symbolize_wait_ns));
}

bool op_namesakes_have(const struct op_namesakes *namesakes, uint64_t name_hash)
{
	return namesakes && op_async_is_done(&namesakes->async) &&
	       op_repeated_names_have(&namesakes->repeated, name_hash);
}

void op_namesakes_put(struct op_namesakes *namesakes)
{
	if (namesakes)
		op_async_put(&namesakes->async);
}
