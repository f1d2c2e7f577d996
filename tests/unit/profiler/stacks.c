/* The parts of `stacks` that a live process cannot be made to show at will. */
#include <linux/futex.h>
#include <sys/syscall.h>

#include "profiler/stacks/format.h"
#include "profiler/stacks/syscalls.h"
#include "profiler/stacks/waits.h"
#include "sources/threads/procfs.h"
#include "tests/unit/unit.h"

static struct op_cursor over(const char *text)
{
	return op_cursor_over(text, strlen(text));
}

static void proc_files_are_parsed(void **state UNUSED)
{
	struct op_thread_view view = { .syscall = -1 };
	AUTO_TEXT struct op_text names = { 0 };

	assert_true(op_thread_parse_status(
		over("Name:\tState:\tR\nState:\tD (disk sleep)\nTgid:\t40\nNStgid:\t40\t1\n"
	             "NSpid:\t42\t3\nvoluntary_ctxt_switches:\t7\nnonvoluntary_ctxt_switches:"
	             "\t2\n"),
		&view));
	assert_int_equal(view.state, 'D');
	assert_int_equal(view.inner_pid, 1);
	assert_int_equal(view.inner_tid, 3);
	assert_int_equal(view.switches, 9);

	assert_false(op_thread_parse_syscall(over("7 0x1 0x2\n"), &view));
	assert_true(op_thread_parse_syscall(over("-1 0x7ffc00001000 0x401000\n"), &view));
	assert_int_equal(view.syscall, -1);
	assert_int_equal(view.pc, 0x401000);
	assert_false(view.is_32_bit);
	assert_true(op_thread_parse_syscall(over("running\n"), &view));
	assert_true(view.on_cpu);

	op_thread_parse_stack(over("[<0>] do_wait+0x7/0x10\n[<0>] 0xffffffffc0001000\n"
	                           "[<0>] nfs_wait+0x1/0x2 [nfs]\n"),
	                      &names);
	assert_string_equal(op_text_string(&names), "do_wait\n[unknown]\nnfs_wait\n");
	assert_string_equal(op_syscall_name(SYS_futex), "futex");
	assert_null(op_syscall_name(-1));
}

static uint32_t holder_of(uint32_t expected, struct op_futex_memory memory)
{
	const struct op_thread_view view = { .arguments = { 8, FUTEX_WAIT_PRIVATE, expected } };

	return op_mutex_wait_of(&view, &memory).holder;
}

static void only_a_held_mutex_has_a_holder(void **state UNUSED)
{
	const uint32_t contended = FUTEX_WAITERS | 16;

	assert_int_equal(holder_of(2, (struct op_futex_memory){ 0, 2, 0, 77, 1, 0 }), 77);
	/* It has been released since. */
	assert_int_equal(holder_of(2, (struct op_futex_memory){ 0, 0, 0, 77, 1, 0 }), 0);
	/* The lock of a malloc arena, whose flag lies where a mutex has its owner. */
	assert_int_equal(holder_of(2, (struct op_futex_memory){ 0, 2, 0, 1, 0, 0 }), 0);
	/* musl's recursive mutex, and its normal one with EBUSY. */
	assert_int_equal(holder_of(contended, (struct op_futex_memory){ 1, contended }), 16);
	assert_int_equal(holder_of(contended, (struct op_futex_memory){ 0, contended }), 0);
}

/* Thread i has the tid i + 1, and waits for holders[i]. Returns a letter for each thread. */
static void expect_waits(const char *holders, size_t unsure, const char *expected)
{
	struct op_dumped_thread threads[8];
	struct op_wait waits[ARRAY_SIZE(threads)];
	const struct op_dump dump = { .threads = { threads, strlen(holders) } };
	const enum op_wait_evidence evidence = OP_EVIDENCE_MUTEX;
	char found[ARRAY_SIZE(threads) + 1] = "";

	for (uint32_t i = 0; i < dump.threads.count; i++)
		threads[i] =
			(struct op_dumped_thread){ .process = 1,
			                           .inner_tid = i + 1,
			                           .simultaneous = i + 1 != unsure,
			                           .on_futex = true,
			                           .mutex.holder = (uint32_t)(holders[i] - '0') };
	assert_true(op_waits_find(&dump, &evidence, waits));
	for (size_t i = 0; i < dump.threads.count; i++)
		found[i] = waits[i].deadlock ? 'D' : waits[i].behind_deadlock ? 'b' : '-';
	assert_string_equal(found, expected);
}

static void only_a_cycle_at_one_moment_is_a_deadlock(void **state UNUSED)
{
	expect_waits("230", 0, "---");
	expect_waits("2343169", 0, "bbDDbD-");
	expect_waits("2143", 0, "DDDD");
	expect_waits("2311", 3, "----");
}

static void its_own_tid_in_a_shared_mutex_is_no_deadlock(void **state UNUSED)
{
	struct op_dumped_thread thread = { .inner_tid = 1,
		                           .simultaneous = true,
		                           .on_futex = true,
		                           .mutex = { .holder = 1, .shared = true } };
	const struct op_dump dump = { .threads = { &thread, 1 } };
	const enum op_wait_evidence evidence = OP_EVIDENCE_MUTEX;
	struct op_wait wait;

	assert_true(op_waits_find(&dump, &evidence, &wait));
	assert_true(wait.on_mutex);
	assert_false(wait.deadlock);
}

static void the_main_thread_comes_first_though_ids_have_wrapped(void **state UNUSED)
{
	static const uint32_t tids[] = { 301, 32766, 32767 };
	static const struct op_stack_trace no_frames;
	CLEANUP(op_dump_free) struct op_dump dump = { .max_bytes = MIB };
	AUTO_TEXT struct op_text text = { 0 };
	struct op_symbolizer *symbolizer;

	for (size_t i = 0; i < ARRAY_SIZE(tids); i++) {
		const struct op_dumped_thread thread = { 32766, 32766, tids[i],      tids[i],
			                                 "app", 'R',   .syscall = -1 };

		assert_int_equal(op_dump_add(&dump, thread, "", &no_frames), 0);
	}
	assert_int_equal(op_symbolizer_new(&symbolizer, NULL), 0);
	assert_int_equal(op_dump_format(&dump, symbolizer, &(struct op_dump_style){ 0 }, &text), 0);
	op_symbolizer_free(symbolizer);
	assert_contains(op_text_string(&text), "pid 32766 tid 32766 app: running\n"
	                                       "pid 32766 tid 32767 app: running\n"
	                                       "pid 32766 tid 301 app: running\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(proc_files_are_parsed),
		cmocka_unit_test(only_a_held_mutex_has_a_holder),
		cmocka_unit_test(only_a_cycle_at_one_moment_is_a_deadlock),
		cmocka_unit_test(its_own_tid_in_a_shared_mutex_is_no_deadlock),
		cmocka_unit_test(the_main_thread_comes_first_though_ids_have_wrapped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
