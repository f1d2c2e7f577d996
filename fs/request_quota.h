/*
 * Holds one party's requests, in the request loop and in jobs, to a share of one CPU. Work is
 * charged once it is done, and what comes next waits until the debt is repaid.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/cpu_share.h"
#include "base/ref.h"

struct op_request_quota {
	pthread_mutex_t lock;      /* covers these two, which jobs use from their threads */
	struct op_cpu_share total; /* of the loop and the jobs; a job waits for it */
	uint64_t awaited_until;    /* a job is waiting, and will check again by then */

	/*
	 * Only the loop uses the rest. Requests wait only for its own share of the debt, so that a
	 * long report holds up neither `echo 0 >enable` nor a directory that the kernel has locked.
	 */
	struct op_cpu_share loop;
	STAILQ_HEAD(, op_deferred) deferred;
	TAILQ_ENTRY(op_request_quota) link; /* among those with deferred requests */
	struct op_ref *owner;               /* what it is embedded in, or NULL */
};

void op_request_quota_init(struct op_request_quota *quota, struct op_ref *owner);

void op_request_quota_charge_loop(struct op_request_quota *quota, uint64_t cpu_ns);
/* Returns the time from which the loop may serve its next request. */
uint64_t op_request_quota_ready_at(const struct op_request_quota *quota);

void op_request_quota_charge_job(struct op_request_quota *quota, uint64_t cpu_ns);
/*
 * Returns 0 if a job may start, or else the nanoseconds, less than a second, after which to ask
 * again. Meanwhile the loop gets only half of the share, so that the debt does get repaid.
 */
uint64_t op_request_quota_job_delay(struct op_request_quota *quota);
