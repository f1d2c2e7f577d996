#include "proc/thread_list.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/unit.h"

static uint32_t hidden; /* from the next listing that has it */

/* Stands in for a kernel that passes over a thread. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
struct dirent *readdir(DIR *folder)
{
	struct dirent *(*real)(DIR *) = (struct dirent * (*)(DIR *)) dlsym(RTLD_NEXT, "readdir64");
	struct dirent *entry = real(folder);

	if (!entry || !hidden || strtoul(entry->d_name, NULL, 10) != hidden)
		return entry;
	hidden = 0;
	return real(folder);
}

static void *list_with_itself_hidden(void *list)
{
	AUTO_CLOSEDIR DIR *folder = opendir("/proc/self/task");

	hidden = (uint32_t)gettid();
	return op_thread_list_read(list, folder) == 0 ? (void *)(uintptr_t)gettid() : NULL;
}

static void a_thread_that_is_passed_over_is_found_and_each_only_once(void **state UNUSED)
{
	AUTO_THREAD_LIST struct op_thread_list list = { 0 };
	pthread_t thread;
	void *tid;

	assert_int_equal(pthread_create(&thread, NULL, list_with_itself_hidden, &list), 0);
	assert_int_equal(pthread_join(thread, &tid), 0);
	assert_int_equal(hidden, 0);
	assert_int_equal(list.tids.items[0], getpid());
	assert_int_equal(list.tids.items[list.tids.count - 1], (uintptr_t)tid);
	for (size_t i = 1; i < list.tids.count; i++)
		assert_int_not_equal(list.tids.items[i], getpid());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_that_is_passed_over_is_found_and_each_only_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
