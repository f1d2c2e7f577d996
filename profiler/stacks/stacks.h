/* The file `stacks`: every thread of an instance's targets, now. It needs no run. */
#pragma once

#include "profiler/instance.h"

/* What is needed of an instance, which it may outlive. */
struct op_stacks_request;

/* For the request loop. */
int op_stacks_request_new(struct op_stacks_request **request, struct op_instance *instance,
                          struct op_error *err);
/* Takes NULL. */
void op_stacks_request_free(struct op_stacks_request *request);

/* Waits for the targets and for names, each for a bounded time. Any thread may call it. */
int op_stacks_render(struct op_stacks_request *request, struct op_text *text, struct op_error *err);
/* Returns what that took in worker processes, which no other share is charged for. */
uint64_t op_stacks_worker_cpu_ns(const struct op_stacks_request *request);
