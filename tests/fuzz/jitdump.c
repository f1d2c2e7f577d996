/* Jitdump files, taken in two pieces as when they grow. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/symbols/jitdumps.h"

void fuzz_make_seeds(void)
{
	AUTO_TEXT struct op_text file = { 0 };

	dump_header(&file, 0);
	dump_load(&file, 100, 0x1000, 16, 1, "first");
	dump_load(&file, 200, 0x1008, 16, 2, "second");
	dump_move(&file, 300, 0x2000, 16, 1);
	fuzz_seed(file.data, file.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(op_perf_map_table_free) struct op_perf_map_table map = { 0 };
	CLEANUP(op_jitdump_free) struct op_jitdump dump = { 0 };

	parse_dump(&dump, data, size / 2, 2048, (struct op_moment){ 0, 250 }, &map);
	op_perf_map_table_sort(&map);
	parse_dump(&dump, data, size, 2048, (struct op_moment){ 250, 1000 }, &map);
	op_perf_map_table_sort(&map);
	for (size_t i = 0; i < MIN(map.entries.count, 64); i++) {
		const struct op_perf_map_entry *entry = &map.entries.items[i];
		const struct op_perf_map_match match =
			op_perf_map_table_at(&map, entry->start, entry->made, SIZE_MAX);
		const char *name = op_perf_map_table_name(&map, op_perf_map_entry_id(&map, entry));

		FUZZ_CHECK((match.entry || match.unclear) && !match.later);
		FUZZ_CHECK(name && name[0] && strlen(name) <= OP_PERF_MAP_NAME_MAX);
	}
	return 0;
}
