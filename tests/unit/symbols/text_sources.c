/* The text files that names come from: those of /proc, and perf map files. */
#include <inttypes.h>

#include "proc/cgroup.h"
#include "proc/task.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/perf_map_table.h"
#include "tests/unit/unit.h"

static struct op_cursor over(const char *text)
{
	return op_cursor_over(text, strlen(text));
}

static void maps_lines(void **state UNUSED)
{
	static const char *const malformed[] = {
		"",
		"1000",
		"2000-1000 r-xp 0 0:0 0",
		"1000-2000 r-xp 0 0:0",
		"1000-10000000000000000 r-xp 0 0:0 0",
	};
	AUTO_TEXT struct op_text path = { 0 };
	struct op_mmap map;

	assert_true(op_proc_parse_map(
		over("7f00001000-7f00004000 r-xp 00026000 fe:1a 917     /a b\\012c\\d (deleted)"),
		&map, &path));
	assert_string_equal(op_text_string(&path), "/a b\nc\\d (deleted)");
	assert_int_equal(map.start, 0x7f00001000);
	assert_int_equal(map.size, 0x3000);
	assert_int_equal(map.offset, 0x26000);
	assert_int_equal(map.major, 0xfe);
	assert_int_equal(map.minor, 0x1a);
	assert_int_equal(map.inode, 917);
	assert_true(map.executable);
	path.size = 0;
	assert_true(op_proc_parse_map(over("1000-2000 rw-p 00000000 00:00 0 "), &map, &path));
	assert_false(map.executable || path.size);
	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
		assert_false(op_proc_parse_map(over(malformed[i]), &map, &path));
}

static void status_and_stat(void **state UNUSED)
{
	struct op_proc_status status;

	assert_true(op_proc_parse_status(
		over("Name:\ta\\nTgid: 1\nTgid:\t40\nPid:\t41\nPPid:\t7\n"
	             "Uid:\t1\t2\t3\t4\nNStgid:\t40\t9\t2\nNSpid:\t41\t10\t3\n"),
		&status));
	assert_int_equal(status.pid, 40);
	assert_int_equal(status.uid, 4);
	assert_int_equal(status.inner_pid, 2);
	assert_int_equal(status.inner_tid, 3);
	assert_true(op_proc_parse_stat(over("9 ((a) S\n1 ) Z 4 5 6 7 -1 2097216 10 11 12 13 14 15 "
	                                    "16 17 18 19 20 21 2200 23 "
	                                    "24 25 26 27 28 29 30 31 32 33 34 35 36 37 -1 39\n"),
	                               &status));
	assert_string_equal(status.comm, "(a) S\n1 ");
	assert_true(status.dead && status.kernel_thread && !status.leader);
	assert_int_equal(status.parent, 4);
	assert_int_equal(status.threads, 20);
	assert_int_equal(status.start_ticks, 2200);
	assert_false(op_proc_parse_stat(over("9 (a) S 1 2"), &status));
}

static void cgroup_hierarchies(void **state UNUSED)
{
#define UNIFIED "2 1 0:2 / /cg\\040two rw shared:4 - cgroup2 none rw\n"
#define PART "3 1 0:2 /part /part rw - cgroup2 none rw\n"
#define OWN "4 1 0:3 / /cg/perf rw - cgroup none rw,perf_event\n"
#define OTHER "5 1 0:4 / /cg/other rw - cgroup none rw,name=perf_event\n"
	static const char *const mounts[][2] = {
		{ OTHER PART UNIFIED, "/cg two" },
		{ UNIFIED OWN, "/cg/perf" },
		{ OTHER, "" },
	};
	static const char *const memberships[][2] = {
		{ "3:cpu:/no\n0::/a:b\n", "/a:b" },
		{ "3:cpu,perf_event:/own\n0::/a\n", "/own" },
		{ "3:cpu:/no\n", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
		AUTO_TEXT struct op_text mount = { 0 };
		AUTO_TEXT struct op_text path = { 0 };

		assert_int_equal(op_cgroup_parse_mounts(over(mounts[i][0]), &mount), i < 2);
		assert_string_equal(op_text_string(&mount), mounts[i][1]);
		assert_int_equal(op_cgroup_parse_membership(over(memberships[i][0]), &path), i < 2);
		assert_string_equal(op_text_string(&path), memberships[i][1]);
	}
}

static const char *kernel_name(struct op_kallsyms *table, uint64_t address)
{
	const struct op_kallsym *symbol = op_kallsyms_find(table, address);

	return symbol ? op_kallsym_name(table, symbol) : "";
}

static void kernel_symbols(void **state UNUSED)
{
	CLEANUP(op_kallsyms_free) struct op_kallsyms table = { 0 };
	struct op_cursor text = over("0000000000000000 A per_cpu\n"
	                             "ffff1000 T _text\n"
	                             "ffff1000 t first\n"
	                             "ffff1100 T __pfx_copy\n"
	                             "ffff1110 T __copy\n"
	                             "ffff1110 T copy\n"
	                             "ffff1200 T __lock_text_start\n"
	                             "ffff1200 T _raw_spin_lock\n"
	                             "ffff1300 T __lock_text_end\n"
	                             "ffff1400 T _etext\n"
	                             "ffff2000 D variable\n"
	                             "ffff9100 t second\t[module]\n"
	                             "ffff9200 d data\t[module]\n"
	                             "ffff9000 t init\t[module]\n"
	                             "ffff8000 t bpf_prog_1_x\t[bpf]\n"
	                             "ffff70");

	assert_true(op_kallsyms_add(&table, &text));
	assert_int_equal(text.left, strlen("ffff70"));
	assert_false(table.hidden);
	assert_int_equal(table.lock_start, 0xffff1200);
	assert_int_equal(table.lock_end, 0xffff1300);
	assert_int_equal(table.reached, 0xffff2000);
	assert_null(op_kallsyms_find(&table, 0xffff0fff));
	assert_string_equal(kernel_name(&table, 0xffff1000), "first");
	assert_string_equal(kernel_name(&table, 0xffff11ff), "copy");
	assert_string_equal(kernel_name(&table, 0xffff1200), "_raw_spin_lock");
	assert_null(op_kallsyms_find(&table, 0xffff1400));
	assert_null(op_kallsyms_find(&table, 0xffff2004));
	assert_string_equal(kernel_name(&table, 0xffff8010), "bpf_prog_1_x");
	assert_string_equal(kernel_name(&table, 0xffff90ff), "init");
	assert_string_equal(kernel_name(&table, 0xffff9100), "second");
	assert_null(op_kallsyms_find(&table, 0xffff9200));
}

static void hidden_kernel_symbols(void **state UNUSED)
{
	CLEANUP(op_kallsyms_free) struct op_kallsyms table = { 0 };
	struct op_cursor text = over("0000000000000000 T _text\n0000000000000000 t first\n");

	assert_true(op_kallsyms_add(&table, &text));
	assert_true(table.hidden);
	assert_null(op_kallsyms_find(&table, 0x10));
}

static const char *newest_at(struct op_perf_map_table *map, uint64_t address)
{
	const struct op_moment newest = { UINT64_MAX, UINT64_MAX };
	const struct op_perf_map_entry *entry =
		op_perf_map_table_at(map, address, newest, OP_PERF_MAP_OVERLAPS_MAX).entry;

	return entry ? map->names.data + entry->name : NULL;
}

static void jit_lines(void **state UNUSED)
{
	CLEANUP(op_perf_map_table_free) struct op_perf_map_table map = { 0 };
	struct op_cursor text = over("1000 10 JS:*hot /a b.js:1\n"
	                             "0x0000000000002000 0x0000000000000020 long Hot.spin(int)\r\n"
	                             "junk\n3000 10\n3000 0 empty\nffffffffffffffff 10 wraps\n"
	                             "4000 10 half a li");

	assert_true(op_perf_map_table_add(&map, &text, (struct op_moment){ 0 }));
	assert_int_equal(map.entries.count, 2);
	assert_int_equal(text.left, strlen("4000 10 half a li"));
	assert_string_equal(newest_at(&map, 0x100f), "JS:*hot /a b.js:1");
	assert_null(newest_at(&map, 0x1010));
	assert_string_equal(newest_at(&map, 0x2000), "long Hot.spin(int)");
}

static void the_latest_jit_entry_wins(void **state UNUSED)
{
	CLEANUP(op_perf_map_table_free) struct op_perf_map_table map = { 0 };
	uint32_t latest[600] = { 0 };
	uint64_t seed = 4;

	for (uint32_t entry = 1; entry <= 400; entry++) {
		AUTO_TEXT struct op_text line = { 0 };
		const uint32_t start = random_below(&seed, 500);
		const uint32_t size = 1 + random_below(&seed, entry % 50 ? 6 : 100);

		op_text_printf(&line, "%" PRIx32 " %" PRIx32 " %" PRIu32 "\n", start, size, entry);
		assert_true(op_perf_map_table_add(
			&map, &(struct op_cursor){ (uint8_t *)line.data, line.size },
			(struct op_moment){ 0 }));
		for (uint32_t i = 0; i < size; i++)
			latest[start + i] = entry;
		for (uint32_t i = 0; entry % 7 == 0 && i < ARRAY_SIZE(latest); i++) {
			const char *name = newest_at(&map, i);

			assert_int_equal(name ? strtoul(name, NULL, 10) : 0, latest[i]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(maps_lines),
		cmocka_unit_test(status_and_stat),
		cmocka_unit_test(cgroup_hierarchies),
		cmocka_unit_test(kernel_symbols),
		cmocka_unit_test(hidden_kernel_symbols),
		cmocka_unit_test(jit_lines),
		cmocka_unit_test(the_latest_jit_entry_wins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
