#include "symbols/perf_map_table.h"

#include "base/scan.h"

enum {
	/* More entries than this that may cover one address are not told apart. */
	OVERLAPS_MAX = 1 << 14
};

static uint64_t scan_hex(struct op_cursor *line)
{
	op_scan_blanks(line);
	op_scan_word(line, "0x");
	return op_scan_number(line, 16);
}

bool op_perf_map_table_add(struct op_perf_map_table *map, struct op_cursor *text)
{
	map->names.limit = UINT32_MAX;
	for (struct op_cursor line; op_scan_line(text, &line);) {
		const uint64_t start = scan_hex(&line);
		const uint64_t size = scan_hex(&line);

		op_scan_expect(&line, " ");
		if (line.left && line.at[line.left - 1] == '\r')
			line.left--;
		const struct op_cursor name = op_scan_until(&line, '\0');

		if (!name.left || !size || size > UINT32_MAX || start + size < start)
			continue;
		const struct op_perf_map_entry entry = { start, 0, (uint32_t)size,
			                                 (uint32_t)map->names.size };

		op_text_bytes(&map->names, name.at, MIN(name.left, OP_PERF_MAP_NAME_MAX));
		op_text_char(&map->names, '\0');
		if (map->names.failed || !OP_VECTOR_PUSH(&map->entries, entry))
			return false;
	}
	return true;
}

static int by_start(const void *left, const void *right)
{
	const struct op_perf_map_entry *a = left;
	const struct op_perf_map_entry *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->name > b->name) - (a->name < b->name);
}

/* Sorts the new entries and merges them in from the back, so that a growing map stays cheap. */
static void sort(struct op_perf_map_table *map)
{
	struct op_perf_map_entry *entries = map->entries.items;
	size_t old = map->sorted;
	size_t added = map->entries.count - old;
	AUTO_FREE struct op_perf_map_entry *fresh = old ? calloc(added, sizeof(*fresh)) : NULL;

	if (fresh) {
		memcpy(fresh, entries + old, added * sizeof(*fresh));
		qsort(fresh, added, sizeof(*fresh), by_start);
		for (size_t to = old + added; added;)
			entries[--to] = old && by_start(&entries[old - 1], &fresh[added - 1]) > 0
			                        ? entries[--old]
			                        : fresh[--added];
	} else {
		qsort(entries, map->entries.count, sizeof(*entries), by_start);
		old = 0;
	}
	for (size_t i = old; i < map->entries.count; i++)
		entries[i].reach =
			MAX(entries[i].start + entries[i].size, i ? entries[i - 1].reach : 0);
	map->sorted = map->entries.count;
}

/* An entry's first generation: names are appended, so their offsets rise with time. */
static uint64_t generation_of(const struct op_perf_map_table *map,
                              const struct op_perf_map_entry *entry)
{
	return map->cleared + entry->name + 2;
}

uint32_t op_perf_map_table_generation(const struct op_perf_map_table *map)
{
	const uint64_t generation = map->cleared + map->names.size + 1;

	return generation <= UINT32_MAX ? (uint32_t)generation : 0;
}

const char *op_perf_map_table_find(struct op_perf_map_table *map, uint64_t address,
                                   uint32_t generation)
{
	const struct op_perf_map_entry *entries = map->entries.items;
	const struct op_perf_map_entry *latest = NULL;
	size_t above = 0;

	if (map->sorted < map->entries.count)
		sort(map);
	for (size_t high = map->entries.count; above < high;) {
		const size_t middle = above + (high - above) / 2;

		if (entries[middle].start <= address)
			above = middle + 1;
		else
			high = middle;
	}
	for (size_t i = above; i-- && entries[i].reach > address && above - i <= OVERLAPS_MAX;)
		if (address - entries[i].start < entries[i].size &&
		    (!generation || generation_of(map, &entries[i]) <= generation) &&
		    (!latest || entries[i].name > latest->name))
			latest = &entries[i];
	return latest ? map->names.data + latest->name : NULL;
}

size_t op_perf_map_table_bytes(const struct op_perf_map_table *map)
{
	return map->entries.capacity * sizeof(*map->entries.items) + map->names.capacity;
}

void op_perf_map_table_clear(struct op_perf_map_table *map)
{
	const uint64_t cleared = map->cleared + map->names.size;

	op_perf_map_table_free(map);
	map->cleared = cleared;
}

void op_perf_map_table_free(struct op_perf_map_table *map)
{
	free(map->entries.items);
	op_text_free(&map->names);
	*map = (struct op_perf_map_table){ 0 };
}
