/* Whose memory a reader is given, when it is asked, and what the daemon keeps of its answers. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proc/task.h"
#include "runtimes/jit/reader_internal.h"
#include "tests/unit/unit.h"

enum {
	MARK = 0x5a,
};

/* Its path is that of a runtime that has been upgraded since: it ends in " (deleted)". */
static uint8_t *map_runtime(void)
{
	AUTO_CLOSE int file = memfd_create("lib/libjvm.so", MFD_CLOEXEC);

	assert_int_equal(write(file, &(uint8_t){ MARK }, 1), 1);
	uint8_t *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);

	assert_ptr_not_equal(code, MAP_FAILED);
	return code;
}

/* Returns the byte, or -errno. */
static int read_as_reader(pid_t pid, enum op_jit_kind kind, uint64_t time, const uint8_t *address)
{
	struct op_jit_child child = { .setup.kind = kind, .target = (uint32_t)pid, .time = time };
	AUTO_CLOSE int memory = op_jit_child_open_memory(&child);
	uint8_t byte;

	if (memory < 0)
		return memory;
	return pread(memory, &byte, 1, (off_t)(uintptr_t)address) == 1 ? byte : -EIO;
}

static void only_the_process_that_has_the_runtime_is_opened(void **state UNUSED)
{
	uint8_t *code = map_runtime();

	assert_int_equal(read_as_reader(getpid(), OP_JIT_HOTSPOT, op_now(), code), MARK);
	assert_int_equal(read_as_reader(getpid(), OP_JIT_HOTSPOT, 1, code), -ESRCH);
	assert_int_equal(read_as_reader(getpid(), OP_JIT_V8, op_now(), code), -ESRCH);
	munmap(code, 1);
	assert_int_equal(read_as_reader(getpid(), OP_JIT_HOTSPOT, op_now(), code), -ESRCH);
}

static void *stay(void *unused UNUSED)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pause();
	return NULL;
}

static bool leader_has_exited(pid_t pid)
{
	CLEANUP(op_proc_free) struct op_proc proc = { 0 };

	return !op_proc_read(&proc, (uint32_t)pid, 0) && proc.status.dead;
}

static void a_process_is_read_after_its_first_thread_has_exited(void **state UNUSED)
{
	uint8_t *code = map_runtime();
	const pid_t pid = fork();
	pthread_t thread;

	assert_true(pid >= 0);
	if (!pid) {
		pthread_create(&thread, NULL, stay, NULL);
		syscall(SYS_exit, 0);
	}
	EVENTUALLY(leader_has_exited(pid));
	const int byte = read_as_reader(pid, OP_JIT_HOTSPOT, op_now(), code);

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	munmap(code, 1);
	assert_int_equal(byte, MARK);
}

static void names_that_a_reader_has_forgotten_count_while_they_are_kept(void **state UNUSED)
{
	CLEANUP(op_jit_functions_drop) struct op_jit_functions *functions = NULL;
	struct op_jit_exchange *exchanges[2];
	struct {
		uint32_t type;
		char name_and_file[1000];
	} answer = { OP_JIT_FUNCTION };
	const struct op_jit_status status = { .size = sizeof(answer) };

	memset(answer.name_and_file, 'f', sizeof(answer.name_and_file) - 2);
	for (size_t i = 0; i < ARRAY_SIZE(exchanges); i++) {
		exchanges[i] = calloc(1, sizeof(*exchanges[i]));
		assert_int_equal(op_jit_exchange_answer(exchanges[i], &status,
		                                        (const uint8_t *)&answer, &functions, MIB),
		                 0);
	}
	assert_true(op_jit_exchange_bytes(exchanges[1]) >= sizeof(answer.name_and_file));
	for (size_t i = 0; i < ARRAY_SIZE(exchanges); i++)
		op_jit_exchange_free(exchanges[i]);
}

static void rounds_lengthen_as_a_runtime_settles(void **state UNUSED)
{
	static const struct {
		uint64_t settled, age, fill, round; /* in milliseconds */
	} cases[] = {
		{ 100, 60000, 1000, 10 },  { 300, 60000, 1000, 35 }, { 1000, 3000, 1000, 35 },
		{ 1000, 60000, 1000, 70 }, { 1000, 60000, 20, 20 },  { 1000, 60000, 1, 10 },
		{ 300, 1000, 1000, 10 },
	};
	/* It is ahead of the clock, so that no round is overdue however slowly the test runs. */
	const uint64_t time = op_now() + 3600 * NS_PER_SEC;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct op_jit_readers readers = { .count = 1,
			                          .sampled_at = time,
			                          .round_at = time };
		struct op_jit_child child = { .started = time - cases[i].age * NS_PER_MS };
		struct op_jit_reader reader = { .phase = OP_READER_FREE,
			                        .since = time,
			                        .sampled_at = time,
			                        .changed_at = time - cases[i].settled * NS_PER_MS,
			                        .fill_ns = cases[i].fill * NS_PER_MS,
			                        .child = &child };

		LIST_INSERT_HEAD(&readers.running, &reader, link);
		assert_int_equal(op_jit_readers_due(&readers, time) - time,
		                 cases[i].round * NS_PER_MS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_process_that_has_the_runtime_is_opened),
		cmocka_unit_test(a_process_is_read_after_its_first_thread_has_exited),
		cmocka_unit_test(names_that_a_reader_has_forgotten_count_while_they_are_kept),
		cmocka_unit_test(rounds_lengthen_as_a_runtime_settles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
