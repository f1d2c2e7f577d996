/*
 * Names and lines from an index. A worker demangles only the names and finds only the lines that
 * are asked for, and the index's memo keeps its answers.
 */
#include <limits.h>

#include "base/cursor.h"
#include "base/vector.h"
#include "elf/index_internal.h"

/* One call of op_index_name. */
struct lookup {
	struct op_indexer *indexer;
	const struct op_index *index;
	const struct op_frame *frames;
	struct op_name *names;
	size_t count;
	struct op_arena *strings;
};

/* What a worker is asked about: sorted, and each once. */
typedef OP_VECTOR(uint64_t) key_list;

static void free_keys(key_list *keys)
{
	free(keys->items);
}

static int compare_keys(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left;
	const uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static void sort_keys(key_list *keys)
{
	size_t kept = 0;

	qsort(keys->items, keys->count, sizeof(*keys->items), compare_keys);
	for (size_t i = 0; i < keys->count; i++)
		if (!kept || keys->items[i] != keys->items[kept - 1])
			keys->items[kept++] = keys->items[i];
	keys->count = kept;
}

static uint64_t offset_of(const struct op_frame *frame)
{
	return frame->offset - (frame->role == OP_FRAME_RETURN);
}

/* Returns 0 or -errno. A file that ran into the time limit is not waited for again. */
static int call_worker(const struct lookup *lookup, const struct op_worker_call *call,
                       struct op_answer *answer)
{
	struct op_index_memo *memo = lookup->index->memo;
	const uint32_t bit = 1U << call->kind;

	{
		LOCKED(&memo->lock);
		if (memo->failed_kinds & bit)
			return -ETIMEDOUT;
	}
	const int result = op_indexer_run(lookup->indexer, call, answer, NULL);

	if (result == -ETIMEDOUT) {
		LOCKED(&memo->lock);
		memo->failed_kinds |= bit;
	}
	return result;
}

static bool find_symbols(const struct lookup *lookup, const char *base_name)
{
	const struct op_index *index = lookup->index;
	const enum op_cause cause = index->info.has_symtab ? OP_CAUSE_NO_SYMBOL : OP_CAUSE_STRIPPED;
	AUTO_TEXT struct op_text text = { 0 };

	for (size_t i = 0; i < lookup->count; i++) {
		const struct op_frame *frame = &lookup->frames[i];
		const struct op_named_range *range = op_ranges_find(
			frame->role == OP_FRAME_DATA ? index->objects : index->functions,
			offset_of(frame));
		struct op_name *name = &lookup->names[i];

		*name = (struct op_name){ .real.function = "[unknown]",
			                  .cause = cause,
			                  .quality = OP_NAME_UNKNOWN };
		if (!range)
			continue;
		if (index->strings[range->name]) {
			*name = op_name_of(index->strings + range->name);
			continue;
		}
		text.size = 0;
		op_text_printf(&text, "[%s+0x%llx]", base_name, (unsigned long long)range->offset);
		const char *made =
			text.failed ? NULL
				    : op_arena_string(lookup->strings, op_text_string(&text));

		if (!made)
			return false;
		name->real.function = made;
		name->quality = OP_NAME_FUNCTION;
	}
	return true;
}

/*
 * Swaps in the demangled names that are known, and lists the others in `missing`, if given. Names
 * that are swapped already point outside the index's strings.
 */
static bool recall_demangled(const struct lookup *lookup, key_list *missing)
{
	const struct op_index *index = lookup->index;

	LOCKED(&index->memo->lock);
	for (size_t i = 0; i < lookup->count; i++) {
		const char *symbol = lookup->names[i].real.function;
		const uint64_t key = (uintptr_t)symbol - (uintptr_t)index->strings;

		if (key >= index->string_bytes || symbol[0] != '_' ||
		    (symbol[1] != 'Z' && symbol[1] != 'R'))
			continue;
		const char *known = op_map_get(&index->memo->demangled, key);

		if (known)
			lookup->names[i].real.function = known;
		else if (missing && !OP_VECTOR_PUSH(missing, key))
			return false;
	}
	return true;
}

/*
 * Copies a value into one of the memo's arenas and maps `key` to it, under the memo's lock. Returns
 * the copy, or NULL with errno EDQUOT past a limit and ENOMEM when out of memory.
 */
static const void *remember(struct op_index_memo *memo, struct op_map *map, uint64_t key,
                            struct op_arena *arena, const void *value, size_t size)
{
	/* A map has up to four slots for each entry. */
	if (arena->bytes > OP_INDEX_MEMO_MAX ||
	    (memo->meter.charge &&
	     !memo->meter.charge(memo->meter.context, size + 4 * sizeof(struct op_map_slot)))) {
		errno = EDQUOT;
		return NULL;
	}
	void *copy = op_arena_copy(arena, value, size);

	if (copy && op_map_put(map, key, copy))
		return copy;
	errno = ENOMEM;
	return NULL;
}

static bool remember_demangled(struct op_index_memo *memo, const key_list *keys,
                               struct op_cursor answer)
{
	LOCKED(&memo->lock);
	for (size_t i = 0; i < keys->count; i++) {
		const char *name = op_cursor_string(&answer);

		if (!*name || strlen(name) > OP_INDEX_NAME_MAX)
			break;
		if (!op_map_get(&memo->demangled, keys->items[i]) &&
		    !remember(memo, &memo->demangled, keys->items[i], &memo->strings, name,
		              strlen(name) + 1))
			return errno != ENOMEM;
	}
	return true;
}

/* Without a worker, names stay mangled, which is still right. */
static bool demangle(const struct lookup *lookup)
{
	CLEANUP(free_keys) key_list keys = { 0 };
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call call = { .kind = OP_WORKER_DEMANGLE,
		                             .files = { -1, -1 },
		                             .args = &args };

	if (!recall_demangled(lookup, &keys))
		return false;
	if (!keys.count)
		return true;
	sort_keys(&keys);
	for (size_t i = 0; i < keys.count; i++) {
		const char *name = lookup->index->strings + keys.items[i];

		op_text_bytes(&args, name, strlen(name) + 1);
	}
	if (call_worker(lookup, &call, &answer) < 0)
		return !args.failed;
	return remember_demangled(lookup->index->memo, &keys,
	                          op_cursor_over(answer.bytes, answer.size)) &&
	       recall_demangled(lookup, NULL);
}

static bool has_lines(const struct op_frame *frame)
{
	return frame->role != OP_FRAME_DATA;
}

static void set_line(struct op_name *name, const struct op_source_line *line)
{
	name->real.file = line->file;
	name->real.line = line->number;
}

/* Sets the lines that the memo has, and lists the other frames' offsets in `missing`. */
static bool recall_lines(const struct lookup *lookup, key_list *missing)
{
	struct op_index_memo *memo = lookup->index->memo;

	LOCKED(&memo->lock);
	for (size_t i = 0; i < lookup->count; i++) {
		if (!has_lines(&lookup->frames[i]))
			continue;
		const uint64_t offset = offset_of(&lookup->frames[i]);
		const struct op_source_line *known = op_map_get(&memo->lines, offset);

		if (known)
			set_line(&lookup->names[i], known);
		else if (!OP_VECTOR_PUSH(missing, offset))
			return false;
	}
	return true;
}

/* Returns the memo's one copy of a source file's name, or NULL if there is no room for it. */
static const char *remember_file(struct op_index_memo *memo, const char *file)
{
	const size_t size = strlen(file) + 1;
	const uint64_t hash = op_hash_bytes(file, size);
	const char *known = op_map_get(&memo->files, hash);

	if (known && strcmp(known, file) == 0)
		return known;
	return remember(memo, &memo->files, hash, &memo->line_values, file, size);
}

/* Keeps as many as there is room for. The worker is asked for the rest again next time. */
static void remember_lines(struct op_index_memo *memo, const key_list *keys,
                           const struct op_source_line *lines)
{
	LOCKED(&memo->lock);
	for (size_t i = 0; i < keys->count; i++) {
		struct op_source_line line = lines[i];

		if (op_map_get(&memo->lines, keys->items[i]))
			continue;
		if ((line.file && !(line.file = remember_file(memo, line.file))) ||
		    !remember(memo, &memo->lines, keys->items[i], &memo->line_values, &line,
		              sizeof(line)))
			return;
	}
}

/* Fills `lines`, which starts as zeroes. Returns false when out of memory. */
static bool read_lines(struct op_cursor *answer, struct op_source_line *lines, size_t count,
                       struct op_arena *strings)
{
	const char *last = NULL;

	for (size_t i = 0; i < count; i++) {
		const uint32_t number = op_cursor_u32(answer);
		const char *file = op_cursor_string(answer);

		if (!number || !*file || strlen(file) >= PATH_MAX)
			continue;
		if (!last || strcmp(file, last) != 0)
			last = op_arena_string(strings, file);
		if (!last)
			return false;
		lines[i] = (struct op_source_line){ last, number };
	}
	return true;
}

/* Hands each frame that is among `keys` its line, or else the `cause` for having none. */
static void set_lines(const struct lookup *lookup, const key_list *keys,
                      const struct op_source_line *lines, enum op_cause cause)
{
	for (size_t i = 0; i < lookup->count; i++) {
		const uint64_t offset = offset_of(&lookup->frames[i]);
		const uint64_t *key =
			bsearch(&offset, keys->items, keys->count, sizeof(offset), compare_keys);

		if (key && has_lines(&lookup->frames[i])) {
			set_line(&lookup->names[i], &lines[key - keys->items]);
			lookup->names[i].line_cause = cause;
		}
	}
}

static bool find_lines(const struct lookup *lookup, struct op_index_files files)
{
	CLEANUP(free_keys) key_list keys = { 0 };
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call call = { .kind = OP_WORKER_LINES,
		                             .files = files,
		                             .args = &args };

	if (!recall_lines(lookup, &keys))
		return false;
	if (!keys.count)
		return true;
	sort_keys(&keys);
	op_text_bytes(&args, keys.items, keys.count * sizeof(*keys.items));
	AUTO_FREE struct op_source_line *lines = calloc(keys.count, sizeof(*lines));

	if (!lines || args.failed)
		return false;
	const int result = call_worker(lookup, &call, &answer);

	if (result < 0) {
		set_lines(lookup, &keys, lines, op_cause_of_worker(result));
		return true;
	}
	struct op_cursor cursor = op_cursor_over(answer.bytes, answer.size);

	if (!read_lines(&cursor, lines, keys.count, lookup->strings))
		return false;
	set_lines(lookup, &keys, lines, OP_CAUSE_NONE);
	/* An answer made without the index's debug file is not final: that may open next time. */
	if (!cursor.failed && (files.debug >= 0 || !lookup->index->info.debug_matched))
		remember_lines(lookup->index->memo, &keys, lines);
	return true;
}

int op_index_name(struct op_indexer *indexer, const struct op_index *index,
                  struct op_index_files files, const char *base_name, const struct op_frame *frames,
                  size_t count, enum op_symbolize_detail detail, struct op_name *names,
                  struct op_arena *strings)
{
	const struct lookup lookup = { indexer, index, frames, names, count, strings };

	if (!find_symbols(&lookup, base_name) || !demangle(&lookup))
		return -ENOMEM;
	if (detail == OP_NAMES_AND_LINES && files.image >= 0 && !find_lines(&lookup, files))
		return -ENOMEM;
	return 0;
}
