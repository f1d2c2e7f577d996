/* oprofilefs-walker: walks interpreters' frames and scans their source, with no privileges. */
#include <stdio.h>

#include "base/slice.h"
#include "elf/worker/sandbox.h"
#include "runtimes/walker/protocol.h"

static bool scan_source(const struct op_walk_question *question, int file)
{
	struct op_repeated_names repeated;

	op_repeated_names_scan(file, op_languages[question->language]->list_definitions,
	                       question->target.layout, &repeated);
	close(file);
	return write(STDIN_FILENO, &repeated, sizeof(repeated)) > 0;
}

static bool answer_one(struct op_remote *remote)
{
	static struct op_walk_answer answer;
	struct op_walk_question question;
	int fds[OP_WORKER_FDS_MAX];

	if (op_worker_receive(STDIN_FILENO, &question, sizeof(question), fds) != 1)
		return false;
	if (question.scans)
		return scan_source(&question, fds[0]);
	if (question.forget)
		op_remote_forget(remote);
	op_remote_use_file(remote, fds[0]);

	const struct op_section walked = op_remote_walk(
		remote,
		&(struct op_remote_target){ op_languages[question.language], question.target },
		question.thread);
	const size_t size = MIN(walked.size, sizeof(answer.bytes));

	answer.ended = op_now();
	close(fds[0]);
	memcpy(answer.bytes, walked.data, size);
	return write(STDIN_FILENO, &answer, sizeof(answer.ended) + size) > 0;
}

int main(void)
{
	struct op_filter filter;
	uint64_t magic = 0;

	if (!op_sandbox_has_socket()) {
		(void)fputs(
			"oprofilefs-walker is started by oprofilefs, and is of no use by itself\n",
			stderr);
		return 2;
	}
	struct op_remote *remote = op_remote_new();

	op_ask_to_run_first();
	if (!remote || op_sandbox_walker(&filter, NULL) < 0 ||
	    op_sandbox_worker(&filter, &(struct op_worker_limits){ .memory = 16 * MIB }, 0, NULL) <
	            0 ||
	    read(STDIN_FILENO, &magic, sizeof(magic)) < 0 || magic != OP_WALK_MAGIC ||
	    write(STDIN_FILENO, &magic, sizeof(magic)) < 0)
		_exit(1);
	while (answer_one(remote))
		continue;
	_exit(0); /* a leak checker could not attach to a process that is not dumpable */
}
