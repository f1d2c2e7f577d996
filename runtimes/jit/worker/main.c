/* oprofilefs-reader: walks the JIT frames of one process, with no privileges. */
#include <stdio.h>
#include <sys/mman.h>

#include "elf/worker/sandbox.h"
#include "elf/worker/x86_decoder.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/v8/v8.h"

static void *refuse_openj9(struct op_memory *memory UNUSED, uint64_t image UNUSED,
                           struct op_jit_answers *answers UNUSED, struct op_jit_status *status)
{
	status->state = OP_JIT_UNSUPPORTED;
	(void)snprintf(status->version, sizeof(status->version), "OpenJ9");
	return NULL;
}

static const struct op_jit_runtime openj9_runtime = { .attach = refuse_openj9 };

static const struct op_jit_runtime *const runtimes[OP_JIT_KINDS] = {
	[OP_JIT_HOTSPOT] = &op_hotspot_runtime,
	[OP_JIT_V8] = &op_v8_runtime,
	[OP_JIT_OPENJ9] = &openj9_runtime,
};

struct reader {
	struct op_jit_setup setup;
	const struct op_jit_runtime *runtime;
	void *state; /* NULL until the runtime is attached */
	struct op_memory memory;
	const uint8_t *questions;
	struct op_jit_answers answers;
	struct op_jit_status status;
};

static bool set_up(struct reader *reader)
{
	struct op_filter filter;
	int fds[OP_WORKER_FDS_MAX];

	if (op_sandbox_detach(NULL) < 0 || op_sandbox_reader(&filter, NULL) < 0 ||
	    op_worker_receive(STDIN_FILENO, &reader->setup, sizeof(reader->setup), fds) != 2 ||
	    reader->setup.magic != OP_JIT_MAGIC || reader->setup.kind >= OP_JIT_KINDS)
		return false;
	const size_t size = OP_JIT_QUESTION_BYTES + OP_JIT_ANSWER_BYTES;
	uint8_t *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fds[1], 0);

	if (shared == MAP_FAILED)
		return false;
	close(fds[1]);
	reader->runtime = runtimes[reader->setup.kind];
	reader->memory = op_memory_of(fds[0]);
	reader->questions = shared;
	reader->status.hints = reader->setup.hints;
	reader->answers =
		(struct op_jit_answers){ shared + OP_JIT_QUESTION_BYTES, OP_JIT_ANSWER_BYTES };
	return op_sandbox_worker(&filter,
	                         &(struct op_worker_limits){ .memory = reader->setup.memory }, size,
	                         NULL) == 0;
}

static void begin_batch(struct reader *reader)
{
	const struct op_jit_runtime *runtime = reader->runtime;

	if (!reader->state && reader->status.state == OP_JIT_STARTING)
		reader->state = runtime->attach(&reader->memory, reader->setup.image,
		                                &reader->answers, &reader->status);
	if (!reader->state)
		return;
	if (runtime->cached_bytes(reader->state) > reader->setup.memory / 2 ||
	    reader->answers.name_bytes > reader->setup.memory / 8) {
		runtime->forget(reader->state);
		reader->answers.functions = 0;
		reader->answers.name_bytes = 0;
	}
	reader->status.state = OP_JIT_READY;
	reader->status.kept_functions = reader->answers.functions;
	runtime->begin_batch(reader->state, op_now(), &reader->status);
}

static void preview(struct reader *reader, uint32_t count)
{
	const struct op_jit_question *last = NULL;

	for (const uint8_t *at = reader->questions; count--;) {
		const struct op_jit_question *question = (const void *)at;

		last = question->on_main ? question : last;
		at += op_jit_question_bytes(question);
	}
	if (last)
		reader->runtime->preview(reader->state, last);
}

static void answer(struct reader *reader, uint32_t count)
{
	struct op_jit_answers *answers = &reader->answers;
	const uint8_t *at = reader->questions;

	answers->size = 0;
	begin_batch(reader);
	for (answers->question = 0; answers->question < count && op_jit_has_room(answers);
	     answers->question++) {
		const struct op_jit_question *question = (const void *)at;

		/* Its names must not take the room that lets the first question begin. */
		if (!answers->question && reader->state && reader->runtime->preview)
			preview(reader, count);
		if (reader->state)
			reader->runtime->walk(reader->state, question);
		else
			op_jit_add_segment(answers, (struct op_jit_segment){ 0 }, NULL);
		at += op_jit_question_bytes(question);
	}
	reader->status.answered = answers->question;
	reader->status.size = (uint32_t)answers->size;
}

int main(void)
{
	struct reader reader = { 0 };
	struct op_jit_batch batch = { 0 };

	if (!op_sandbox_has_socket()) {
		(void)fputs(
			"oprofilefs-reader is started by oprofilefs, and is of no use by itself\n",
			stderr);
		return 2;
	}
	op_x86_decoder_load();
	if (!set_up(&reader))
		_exit(1);
	do
		answer(&reader, batch.count);
	while (write(STDIN_FILENO, &reader.status, sizeof(reader.status)) > 0 &&
	       read(STDIN_FILENO, &batch, sizeof(batch)) == sizeof(batch));
	_exit(0); /* a leak checker could not attach to a process that is not dumpable */
}
