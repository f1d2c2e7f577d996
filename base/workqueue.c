#include "base/workqueue.h"

#include "base/thread.h"

enum {
	LANE_THREADS_MAX = 4,
	/* A filesystem has a lane for each user, and all of them stall together. */
	LANE_ID_THREADS_MAX = 8,
};

/* A lane runs one job at a time, until one has taken this long. */
static const uint64_t patience_ns = 20 * NS_PER_MS;
static const uint64_t stop_wait_ns = 250 * NS_PER_MS;

struct op_pool_lane {
	TAILQ_ENTRY(op_pool_lane) link;
	TAILQ_HEAD(, op_pool_job) jobs;
	uint64_t id;
	uint32_t uid;
	uint64_t busy_until; /* 0 once the newest job to begin has ended */
	uint32_t queued;
	uint32_t running;
};

struct worker {
	struct op_pool *pool;
	pthread_t thread;
	const struct op_pool_lane *lane; /* of the job that it runs, or NULL */
	bool ended;
};

struct op_pool {
	pthread_mutex_t lock; /* guards all below; never held during a job */
	pthread_cond_t changed;
	TAILQ_HEAD(, op_pool_lane) lanes;
	struct op_ref *owner;
	void (*alarm)(struct op_ref *owner);
	uint64_t alarm_time;
	struct op_pool_limits limits;
	uint64_t throttled;
	uint32_t speculative; /* queued, in all lanes */
	struct worker workers[OP_POOL_MAX_THREADS];
	uint32_t worker_count;
	uint32_t working;
	bool stopped;
};

struct op_pool *op_pool_new(struct op_ref *owner, void (*alarm)(struct op_ref *owner),
                            const struct op_pool_limits *limits)
{
	struct op_pool *pool = malloc(sizeof(*pool));

	if (pool)
		*pool = (struct op_pool){ .lock = PTHREAD_MUTEX_INITIALIZER,
			                  .changed = PTHREAD_COND_INITIALIZER,
			                  .lanes = TAILQ_HEAD_INITIALIZER(pool->lanes),
			                  .owner = owner,
			                  .alarm = alarm,
			                  .limits = *limits,
			                  .alarm_time = UINT64_MAX };
	return pool;
}

static bool has_thread_to_spare(const struct op_pool *pool, const struct op_pool_lane *lane)
{
	uint32_t same_id = 0;
	uint32_t same_user = 0;

	for (uint32_t i = 0; i < pool->worker_count; i++) {
		const struct op_pool_lane *other = pool->workers[i].lane;

		same_id += other && other->id == lane->id;
		same_user += other && lane->uid && other->uid == lane->uid;
	}
	return lane->running < LANE_THREADS_MAX && same_id < LANE_ID_THREADS_MAX &&
	       same_user < pool->limits.max_user_threads;
}

/* The first lane that may begin a job now; or NULL, having lowered `wake` to when one may. */
static struct op_pool_lane *ready_lane(struct op_pool *pool, uint64_t now, uint64_t *wake)
{
	const uint64_t share_ready_at = op_cpu_share_ready_at(&pool->limits.cpu);

	for (struct op_pool_lane *lane = TAILQ_FIRST(&pool->lanes); lane;
	     lane = TAILQ_NEXT(lane, link)) {
		if (!lane->queued || !has_thread_to_spare(pool, lane))
			continue;
		const uint64_t ready_at = MAX(lane->busy_until, share_ready_at);

		if (ready_at <= now)
			return lane;
		*wake = MIN(*wake, ready_at);
	}
	return NULL;
}

static void *work(void *argument);

/* Has a thread that is in no job look at the lanes and the alarm. */
static void rouse(struct op_pool *pool)
{
	if (pool->working < pool->worker_count) {
		pthread_cond_signal(&pool->changed);
	} else if (pool->worker_count < pool->limits.max_threads && !pool->stopped) {
		struct worker *worker = &pool->workers[pool->worker_count];

		*worker = (struct worker){ .pool = pool };
		/* The thread begins by taking the lock, so this reference is in time. */
		if (op_thread_start(&worker->thread, work, worker, NULL) == 0) {
			op_ref_get(pool->owner);
			pool->worker_count++;
		}
	}
}

static void drop_if_empty(struct op_pool *pool, struct op_pool_lane *lane)
{
	if (!lane->queued && !lane->running) {
		TAILQ_REMOVE(&pool->lanes, lane, link);
		free(lane);
	}
}

static void run_first(struct op_pool *pool, struct op_pool_lane *lane, uint64_t now)
{
	struct op_pool_job *job = TAILQ_FIRST(&lane->jobs);
	const uint64_t busy_until = now + patience_ns;
	const bool cancelled = pool->stopped;
	uint64_t wake = pool->alarm_time;

	TAILQ_REMOVE(&lane->jobs, job, link);
	job->lane = NULL;
	pool->speculative -= job->speculative;
	lane->queued--;
	lane->running++;
	lane->busy_until = busy_until;
	TAILQ_REMOVE(&pool->lanes, lane, link);
	TAILQ_INSERT_TAIL(&pool->lanes, lane, link);
	pool->working++;
	/* This job may never end, so whatever else is due needs another thread. */
	if (ready_lane(pool, now, &wake) || wake != UINT64_MAX)
		rouse(pool);
	pthread_mutex_unlock(&pool->lock);
	job->run(job, cancelled);
	pthread_mutex_lock(&pool->lock);
	pool->working--;
	lane->running--;
	if (lane->busy_until == busy_until)
		lane->busy_until = 0;
	drop_if_empty(pool, lane);
}

/* Charges the calling thread's CPU time since `*charged_ns`, a reading of its clock. */
static void charge(struct op_pool *pool, uint64_t *charged_ns)
{
	if (!pool->limits.cpu.percent)
		return;
	const uint64_t used_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const uint64_t now = op_now();

	op_cpu_share_charge(&pool->limits.cpu, now, used_ns - *charged_ns);
	*charged_ns = used_ns;
	pool->throttled += op_cpu_share_ready_at(&pool->limits.cpu) > now;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct op_pool *pool = worker->pool;
	struct op_ref *owner = pool->owner;
	uint64_t charged_ns = 0;

	op_thread_name("opfs-files");
	pthread_mutex_lock(&pool->lock);
	while (!pool->stopped) {
		const uint64_t now = op_now();
		uint64_t wake = pool->alarm_time;
		struct op_pool_lane *lane;

		if (wake <= now) {
			pool->alarm_time = UINT64_MAX;
			pthread_mutex_unlock(&pool->lock);
			pool->alarm(owner);
			pthread_mutex_lock(&pool->lock);
		} else if ((lane = ready_lane(pool, now, &wake))) {
			worker->lane = lane;
			run_first(pool, lane, now);
			worker->lane = NULL;
			charge(pool, &charged_ns);
		} else if (wake == UINT64_MAX) {
			pthread_cond_wait(&pool->changed, &pool->lock);
		} else {
			op_cond_wait_until(&pool->changed, &pool->lock, wake);
		}
	}
	worker->ended = true;
	pthread_cond_broadcast(&pool->changed);
	pthread_mutex_unlock(&pool->lock);
	op_ref_put(owner);
	return NULL;
}

static struct op_pool_lane *find_lane(struct op_pool *pool, uint64_t id, uint32_t uid)
{
	struct op_pool_lane *lane = TAILQ_FIRST(&pool->lanes);

	while (lane && (lane->id != id || lane->uid != uid))
		lane = TAILQ_NEXT(lane, link);
	if (!lane && (lane = malloc(sizeof(*lane)))) {
		*lane = (struct op_pool_lane){ .jobs = TAILQ_HEAD_INITIALIZER(lane->jobs),
			                       .id = id,
			                       .uid = uid };
		TAILQ_INSERT_TAIL(&pool->lanes, lane, link);
	}
	return lane;
}

bool op_pool_submit(struct op_pool *pool, uint64_t lane_id, struct op_pool_job *job)
{
	LOCKED(&pool->lock);
	const uint32_t max_jobs = pool->limits.max_lane_jobs;

	if (pool->stopped || (job->speculative && pool->speculative >= max_jobs / 2))
		return false;
	struct op_pool_lane *lane = find_lane(pool, lane_id, job->uid);

	if (!lane || lane->queued >= max_jobs)
		return false;
	if (!lane->queued)
		rouse(pool);
	if (!pool->worker_count) {
		drop_if_empty(pool, lane);
		return false;
	}
	TAILQ_INSERT_TAIL(&lane->jobs, job, link);
	job->lane = lane;
	lane->queued++;
	pool->speculative += job->speculative;
	return true;
}

void op_pool_expedite(struct op_pool *pool, struct op_pool_job *job)
{
	LOCKED(&pool->lock);

	if (job->lane) {
		TAILQ_REMOVE(&job->lane->jobs, job, link);
		TAILQ_INSERT_HEAD(&job->lane->jobs, job, link);
	}
}

uint64_t op_pool_throttled(struct op_pool *pool)
{
	LOCKED(&pool->lock);

	return pool->throttled;
}

enum op_cause op_pool_refusal(struct op_pool *pool)
{
	LOCKED(&pool->lock);

	if (!pool->worker_count)
		return OP_CAUSE_NO_THREAD;
	for (const struct op_pool_lane *lane = TAILQ_FIRST(&pool->lanes); lane;
	     lane = TAILQ_NEXT(lane, link))
		if (lane->queued >= pool->limits.max_lane_jobs)
			return OP_CAUSE_QUEUE_FULL;
	return op_shortage(-ENOMEM);
}

void op_pool_set_alarm(struct op_pool *pool, uint64_t time)
{
	LOCKED(&pool->lock);

	if (time < pool->alarm_time) {
		pool->alarm_time = time;
		pthread_cond_signal(&pool->changed);
	}
}

void op_pool_stop(struct op_pool *pool)
{
	const uint64_t deadline = op_now() + stop_wait_ns;

	pthread_mutex_lock(&pool->lock);
	pool->stopped = true;
	pthread_cond_broadcast(&pool->changed);
	for (struct op_pool_lane *lane = TAILQ_FIRST(&pool->lanes); lane;) {
		if (lane->queued) {
			run_first(pool, lane, 0);
			lane = TAILQ_FIRST(&pool->lanes);
		} else {
			lane = TAILQ_NEXT(lane, link);
		}
	}
	for (uint32_t i = 0; i < pool->worker_count; i++) {
		struct worker *worker = &pool->workers[i];

		while (!worker->ended && op_cond_wait_until(&pool->changed, &pool->lock, deadline))
			continue;
		if (worker->ended)
			pthread_join(worker->thread, NULL);
		else
			pthread_detach(worker->thread);
	}
	pthread_mutex_unlock(&pool->lock);
}

void op_pool_free(struct op_pool *pool)
{
	free(pool);
}
