#include "base/workqueue.h"

#include "base/thread.h"

enum {
	QUEUE_THREADS_MAX = 4,
	/* A filesystem has a queue for each user, and all of them stall together. */
	QUEUE_ID_THREADS_MAX = 8,
};

/* A queue runs one work item at a time, until one has taken this long. */
static const uint64_t max_wait_ns = 20 * NS_PER_MS;
static const uint64_t stop_wait_ns = 250 * NS_PER_MS;

struct op_workqueue_queue {
	TAILQ_ENTRY(op_workqueue_queue) link;
	TAILQ_HEAD(, op_work) jobs;
	uint64_t id;
	uint32_t uid;
	uint64_t busy_until; /* 0 once the item that began last has ended */
	uint32_t queued;
	uint32_t running;
};

struct worker {
	struct op_workqueue *workqueue;
	pthread_t thread;
	const struct op_workqueue_queue *queue; /* of the item that it runs, or NULL */
	uint64_t sleeps_until; /* 0 unless it waits for `changed` with a deadline */
	bool ended;
};

struct op_workqueue {
	pthread_mutex_t lock; /* guards all below; never held while an item runs */
	pthread_cond_t changed;
	TAILQ_HEAD(, op_workqueue_queue) queues;
	struct op_ref *owner;
	void (*alarm)(struct op_ref *owner);
	uint64_t alarm_time;
	struct op_workqueue_limits limits;
	uint64_t throttled;
	uint32_t speculative; /* queued, in all queues */
	struct worker workers[OP_WORKQUEUE_MAX_THREADS];
	uint32_t worker_count;
	uint32_t working;
	bool stopped;
};

struct op_workqueue *op_workqueue_new(struct op_ref *owner, void (*alarm)(struct op_ref *owner),
                                      const struct op_workqueue_limits *limits)
{
	struct op_workqueue *workqueue = malloc(sizeof(*workqueue));

	if (workqueue)
		*workqueue =
			(struct op_workqueue){ .lock = PTHREAD_MUTEX_INITIALIZER,
			                       .changed = PTHREAD_COND_INITIALIZER,
			                       .queues = TAILQ_HEAD_INITIALIZER(workqueue->queues),
			                       .owner = owner,
			                       .alarm = alarm,
			                       .limits = *limits,
			                       .alarm_time = UINT64_MAX };
	return workqueue;
}

static bool has_thread_to_spare(const struct op_workqueue *workqueue,
                                const struct op_workqueue_queue *queue)
{
	uint32_t same_id = 0;
	uint32_t same_user = 0;

	for (uint32_t i = 0; i < workqueue->worker_count; i++) {
		const struct op_workqueue_queue *other = workqueue->workers[i].queue;

		same_id += other && other->id == queue->id;
		same_user += other && queue->uid && other->uid == queue->uid;
	}
	return queue->running < QUEUE_THREADS_MAX && same_id < QUEUE_ID_THREADS_MAX &&
	       same_user < workqueue->limits.max_user_threads;
}

/* Returns the first queue that may begin an item now; or NULL, lowering `wake` to when one may. */
static struct op_workqueue_queue *ready_queue(struct op_workqueue *workqueue, uint64_t now,
                                              uint64_t *wake)
{
	const uint64_t share_ready_at = op_cpu_share_ready_at(&workqueue->limits.cpu);

	for (struct op_workqueue_queue *queue = TAILQ_FIRST(&workqueue->queues); queue;
	     queue = TAILQ_NEXT(queue, link)) {
		if (!queue->queued || !has_thread_to_spare(workqueue, queue))
			continue;
		const uint64_t ready_at = MAX(queue->busy_until, share_ready_at);

		if (ready_at <= now)
			return queue;
		*wake = MIN(*wake, ready_at);
	}
	return NULL;
}

static void *work(void *argument);

static bool one_wakes_by(const struct op_workqueue *workqueue, uint64_t time)
{
	for (uint32_t i = 0; i < workqueue->worker_count; i++)
		if (workqueue->workers[i].sleeps_until &&
		    workqueue->workers[i].sleeps_until <= time)
			return true;
	return false;
}

/*
 * Has another thread check the queues and the alarm. Returns true if there is an idle one, which
 * the caller must signal; otherwise starts one.
 */
static bool find_idle_thread(struct op_workqueue *workqueue)
{
	if (workqueue->working < workqueue->worker_count)
		return true;
	if (workqueue->worker_count < workqueue->limits.max_threads && !workqueue->stopped) {
		struct worker *worker = &workqueue->workers[workqueue->worker_count];

		*worker = (struct worker){ .workqueue = workqueue };
		/* The thread begins by taking the lock, so this reference is in time. */
		if (op_thread_start(&worker->thread, work, worker, NULL) == 0) {
			op_ref_get(workqueue->owner);
			workqueue->worker_count++;
		}
	}
	return false;
}

/* A thread that is signalled under the lock would wake only to wait for that. */
static void unlock_and_signal(struct op_workqueue *workqueue, bool signals)
{
	pthread_mutex_unlock(&workqueue->lock);
	if (signals)
		pthread_cond_signal(&workqueue->changed);
}

static void drop_if_empty(struct op_workqueue *workqueue, struct op_workqueue_queue *queue)
{
	if (!queue->queued && !queue->running) {
		TAILQ_REMOVE(&workqueue->queues, queue, link);
		free(queue);
	}
}

static void run_first(struct op_workqueue *workqueue, struct op_workqueue_queue *queue,
                      uint64_t now)
{
	struct op_work *work = TAILQ_FIRST(&queue->jobs);
	const uint64_t busy_until = now + max_wait_ns;
	const bool cancelled = workqueue->stopped;
	uint64_t wake = workqueue->alarm_time;

	TAILQ_REMOVE(&queue->jobs, work, link);
	work->queue = NULL;
	workqueue->speculative -= work->speculative;
	queue->queued--;
	queue->running++;
	queue->busy_until = busy_until;
	TAILQ_REMOVE(&workqueue->queues, queue, link);
	TAILQ_INSERT_TAIL(&workqueue->queues, queue, link);
	workqueue->working++;
	/* This item may never end, so whatever else is due needs another thread. */
	const bool needs_thread = ready_queue(workqueue, now, &wake) ||
	                          (wake != UINT64_MAX && !one_wakes_by(workqueue, wake));

	unlock_and_signal(workqueue, needs_thread && find_idle_thread(workqueue));
	work->run(work, cancelled);
	pthread_mutex_lock(&workqueue->lock);
	workqueue->working--;
	queue->running--;
	if (queue->busy_until == busy_until)
		queue->busy_until = 0;
	drop_if_empty(workqueue, queue);
}

/* Charges the calling thread's CPU time since `*charged_ns`, a reading of its clock. */
static void charge(struct op_workqueue *workqueue, uint64_t *charged_ns)
{
	if (!workqueue->limits.cpu.percent)
		return;
	const uint64_t used_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const uint64_t now = op_now();

	op_cpu_share_charge(&workqueue->limits.cpu, now, used_ns - *charged_ns);
	*charged_ns = used_ns;
	workqueue->throttled += op_cpu_share_ready_at(&workqueue->limits.cpu) > now;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct op_workqueue *workqueue = worker->workqueue;
	struct op_ref *owner = workqueue->owner;
	uint64_t charged_ns = 0;

	op_thread_name("opfs-files");
	pthread_mutex_lock(&workqueue->lock);
	while (!workqueue->stopped) {
		const uint64_t now = op_now();
		uint64_t wake = workqueue->alarm_time;
		struct op_workqueue_queue *queue;

		if (wake <= now) {
			workqueue->alarm_time = UINT64_MAX;
			pthread_mutex_unlock(&workqueue->lock);
			workqueue->alarm(owner);
			pthread_mutex_lock(&workqueue->lock);
		} else if ((queue = ready_queue(workqueue, now, &wake))) {
			worker->queue = queue;
			run_first(workqueue, queue, now);
			worker->queue = NULL;
			charge(workqueue, &charged_ns);
		} else if (wake == UINT64_MAX) {
			pthread_cond_wait(&workqueue->changed, &workqueue->lock);
		} else {
			worker->sleeps_until = wake;
			op_cond_wait_until(&workqueue->changed, &workqueue->lock, wake);
			worker->sleeps_until = 0;
		}
	}
	worker->ended = true;
	pthread_cond_broadcast(&workqueue->changed);
	pthread_mutex_unlock(&workqueue->lock);
	op_ref_put(owner);
	return NULL;
}

static struct op_workqueue_queue *find_queue(struct op_workqueue *workqueue, uint64_t id,
                                             uint32_t uid)
{
	struct op_workqueue_queue *queue = TAILQ_FIRST(&workqueue->queues);

	while (queue && (queue->id != id || queue->uid != uid))
		queue = TAILQ_NEXT(queue, link);
	if (!queue && (queue = malloc(sizeof(*queue)))) {
		*queue = (struct op_workqueue_queue){ .jobs = TAILQ_HEAD_INITIALIZER(queue->jobs),
			                              .id = id,
			                              .uid = uid };
		TAILQ_INSERT_TAIL(&workqueue->queues, queue, link);
	}
	return queue;
}

static bool enqueue(struct op_workqueue *workqueue, uint64_t queue_key, struct op_work *work,
                    bool *signals)
{
	const uint32_t max_jobs = workqueue->limits.max_queue_jobs;

	if (workqueue->stopped || (work->speculative && workqueue->speculative >= max_jobs / 2))
		return false;
	struct op_workqueue_queue *queue = find_queue(workqueue, queue_key, work->uid);

	if (!queue || queue->queued >= max_jobs)
		return false;
	*signals = !queue->queued && find_idle_thread(workqueue);
	if (!workqueue->worker_count) {
		drop_if_empty(workqueue, queue);
		return false;
	}
	TAILQ_INSERT_TAIL(&queue->jobs, work, link);
	work->queue = queue;
	queue->queued++;
	workqueue->speculative += work->speculative;
	return true;
}

bool op_workqueue_submit(struct op_workqueue *workqueue, uint64_t queue_key, struct op_work *work)
{
	struct op_ref *owner = workqueue->owner;
	bool signals = false;

	pthread_mutex_lock(&workqueue->lock);
	const bool queued = enqueue(workqueue, queue_key, work, &signals);

	/* The item may hold the caller's last reference, and end before the signal. */
	if (signals)
		op_ref_get(owner);
	unlock_and_signal(workqueue, signals);
	if (signals)
		op_ref_put(owner);
	return queued;
}

void op_workqueue_expedite(struct op_workqueue *workqueue, struct op_work *work)
{
	LOCKED(&workqueue->lock);

	if (work->queue) {
		TAILQ_REMOVE(&work->queue->jobs, work, link);
		TAILQ_INSERT_HEAD(&work->queue->jobs, work, link);
	}
}

void op_workqueue_charge(struct op_workqueue *workqueue, uint64_t cpu_ns)
{
	LOCKED(&workqueue->lock);

	op_cpu_share_charge(&workqueue->limits.cpu, op_now(), cpu_ns);
}

uint64_t op_workqueue_throttled(struct op_workqueue *workqueue)
{
	LOCKED(&workqueue->lock);

	return workqueue->throttled;
}

enum op_cause op_workqueue_refusal(struct op_workqueue *workqueue)
{
	LOCKED(&workqueue->lock);

	if (!workqueue->worker_count)
		return OP_CAUSE_NO_THREAD;
	for (const struct op_workqueue_queue *queue = TAILQ_FIRST(&workqueue->queues); queue;
	     queue = TAILQ_NEXT(queue, link))
		if (queue->queued >= workqueue->limits.max_queue_jobs)
			return OP_CAUSE_QUEUE_FULL;
	return op_shortage(-ENOMEM);
}

void op_workqueue_set_alarm(struct op_workqueue *workqueue, uint64_t time)
{
	LOCKED(&workqueue->lock);

	if (time < workqueue->alarm_time) {
		workqueue->alarm_time = time;
		pthread_cond_signal(&workqueue->changed);
	}
}

void op_workqueue_stop(struct op_workqueue *workqueue)
{
	const uint64_t deadline = op_now() + stop_wait_ns;

	pthread_mutex_lock(&workqueue->lock);
	workqueue->stopped = true;
	pthread_cond_broadcast(&workqueue->changed);
	for (struct op_workqueue_queue *queue = TAILQ_FIRST(&workqueue->queues); queue;) {
		if (queue->queued) {
			run_first(workqueue, queue, 0);
			queue = TAILQ_FIRST(&workqueue->queues);
		} else {
			queue = TAILQ_NEXT(queue, link);
		}
	}
	for (uint32_t i = 0; i < workqueue->worker_count; i++) {
		struct worker *worker = &workqueue->workers[i];

		while (!worker->ended &&
		       op_cond_wait_until(&workqueue->changed, &workqueue->lock, deadline))
			continue;
		if (worker->ended)
			pthread_join(worker->thread, NULL);
		else
			pthread_detach(worker->thread);
	}
	pthread_mutex_unlock(&workqueue->lock);
}

void op_workqueue_free(struct op_workqueue *workqueue)
{
	free(workqueue);
}
