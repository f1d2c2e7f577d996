#include "tasks/proc_request.h"

#include "tasks/internal.h"

static void read_task(struct op_async *async)
{
	struct op_proc_request *request = CONTAINER_OF(async, struct op_proc_request, async);

	request->began = op_now();
	const int result = op_proc_read(&request->proc, request->tid, request->contents);

	request->found = result == 0;
	request->gone = result == -ENOENT || result == -ESRCH;
	request->cause = op_cause_of_proc(request->proc.maps_denied ? -EACCES : result);
	request->ended = op_now();
}

static void clear(struct op_async *async)
{
	op_proc_free(&CONTAINER_OF(async, struct op_proc_request, async)->proc);
}

struct op_proc_request *op_proc_request_send(struct op_tasks *tasks, uint32_t tid,
                                             uint32_t contents)
{
	struct op_proc_request *request = malloc(sizeof(*request));

	if (request) {
		*request = (struct op_proc_request){ { .work = read_task, .clear = clear },
			                             tid,
			                             contents };
		op_async_send(&request->async, tasks->symbolizer,
		              op_queue_key(OP_QUEUE_PROC, contents & OP_PROC_CODE));
	}
	return request;
}

void op_proc_request_drop(struct op_proc_request **request)
{
	if (*request)
		op_async_put(&TAKE(*request)->async);
}
