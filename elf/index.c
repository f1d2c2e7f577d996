#include <limits.h>

#include "base/cursor.h"
#include "elf/index_internal.h"

enum {
	ROWS_PER_STRETCH = 16
};

static bool ranges_are_valid(struct op_ranges ranges, uint32_t string_bytes)
{
	uint64_t end = 0;

	for (uint32_t i = 0; i < ranges.count; i++) {
		const struct op_named_range *range = &ranges.items[i];

		if (range->offset < end || !range->size || range->name >= string_bytes ||
		    __builtin_add_overflow(range->offset, range->size, &end))
			return false;
	}
	return true;
}

static bool reg_rule_is_valid(struct op_reg_rule rule)
{
	return rule.kind < OP_REG_RULE_KINDS && rule.reg < OP_REGISTERS;
}

static bool rows_are_valid(const struct op_unwind_table *rows, uint32_t rule_count)
{
	for (uint32_t i = 0; i < rule_count; i++) {
		const struct op_unwind_rule *rule = &rows->rules[i];

		if (!reg_rule_is_valid(rule->cfa) || !reg_rule_is_valid(rule->ra) ||
		    !reg_rule_is_valid(rule->fp) || !reg_rule_is_valid(rule->spare))
			return false;
	}
	for (uint32_t i = 0; i < rows->count; i++)
		if (rows->rule_of[i] >= rule_count ||
		    (i && rows->offsets[i] <= rows->offsets[i - 1]))
			return false;
	return true;
}

/* Every offset into the strings must start a string of at most OP_INDEX_NAME_MAX bytes. */
static bool strings_are_valid(const char *strings, size_t size)
{
	if (!size || strings[0] || strings[size - 1])
		return false;
	for (size_t at = 0; size - at > OP_INDEX_NAME_MAX;) {
		const char *end = memrchr(strings + at, 0, OP_INDEX_NAME_MAX + 1);

		if (!end)
			return false;
		at = (size_t)(end - strings) + 1;
	}
	return true;
}

static bool is_file_name(const char *name)
{
	return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

static const void *take_piece(struct op_cursor *bytes, uint32_t count, size_t item_size)
{
	const uint8_t *start = op_cursor_take_array(bytes, count, item_size);

	op_cursor_take(bytes, -(count * item_size) % OP_INDEX_ALIGNMENT);
	return start;
}

static bool parse_index(struct op_index *index, struct op_cursor all)
{
	struct op_index_trailer trailer;
	struct op_cursor bytes = op_cursor_split(&all, all.left - sizeof(trailer));
	struct op_unwind_table *rows = &index->rows;

	op_cursor_copy(&all, &trailer, sizeof(trailer));
	rows->rules = take_piece(&bytes, trailer.rule_count, sizeof(*rows->rules));
	rows->offsets = take_piece(&bytes, trailer.row_count, sizeof(*rows->offsets));
	rows->rule_of = take_piece(&bytes, trailer.row_count, sizeof(*rows->rule_of));
	rows->count = trailer.row_count;
	rows->calls = take_piece(&bytes, trailer.call_count, sizeof(*rows->calls));
	rows->call_count = trailer.call_count;
	rows->machine = trailer.machine;
	index->strings = take_piece(&bytes, trailer.string_bytes, sizeof(*index->strings));
	index->string_bytes = trailer.string_bytes;
	index->functions.items =
		take_piece(&bytes, trailer.function_count, sizeof(struct op_named_range));
	index->functions.count = trailer.function_count;
	index->objects.items =
		take_piece(&bytes, trailer.object_count, sizeof(struct op_named_range));
	index->objects.count = trailer.object_count;
	if (bytes.failed || bytes.left || trailer.magic != OP_INDEX_MAGIC ||
	    trailer.build_id.size > OP_BUILD_ID_MAX || trailer.debug_link >= trailer.string_bytes ||
	    !strings_are_valid(index->strings, trailer.string_bytes) ||
	    !ranges_are_valid(index->functions, trailer.string_bytes) ||
	    !ranges_are_valid(index->objects, trailer.string_bytes) ||
	    !rows_are_valid(&index->rows, trailer.rule_count))
		return false;
	const char *link = index->strings + trailer.debug_link;

	index->info.build_id.size = trailer.build_id.size;
	memcpy(index->info.build_id.bytes, trailer.build_id.bytes, trailer.build_id.size);
	index->info.debug_link = is_file_name(link) ? link : NULL;
	index->info.data_end = trailer.data_end;
	index->info.has_symtab = trailer.flags & OP_INDEX_HAS_SYMTAB;
	index->info.debug_matched = trailer.flags & OP_INDEX_DEBUG_MATCHED;
	index->info.has_source = trailer.flags & OP_INDEX_HAS_SOURCE;
	index->info.is_go = trailer.flags & OP_INDEX_GO;
	index->info.defers_calls = trailer.flags & OP_INDEX_DEFERS_CALLS;
	index->info.lacks_rules = trailer.flags & OP_INDEX_LACKS_RULES;
	return true;
}

/* A binary search through all of a large file's rows would miss the CPU cache at each step. */
bool op_unwind_table_divide(struct op_unwind_table *rows)
{
	const uint32_t last = rows->count ? rows->offsets[rows->count - 1] : 0;

	while (rows->shift < 31 && last >> rows->shift > rows->count / ROWS_PER_STRETCH)
		rows->shift++;
	rows->stretches = (last >> rows->shift) + 1;
	uint32_t *before = calloc((size_t)rows->stretches + 1, sizeof(*before));

	if (!before)
		return false;
	for (uint32_t row = 0; row < rows->count; row++)
		before[(rows->offsets[row] >> rows->shift) + 1] = row + 1;
	for (uint32_t i = 1; i <= rows->stretches; i++)
		before[i] = MAX(before[i], before[i - 1]);
	rows->before = before;
	return true;
}

int op_index_load(const uint8_t *bytes, size_t size, uint64_t serial, struct op_index **index,
                  struct op_error *err)
{
	AUTO_FREE struct op_index *made = calloc(1, sizeof(*made));
	AUTO_FREE struct op_index_memo *memo = malloc(sizeof(*memo));

	if (!made || !memo)
		return op_fail_memory(err);
	if (!parse_index(made, op_cursor_over(bytes, size)))
		return op_fail(err, ENOEXEC, "the index made from it is malformed");
	if (!op_unwind_table_divide(&made->rows))
		return op_fail_memory(err);
	*memo = (struct op_index_memo){ .lock = PTHREAD_MUTEX_INITIALIZER };
	made->memo = TAKE(memo);
	made->rows.serial = serial;
	made->info.bytes = size + sizeof(*made) + sizeof(*memo) +
	                   ((size_t)made->rows.stretches + 1) * sizeof(*made->rows.before);
	*index = TAKE(made);
	return 0;
}

int op_index_build(struct op_indexer *indexer, struct op_index_files files, uint32_t contents,
                   struct op_index **index, struct op_error *err)
{
	const struct op_worker_call call = { .kind = OP_WORKER_INDEX,
		                             .contents = contents,
		                             .files = files };
	struct op_answer answer = { 0 };
	int result = op_indexer_run(indexer, &call, &answer, err);

	if (result == 0)
		result = op_index_load(answer.bytes, answer.size, op_indexer_serial(indexer), index,
		                       err);
	if (result == 0)
		(*index)->answer = answer;
	else
		op_answer_free(&answer);
	return result;
}

void op_index_free(struct op_index *index)
{
	if (!index)
		return;
	op_map_free(&index->memo->demangled);
	op_arena_free(&index->memo->strings);
	op_map_free(&index->memo->locations);
	op_map_free(&index->memo->source_strings);
	op_arena_free(&index->memo->source_values);
	free(index->memo);
	free(index->rows.before);
	op_answer_free(&index->answer);
	free(index);
}

const struct op_index_info *op_index_info(const struct op_index *index)
{
	return &index->info;
}

void op_index_set_meter(struct op_index *index, struct op_index_meter meter)
{
	index->memo->meter = meter;
}

const struct op_named_range *op_ranges_find(struct op_ranges ranges, uint64_t offset)
{
	const struct op_named_range *range = ranges.items;

	if (!ranges.count)
		return NULL;
	for (uint32_t left = ranges.count; left > 1; left -= left / 2)
		range += range[left / 2].offset <= offset ? left / 2 : 0;
	return offset >= range->offset && offset - range->offset < range->size ? range : NULL;
}

const struct op_unwind_rule *op_unwind_table_find(const struct op_unwind_table *rows,
                                                  uint32_t offset)
{
	if (!rows->count || offset < rows->offsets[0])
		return NULL;
	const uint32_t stretch = MIN(offset >> rows->shift, rows->stretches - 1);
	uint32_t row = MAX(rows->before[stretch], 1) - 1;

	__builtin_prefetch(&rows->rule_of[row]);
	for (uint32_t left = rows->before[stretch + 1] - row; left > 1; left -= left / 2)
		row += rows->offsets[row + left / 2] <= offset ? left / 2 : 0;
	return &rows->rules[rows->rule_of[row]];
}

int op_index_find_function(struct op_indexer *indexer, int fd, const char *name,
                           uint64_t *file_offset, struct op_error *err)
{
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call call = { .kind = OP_WORKER_FIND,
		                             .files = { fd, -1 },
		                             .args = &args };

	op_text_bytes(&args, name, strlen(name) + 1);
	const int result = op_indexer_run(indexer, &call, &answer, err);

	if (result < 0)
		return result;
	if (answer.size != sizeof(*file_offset))
		return op_fail(err, EPROTO, "the indexer's answer is malformed");
	memcpy(file_offset, answer.bytes, sizeof(*file_offset));
	return 0;
}

int op_index_check_offset(struct op_indexer *indexer, int fd, uint64_t file_offset,
                          struct op_error *err)
{
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call call = { .kind = OP_WORKER_CHECK_OFFSET,
		                             .files = { fd, -1 },
		                             .args = &args };

	op_text_bytes(&args, &file_offset, sizeof(file_offset));
	const int result = op_indexer_run(indexer, &call, &answer, err);

	if (result < 0)
		return result;
	if (answer.size != args.size || memcmp(answer.bytes, args.data, args.size) != 0)
		return op_fail(err, EPROTO, "the indexer's answer is malformed");
	return 0;
}
