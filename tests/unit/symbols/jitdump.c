/* Jitdump records name an address as of a time. */
#include <errno.h>

#include "tests/unit/symbols/jitdumps.h"
#include "tests/unit/unit.h"

#define AUTO_TABLE CLEANUP(op_perf_map_table_free)
#define AUTO_DUMP CLEANUP(op_jitdump_free)

static const struct op_moment reading = { 0, 1000 };

static const char *name_at(struct op_perf_map_table *map, uint64_t address, uint64_t from,
                           uint64_t to)
{
	const struct op_perf_map_match match =
		op_perf_map_table_at(map, address, (struct op_moment){ from, to }, 100);

	return match.entry     ? map->names.data + match.entry->name
	       : match.unclear ? "unclear"
	                       : "none";
}

static void loads_and_moves_have_times_however_the_file_grows(void **state UNUSED)
{
	AUTO_TEXT struct op_text file = { 0 };

	dump_header(&file, 0);
	dump_load(&file, 100, 0x1000, 5000, 1, "large");
	DUMP_WORDS(&file, uint32_t, 4, 24, 150, 0, 0, 0); /* of a type that is passed over */
	dump_load(&file, 200, 0x1000, 16, 2, "small");
	dump_move(&file, 300, 0x9000, 5000, 1);
	dump_move(&file, 300, 0x7000, 16, 77);
	for (size_t step = 1; step < file.size; step *= 7) {
		AUTO_TABLE struct op_perf_map_table map = { 0 };
		AUTO_DUMP struct op_jitdump dump = { 0 };

		for (size_t size = 0; size < file.size + step; size += step)
			assert_int_equal(parse_dump(&dump, file.data, MIN(size, file.size), 2048,
			                            reading, &map),
			                 0);
		assert_int_equal(dump.offset, file.size);
		assert_int_equal(map.entries.count, 3);
		assert_string_equal(name_at(&map, 0x1008, 199, 199), "large");
		assert_string_equal(name_at(&map, 0x1008, 200, 200), "small");
		assert_string_equal(name_at(&map, 0x1008, 190, 210), "unclear");
		assert_string_equal(name_at(&map, 0x1008, 90, 110), "large");
		assert_string_equal(name_at(&map, 0x9008, 400, 400), "large");
		assert_string_equal(name_at(&map, 0x7008, 400, 400), "none");
	}
}

static void another_clock_leaves_the_time_of_reading(void **state UNUSED)
{
	for (uint64_t flags = 0; flags < 2; flags++) {
		AUTO_TEXT struct op_text file = { 0 };
		AUTO_TABLE struct op_perf_map_table map = { 0 };
		AUTO_DUMP struct op_jitdump dump = { 0 };

		dump_header(&file, flags);
		dump_load(&file, flags ? 100 : 5000, 0x1000, 16, 1, "old");
		dump_load(&file, flags ? 200 : 6000, 0x1000, 16, 2, "new");
		assert_int_equal(parse_dump(&dump, file.data, file.size, 2048, reading, &map), 0);
		assert_string_equal(name_at(&map, 0x1008, 150, 150), "unclear");
		assert_string_equal(name_at(&map, 0x1008, 1000, 1000), "new");
	}
}

static void damage_keeps_what_came_before(void **state UNUSED)
{
	AUTO_TEXT struct op_text file = { 0 };
	AUTO_TABLE struct op_perf_map_table map = { 0 };
	AUTO_DUMP struct op_jitdump dump = { 0 };

	dump_header(&file, 0);
	dump_load(&file, 100, 0x1000, 16, 1, "kept");
	DUMP_WORDS(&file, uint64_t, 0, 0);
	assert_int_equal(parse_dump(&dump, file.data + 1, file.size - 1, 2048, reading, &map),
	                 -EINVAL);
	assert_int_equal(parse_dump(&dump, file.data, file.size, 2048, reading, &map), -EINVAL);
	assert_string_equal(name_at(&map, 0x1008, 100, 100), "kept");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loads_and_moves_have_times_however_the_file_grows),
		cmocka_unit_test(another_clock_leaves_the_time_of_reading),
		cmocka_unit_test(damage_keeps_what_came_before),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
