/* Perf map files, taken in two pieces as when they grow. */
#include "symbols/perf_map_table.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text("1000 40 JS:*hot a.js:1\n0x1020 0x8 void A.b()\r\nf00 200 py::f:a.py\n");
}

static const char *newest_at(struct op_perf_map_table *map, uint64_t address)
{
	const struct op_moment newest = { UINT64_MAX, UINT64_MAX };
	const struct op_perf_map_entry *entry =
		op_perf_map_table_at(map, address, newest, OP_PERF_MAP_OVERLAPS_MAX).entry;

	return entry ? map->names.data + entry->name : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(op_perf_map_table_free) struct op_perf_map_table map = { 0 };
	struct op_cursor text = op_cursor_over(data, size / 2);

	FUZZ_CHECK(op_perf_map_table_add(&map, &text, (struct op_moment){ 0 }));
	newest_at(&map, 0);
	text.left += size - size / 2;
	FUZZ_CHECK(op_perf_map_table_add(&map, &text, (struct op_moment){ 0 }));
	newest_at(&map, 0);
	for (size_t i = 0; i < MIN(map.entries.count, 64); i++) {
		const struct op_perf_map_entry *entry = &map.entries.items[i];
		const char *name = newest_at(&map, entry->start + entry->size - 1);

		FUZZ_CHECK(name && name >= map.names.data + entry->name);
		FUZZ_CHECK(name[0] && strlen(name) <= OP_PERF_MAP_NAME_MAX);
	}
	return 0;
}
