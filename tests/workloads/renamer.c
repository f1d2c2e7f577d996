/*
 * renamer [COMMAND...]: computes for 40 ms in each of as_started(), as_renamed() under the name
 * "second", and as_child() in a child that inherits that name. Then it executes COMMAND.
 */
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define PHASE(name, salt)                                                                          \
	static NOINLINE void name(void)                                                            \
	{                                                                                          \
		spin_until(thread_cpu_ns() + 40 * NS_PER_MS, salt);                                \
	}
PHASE(as_started, 1)
PHASE(as_renamed, 3)
PHASE(as_child, 5)

int main(int argc, char **argv)
{
	as_started();
	require(prctl(PR_SET_NAME, "second") == 0, "prctl");
	as_renamed();
	const pid_t child = fork();

	require(child >= 0, "fork");
	if (!child) {
		as_child();
		return 0;
	}
	require(waitpid(child, NULL, 0) == child, "waitpid");
	require(argc < 2 || execv(argv[1], argv + 1) == 0, "execv");
	return 0;
}
