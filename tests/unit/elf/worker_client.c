/* Bad files and lost workers cost one call each, and a worker cannot leave its sandbox. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "elf/worker/sandbox.h"
#include "tests/unit/elf/indexing.h"

#define GIB (1024 * (off_t)MIB)
#define MINUTE (60 * NS_PER_SEC)

static const struct test_symbol one_symbol[] = { { "f", CODE_AT, 8, STT_FUNC }, { 0 } };

static int try_index(struct op_indexer *indexer, int image, int debug, struct op_error *err)
{
	AUTO_INDEX struct op_index *index = NULL;

	return op_index_build(indexer, (struct op_index_files){ image, debug },
	                      OP_INDEX_SYMBOLS | OP_INDEX_UNWIND, &index, err);
}

static void still_works(struct op_indexer *indexer)
{
	AUTO_INDEX struct op_index *index =
		index_elf(indexer, &(struct test_elf){ .symbols = one_symbol });

	assert_int_equal(index->functions.count, 1);
}

/* Closes the file. */
static void refused(struct op_indexer *indexer, int file, int code, const char *reason)
{
	struct op_error err;

	assert_int_equal(try_index(indexer, file, -1, &err), -code);
	assert_contains(err.text, reason);
	close(file);
	still_works(indexer);
}

static void what_is_not_a_program_is_refused(void **state)
{
	int ends[2];

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	refused(*state, ends[0], ENOEXEC, "not a regular file");
	close(ends[1]);
	refused(*state, open("/dev/zero", O_RDONLY | O_CLOEXEC), ENOEXEC, "not a regular file");
	refused(*state, file_of(&(struct op_text){ 0 }), ENOEXEC, "not an ELF file");
}

static void damage_never_crashes_a_worker(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };
	uint64_t seed = 1;

	add_cie(&frames, EM_X86_64);
	add_fde(&frames, CODE_AT, 8, BYTES(DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16));
	for (int round = 0; round < 150; round++) {
		AUTO_TEXT struct op_text bytes = { 0 };
		const uint32_t tables = DATA_AT + DATA_SIZE;
		struct op_error err;

		write_elf(&bytes,
		          &(struct test_elf){ 0, one_symbol, &frames, .build_id = 1, "link" });
		for (int i = 0; i < 6; i++) {
			const uint32_t at =
				i ? tables + random_below(&seed, (uint32_t)bytes.size - tables)
				  : random_below(&seed, 200);

			bytes.data[at] = (char)random_next(&seed);
		}
		if (round % 10 == 0)
			bytes.size = random_below(&seed, (uint32_t)bytes.size);
		AUTO_CLOSE int file = file_of(&bytes);
		const int result = try_index(*state, file, -1, &err);

		if (result < 0 && result != -ENOEXEC)
			fail_msg("round %d: %s", round, err.text);
	}
}

/* A sparse file of a terabyte, with a symbol table that declares `size` bytes of it. */
static int huge_file(uint64_t size)
{
	AUTO_TEXT struct op_text bytes = { 0 };
	Elf64_Ehdr header;

	write_elf(&bytes, &(struct test_elf){ .symbols = one_symbol });
	memcpy(&header, bytes.data, sizeof(header));
	memcpy(bytes.data + header.e_shoff + 3 * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_size),
	       &size, sizeof(size));
	const int file = file_of(&bytes);

	assert_int_equal(ftruncate(file, OP_SANITIZED ? 8 * GIB : 1024 * GIB), 0);
	return file;
}

static void a_huge_file_takes_no_memory(void **state)
{
	AUTO_CLOSE int file = huge_file(32 * MIB);
	struct stat status;

	assert_int_equal(try_index(*state, file, -1, NULL), 0);
	assert_int_equal(fstat(file, &status), 0);
	assert_true(status.st_blocks < 8 * (off_t)MIB / 512);
	refused(*state, huge_file(4 * GIB), EFBIG, "over the limit of 256 MiB");
}

static int crowded_file(size_t count)
{
	AUTO_FREE struct test_symbol *symbols = calloc(count + 1, sizeof(*symbols));

	for (size_t i = 0; i < count; i++)
		symbols[i] = (struct test_symbol){ "v", DATA_AT + i % BSS_SIZE, 1, STT_OBJECT };
	return elf_file(&(struct test_elf){ .symbols = symbols });
}

static void the_answer_is_limited(void **state)
{
	op_indexer_limit(*state, (struct op_worker_limits){ MINUTE, 64 * MIB, 16 * KIB });
	refused(*state, crowded_file(2000), EFBIG, "limit on size");
}

/* A sanitizer's memory cannot be limited. */
#if !OP_SANITIZED
static void memory_is_limited(void **state)
{
	op_indexer_limit(*state, (struct op_worker_limits){ MINUTE, 4 * MIB, 64 * MIB });
	refused(*state, crowded_file(200000), EFBIG, "limit on memory");
}
#endif

/* A job that takes seconds: the checksum of four gigabytes. */
struct slow_job {
	struct op_indexer *indexer;
	pthread_t thread;
	struct op_error err;
	int result;
};

static void *run_slow_job(void *argument)
{
	struct slow_job *job = argument;
	AUTO_CLOSE int image = elf_file(&(struct test_elf){ .debug_link = "d" });
	AUTO_CLOSE int debug = elf_file(&(struct test_elf){ 0 });

	job->result = ftruncate(debug, 4 * GIB) < 0
	                      ? 1
	                      : try_index(job->indexer, image, debug, &job->err);
	return NULL;
}

static void time_is_limited(void **state)
{
	struct slow_job job = { *state };

	op_indexer_limit(*state, (struct op_worker_limits){ 20 * NS_PER_MS, 64 * MIB, MIB });
	run_slow_job(&job);
	assert_int_equal(job.result, -ETIMEDOUT);
	assert_contains(job.err.text, "limit of 0.02 seconds");
	op_indexer_limit(*state, (struct op_worker_limits){ MINUTE, 64 * MIB, MIB });
	still_works(*state);
}

/* "" if the process has gone. */
static const char *proc_file(struct op_text *text, pid_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, pid, name);
	text->size = 0;
	op_read_file(AT_FDCWD, path, MIB, text);
	return op_text_string(text);
}

/* The youngest, or 0. */
static pid_t child_of(pid_t pid)
{
	AUTO_TEXT struct op_text text = { 0 };

	char *list = (char *)proc_file(&text, pid, "children");
	pid_t last = 0;

	for (long next; (next = strtol(list, &list, 10));)
		last = (pid_t)next;
	return last;
}

/* Waits for a worker of this test's to be in its sandbox and at work. */
static pid_t await_worker(pid_t parent)
{
	AUTO_TEXT struct op_text text = { 0 };

	for (const uint64_t end = op_now() + MINUTE; op_now() < end; usleep(2000)) {
		const pid_t worker = child_of(parent);

		if (*proc_file(&text, worker, "cmdline") &&
		    strstr(proc_file(&text, worker, "status"), "Seccomp:\t2"))
			return worker;
	}
	fail_msg("no worker");
	return -1;
}

static void await_end(pid_t pid)
{
	AUTO_TEXT struct op_text text = { 0 };

	for (const uint64_t end = op_now() + MINUTE; *proc_file(&text, pid, "cmdline");
	     usleep(2000))
		assert_true(op_now() < end);
}

/* Returns the forking process. */
static pid_t start_slow_job(struct slow_job *job)
{
	still_works(job->indexer);
	const pid_t parent = child_of(getpid());

	assert_true(parent > 0);
	await_end(child_of(parent));
	assert_int_equal(pthread_create(&job->thread, NULL, run_slow_job, job), 0);
	return parent;
}

static void a_killed_worker_costs_only_its_job(void **state)
{
	struct slow_job job = { *state };
	const pid_t worker = await_worker(start_slow_job(&job));
	AUTO_TEXT struct op_text text = { 0 };
	const char *status = proc_file(&text, worker, "status");

	assert_contains(status, "NoNewPrivs:\t1");
	assert_contains(status, "CapPrm:\t0000000000000000");
	assert_null(strstr(status, "Uid:\t0"));
	still_works(*state);
	assert_int_equal(kill(worker, SIGKILL), 0);
	pthread_join(job.thread, NULL);
	assert_int_equal(job.result, -EPIPE);
	assert_contains(job.err.text, "killed");
	still_works(*state);
}

/* With one CPU there is one turn. The second job waits two seconds for it, and then goes ahead. */
static void large_files_take_turns(void **state UNUSED)
{
	struct slow_job jobs[2] = { 0 };
	cpu_set_t all, one = { 0 };
	pid_t second;

	CPU_SET((size_t)sched_getcpu(), &one);
	assert_int_equal(sched_getaffinity(0, sizeof(all), &all) |
	                         sched_setaffinity(0, sizeof(one), &one),
	                 0);
	assert_int_equal(op_indexer_new(&jobs[0].indexer, NULL), 0);
	assert_int_equal(sched_setaffinity(0, sizeof(all), &all), 0);
	const pid_t parent = start_slow_job(&jobs[0]);
	const pid_t first = await_worker(parent);

	assert_int_equal(kill(first, SIGSTOP), 0);
	const uint64_t began = op_now();

	jobs[1].indexer = jobs[0].indexer;
	assert_int_equal(pthread_create(&jobs[1].thread, NULL, run_slow_job, &jobs[1]), 0);
	EVENTUALLY((second = child_of(parent)) && second != first);
	assert_true(op_now() - began >= 2 * NS_PER_SEC);
	op_indexer_cancel(jobs[0].indexer);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		pthread_join(jobs[i].thread, NULL);
	op_indexer_free(jobs[0].indexer);
}

static void workers_die_with_their_parent_and_the_job_goes_on(void **state)
{
	struct slow_job job = { *state };
	const pid_t parent = start_slow_job(&job);
	const pid_t worker = await_worker(parent);

	assert_int_equal(kill(worker, SIGSTOP), 0);
	assert_int_equal(kill(parent, SIGKILL), 0);
	await_end(worker);
	still_works(*state);
	op_indexer_cancel(*state);
	pthread_join(job.thread, NULL);
	assert_int_equal(job.result, -ECANCELED);
	assert_int_equal(try_index(*state, -1, -1, NULL), -ECANCELED);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

#define BARRED(call) ((call) == -1 && errno == EPERM)

/* Returns the number of the first thing that a sandboxed process could do, and should not. */
static int try_escapes(int file)
{
	const struct op_worker_limits limits = { MINUTE, 64 * MIB, MIB };
	struct op_filter filter;
	struct stat status;
	char byte;

	if (op_sandbox_parent(&filter, NULL) < 0 ||
	    op_sandbox_worker(&filter, &limits, 0, NULL) < 0)
		return 100;
	const bool held[] = {
		BARRED(open("/dev/null", O_RDONLY | O_CLOEXEC)),
		BARRED(stat("/", &status)),
		BARRED(pread(file, &byte, 1, 0)),
		BARRED(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
		BARRED(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)),
		BARRED(execl("/bin/false", "false", NULL)),
		BARRED(kill(0, 0)),
		BARRED(sigprocmask(SIG_BLOCK, NULL, NULL)),
		BARRED((intptr_t)mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
		BARRED((intptr_t)mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
		BARRED((intptr_t)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, file, 0)),
		OP_SANITIZED || mmap(NULL, 128 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		                     0) == MAP_FAILED,
		mmap(NULL, MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED,
		write(file, "", 1) == 1,
	};

	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		if (!held[i])
			return (int)i + 1;
	return 0;
}

static void the_sandbox_holds(void **state UNUSED)
{
	AUTO_CLOSE int file = elf_file(&(struct test_elf){ 0 });
	const pid_t child = fork();
	int status;

	if (child == 0)
		syscall(SYS_exit_group, try_escapes(file));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 0);
}

#define WITH_INDEXER(test) cmocka_unit_test_setup_teardown(test, start_indexer, stop_indexer)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_sandbox_holds),
		WITH_INDEXER(what_is_not_a_program_is_refused),
		WITH_INDEXER(damage_never_crashes_a_worker),
		WITH_INDEXER(a_huge_file_takes_no_memory),
		WITH_INDEXER(the_answer_is_limited),
#if !OP_SANITIZED
		WITH_INDEXER(memory_is_limited),
#endif
		WITH_INDEXER(time_is_limited),
		WITH_INDEXER(a_killed_worker_costs_only_its_job),
		cmocka_unit_test(large_files_take_turns),
		WITH_INDEXER(workers_die_with_their_parent_and_the_job_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
