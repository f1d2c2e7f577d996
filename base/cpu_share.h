/* A token bucket of CPU time: a share of one CPU in the long run, and a burst. Does not lock. */
#pragma once

#include "base/util.h"

struct op_cpu_share {
	uint32_t percent;   /* of one CPU; 0 sets no limit */
	uint64_t burst_ns;  /* the bucket's capacity */
	uint64_t repaid_at; /* when the bucket is full again */
};

static inline void op_cpu_share_charge(struct op_cpu_share *share, uint64_t now, uint64_t used_ns)
{
	if (share->percent)
		share->repaid_at = MAX(share->repaid_at, now) + used_ns * 100 / share->percent;
}

/* Returns the time before which no more work may begin. It lies in the past unless in debt. */
static inline uint64_t op_cpu_share_ready_at(const struct op_cpu_share *share)
{
	if (!share->percent)
		return 0;
	return share->repaid_at - MIN(share->repaid_at, share->burst_ns * 100 / share->percent);
}
