/* Each allocation of the worker fails in turn. The answer is the right one or an error. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "elf/index.h"
#include "elf/worker/jobs.h"
#include "elf/worker/x86_decoder.h"
#include "elf/worker_protocol.h"
#include "tests/unit/failing_memory.h"
#include "tests/unit/unit.h"

/* The jobs are about this program. Returns false if they refuse. */
typedef bool job_fn(struct op_input *input, struct op_text *answer);

static bool make_index(struct op_input *input, struct op_text *answer)
{
	AUTO_CLOSE int output = memfd_create("index", MFD_CLOEXEC);

	return op_worker_index(input, OP_INDEX_SYMBOLS | OP_INDEX_UNWIND, output, NULL) == 0 &&
	       lseek(output, 0, SEEK_SET) == 0 && op_read_all(output, 64 * MIB, answer) == 0;
}

static bool find_main(struct op_input *input, struct op_text *answer)
{
	return op_worker_find(input, op_cursor_over("main", sizeof("main")), answer, NULL) == 0;
}

static bool find_line(struct op_input *input, struct op_text *answer)
{
	AUTO_TEXT struct op_text offset = { 0 };

	op_text_bytes(&offset, &(struct op_locate_args){ 0 }, sizeof(struct op_locate_args));
	if (!find_main(input, &offset) || offset.failed)
		return false;
	op_worker_locate(input, op_cursor_over(offset.data, offset.size), answer);
	return true;
}

/* The first offset after main's start that is taken. A refusal for want of memory ends it. */
static bool check_offsets(struct op_input *input, struct op_text *answer)
{
	AUTO_TEXT struct op_text start = { 0 };
	struct op_error err = { .code = EINVAL };
	uint64_t offset;

	if (!find_main(input, &start) || start.failed)
		return false;
	memcpy(&offset, start.data, sizeof(offset));
	op_x86_decoder_load();
	for (int tries = 0; tries < 16 && err.code == EINVAL; tries++) {
		offset++;
		if (op_worker_check_offset(input, op_cursor_over(&offset, sizeof(offset)), answer,
		                           &err) == 0)
			return true;
	}
	return err.code == EOPNOTSUPP; /* there is no Zydis here */
}

static bool demangle(struct op_input *input UNUSED, struct op_text *answer)
{
	static const char names[] = "_ZN5outer5innerEv\0_ZNSt6vectorIiSaIiEE9push_backERKi";

	op_worker_demangle(op_cursor_over(names, sizeof(names)), answer);
	return true;
}

static bool attempt(job_fn *job, const struct op_text *file, struct op_text *answer)
{
	AUTO_INPUT struct op_input input = { 0 };

	return op_input_open(&input, op_cursor_over(file->data, file->size),
	                     (struct op_cursor){ 0 }, NULL) == 0 &&
	       job(&input, answer) && !answer->failed;
}

static void answers_are_whole_or_refused(void **state UNUSED)
{
	static job_fn *const jobs[] = { make_index, find_main, find_line, check_offsets, demangle };
	AUTO_TEXT struct op_text file = { 0 };

	assert_int_equal(op_read_file(AT_FDCWD, "/proc/self/exe", 64 * MIB, &file), 0);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		AUTO_TEXT struct op_text wanted = { 0 };
		long turn = 0;
		long error_log = 0;

		assert_true(attempt(jobs[i], &file, &wanted));
		do {
			AUTO_TEXT struct op_text answer = { 0 };

			until_failure = turn++;
			if (attempt(jobs[i], &file, &answer)) {
				assert_int_equal(answer.size, wanted.size);
				assert_memory_equal(answer.data, wanted.data, wanted.size);
			} else {
				error_log++;
			}
		} while (until_failure < 0);
		until_failure = -1;
		print_message("%ld allocations, %ld refusals\n", turn - 1, error_log);
		assert_true(error_log > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answers_are_whole_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
