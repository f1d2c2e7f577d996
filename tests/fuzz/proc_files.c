/* A process's maps, status, stat, cgroup and mountinfo files, all of which hold its own words. */
#include "proc/cgroup.h"
#include "proc/task.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text("1000-2000 r-xp 00001000 fe:01 17    /a\\012b (deleted)");
	fuzz_seed_text(
		"Name:\ta\\nb\nState:\tZ\nTgid:\t4\nUid:\t1\t2\nNSpid:\t4\t1\nThreads:\t2\n");
	fuzz_seed_text("9 (a) R 4 5 6 7 -1 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 "
	               "24 25 26 27 28 29 30 31 32 33 34 35 36 37 17 39\n");
	fuzz_seed_text("3:cpu,perf_event:/a\n0::/b\n");
	fuzz_seed_text("2 1 0:2 / /a\\040b rw - cgroup2 none rw\n"
	               "4 1 0:3 / /c rw - cgroup none rw,perf_event\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct op_cursor text = op_cursor_over(data, size);
	AUTO_TEXT struct op_text path = { 0 };
	struct op_mmap map;
	struct op_proc_status status;

	if (op_proc_parse_map(text, &map, &path))
		FUZZ_CHECK(map.start + map.size > map.start);
	op_proc_parse_status(text, &status);
	op_proc_parse_stat(text, &status);
	FUZZ_CHECK(!status.comm[OP_COMM_MAX - 1]);
	op_cgroup_parse_membership(text, &path);
	op_cgroup_parse_mounts(text, &path);
	FUZZ_CHECK(path.size <= 3 * size);
	return 0;
}
