#include "elf/worker_client.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/thread.h"
#include "elf/index_format.h"
#include "elf/worker_spawn.h"

/* A worker's own timer ends it. We wait this much longer, for one that is stuck in the kernel. */
#define GRACE_NS NS_PER_SEC
/* Large workers take turns. Once one has waited this long, none does for a while. */
#define TURN_WAIT_NS (2 * NS_PER_SEC)
#define HURRY_NS (10 * NS_PER_SEC)

struct op_indexer {
	struct op_worker_limits limits;
	atomic_uint_fast64_t serial;
	int cancel_fd;
	struct op_answer_pool *indexes;
	atomic_uint_fast64_t throttled;
	atomic_uint_fast64_t hurried_until;
	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t worker_ended;
	uint32_t workers;
	uint32_t max_workers;
	uint32_t large_workers;
	uint32_t max_large_workers;
	struct op_cpu_share share;
	bool cancelled;
	int control; /* to the process that forks workers, or -1 */
	pid_t parent;
	uint64_t generation; /* counts those processes */
};

static uint32_t half_of_the_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0
	               ? CPU_SETSIZE / 2
	               : (uint32_t)MAX(CPU_COUNT(&cpus) / 2, 1);
}

int op_indexer_new(struct op_indexer **indexer, struct op_error *err)
{
	AUTO_FREE struct op_indexer *made = malloc(sizeof(*made));

	if (!made)
		return op_fail_memory(err);
	*made = (struct op_indexer){
		.limits = { .ns = 15 * NS_PER_SEC, .memory = 1024 * MIB, .answer = 256 * MIB },
		.cancel_fd = op_eventfd_new(err),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.worker_ended = PTHREAD_COND_INITIALIZER,
		.max_workers = UINT32_MAX,
		.max_large_workers = half_of_the_cpus(),
		.control = -1,
	};
	if (made->cancel_fd < 0)
		return made->cancel_fd;
	if (!(made->indexes = op_answer_pool_new())) {
		close(made->cancel_fd);
		return op_fail_memory(err);
	}
	*indexer = TAKE(made);
	return 0;
}

void op_indexer_limit(struct op_indexer *indexer, struct op_worker_limits limits)
{
	indexer->limits = limits;
}

void op_indexer_ration(struct op_indexer *indexer, uint32_t max_workers, struct op_cpu_share share)
{
	indexer->max_workers = max_workers;
	indexer->share = share;
}

void op_indexer_hurry(struct op_indexer *indexer)
{
	indexer->hurried_until = op_now() + HURRY_NS;
	pthread_cond_broadcast(&indexer->worker_ended);
}

uint64_t op_indexer_throttled(struct op_indexer *indexer)
{
	return indexer->throttled;
}

uint64_t op_indexer_serial(struct op_indexer *indexer)
{
	return atomic_fetch_add(&indexer->serial, 1) + 1;
}

static bool hangs_up(int socket, int within_ms)
{
	struct pollfd end = { .fd = socket };

	return TEMP_FAILURE_RETRY(poll(&end, 1, within_ms)) > 0;
}

/*
 * The workers die with the forking process. It is asked to exit first, so that it reaps those that
 * have finished.
 */
static void stop_parent(struct op_indexer *indexer)
{
	if (indexer->control < 0)
		return;
	shutdown(indexer->control, SHUT_WR);
	bool gone = hangs_up(indexer->control, 100);

	if (!gone) {
		kill(indexer->parent, SIGKILL);
		gone = hangs_up(indexer->control, 1000);
	}
	TEMP_FAILURE_RETRY(waitpid(indexer->parent, NULL, gone ? 0 : WNOHANG));
	op_close(&indexer->control);
}

void op_indexer_cancel(struct op_indexer *indexer)
{
	op_eventfd_signal(indexer->cancel_fd);
	LOCKED(&indexer->lock);
	indexer->cancelled = true;
	pthread_cond_broadcast(&indexer->worker_ended);
	stop_parent(indexer);
}

void op_indexer_free(struct op_indexer *indexer)
{
	if (!indexer)
		return;
	stop_parent(indexer);
	op_close(&indexer->cancel_fd);
	op_answer_pool_put(indexer->indexes);
	free(indexer);
}

static int start_parent(struct op_indexer *indexer, struct op_error *err)
{
	const int control = op_worker_spawn(
		&(struct op_worker_program){ "elf", "oprofilefs-indexer" }, &indexer->parent, err);

	if (control < 0)
		return control;
	indexer->control = control;
	indexer->generation++;
	return 0;
}

static int fail_cancelled(struct op_error *err)
{
	return op_fail(err, ECANCELED, "the profiler is shutting down");
}

static int hand_over(struct op_indexer *indexer, int socket, uint64_t *generation,
                     struct op_error *err)
{
	LOCKED(&indexer->lock);
	if (indexer->cancelled)
		return fail_cancelled(err);
	int result = indexer->control < 0 ? start_parent(indexer, err) : 0;

	if (result < 0)
		return result;
	*generation = indexer->generation;
	result = op_worker_send(indexer->control, "", 1, &socket, 1);
	return result < 0 ? op_fail_system(err, -result, "cannot reach the indexer") : 0;
}

/* After a failure: whether the forking process has gone, or must go because it is `stuck`. */
static bool lost_parent(struct op_indexer *indexer, uint64_t generation, bool stuck)
{
	LOCKED(&indexer->lock);
	if (generation != indexer->generation || indexer->control < 0)
		return true;
	if (!stuck && !hangs_up(indexer->control, 0))
		return false;
	stop_parent(indexer);
	return true;
}

static int await_reply(struct op_indexer *indexer, int socket, bool *stuck, struct op_error *err)
{
	struct pollfd ends[] = { { socket, POLLIN }, { indexer->cancel_fd, POLLIN } };
	const uint64_t deadline = op_now() + indexer->limits.ns;
	const long ready = TEMP_FAILURE_RETRY(
		poll(ends, ARRAY_SIZE(ends), (int)((indexer->limits.ns + GRACE_NS) / NS_PER_MS)));
	struct op_error reply;

	if (ready < 0)
		return op_fail_errno(err, "cannot wait for the indexer");
	if (ends[1].revents)
		return fail_cancelled(err);
	if (recv(socket, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply)) {
		reply.text[sizeof(reply.text) - 1] = '\0';
		if (reply.code < 0 || reply.code > EHWPOISON)
			reply.code = EPROTO;
		return reply.code ? op_fail(err, reply.code, "%s", reply.text) : 0;
	}
	*stuck = !ready;
	if (op_now() + 10 * NS_PER_MS >= deadline)
		return op_fail(err, ETIMEDOUT, "reading it took more than the limit of %g seconds",
		               (double)indexer->limits.ns / (double)NS_PER_SEC);
	return op_fail(err, EPIPE, "the worker that read it crashed or was killed");
}

static int seal_and_map(int output, uint64_t max, struct op_answer *answer, struct op_error *err)
{
	struct stat status;

	if (fcntl(output, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0 ||
	    fstat(output, &status) < 0)
		return op_fail_errno(err, "cannot seal the indexer's answer");
	if (status.st_size <= 0 || (uint64_t)status.st_size > max)
		return op_fail(err, EPROTO, "the indexer's answer has an impossible size");
	const uint8_t *bytes =
		mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, output, 0);

	if (bytes == MAP_FAILED)
		return op_fail_errno(err, "cannot map the indexer's answer");
	*answer = (struct op_answer){ bytes, (size_t)status.st_size };
	return 0;
}

static uint64_t soft_limit(__rlimit_resource_t resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static uint64_t size_of(int fd)
{
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static int fail_file_size(struct op_error *err)
{
	return op_fail(err, EDQUOT,
	               "the indexer's memory files are past the limit on file size; start the "
	               "profiler with a higher RLIMIT_FSIZE (ulimit -f)");
}

/*
 * A worker that runs out of room has met its own limit, which is the fault of the file, or a lower
 * one that it inherited from the daemon. `reply` is the worker's failure.
 */
static int blame(const struct op_indexer *indexer, const struct op_worker_call *call, int output,
                 const struct op_error *reply, struct op_error *err)
{
	const struct op_worker_limits *own = &indexer->limits;
	const uint64_t file_size = soft_limit(RLIMIT_FSIZE);

	if (reply->code == EFBIG && file_size < own->answer && size_of(output) >= file_size)
		return fail_file_size(err);
	if (reply->code != ENOMEM && reply->code != OP_WORKER_OVER_MEMORY)
		return op_fail(err, reply->code, "%s", reply->text);
	if (soft_limit(RLIMIT_DATA) >= own->memory &&
	    soft_limit(RLIMIT_AS) >=
	            own->memory + size_of(call->files.image) + size_of(call->files.debug))
		return op_fail(err, reply->code == ENOMEM ? ENOMEM : EFBIG, "%s", reply->text);
	return op_fail(
		err, ENOMEM,
		"%s; start the profiler with a higher RLIMIT_AS or RLIMIT_DATA (ulimit -v, -d)",
		reply->text);
}

static int send_request(const struct op_indexer *indexer, int socket,
                        const struct op_worker_call *call, int output, struct op_error *err)
{
	AUTO_CLOSE int args = call->args ? memfd_create("oprofilefs-job", MFD_CLOEXEC) : -1;
	const int files[OP_WORKER_FILES] = { call->files.image, call->files.debug, args, output };
	struct op_worker_request request = {
		OP_INDEX_MAGIC, call->kind, call->contents, 0, call->files.supplement_count,
		indexer->limits
	};
	int fds[OP_WORKER_FDS_MAX];
	size_t count = 0;
	int result = 0;

	if (call->args)
		result = args < 0 ? op_negative(errno)
		                  : op_write_all(args, call->args->data, call->args->size);
	if (result == -EFBIG)
		return fail_file_size(err);
	for (uint32_t i = 0; i < OP_WORKER_FILES; i++) {
		if (files[i] >= 0) {
			request.files |= 1U << i;
			fds[count++] = files[i];
		}
	}
	for (size_t i = 0; i < call->files.supplement_count; i++)
		fds[count++] = call->files.supplements[i];
	if (result == 0)
		result = op_worker_send(socket, &request, sizeof(request), fds, count);
	return result < 0 ? op_fail_system(err, -result, "cannot pass a job to the indexer") : 0;
}

static int attempt(struct op_indexer *indexer, const struct op_worker_call *call,
                   struct op_answer *answer, bool *again, struct op_error *err)
{
	AUTO_CLOSE int output = memfd_create("oprofilefs-index", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	struct op_error reply = { 0 };
	uint64_t generation = 0;
	bool stuck = false;

	if (output < 0)
		return op_fail_errno(err, "cannot make a memory file for the indexer");
	ours = op_worker_socket(&theirs, err);
	int result = MIN(ours, 0);

	if (result == 0)
		result = send_request(indexer, ours, call, output, err);
	if (result == 0)
		result = hand_over(indexer, theirs, &generation, err);
	op_close(&theirs);
	if (result == 0 && await_reply(indexer, ours, &stuck, &reply) < 0)
		result = blame(indexer, call, output, &reply, err);
	if (result == 0)
		return seal_and_map(output, indexer->limits.answer, answer, err);
	*again = generation && lost_parent(indexer, generation, stuck) && !stuck;
	return result;
}

static bool is_large(const struct op_worker_call *call)
{
	return call->kind == OP_WORKER_LOCATE ||
	       (call->kind == OP_WORKER_INDEX &&
	        size_of(call->files.image) + size_of(call->files.debug) >= OP_LARGE_FILE_BYTES);
}

/* Waits until another worker may start, or the indexer is cancelled. Returns the time by then. */
static uint64_t begin_turn(struct op_indexer *indexer, bool large)
{
	const uint64_t deadline = op_now() + TURN_WAIT_NS;
	LOCKED(&indexer->lock);

	while (!indexer->cancelled) {
		const uint64_t ready_at = op_cpu_share_ready_at(&indexer->share);

		if (ready_at > op_now()) {
			indexer->throttled++;
			op_cond_wait_until(&indexer->worker_ended, &indexer->lock, ready_at);
		} else if (indexer->workers >= indexer->max_workers) {
			pthread_cond_wait(&indexer->worker_ended, &indexer->lock);
		} else if (!large || indexer->large_workers < indexer->max_large_workers ||
		           op_now() < indexer->hurried_until) {
			break;
		} else if (op_now() >= deadline) {
			op_indexer_hurry(indexer);
		} else {
			op_cond_wait_until(&indexer->worker_ended, &indexer->lock, deadline);
		}
	}
	indexer->workers++;
	indexer->large_workers += large;
	return op_now();
}

/* A worker could lie about its CPU time, so it is charged for as long as it lived. */
static void end_turn(struct op_indexer *indexer, bool large, uint64_t began)
{
	LOCKED(&indexer->lock);

	indexer->workers--;
	indexer->large_workers -= large;
	op_cpu_share_charge(&indexer->share, began, op_now() - began);
	pthread_cond_broadcast(&indexer->worker_ended);
}

int op_indexer_run(struct op_indexer *indexer, const struct op_worker_call *call,
                   struct op_answer *answer, struct op_error *err)
{
	bool again = false;

	if (call->args && call->args->failed)
		return op_fail_memory(err);
	const bool large = is_large(call);
	const uint64_t began = begin_turn(indexer, large);
	int result = attempt(indexer, call, answer, &again, err);

	/* Losing the forking process is not the file's fault, and should not cost its names. */
	if (again)
		result = attempt(indexer, call, answer, &again, err);
	if (result == 0 && call->kind == OP_WORKER_INDEX)
		op_answer_pool_share(indexer->indexes, answer);
	end_turn(indexer, large, began);
	return result;
}
