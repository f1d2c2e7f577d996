#include "base/alarm.h"

#include <fcntl.h>
#include <unistd.h>

#include "tests/unit/unit.h"

static void each_wait_is_interrupted_until_it_is_cleared(void **state UNUSED)
{
	struct op_alarm alarm;
	sigset_t all;
	int ends[2];
	char byte;

	sigfillset(&all);
	assert_int_equal(sigprocmask(SIG_SETMASK, &all, NULL), 0);
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	assert_int_equal(op_alarm_set(&alarm, NS_PER_MS), 0);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(read(ends[0], &byte, 1), -1);
		assert_int_equal(errno, EINTR);
	}
	op_alarm_clear(&alarm);
	assert_int_equal(usleep(5000), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_wait_is_interrupted_until_it_is_cleared),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
