#include "fs/request_quota.h"

#define CPU_PERCENT 25
#define BURST_NS (250 * NS_PER_MS)
/* A waiting job checks this often whether its request has been abandoned. */
#define MAX_DELAY_NS (100 * NS_PER_MS)

void op_request_quota_init(struct op_request_quota *quota, struct op_ref *owner)
{
	const struct op_cpu_share share = { .percent = CPU_PERCENT, .burst_ns = BURST_NS };

	*quota = (struct op_request_quota){
		.lock = PTHREAD_MUTEX_INITIALIZER, .total = share, .loop = share, .owner = owner
	};
	STAILQ_INIT(&quota->deferred);
}

void op_request_quota_charge_loop(struct op_request_quota *quota, uint64_t cpu_ns)
{
	const uint64_t now = op_now();
	LOCKED(&quota->lock);

	op_cpu_share_charge(&quota->loop, now, quota->awaited_until > now ? 2 * cpu_ns : cpu_ns);
	op_cpu_share_charge(&quota->total, now, cpu_ns);
}

uint64_t op_request_quota_ready_at(const struct op_request_quota *quota)
{
	return op_cpu_share_ready_at(&quota->loop);
}

void op_request_quota_charge_job(struct op_request_quota *quota, uint64_t cpu_ns)
{
	LOCKED(&quota->lock);

	op_cpu_share_charge(&quota->total, op_now(), cpu_ns);
}

uint64_t op_request_quota_job_delay(struct op_request_quota *quota)
{
	const uint64_t now = op_now();
	LOCKED(&quota->lock);
	const uint64_t ready_at = op_cpu_share_ready_at(&quota->total);

	if (ready_at <= now)
		return 0;
	quota->awaited_until = now + 2 * MAX_DELAY_NS;
	return MIN(ready_at - now, MAX_DELAY_NS);
}
