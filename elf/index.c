#include <limits.h>

#include "base/cursor.h"
#include "elf/index_internal.h"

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

static bool rules_are_valid(const struct op_unwind_table *rows)
{
	if (rows->rule_count > OP_INDEX_RULES_MAX)
		return false;
	for (uint32_t i = 0; i < rows->rule_count; i++) {
		const struct op_unwind_rule *rule = &rows->rules[i];

		if (!reg_rule_is_valid(rule->cfa) || !reg_rule_is_valid(rule->ra) ||
		    !reg_rule_is_valid(rule->fp) || !reg_rule_is_valid(rule->spare))
			return false;
	}
	return true;
}

/* Whatever the entries hold, a search then stays among them. */
static bool stretches_are_valid(const struct op_offset_table *table)
{
	for (uint32_t i = 0; i < table->stretches; i++)
		if (table->before[i] >
		    (i + 1 < table->stretches ? table->before[i + 1] : table->count))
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

static struct op_offset_table take_table(struct op_cursor *bytes, struct op_offset_counts counts)
{
	const uint32_t *entries = take_piece(bytes, counts.entries, sizeof(*entries));

	return (struct op_offset_table){ entries,
		                         take_piece(bytes, counts.stretches, sizeof(uint32_t)),
		                         counts.entries, counts.stretches };
}

static bool parse_index(struct op_index *index, struct op_cursor all)
{
	struct op_index_trailer trailer;
	struct op_cursor bytes = op_cursor_split(&all, all.left - sizeof(trailer));
	struct op_unwind_table *rows = &index->rows;

	op_cursor_copy(&all, &trailer, sizeof(trailer));
	rows->rules = take_piece(&bytes, trailer.rule_count, sizeof(*rows->rules));
	rows->rule_count = trailer.rule_count;
	rows->rule_at = take_table(&bytes, trailer.rows);
	rows->machine = trailer.machine;
	index->calls.callees = take_piece(&bytes, trailer.callee_count, sizeof(struct op_callee));
	index->calls.callee_count = trailer.callee_count;
	index->calls.sites = take_table(&bytes, trailer.calls);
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
	    !ranges_are_valid(index->objects, trailer.string_bytes) || !rules_are_valid(rows) ||
	    !stretches_are_valid(&rows->rule_at) || !stretches_are_valid(&index->calls.sites))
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
	index->info.defers_rules = trailer.flags & OP_INDEX_DEFERS_RULES;
	index->info.lacks_rules = trailer.flags & OP_INDEX_LACKS_RULES;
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
	*memo = (struct op_index_memo){ .lock = PTHREAD_MUTEX_INITIALIZER };
	made->memo = TAKE(memo);
	made->rows.serial = serial;
	made->info.bytes = size + sizeof(*made) + sizeof(*memo);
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
	const uint32_t rank = op_offset_table_rank(&rows->rule_at, offset);
	const uint32_t id =
		rank ? op_offset_entry_value(rows->rule_at.entries[rank - 1]) : UINT32_MAX;

	return id < rows->rule_count ? &rows->rules[id] : NULL;
}

const struct op_callee *op_call_table_find(const struct op_call_table *calls, uint64_t after)
{
	const uint32_t rank = op_offset_table_rank(&calls->sites, (uint32_t)after);

	if (after > UINT32_MAX || !op_offset_table_ends_at(&calls->sites, rank, (uint32_t)after))
		return NULL;
	const uint32_t id = op_offset_entry_value(calls->sites.entries[rank - 1]);

	return id < calls->callee_count ? &calls->callees[id] : NULL;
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
