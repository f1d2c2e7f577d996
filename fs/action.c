/* Action files: enable, dump, rotate and reset. A write returns once the action is complete. */
#include "fs/kinds.h"
#include "fs/request.h"

static bool await_end(struct op_request *request)
{
	if (request->run && request->node.instance_dir->instance->active == request->run)
		return false;
	return op_reply_written(request, NULL);
}

static bool then_await_end(struct op_request *request)
{
	request->run = op_run_get(request->node.instance_dir->instance->active);
	return op_request_then(request, await_end);
}

static bool await_start(struct op_request *request)
{
	const struct op_instance *instance = request->node.instance_dir->instance;

	/* A recording is played to its end, so that what is read next is all of it. */
	if (instance->active == request->run)
		return instance->shown == request->run && !instance->machine->recording &&
		       op_reply_written(request, NULL);
	return op_reply_written(request, op_run_failure(request->run));
}

bool op_act_enable(struct op_request *request)
{
	struct op_instance *instance = request->node.instance_dir->instance;
	struct op_error err;

	if (!request->on) {
		op_instance_stop(instance);
		return then_await_end(request);
	}
	/* A saved profile is there from the start, and has nothing to play. */
	if (instance->machine->saved)
		return op_reply_written(request, NULL);
	if (request->node.fs->closing) {
		op_error_set(&err, ESHUTDOWN, "the daemon is ending; mount it again");
		return op_reply_written(request, &err);
	}
	if (instance->active && instance->stopping)
		return false;
	if (!instance->active && op_instance_start(instance, &err) < 0)
		return op_reply_written(request, &err);
	request->run = op_run_get(instance->active);
	return op_request_then(request, await_start);
}

bool op_act_reset(struct op_request *request)
{
	if (!request->on)
		return op_reply_written(request, NULL);
	op_instance_reset(request->node.instance_dir->instance);
	return then_await_end(request);
}

static bool await_flush(struct op_request *request)
{
	const int result = op_run_flushed(request->run, request->ticket);
	struct op_error err;

	if (result == -EINPROGRESS)
		return false;
	op_instance_touch(request->node.instance_dir->instance);
	op_fail_memory(&err);
	return op_reply_written(request, result < 0 ? &err : NULL);
}

static bool flush(struct op_request *request, bool rotate)
{
	struct op_run *run = request->node.instance_dir->instance->shown;

	if (!request->on || !run)
		return op_reply_written(request, NULL);
	request->run = op_run_get(run);
	request->ticket = op_run_flush(run, rotate);
	return op_request_then(request, await_flush);
}

bool op_act_dump(struct op_request *request)
{
	return flush(request, false);
}

bool op_act_rotate(struct op_request *request)
{
	return flush(request, true);
}
