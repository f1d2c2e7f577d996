#include "symbols/pool.h"

#include "base/thread.h"

enum {
	THREADS_MAX = 48,
	LANE_THREADS_MAX = 4,
	LANE_JOBS_MAX = 1 << 17,
};

/* A lane runs one job at a time, until one has taken this long. */
static const uint64_t patience_ns = 20 * NS_PER_MS;
static const uint64_t stop_wait_ns = 250 * NS_PER_MS;

struct lane {
	TAILQ_ENTRY(lane) link;
	STAILQ_HEAD(, op_pool_job) jobs;
	uint64_t id;
	uint64_t busy_until; /* 0 once the newest job to begin has ended */
	uint32_t queued;
	uint32_t running;
};

struct worker {
	struct op_pool *pool;
	pthread_t thread;
	bool ended;
};

struct op_pool {
	pthread_mutex_t lock; /* guards all below; never held during a job */
	pthread_cond_t changed;
	TAILQ_HEAD(, lane) lanes;
	struct op_ref *owner;
	void (*alarm)(struct op_ref *owner);
	uint64_t alarm_time;
	struct worker workers[THREADS_MAX];
	uint32_t worker_count;
	uint32_t working;
	bool stopped;
};

struct op_pool *op_pool_new(struct op_ref *owner, void (*alarm)(struct op_ref *owner))
{
	struct op_pool *pool = malloc(sizeof(*pool));

	if (pool)
		*pool = (struct op_pool){ .lock = PTHREAD_MUTEX_INITIALIZER,
			                  .changed = PTHREAD_COND_INITIALIZER,
			                  .lanes = TAILQ_HEAD_INITIALIZER(pool->lanes),
			                  .owner = owner,
			                  .alarm = alarm,
			                  .alarm_time = UINT64_MAX };
	return pool;
}

/* The first lane that may begin a job now; or NULL, having lowered `wake` to when one may. */
static struct lane *ready_lane(struct op_pool *pool, uint64_t now, uint64_t *wake)
{
	for (struct lane *lane = TAILQ_FIRST(&pool->lanes); lane; lane = TAILQ_NEXT(lane, link)) {
		if (!lane->queued || lane->running >= LANE_THREADS_MAX)
			continue;
		if (lane->busy_until <= now)
			return lane;
		*wake = MIN(*wake, lane->busy_until);
	}
	return NULL;
}

static void *work(void *argument);

/* Has a thread that is in no job look at the lanes and the alarm. */
static void rouse(struct op_pool *pool)
{
	if (pool->working < pool->worker_count) {
		pthread_cond_signal(&pool->changed);
	} else if (pool->worker_count < THREADS_MAX && !pool->stopped) {
		struct worker *worker = &pool->workers[pool->worker_count];

		*worker = (struct worker){ .pool = pool };
		/* The thread begins by taking the lock, so this reference is in time. */
		if (op_thread_start(&worker->thread, work, worker, NULL) == 0) {
			op_ref_get(pool->owner);
			pool->worker_count++;
		}
	}
}

static void drop_if_empty(struct op_pool *pool, struct lane *lane)
{
	if (!lane->queued && !lane->running) {
		TAILQ_REMOVE(&pool->lanes, lane, link);
		free(lane);
	}
}

static void run_first(struct op_pool *pool, struct lane *lane, uint64_t now)
{
	struct op_pool_job *job = STAILQ_FIRST(&lane->jobs);
	const uint64_t busy_until = now + patience_ns;
	const bool cancelled = pool->stopped;
	uint64_t wake = pool->alarm_time;

	STAILQ_REMOVE_HEAD(&lane->jobs, link);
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

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct op_pool *pool = worker->pool;
	struct op_ref *owner = pool->owner;

	op_thread_name("opfs-files");
	pthread_mutex_lock(&pool->lock);
	while (!pool->stopped) {
		const uint64_t now = op_now();
		uint64_t wake = pool->alarm_time;
		struct lane *lane;

		if (wake <= now) {
			pool->alarm_time = UINT64_MAX;
			pthread_mutex_unlock(&pool->lock);
			pool->alarm(owner);
			pthread_mutex_lock(&pool->lock);
		} else if ((lane = ready_lane(pool, now, &wake))) {
			run_first(pool, lane, now);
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

static struct lane *find_lane(struct op_pool *pool, uint64_t id)
{
	struct lane *lane = TAILQ_FIRST(&pool->lanes);

	while (lane && lane->id != id)
		lane = TAILQ_NEXT(lane, link);
	if (!lane && (lane = malloc(sizeof(*lane)))) {
		*lane = (struct lane){ .jobs = STAILQ_HEAD_INITIALIZER(lane->jobs), .id = id };
		TAILQ_INSERT_TAIL(&pool->lanes, lane, link);
	}
	return lane;
}

bool op_pool_submit(struct op_pool *pool, uint64_t lane_id, struct op_pool_job *job)
{
	LOCKED(&pool->lock);
	struct lane *lane = pool->stopped ? NULL : find_lane(pool, lane_id);

	if (!lane || lane->queued >= LANE_JOBS_MAX)
		return false;
	if (!lane->queued)
		rouse(pool);
	if (!pool->worker_count) {
		drop_if_empty(pool, lane);
		return false;
	}
	STAILQ_INSERT_TAIL(&lane->jobs, job, link);
	lane->queued++;
	return true;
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
	for (struct lane *lane = TAILQ_FIRST(&pool->lanes); lane;) {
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
