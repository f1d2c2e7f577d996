/* A perf map as an image, and the job that keeps it up to date. */
#include "base/thread.h"
#include "symbols/async.h"
#include "symbols/perf_map_internal.h"

enum {
	ANCESTORS_MAX = 4,
};

static void free_image(struct op_image *image)
{
	struct op_perf_map *perf_map = op_perf_map_of(image);
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;

	pthread_mutex_lock(&symbolizer->lock);
	op_pin_release(&perf_map->folder);
	op_pin_release(&perf_map->dump);
	op_quota_uncharge(symbolizer, perf_map->source.quota, perf_map->source.bytes);
	pthread_mutex_unlock(&symbolizer->lock);
	op_perf_map_table_free(&perf_map->map);
	op_jitdump_free(&perf_map->source.jitdump);
	free(perf_map->dump_path);
	if (perf_map->parent)
		op_image_put(&perf_map->parent->image);
	free(perf_map);
}

static void run(struct op_work *job, bool cancelled)
{
	struct op_perf_map *perf_map = CONTAINER_OF(job, struct op_perf_map, job);
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;

	pthread_mutex_lock(&symbolizer->lock);
	while (perf_map->steps && !perf_map->finished) {
		const uint32_t steps = perf_map->steps;
		const uint64_t requests = perf_map->requests;

		perf_map->steps = 0;
		perf_map->busy_since = op_now();
		pthread_mutex_unlock(&symbolizer->lock);
		if (!cancelled)
			op_perf_map_take_steps(perf_map, steps);
		pthread_mutex_lock(&symbolizer->lock);
		perf_map->completed = requests;
		perf_map->finished = steps & OP_PERF_MAP_FINISH;
		if (steps & OP_PERF_MAP_READ)
			perf_map->read_to = perf_map->finished ? UINT64_MAX : perf_map->busy_since;
		if (perf_map->finished) {
			perf_map->lags = false;
			op_pin_release(&perf_map->folder);
			op_pin_release(&perf_map->dump);
		}
		op_symbolizer_announce(symbolizer);
	}
	perf_map->busy_since = 0;
	perf_map->job.uid = perf_map->source.uid;
	pthread_mutex_unlock(&symbolizer->lock);
	op_image_put(&perf_map->image);
}

/* Needs the symbolizer's lock, which the job begins by taking. */
static void queue_steps(struct op_perf_map *perf_map, uint32_t steps)
{
	if (perf_map->finished)
		return;
	perf_map->steps |= steps;
	perf_map->requests++;
	if (!perf_map->busy_since &&
	    op_workqueue_submit(perf_map->image.symbolizer->workqueue,
	                        op_queue_key(OP_QUEUE_JIT, perf_map->pid % 4), &perf_map->job)) {
		perf_map->busy_since = op_now();
		op_image_get(&perf_map->image);
	}
}

static void request(struct op_perf_map *perf_map, uint32_t steps)
{
	LOCKED(&perf_map->image.symbolizer->lock);

	/* A child runs code that only its ancestors' files list. */
	queue_steps(perf_map, steps);
	while ((steps & OP_PERF_MAP_READ) && (perf_map = perf_map->parent))
		queue_steps(perf_map, OP_PERF_MAP_LOCATE | OP_PERF_MAP_READ);
}

static void wait_for_steps(struct op_perf_map *perf_map, uint64_t deadline)
{
	struct op_symbolizer *symbolizer = perf_map->image.symbolizer;
	LOCKED(&symbolizer->lock);
	const uint64_t requests = perf_map->requests;

	while (perf_map->busy_since && perf_map->completed < requests && !perf_map->finished &&
	       op_cond_wait_until(
		       &symbolizer->job_ended, &symbolizer->lock,
		       MIN(deadline, perf_map->busy_since + symbolizer->symbolize_wait_ns)))
		continue;
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	struct op_perf_map *perf_map = op_perf_map_of(image);

	request(perf_map, OP_PERF_MAP_LOCATE | OP_PERF_MAP_READ);
	for (struct op_perf_map *from = perf_map; from; from = from->parent)
		wait_for_steps(from, batch->deadline);
	if (perf_map->ended_at && perf_map->first_written_by > perf_map->ended_at)
		return op_symbolize_fill(batch, op_name_unknown(OP_CAUSE_PERF_MAP_UNTRUSTED));
	return op_perf_map_name(perf_map, batch);
}

static uint32_t names_version(const struct op_image *image)
{
	uint32_t version = 0;

	for (const struct op_perf_map *from = op_perf_map_of(image); from; from = from->parent)
		version += from->version;
	return version;
}

static const struct op_image_ops perf_map_ops = {
	.symbolize = symbolize,
	.names_version = names_version,
	.free = free_image,
};

struct op_image *op_perf_map_new(struct op_symbolizer *symbolizer, uint32_t pid, uint64_t time,
                                 struct op_image *parent)
{
	struct op_perf_map *perf_map = malloc(sizeof(*perf_map));

	if (!perf_map)
		return NULL;
	*perf_map = (struct op_perf_map){ .pid = pid,
		                          .time = time,
		                          .job.run = run,
		                          .born = { time, time },
		                          .lock = PTHREAD_MUTEX_INITIALIZER,
		                          .cause = OP_CAUSE_NO_PERF_MAP };
	op_image_init(&perf_map->image, &perf_map_ops, symbolizer, OP_IMAGE_ANON, "[anon]");
	if (parent) {
		struct op_perf_map *from = op_perf_map_of(parent);

		perf_map->parent = from->ancestors < ANCESTORS_MAX ? from : from->parent;
		perf_map->ancestors = perf_map->parent->ancestors + 1;
		op_image_get(&perf_map->parent->image);
	}
	return &perf_map->image;
}

void op_perf_map_request(struct op_image *image, uint32_t steps)
{
	if (image->ops == &perf_map_ops)
		request(op_perf_map_of(image), steps | OP_PERF_MAP_LOCATE);
}

void op_perf_map_begin(struct op_image *image, uint64_t time)
{
	if (image->ops == &perf_map_ops)
		op_perf_map_of(image)->exec_at = time;
}

void op_perf_map_end(struct op_image *image, uint64_t time)
{
	if (image->ops != &perf_map_ops)
		return;
	op_perf_map_of(image)->ended_at = time;
	op_perf_map_of(image)->version++;
}

uint64_t op_perf_map_catch_up(struct op_image *image, uint64_t time)
{
	struct op_perf_map *perf_map = op_perf_map_of(image);
	LOCKED(&image->symbolizer->lock);

	if (perf_map->asked_at < time) {
		perf_map->asked_at = op_now();
		queue_steps(perf_map, OP_PERF_MAP_READ);
	}
	return perf_map->read_to >= time ? 0 : perf_map->busy_since;
}

void op_perf_map_use_jitdump(struct op_image *image, const char *path, uint64_t start, uint64_t end)
{
	struct op_perf_map *perf_map = op_perf_map_of(image);
	LOCKED(&image->symbolizer->lock);

	if (perf_map->dump_path || !(perf_map->dump_path = strdup(path)))
		return;
	perf_map->dump_origin = (struct op_map_origin){ .start = start, .end = end };
	perf_map->read_to = 0;
	perf_map->asked_at = 0;
	queue_steps(perf_map, OP_PERF_MAP_LOCATE);
}

struct op_perf_map_state op_perf_map_state(const struct op_image *image)
{
	if (image->ops != &perf_map_ops)
		return (struct op_perf_map_state){ .read_to = UINT64_MAX };
	const struct op_perf_map *perf_map = op_perf_map_of(image);

	return (struct op_perf_map_state){ perf_map->read_to, perf_map->grew_at, perf_map->exists,
		                           perf_map->lags };
}
