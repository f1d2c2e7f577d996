#include "symbols/perf_map_table.h"

#include "base/scan.h"

static uint64_t scan_hex(struct op_cursor *line)
{
	op_scan_blanks(line);
	op_scan_word(line, "0x");
	return op_scan_number(line, 16);
}

bool op_perf_map_table_put(struct op_perf_map_table *map, uint64_t start, uint64_t size,
                           struct op_cursor name, struct op_moment made)
{
	if (!name.left || !size || size > UINT32_MAX || start + size < start)
		return true;
	const struct op_perf_map_entry entry = { start, 0, (uint32_t)size,
		                                 (uint32_t)map->names.size, made };

	map->names.limit = UINT32_MAX;
	op_text_bytes(&map->names, name.at, MIN(name.left, OP_PERF_MAP_NAME_MAX));
	op_text_char(&map->names, '\0');
	return !map->names.failed && OP_VECTOR_PUSH(&map->entries, entry);
}

bool op_perf_map_table_add(struct op_perf_map_table *map, struct op_cursor *text,
                           struct op_moment made)
{
	for (struct op_cursor line; op_scan_line(text, &line);) {
		const uint64_t start = scan_hex(&line);
		const uint64_t size = scan_hex(&line);

		op_scan_expect(&line, " ");
		if (line.left && line.at[line.left - 1] == '\r')
			line.left--;
		if (!op_perf_map_table_put(map, start, size, op_scan_until(&line, '\0'), made))
			return false;
	}
	return true;
}

void op_perf_map_table_rewrite(struct op_perf_map_table *map, uint64_t time)
{
	map->edition = (uint32_t)map->names.size;
	map->rewritten = time;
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
void op_perf_map_table_sort(struct op_perf_map_table *map)
{
	struct op_perf_map_entry *entries = map->entries.items;
	size_t old = map->sorted;
	size_t added = map->entries.count - old;

	if (!added)
		return;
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

/* The entries that cover one address, as they lie in time around a moment. */
struct candidates {
	const struct op_perf_map_entry *before; /* the last that was surely made by then */
	const struct op_perf_map_entry *during; /* one that may have been */
	bool during_differ;
	const struct op_perf_map_entry *after[2]; /* the first two that were surely not */
};

static bool differ(const struct op_perf_map_table *map, const struct op_perf_map_entry *a,
                   const struct op_perf_map_entry *b)
{
	return a && b && strcmp(map->names.data + a->name, map->names.data + b->name) != 0;
}

static void consider(const struct op_perf_map_table *map, const struct op_perf_map_entry *entry,
                     struct op_moment moment, struct candidates *found)
{
	if (entry->made.to <= moment.from) {
		if (!found->before || entry->name > found->before->name)
			found->before = entry;
	} else if (entry->made.from <= moment.to) {
		found->during_differ |= differ(map, found->during, entry);
		found->during = entry;
	} else if (!found->after[0] || entry->name < found->after[0]->name) {
		found->after[1] = found->after[0];
		found->after[0] = entry;
	} else if (!found->after[1] || entry->name < found->after[1]->name) {
		found->after[1] = entry;
	}
}

static struct op_perf_map_match choose(const struct op_perf_map_table *map,
                                       const struct candidates *found)
{
	const struct op_perf_map_entry *const *after = found->after;
	struct op_perf_map_match match = { found->before ?: found->during };

	match.unclear = found->during_differ || differ(map, found->before, found->during);
	if (!match.entry && after[0]) {
		match.entry = after[0];
		match.later = true;
		/* Two that reached the file together may both have been made long before. */
		match.unclear =
			differ(map, after[0], after[1]) && after[1]->made.from <= after[0]->made.to;
	}
	if (match.unclear)
		match.entry = NULL;
	return match;
}

struct op_perf_map_match op_perf_map_table_at(struct op_perf_map_table *map, uint64_t address,
                                              struct op_moment moment, size_t overlaps)
{
	const struct op_perf_map_entry *entries = map->entries.items;
	const uint32_t first_name = moment.from >= map->rewritten ? map->edition : 0;
	struct candidates found = { 0 };
	size_t above = 0;

	op_perf_map_table_sort(map);
	for (size_t high = map->entries.count; above < high;) {
		const size_t middle = above + (high - above) / 2;

		if (entries[middle].start <= address)
			above = middle + 1;
		else
			high = middle;
	}
	bool gave_up = false;

	for (size_t i = above;
	     i-- && entries[i].reach > address && !(gave_up = above - i > overlaps);)
		if (address - entries[i].start < entries[i].size && entries[i].name >= first_name)
			consider(map, &entries[i], moment, &found);
	struct op_perf_map_match match = choose(map, &found);

	match.gave_up = gave_up;
	return match;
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
