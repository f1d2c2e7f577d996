/* The job that finds lines and inlined functions: its input, its providers and its answer. */
#include "base/sort.h"
#include "elf/worker/dwarf/locate.h"
#include "elf/worker/go_table.h"
#include "elf/worker/jobs.h"
#include "elf/worker_protocol.h"

struct writer {
	struct op_text records;
	struct op_text strings;
	struct op_map offsets; /* in `strings`, by a string's address */
};

static void writer_free(struct writer *writer)
{
	op_text_free(&writer->records);
	op_text_free(&writer->strings);
	op_map_free(&writer->offsets);
}

static uint32_t add_string(struct writer *writer, const char *string)
{
	if (!string)
		return 0;
	uintptr_t offset = (uintptr_t)op_map_get(&writer->offsets, (uintptr_t)string);

	if (!offset) {
		offset = writer->strings.size;
		op_text_bytes(&writer->strings, string, strlen(string) + 1);
		writer->strings.failed |=
			!op_map_put(&writer->offsets, (uintptr_t)string, (void *)offset);
	}
	return (uint32_t)offset;
}

static void add_query(struct writer *writer, const struct op_query *query)
{
	const struct op_locate_record record = {
		query->position,    (uint16_t)query->count,
		query->is_partial,  query->is_partial || query->may_change,
		query->lacks_scope, query->lacks_go_calls
	};

	op_text_bytes(&writer->records, &record, sizeof(record));
	for (uint32_t i = 0; i < query->count; i++) {
		const struct op_location *location = &query->locations[i];
		const uint32_t fields[] = {
			add_string(writer, i + 1 < query->count ? location->function : NULL),
			add_string(writer, location->line ? location->file : NULL),
			location->line,
		};

		op_text_bytes(&writer->records, fields, sizeof(fields));
		op_text_bytes(&writer->records, &(uint64_t){ query->bodies ? query->bodies[i] : 0 },
		              sizeof(uint64_t));
	}
}

/* `census` is NULL unless it is new. */
static void write_answer(struct op_queries queries, const struct op_census *census,
                         struct op_text *answer)
{
	CLEANUP(writer_free) struct writer writer = { 0 };

	op_text_char(&writer.strings, '\0');
	for (size_t i = 0; i < queries.count; i++)
		if (queries.items[i].count)
			add_query(&writer, &queries.items[i]);
	const struct op_locate_answer header = {
		.has_census = census != NULL,
		.census_count = census ? (uint32_t)census->count : 0,
		.string_bytes = (uint32_t)writer.strings.size,
	};

	op_text_bytes(answer, &header, sizeof(header));
	if (census)
		op_text_bytes(answer, census->items, census->count * sizeof(*census->items));
	op_text_bytes(answer, writer.strings.data, writer.strings.size);
	op_text_bytes(answer, writer.records.data, writer.records.size);
	answer->failed |= writer.strings.failed || writer.records.failed;
}

/* Returns how many queries are left for the next provider. */
static size_t locate_go(struct op_dwarf_pool *pool, const struct op_elf *image,
                        struct op_queries queries)
{
	const struct op_go_table table = op_go_table_find(image);
	struct op_location found[OP_LOCATIONS_MAX];
	size_t left = queries.count;

	for (size_t i = 0; table.count && i < queries.count; i++) {
		struct op_query *query = &queries.items[i];
		const uint32_t count =
			op_go_locate(&table, query->address, found, OP_LOCATIONS_MAX);

		if (!count)
			continue;
		query->locations = op_arena_copy(&pool->arena, found, count * sizeof(*found));
		query->count = query->locations ? count : 0;
		query->lacks_go_calls = !found[0].line;
		pool->failed |= !query->locations;
		left--;
	}
	return left;
}

void op_worker_locate(const struct op_input *input, struct op_cursor args, struct op_text *answer)
{
	CLEANUP(op_dwarf_pool_free) struct op_dwarf_pool pool = { 0 };
	AUTO_TEXT struct op_text wants = { 0 };
	struct op_locate_args header;

	op_cursor_copy(&args, &header, sizeof(header));
	const void *known = op_cursor_take_array(&args, header.census_count, sizeof(uint64_t));
	struct op_census census = { known, known ? header.census_count : 0, header.has_census };
	const size_t count = args.left / sizeof(uint64_t);
	AUTO_FREE struct op_query *items = calloc(count + 1, sizeof(*items));
	const struct op_queries queries = { items, count };

	for (size_t i = 0; items && i < count; i++) {
		items[i].position = (uint32_t)i;
		op_elf_code_address(&input->image, op_cursor_u64(&args), &items[i].address);
	}
	if (!items || !op_sort_by_key(items, count, sizeof(*items))) {
		answer->failed = true;
		return;
	}
	if (locate_go(&pool, &input->image, queries))
		op_dwarf_locate(&pool, input, queries, &census,
		                header.has_supplements ? NULL : &wants);
	if (wants.size) {
		op_text_bytes(answer, &(struct op_locate_answer){ .wants_files = true },
		              sizeof(struct op_locate_answer));
		op_text_bytes(answer, wants.data, wants.size);
	} else {
		write_answer(queries, census.is_known && !header.has_census ? &census : NULL,
		             answer);
	}
	answer->failed |= pool.failed || wants.failed;
}
