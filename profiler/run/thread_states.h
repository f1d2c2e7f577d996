/* The threads of the stage for wall and off-cpu, and what side-band records do to their states. */
#pragma once

#include "base/table.h"
#include "profiler/run/stage.h"
#include "profiler/run/switch_leaf.h"
#include "profiler/run/thread_time.h"

struct op_off_cpu {
	struct op_stage stage;
	struct op_time_totals totals;
	struct op_merge_queue *merge_queue;
	struct op_snapshotter *snapshotter; /* NULL until it is needed */
	uint64_t start;                     /* of the run */
	size_t unread;                      /* processes that the first snapshot lacks */
	struct op_map threads;
	struct op_switch_leaf switch_leaf;
	uint64_t swept_at;
	bool incomplete; /* some threads did not fit */
};

/* Finds or adds one, which is then in `state` from `time` on. NULL if it is not to be followed. */
struct op_thread_time *op_off_cpu_thread(struct op_off_cpu *off_cpu, uint32_t pid, uint32_t tid,
                                         enum op_thread_state state, uint64_t time);
/* Makes samples of what the thread holds, and frees it. */
void op_off_cpu_forget(struct op_off_cpu *off_cpu, struct op_thread_time *thread, uint64_t time);
void op_off_cpu_follow(struct op_off_cpu *off_cpu, const struct op_sideband *sideband);
