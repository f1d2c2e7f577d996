/* Writes jitdump files, for tests and as seeds. */
#pragma once

#include "symbols/jitdump.h"

#define DUMP_WORDS(text, type, ...)                                                                \
	op_text_bytes(text, (type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }))

static inline void dump_header(struct op_text *dump, uint64_t flags)
{
	DUMP_WORDS(dump, uint32_t, 0x4a695444, 1, 40, 62, 0, 1);
	DUMP_WORDS(dump, uint64_t, 0, flags);
}

static inline void dump_load(struct op_text *dump, uint64_t time, uint64_t start, uint32_t size,
                             uint64_t index, const char *name)
{
	DUMP_WORDS(dump, uint32_t, 0, (uint32_t)(56 + strlen(name) + 1 + size));
	DUMP_WORDS(dump, uint64_t, time, 0, start, start, size, index);
	op_text_bytes(dump, name, strlen(name) + 1);
	for (uint32_t i = 0; i < size; i++)
		op_text_char(dump, 'x');
}

static inline void dump_move(struct op_text *dump, uint64_t time, uint64_t start, uint32_t size,
                             uint64_t index)
{
	DUMP_WORDS(dump, uint32_t, 1, 64);
	DUMP_WORDS(dump, uint64_t, time, 0, start, 0, start, size, index);
}

/* Parses the first `size` bytes, in chunks of at most `chunk_size`, as the file's reader does. */
static inline int parse_dump(struct op_jitdump *dump, const void *bytes, size_t size,
                             size_t chunk_size, struct op_moment written,
                             struct op_perf_map_table *map)
{
	int result = 0;

	for (uint64_t before = UINT64_MAX;
	     !result && dump->offset != before && dump->offset < size;) {
		const struct op_cursor chunk = op_cursor_over((const uint8_t *)bytes + dump->offset,
		                                              MIN(size - dump->offset, chunk_size));

		before = dump->offset;
		result = op_jitdump_parse(dump, (struct op_jitdump_chunk){ chunk, size, written },
		                          map);
	}
	return result;
}
