#include "symbols/jitdump.h"

#include <errno.h>

#define MAGIC 0x4a695444U
#define FLAG_ARCH_TIMESTAMP 1U
/* A record is stamped before it is written. */
#define WRITE_DELAY_NS (20 * NS_PER_MS)

enum {
	HEADER_BYTES = 40,
	PREFIX_BYTES = 16,
	LOAD_BYTES = PREFIX_BYTES + 40, /* before the name */
	CODE_LOAD = 0,
	CODE_MOVE = 1,
};

static int parse_header(struct op_jitdump *dump, struct op_cursor bytes)
{
	const uint32_t magic = op_cursor_u32(&bytes);

	op_cursor_u32(&bytes); /* the version */

	const uint32_t size = op_cursor_u32(&bytes);

	op_cursor_take(&bytes, 20); /* the machine, padding, the pid and a time */
	if (magic != MAGIC || size < HEADER_BYTES)
		return -EINVAL;
	dump->has_clock = !(op_cursor_u64(&bytes) & FLAG_ARCH_TIMESTAMP);
	dump->offset = size;
	return 0;
}

/* A timestamp of another clock or time namespace leaves only the time of reading to go by. */
static struct op_moment date(struct op_jitdump *dump, const struct op_jitdump_chunk *chunk,
                             uint64_t timestamp)
{
	if (!dump->has_clock || timestamp < chunk->started || timestamp > chunk->written.to)
		return chunk->written;
	dump->lags |= timestamp + WRITE_DELAY_NS < chunk->written.from;
	return (struct op_moment){ timestamp, timestamp };
}

static bool load_code(struct op_jitdump *dump, struct op_cursor body, struct op_moment made,
                      struct op_perf_map_table *map)
{
	op_cursor_take(&body, 16); /* the pid, the tid and the address once more */

	const uint64_t start = op_cursor_u64(&body);
	const uint64_t size = op_cursor_u64(&body);
	const uint64_t index = op_cursor_u64(&body);
	const size_t count = map->entries.count;
	const size_t loads = dump->loads.count;

	if (body.failed)
		return true;
	if (!op_perf_map_table_put(
		    map, start, size,
		    op_cursor_over(body.at, strnlen((const char *)body.at, body.left)), made))
		return false;
	if (map->entries.count == count || (loads && dump->loads.items[loads - 1].index >= index))
		return true;
	const struct op_jitdump_load load = { index, op_perf_map_entry_id(
							     map, &map->entries.items[count]) };

	return OP_VECTOR_PUSH(&dump->loads, load);
}

static int by_index(const void *key, const void *item)
{
	const uint64_t index = ((const struct op_jitdump_load *)item)->index;

	return (*(const uint64_t *)key > index) - (*(const uint64_t *)key < index);
}

static bool move_code(const struct op_jitdump *dump, struct op_cursor body, struct op_moment made,
                      struct op_perf_map_table *map)
{
	char name[OP_PERF_MAP_NAME_MAX];

	op_cursor_take(&body, 24); /* the pid, the tid, the address once more and the old one */

	const uint64_t start = op_cursor_u64(&body);
	const uint64_t size = op_cursor_u64(&body);
	const uint64_t index = op_cursor_u64(&body);
	const struct op_jitdump_load *load =
		body.failed || !dump->loads.count
			? NULL
			: bsearch(&index, dump->loads.items, dump->loads.count, sizeof(*load),
	                          by_index);
	const char *known = load ? op_perf_map_table_name(map, load->entry) : NULL;

	if (!known)
		return true;
	/* A copy, since adding to the table may move its names. */
	const size_t length = strnlen(known, sizeof(name));

	memcpy(name, known, length);
	return op_perf_map_table_put(map, start, size, op_cursor_over(name, length), made);
}

int op_jitdump_parse(struct op_jitdump *dump, struct op_jitdump_chunk chunk,
                     struct op_perf_map_table *map)
{
	if (!dump->offset)
		return chunk.bytes.left < HEADER_BYTES ? 0 : parse_header(dump, chunk.bytes);
	while (chunk.bytes.left >= PREFIX_BYTES) {
		struct op_cursor record = chunk.bytes;
		const uint32_t type = op_cursor_u32(&record);
		const uint32_t size = op_cursor_u32(&record);
		const uint64_t timestamp = op_cursor_u64(&record);

		if (size < PREFIX_BYTES)
			return -EINVAL;
		if (dump->offset + size > chunk.file_size ||
		    chunk.bytes.left < MIN(size, LOAD_BYTES + OP_PERF_MAP_NAME_MAX))
			break;
		const size_t present = MIN(size, chunk.bytes.left);
		const struct op_cursor body = op_cursor_split(&record, present - PREFIX_BYTES);

		if ((type == CODE_LOAD &&
		     !load_code(dump, body, date(dump, &chunk, timestamp), map)) ||
		    (type == CODE_MOVE &&
		     !move_code(dump, body, date(dump, &chunk, timestamp), map)))
			return -ENOMEM;
		dump->offset += size;
		op_cursor_take(&chunk.bytes, present);
	}
	return 0;
}

void op_jitdump_free(struct op_jitdump *dump)
{
	free(dump->loads.items);
	*dump = (struct op_jitdump){ 0 };
}
