/* Reads a task from /proc on the work queue, for the run's thread to pick up later. */
#pragma once

#include "proc/task.h"
#include "symbols/async.h"
#include "tasks/tasks.h"

/* A job that reads a task from /proc. */
struct op_proc_request {
	struct op_async async;
	uint32_t tid;
	uint32_t contents;
	uint64_t began;
	uint64_t ended;
	bool found;
	bool gone;           /* if neither, the fault may be ours */
	enum op_cause cause; /* why it or its mappings could not be read */
	struct op_proc proc;
};

struct op_proc_request *op_proc_request_send(struct op_tasks *tasks, uint32_t tid,
                                             uint32_t contents);

void op_proc_request_drop(struct op_proc_request **request);
