/* The limits on the work queue's threads, queue and CPU time, and on workers. */
#include <fcntl.h>
#include <semaphore.h>

#include "base/thread.h"
#include "base/workqueue.h"
#include "elf/worker_client.h"
#include "tests/unit/unit.h"

struct fixture {
	struct op_ref owner;
	struct op_workqueue *workqueue;
	sem_t go;
	atomic_int begun;
	atomic_int ended;
};

struct work {
	struct op_work job;
	struct fixture *fixture;
	bool stalls;
	uint64_t cpu_ns;
	atomic_int turn; /* from 1, among those that have begun */
};

static void run_work(struct op_work *job, bool cancelled)
{
	struct work *work = CONTAINER_OF(job, struct work, job);
	struct fixture *fixture = work->fixture;
	const uint64_t until = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + work->cpu_ns;

	if (cancelled)
		return;
	work->turn = ++fixture->begun;
	while (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < until)
		continue;
	if (work->stalls)
		sem_wait(&fixture->go);
	fixture->ended++;
}

static void ignore(struct op_ref *ref UNUSED)
{
}

static void start(struct fixture *fixture, struct op_workqueue_limits limits)
{
	*fixture =
		(struct fixture){ .workqueue = op_workqueue_new(&fixture->owner, ignore, &limits) };
	op_ref_init(&fixture->owner, ignore);
	sem_init(&fixture->go, 0, 0);
}

static void finish(struct fixture *fixture)
{
	for (int i = 0; i < 1000; i++)
		sem_post(&fixture->go);
	op_workqueue_stop(fixture->workqueue);
	EVENTUALLY(fixture->owner.owners == 1);
	op_workqueue_free(fixture->workqueue);
}

static bool submit(struct fixture *fixture, uint64_t queue, struct work *work)
{
	work->job.run = run_work;
	work->fixture = fixture;
	return op_workqueue_submit(fixture->workqueue, queue, &work->job);
}

/* Stalls more jobs than there are threads, and sees another user's through. */
static void stall_many(uint32_t queue_step, uint32_t uid_step, int expected_threads)
{
	struct fixture fixture;
	struct work stalled[20];
	struct work other = { .job.uid = 7 };

	start(&fixture, (struct op_workqueue_limits){ 12, 3, 100 });
	for (uint32_t i = 0; i < ARRAY_SIZE(stalled); i++) {
		stalled[i] = (struct work){ .job.uid = 1000 + i * uid_step, .stalls = true };
		assert_true(submit(&fixture, 1 + i * queue_step, &stalled[i]));
	}
	EVENTUALLY(fixture.begun >= expected_threads);
	assert_true(submit(&fixture, 0, &other));
	EVENTUALLY(fixture.ended == 1);
	assert_int_equal(other.turn, expected_threads + 1);
	finish(&fixture);
}

static void one_user_on_many_filesystems_leaves_threads(void **state UNUSED)
{
	stall_many(1, 0, 3);
}

static void many_users_on_one_filesystem_leave_threads(void **state UNUSED)
{
	stall_many(0, 1, 8);
}

static void a_job_that_is_needed_passes_a_storm(void **state UNUSED)
{
	struct fixture fixture;
	struct work first = { .stalls = true };
	struct work storm[51];
	struct work needed = { 0 };

	start(&fixture, (struct op_workqueue_limits){ 1, 1, 100 });
	assert_true(submit(&fixture, 0, &first));
	EVENTUALLY(fixture.begun);
	for (size_t i = 0; i < ARRAY_SIZE(storm); i++) {
		storm[i] = (struct work){ .job.speculative = true };
		assert_int_equal(submit(&fixture, 0, &storm[i]), i < 50);
	}
	assert_true(submit(&fixture, 0, &needed));
	op_workqueue_expedite(fixture.workqueue, &needed.job);
	sem_post(&fixture.go);
	EVENTUALLY(fixture.ended == 52);
	assert_int_equal(needed.turn, 2);
	finish(&fixture);
}

static void jobs_wait_for_the_share_of_the_cpu(void **state UNUSED)
{
	struct fixture fixture;
	struct work dear = { .cpu_ns = 20 * NS_PER_MS };
	struct work next = { 0 };
	const uint64_t began = op_now();

	start(&fixture, (struct op_workqueue_limits){ 1, 1, 100, { .percent = 10 } });
	assert_true(submit(&fixture, 0, &dear));
	assert_true(submit(&fixture, 0, &next));
	EVENTUALLY(next.turn);
	assert_true(op_now() - began >= 10 * dear.cpu_ns);
	assert_true(op_workqueue_throttled(fixture.workqueue) > 0);
	finish(&fixture);
}

static void jobs_wait_for_what_another_process_has_spent(void **state UNUSED)
{
	struct fixture fixture;
	struct work next = { 0 };
	const uint64_t began = op_now();

	start(&fixture, (struct op_workqueue_limits){ 1, 1, 100, { .percent = 10 } });
	op_workqueue_charge(fixture.workqueue, 5 * NS_PER_MS);
	assert_true(submit(&fixture, 0, &next));
	EVENTUALLY(next.turn);
	assert_true(op_now() - began >= 50 * NS_PER_MS);
	finish(&fixture);
}

static void workers_wait_for_the_share_of_the_cpu(void **state UNUSED)
{
	AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct op_indexer *indexer;

	assert_int_equal(op_indexer_new(&indexer, NULL), 0);
	op_indexer_ration(indexer, 1, (struct op_cpu_share){ .percent = 1 });
	for (int i = 0; i < 2; i++) {
		struct op_index *index;

		assert_int_equal(op_indexer_throttled(indexer), 0);
		assert_int_equal(op_index_build(indexer, (struct op_index_files){ self, -1 },
		                                OP_INDEX_SYMBOLS, &index, NULL),
		                 0);
		op_index_free(index);
	}
	assert_true(op_indexer_throttled(indexer) > 0);
	op_indexer_free(indexer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_user_on_many_filesystems_leaves_threads),
		cmocka_unit_test(many_users_on_one_filesystem_leave_threads),
		cmocka_unit_test(a_job_that_is_needed_passes_a_storm),
		cmocka_unit_test(jobs_wait_for_the_share_of_the_cpu),
		cmocka_unit_test(jobs_wait_for_what_another_process_has_spent),
		cmocka_unit_test(workers_wait_for_the_share_of_the_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
