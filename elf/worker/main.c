/* oprofilefs-indexer: forks a sandboxed worker for each request that the daemon sends. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "elf/index_format.h"
#include "elf/worker/index_writer.h"
#include "elf/worker/jobs.h"
#include "elf/worker/sandbox.h"
#include "elf/worker/x86_decoder.h"

#define HOLES_IGNORED (16 * MIB)
#define EXTENTS_MAX 4096

struct parent {
	pid_t pid;
	struct op_filter filter;
	struct op_error failure; /* of its own start; every request is then refused with it */
};

/*
 * Leaves the holes of a sparse file as anonymous zeroes. Read through the file they would each take
 * a page, which no limit counts, and which on tmpfs stays.
 */
static int map_extents(int file, uint8_t *start, off_t size, struct op_error *err)
{
	off_t at = 0;

	for (int count = 0; at < size && (at = lseek(file, at, SEEK_DATA)) >= 0 && at < size;
	     count++) {
		const off_t hole = lseek(file, at, SEEK_HOLE);
		const off_t from = at - at % getpagesize();

		if (count == EXTENTS_MAX)
			return op_fail(err, EFBIG, "it has more than the limit of %d holes",
			               EXTENTS_MAX);
		at = hole > at ? MIN(hole, size) : size;
		if (mmap(start + from, (size_t)(at - from), PROT_READ, MAP_PRIVATE | MAP_FIXED,
		         file, from) == MAP_FAILED)
			return op_fail_errno(err, "cannot map it");
	}
	return at >= 0 || errno == ENXIO ? 0 : op_fail_errno(err, "cannot find its data");
}

/* Closes the file, so that a worker is left with none. */
static int map_file(int fd, struct op_cursor *bytes, struct op_error *err)
{
	AUTO_CLOSE int file = fd;
	struct stat status;

	if (fstat(file, &status) < 0)
		return op_fail_errno(err, "cannot examine it");
	if (!S_ISREG(status.st_mode))
		return op_fail(err, ENOEXEC, "it is not a regular file");
	if (!status.st_size)
		return 0;
	const bool sparse =
		status.st_size / 512 - status.st_blocks > (off_t)(HOLES_IGNORED / 512) &&
		(lseek(file, 0, SEEK_DATA) >= 0 || errno == ENXIO);
	uint8_t *start = mmap(NULL, (size_t)status.st_size, PROT_READ,
	                      MAP_PRIVATE | (sparse ? MAP_ANONYMOUS : 0), sparse ? -1 : file, 0);

	if (start == MAP_FAILED)
		return op_fail_errno(err, "cannot map it");
	const int result = sparse ? map_extents(file, start, status.st_size, err) : 0;

	if (result == 0)
		*bytes = op_cursor_over(start, (size_t)status.st_size);
	return result;
}

static int work(const struct op_worker_request *request, const struct op_cursor *files, int output,
                struct op_error *err)
{
	AUTO_INPUT struct op_input input = { 0 };
	AUTO_TEXT struct op_text answer = { 0 };
	const struct op_cursor args = files[OP_WORKER_ARGS];
	int result = 0;

	if (request->kind != OP_WORKER_DEMANGLE)
		result = op_input_open(&input, files[OP_WORKER_IMAGE], files[OP_WORKER_DEBUG], err);
	if (result < 0)
		return result;
	input.image.is_mapped = input.debug.is_mapped = true;
	switch ((enum op_worker_kind)request->kind) {
	case OP_WORKER_INDEX:
		return op_worker_index(&input, request->contents, output, err);
	case OP_WORKER_DEMANGLE:
		op_worker_demangle(args, &answer);
		break;
	case OP_WORKER_LOCATE:
		input.supplements = &files[OP_WORKER_FILES];
		input.supplement_count = request->supplements;
		op_worker_locate(&input, args, &answer);
		break;
	case OP_WORKER_FIND:
		result = op_worker_find(&input, args, &answer, err);
		break;
	case OP_WORKER_SYMBOLS:
		result = op_worker_find_symbols(&input, args, &answer, err);
		break;
	case OP_WORKER_CHECK_OFFSET:
		result = op_worker_check_offset(&input, args, &answer, err);
		break;
	}
	if (result == 0 && answer.failed)
		result = op_fail(err, OP_WORKER_OVER_MEMORY,
		                 "reading it needs more than the limit on memory");
	if (result < 0)
		return result;
	result = op_write_all(output, answer.data, answer.size);
	return result < 0 ? op_worker_fail_to_write(result, err) : 0;
}

/*
 * Page faults cost more than the work done in the pages, so malloc is to reuse them. Huge pages
 * would cost several times as much where a hypervisor takes free ones back.
 */
static void prepare_heap(void)
{
	mallopt(M_MMAP_THRESHOLD, 16 * MIB);
	mallopt(M_TRIM_THRESHOLD, 64 * MIB);
}

static int serve(const struct parent *parent, int socket, struct op_error *err)
{
	struct op_worker_request request;
	struct op_cursor files[OP_WORKER_FDS_MAX] = { 0 };
	int fds[OP_WORKER_FDS_MAX];
	const int count = op_worker_receive(socket, &request, sizeof(request), fds);
	uint64_t mapped = 0;

	if (count < 0)
		return op_fail_system(err, -count, "the indexer cannot read its job");
	const int named = __builtin_popcount(request.files);

	if (request.magic != OP_INDEX_MAGIC || request.supplements > OP_WORKER_SUPPLEMENTS ||
	    count != named + (int)request.supplements)
		return op_fail(err, EPROTO,
		               "the indexer is of another version; restart oprofilefs");
	if (parent->failure.code)
		return op_fail(err, parent->failure.code, "%s", parent->failure.text);
	int result = op_sandbox_life(parent->pid, request.limits.ns, err);

	for (int file = 0, next = 0; file < OP_WORKER_OUTPUT && result == 0; file++) {
		if (request.files & 1U << file)
			result = map_file(fds[next++], &files[file], err);
		if (file == OP_WORKER_DEBUG && result != -ENOMEM)
			result = 0; /* it is only a candidate */
		mapped += files[file].left;
	}
	for (int i = named; i < count && result == 0; i++) {
		struct op_cursor *supplement = &files[OP_WORKER_FILES + i - named];

		result = map_file(fds[i], supplement, err) == -ENOMEM ? -ENOMEM : 0;
		mapped += supplement->left;
	}
	prepare_heap();
	if (result == 0)
		result = op_sandbox_worker(&parent->filter, &request.limits, mapped, err);
	return result < 0 ? result : work(&request, files, fds[named - 1], err);
}

static _Noreturn void run_worker(const struct parent *parent, int socket)
{
	struct op_error reply = { 0 };

	close(STDIN_FILENO);
	prctl(PR_SET_NAME, "opfs-worker", 0, 0, 0);
	if (serve(parent, socket, &reply) == 0)
		reply.code = 0;
	_exit(write(socket, &reply, sizeof(reply)) < 0);
}

/* Workers are waited for, not ignored, so that their CPU time is added to this process's. */
static void reap(int signal_number UNUSED)
{
	const int saved = errno;

	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	errno = saved;
}

static int detach(struct op_error *err)
{
	const struct sigaction reaping = { .sa_handler = reap, .sa_flags = SA_RESTART };

	return sigaction(SIGCHLD, &reaping, NULL) < 0
	               ? op_fail_errno(err, "the indexer cannot start")
	               : op_sandbox_detach(err);
}

/*
 * Workers would die with this process anyway, but as orphans. The alarm is for one that is stuck.
 */
static void end_workers(void)
{
	alarm(1);
	if (signal(SIGTERM, SIG_IGN) != SIG_ERR && kill(-getpid(), SIGTERM) == 0)
		while (wait(NULL) > 0)
			;
}

int main(void)
{
	struct parent parent = { .pid = getpid() };
	int fds[OP_WORKER_FDS_MAX];
	char byte;

	if (!op_sandbox_has_socket()) {
		(void)fputs(
			"oprofilefs-indexer is started by oprofilefs, and is of no use by itself\n",
			stderr);
		return 2;
	}
	op_x86_decoder_load();
	if (detach(&parent.failure) == 0)
		op_sandbox_parent(&parent.filter, &parent.failure);
	while (op_worker_receive(STDIN_FILENO, &byte, 1, fds) == 1) {
		const pid_t worker = fork();

		if (worker == 0)
			run_worker(&parent, fds[0]);
		if (worker < 0) {
			struct op_error reply = { 0 };

			op_error_set_system(&reply, errno, "the indexer cannot start a worker");
			send(fds[0], &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
		}
		close(fds[0]);
	}
	end_workers();
	_exit(0); /* a leak checker could not attach to a process that is not dumpable */
}
