#include "fs/request.h"

#include "base/thread.h"
#include "proc/signals.h"

/*
 * FUSE turns any signal into EINTR, SA_RESTART or not, and a shell does not expect that from `echo`
 * just because a child has ended. So a request that will be answered anyway gets this long to
 * finish.
 */
#define GRACE_NS (8 * NS_PER_SEC)
/* The kernel reports only the first signal, so a later, fatal one has to be polled for. */
#define KILL_CHECK_NS (100 * NS_PER_MS)

struct op_request *op_request_new(fuse_req_t req, fuse_ino_t inode,
                                  const struct fuse_file_info *info)
{
	struct op_node node;

	if (!op_node_of_inode(fuse_req_userdata(req), inode, &node)) {
		fuse_reply_err(req, ENOENT);
		return NULL;
	}
	struct op_request *request = calloc(1, sizeof(*request));

	if (!request) {
		fuse_reply_err(req, ENOMEM);
		return NULL;
	}
	op_instance_dir_update(node.instance_dir);
	op_ref_get(&node.instance_dir->ref);
	request->req = req;
	request->node = node;
	request->epoch = node.instance_dir->instance->epoch;
	if (info) {
		request->info = *info;
		request->handle = (struct op_handle *)(uintptr_t)info->fh;
	}
	if (request->handle)
		request->epoch = request->handle->epoch;
	return request;
}

static void free_request(struct op_request *request)
{
	op_fs_job_put(request->job);
	op_run_put(request->run);
	op_ref_put(&request->node.instance_dir->ref);
	free(request);
}

static bool take_step(struct op_request *request)
{
	const struct op_instance *instance = request->node.instance_dir->instance;

	if (!instance)
		return op_reply_error(request, ENOENT);
	/* A handle or request from before a change of limits or owner is stale. */
	if (request->epoch != instance->epoch && !op_node_is_limit(&request->node))
		return op_reply_error(request, ESTALE);
	return request->step(request);
}

/* Only the step that answers is charged to the instance, not retries that others' sweeps cause. */
static bool resume(struct op_request *request)
{
	struct op_fs *fs = request->node.fs;
	struct op_request_quota *quota = op_node_quota(&request->node);

	if (!quota && !fs->payer)
		return take_step(request);

	const uint64_t before = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (!take_step(request))
		return false;
	const uint64_t spent = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;

	fs->payer_since += spent;
	if (quota)
		op_request_quota_charge_loop(quota, spent);
	return true;
}

/* Runs under the request's lock, perhaps before fuse_req_interrupt_func has returned. */
static void note_interrupt(fuse_req_t req UNUSED, void *data)
{
	struct op_request *request = data;

	request->interrupted_at = op_now();
	request->node.fs->sweep_due = true;
}

void op_request_run(struct op_request *request, op_step *step)
{
	struct op_request **last = &request->node.fs->parked;
	uint32_t of_its_instance_dir = 0;

	request->step = step;
	if (take_step(request)) {
		free_request(request);
		return;
	}
	request->data = NULL;
	for (; *last; last = &(*last)->next)
		of_its_instance_dir += (*last)->node.instance_dir == request->node.instance_dir;
	if (of_its_instance_dir >= op_instance_dir_max_open(request->node.instance_dir) &&
	    request->blocks) {
		op_reply_error(request, EBUSY);
		free_request(request);
		return;
	}
	*last = request;
	fuse_req_interrupt_func(request->req, note_interrupt, request);
}

bool op_request_then(struct op_request *request, op_step *step)
{
	request->step = step;
	return step(request);
}

bool op_request_is_stopping(const struct op_request *request)
{
	return op_thread_is_only_stopped(fuse_req_ctx(request->req)->pid);
}

/* Returns when a request is to fail with EINTR, or to be checked again for that. */
static uint64_t interrupt_deadline(const struct op_request *request, uint64_t now)
{
	if (!request->interrupted_at)
		return UINT64_MAX;
	if (request->outlasts_stop && op_request_is_stopping(request))
		return now + KILL_CHECK_NS;
	/* Only a job can stall on another filesystem, and abandoning one has no effect. */
	const bool may_stall = request->job && !request->job->done;

	if (request->blocks || (may_stall && op_thread_is_killed(fuse_req_ctx(request->req)->pid)))
		return now;
	return MIN(request->interrupted_at + GRACE_NS, now + KILL_CHECK_NS);
}

uint64_t op_requests_sweep(struct op_fs *fs)
{
	const uint64_t now = op_now();
	uint64_t again = UINT64_MAX;

	for (struct op_request **link = &fs->parked, *request; (request = *link);) {
		const uint64_t deadline = interrupt_deadline(request, now);

		/* The signal comes first: samples that are sent to a dying reader are gone. */
		if (deadline <= now ? op_reply_error(request, EINTR) : resume(request)) {
			*link = request->next;
			free_request(request);
		} else {
			again = MIN(again, deadline);
			if (request->wake_at)
				again = MIN(again, request->wake_at);
			link = &request->next;
		}
	}
	return again;
}

bool op_requests_has_write(const struct op_fs *fs, const struct op_instance_dir *instance_dir)
{
	for (const struct op_request *request = fs->parked; request; request = request->next)
		if (request->node.instance_dir == instance_dir && request->handle &&
		    request->handle->writer)
			return true;
	return false;
}

void op_requests_abort(struct op_fs *fs, int code)
{
	for (struct op_request *request; (request = fs->parked);) {
		fs->parked = request->next;
		op_reply_error(request, code);
		free_request(request);
	}
}

/* Returns false if the job has been abandoned meanwhile, and only its thread still holds it. */
static bool await_share(struct op_fs_job *job)
{
	for (uint64_t delay; job->quota && (delay = op_request_quota_job_delay(job->quota));) {
		if (job->ref.owners == 1)
			return false;
		nanosleep(&(struct timespec){ .tv_nsec = (long)delay }, NULL);
	}
	return true;
}

static void *run_job(void *argument)
{
	struct op_fs_job *job = argument;
	struct op_instance_dir *instance_dir = job->instance_dir;
	struct op_fs *fs = job->fs;

	op_thread_name("job");
	while (job->is_report && sem_wait(&instance_dir->renders) < 0)
		;
	if (await_share(job))
		job->work(job);
	if (job->quota)
		op_request_quota_charge_job(job->quota, op_clock_ns(CLOCK_THREAD_CPUTIME_ID));
	if (job->is_report)
		sem_post(&instance_dir->renders);
	instance_dir->jobs--;
	job->done = true;
	op_eventfd_signal(fs->machine->wake_fd);
	op_fs_job_put(job);
	op_ref_put(&instance_dir->ref);
	fs->jobs--;
	return NULL;
}

int op_fs_job_start(struct op_fs_job *job, const struct op_node *node,
                    void (*work)(struct op_fs_job *), void (*release)(struct op_ref *),
                    struct op_error *err)
{
	struct op_instance_dir *instance_dir = node->instance_dir;
	pthread_t thread;

	op_ref_init(&job->ref, release);
	if (instance_dir->jobs >= op_instance_dir_max_open(instance_dir))
		return op_fail(err, EBUSY,
		               "past this instance's limit of %u requests at once; try again",
		               op_instance_dir_max_open(instance_dir));
	job->work = work;
	job->fs = node->fs;
	job->instance_dir = instance_dir;
	job->quota = op_node_quota(node);
	op_ref_get(&job->ref);
	op_ref_get(&instance_dir->ref);
	instance_dir->jobs++;
	node->fs->jobs++;

	const int result = op_thread_start(&thread, run_job, job, err);

	if (result == 0)
		return -pthread_detach(thread);
	node->fs->jobs--;
	instance_dir->jobs--;
	op_ref_put(&instance_dir->ref);
	op_fs_job_put(job);
	/* To a reader, EAGAIN would mean only that there is no data yet. */
	return result == -EAGAIN ? op_negative(err->code = ENOMEM) : result;
}

void op_fs_job_put(struct op_fs_job *job)
{
	if (job)
		op_ref_put(&job->ref);
}
