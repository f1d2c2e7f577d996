/* Names from an index. Only names that are asked for get demangled, each once. */
#include <limits.h>

#include "base/cursor.h"
#include "base/vector.h"
#include "elf/index_internal.h"

/* One call of op_index_name. */
struct detail {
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
static int ask(const struct detail *detail, const struct op_worker_call *job,
               struct op_answer *answer)
{
	struct op_index_memo *memo = detail->index->memo;
	const uint32_t bit = 1U << job->kind;

	{
		LOCKED(&memo->lock);
		if (memo->failed_jobs & bit)
			return -ETIMEDOUT;
	}
	const int result = op_indexer_run(detail->indexer, job, answer, NULL);

	if (result == -ETIMEDOUT) {
		LOCKED(&memo->lock);
		memo->failed_jobs |= bit;
	}
	return result;
}

static bool look_up(const struct detail *detail, const char *base_name)
{
	const struct op_index *index = detail->index;
	const enum op_cause cause = index->info.has_symtab ? OP_CAUSE_NO_SYMBOL : OP_CAUSE_STRIPPED;
	AUTO_TEXT struct op_text text = { 0 };

	for (size_t i = 0; i < detail->count; i++) {
		const struct op_frame *frame = &detail->frames[i];
		const struct op_named_range *range = op_ranges_find(
			frame->role == OP_FRAME_DATA ? index->objects : index->functions,
			offset_of(frame));
		struct op_name *name = &detail->names[i];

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
				    : op_arena_string(detail->strings, op_text_string(&text));

		if (!made)
			return false;
		name->real.function = made;
		name->quality = OP_NAME_FUNCTION;
	}
	return true;
}

/*
 * Swaps in the demangled names that are known, and lists the others in `missing`, if given. Names
 * that are swapped already have no place in the index's strings.
 */
static bool recall_demangled(const struct detail *detail, key_list *missing)
{
	const struct op_index *index = detail->index;

	LOCKED(&index->memo->lock);
	for (size_t i = 0; i < detail->count; i++) {
		const char *symbol = detail->names[i].real.function;
		const uint64_t key = (uintptr_t)symbol - (uintptr_t)index->strings;

		if (key >= index->string_bytes || symbol[0] != '_' ||
		    (symbol[1] != 'Z' && symbol[1] != 'R'))
			continue;
		const char *known = op_map_get(&index->memo->demangled, key);

		if (known)
			detail->names[i].real.function = known;
		else if (missing && !OP_VECTOR_PUSH(missing, key))
			return false;
	}
	return true;
}

static bool remember_demangled(struct op_index_memo *memo, const key_list *keys,
                               struct op_cursor answer)
{
	LOCKED(&memo->lock);
	for (size_t i = 0; i < keys->count; i++) {
		const char *name = op_cursor_string(&answer);

		if (!*name || strlen(name) > OP_INDEX_NAME_MAX ||
		    memo->strings.bytes > OP_INDEX_MEMO_MAX)
			break;
		if (op_map_get(&memo->demangled, keys->items[i]))
			continue;
		/* A map has up to four slots for each entry. */
		if (memo->meter.charge &&
		    !memo->meter.charge(memo->meter.context,
		                        strlen(name) + 1 + 4 * sizeof(struct op_map_slot)))
			break;
		char *copy = op_arena_string(&memo->strings, name);

		if (!copy || !op_map_put(&memo->demangled, keys->items[i], copy))
			return false;
	}
	return true;
}

/* Without a worker, names stay mangled, which is still right. */
static bool demangle(const struct detail *detail)
{
	CLEANUP(free_keys) key_list keys = { 0 };
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call job = { .kind = OP_WORKER_DEMANGLE,
		                            .files = { -1, -1 },
		                            .args = &args };

	if (!recall_demangled(detail, &keys))
		return false;
	if (!keys.count)
		return true;
	sort_keys(&keys);
	for (size_t i = 0; i < keys.count; i++) {
		const char *name = detail->index->strings + keys.items[i];

		op_text_bytes(&args, name, strlen(name) + 1);
	}
	if (ask(detail, &job, &answer) < 0)
		return !args.failed;
	return remember_demangled(detail->index->memo, &keys,
	                          op_cursor_over(answer.bytes, answer.size)) &&
	       recall_demangled(detail, NULL);
}

static bool take_lines(const struct detail *detail, const key_list *keys, struct op_cursor answer)
{
	AUTO_FREE struct op_location *found = calloc(keys->count, sizeof(*found));
	const char *last = NULL;

	if (!found)
		return false;
	for (size_t i = 0; i < keys->count; i++) {
		const uint32_t line = op_cursor_u32(&answer);
		const char *file = op_cursor_string(&answer);

		if (!line || !*file || strlen(file) >= PATH_MAX)
			continue;
		if (!last || strcmp(file, last) != 0)
			last = op_arena_string(detail->strings, file);
		if (!last)
			return false;
		found[i] = (struct op_location){ .file = last, .line = line };
	}
	for (size_t i = 0; i < detail->count; i++) {
		const uint64_t offset = offset_of(&detail->frames[i]);
		const uint64_t *key =
			bsearch(&offset, keys->items, keys->count, sizeof(offset), compare_keys);

		if (key && detail->frames[i].role != OP_FRAME_DATA) {
			detail->names[i].real.file = found[key - keys->items].file;
			detail->names[i].real.line = found[key - keys->items].line;
		}
	}
	return true;
}

static bool find_lines(const struct detail *detail, struct op_index_files files)
{
	CLEANUP(free_keys) key_list keys = { 0 };
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call job = { .kind = OP_WORKER_LINES,
		                            .files = files,
		                            .args = &args };

	for (size_t i = 0; i < detail->count; i++)
		if (detail->frames[i].role != OP_FRAME_DATA &&
		    !OP_VECTOR_PUSH(&keys, offset_of(&detail->frames[i])))
			return false;
	if (!keys.count)
		return true;
	sort_keys(&keys);
	op_text_bytes(&args, keys.items, keys.count * sizeof(*keys.items));
	const int result = ask(detail, &job, &answer);

	if (result == 0)
		return take_lines(detail, &keys, op_cursor_over(answer.bytes, answer.size));
	const enum op_cause cause = op_cause_of_worker(result);

	for (size_t i = 0; i < detail->count; i++)
		detail->names[i].line_cause = cause;
	return !args.failed;
}

int op_index_name(struct op_indexer *indexer, const struct op_index *index,
                  struct op_index_files files, const char *base_name, const struct op_frame *frames,
                  size_t count, enum op_symbolize_detail detail, struct op_name *names,
                  struct op_arena *strings)
{
	const struct detail call = { indexer, index, frames, names, count, strings };

	if (!look_up(&call, base_name) || !demangle(&call))
		return -ENOMEM;
	if (detail == OP_NAMES_AND_LINES && files.image >= 0 && !find_lines(&call, files))
		return -ENOMEM;
	return 0;
}
