/*
 * The size of `buffer`. tar and rsync read as many bytes as stat tells, and reading drains. So
 * after a run the size is exact, and at any other time it is too small to take a sample with it.
 */
#include "fs/kinds.h"
#include "fs/request.h"
#include "profiler/reader.h"

/* The size must be too small to consume a sample, but not 0, or sendfile would not even ask. */
#define NO_SAMPLE_BYTES 1
/* Names can still turn up once a run has ended, and they change the size. */
#define FRESH_NS NS_PER_SEC

struct measure_job {
	struct op_fs_job job;
	struct op_run *run;
	struct op_encoder *encoder;
	struct op_buffer_size size;
};

static void release_measure(struct op_ref *ref)
{
	struct measure_job *measure = CONTAINER_OF(ref, struct measure_job, job.ref);

	if (measure->encoder)
		measure->encoder->ops->free(measure->encoder);
	op_run_put(measure->run);
	free(measure);
}

static void run_measure(struct op_fs_job *job)
{
	struct measure_job *measure = CONTAINER_OF(job, struct measure_job, job);

	job->result = op_reader_measure(measure->run, measure->encoder, &measure->size.bytes);
}

static bool reply_bytes(struct op_request *request, uint64_t bytes)
{
	return op_reply_size(request, MAX(bytes, NO_SAMPLE_BYTES));
}

static bool finish_measure(struct op_request *request)
{
	struct measure_job *measure = CONTAINER_OF(request->job, struct measure_job, job);

	if (!measure->job.done)
		return false;
	if (measure->job.result < 0)
		return reply_bytes(request, 0);
	measure->size.measured_at = op_now();
	request->node.instance_dir->buffer_size = measure->size;
	return reply_bytes(request, measure->size.bytes);
}

static bool start_measure(struct op_request *request, uint64_t first)
{
	const struct op_instance_dir *instance_dir = request->node.instance_dir;
	const struct op_instance *instance = instance_dir->instance;
	struct measure_job *measure = calloc(1, sizeof(*measure));
	struct op_error err;

	if (!measure)
		return reply_bytes(request, 0);
	op_ref_init(&measure->job.ref, release_measure);
	request->job = &measure->job;
	measure->run = op_run_get(instance->shown);
	measure->encoder = op_encoder_for(instance->shown, instance->settings.buffer_format,
	                                  instance->machine->symbolizer, instance_dir->cookies);
	measure->size = (struct op_buffer_size){ .version = instance->version, .first = first };
	measure->job.is_report = true;
	if (!measure->encoder ||
	    op_fs_job_start(&measure->job, &request->node, run_measure, release_measure, &err) < 0)
		return reply_bytes(request, 0);
	request->step = finish_measure;
	return false;
}

static uint64_t first_unread(struct op_run *run)
{
	struct op_results *results = op_run_results(run);
	LOCKED(&results->lock);

	return results->buffer.announced;
}

bool op_size_of_buffer(struct op_request *request)
{
	const struct op_instance_dir *instance_dir = request->node.instance_dir;
	const struct op_instance *instance = instance_dir->instance;
	const struct op_buffer_size *size = &instance_dir->buffer_size;
	const bool is_of_this_run = size->measured_at && size->version == instance->version;

	if (!instance->shown || op_instance_is_live(instance))
		return reply_bytes(request, 0);
	/*
	 * The reader keeps the size that it opened: to tar, any other is a file that has changed.
	 */
	if (instance_dir->reader)
		return reply_bytes(request, is_of_this_run ? size->bytes : 0);
	if (op_reader_is_drained(instance->shown)) {
		request->node.instance_dir->buffer_size.measured_at = 0;
		return reply_bytes(request, 0);
	}
	const uint64_t first = first_unread(instance->shown);

	if (is_of_this_run && size->first == first && op_now() - size->measured_at < FRESH_NS)
		return reply_bytes(request, size->bytes);
	return start_measure(request, first);
}
