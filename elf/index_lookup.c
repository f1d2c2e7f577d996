/*
 * Names from an index. A worker demangles only those that are asked for, and the index's memo keeps
 * its answers.
 */
#include <ctype.h>

#include "base/cursor.h"
#include "base/sort.h"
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

static bool sort_keys(key_list *keys)
{
	size_t kept = 0;

	if (!op_sort_by_key(keys->items, keys->count, sizeof(*keys->items)))
		return false;
	for (size_t i = 0; i < keys->count; i++)
		if (!kept || keys->items[i] != keys->items[kept - 1])
			keys->items[kept++] = keys->items[i];
	keys->count = kept;
	return true;
}

int op_memo_call(struct op_indexer *indexer, struct op_index_memo *memo,
                 const struct op_worker_call *call, struct op_answer *answer)
{
	{
		LOCKED(&memo->lock);
		if (memo->failures[call->kind])
			return memo->failures[call->kind];
	}
	const int result = op_indexer_run(indexer, call, answer, NULL);

	if (result == -ETIMEDOUT || result == -EFBIG) {
		LOCKED(&memo->lock);
		memo->failures[call->kind] = result;
	}
	return result;
}

static bool find_symbols(const struct lookup *lookup, const char *base_name)
{
	const struct op_index *index = lookup->index;
	const enum op_cause cause = index->info.has_symtab ? OP_CAUSE_NO_SYMBOL : OP_CAUSE_STRIPPED;
	const struct op_named_range *previous = NULL;
	AUTO_TEXT struct op_text text = { 0 };

	for (size_t i = 0; i < lookup->count; i++) {
		const struct op_frame *frame = &lookup->frames[i];
		const struct op_named_range *range = op_ranges_find(
			frame->role == OP_FRAME_DATA ? index->objects : index->functions,
			op_frame_code_offset(frame));
		struct op_name *name = &lookup->names[i];

		/* Frames come in order, so those of one function come together. */
		if (i && range == previous) {
			*name = name[-1];
			continue;
		}
		previous = range;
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

static bool may_be_mangled(const char *name)
{
	return (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R' ||
	                           (name[1] == 'D' && isdigit((unsigned char)name[2])))) ||
	       strstr(name, OP_ALIAS_SEPARATOR "_");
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

		if (key >= index->string_bytes || !may_be_mangled(symbol))
			continue;
		const char *known = op_map_get(&index->memo->demangled, key);

		if (known)
			lookup->names[i].real.function = known;
		else if (missing && !OP_VECTOR_PUSH(missing, key))
			return false;
	}
	return true;
}

const void *op_memo_put(struct op_index_memo *memo, struct op_map *map, uint64_t key,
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
		    !op_memo_put(memo, &memo->demangled, keys->items[i], &memo->strings, name,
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
	if (!sort_keys(&keys))
		return false;
	for (size_t i = 0; i < keys.count; i++) {
		const char *name = lookup->index->strings + keys.items[i];

		op_text_bytes(&args, name, strlen(name) + 1);
	}
	if (op_memo_call(lookup->indexer, lookup->index->memo, &call, &answer) < 0)
		return !args.failed;
	return remember_demangled(lookup->index->memo, &keys,
	                          op_cursor_over(answer.bytes, answer.size)) &&
	       recall_demangled(lookup, NULL);
}

int op_index_name(struct op_indexer *indexer, const struct op_index *index, const char *base_name,
                  const struct op_frame *frames, size_t count, struct op_name *names,
                  struct op_arena *strings)
{
	const struct lookup lookup = { indexer, index, frames, names, count, strings };

	return find_symbols(&lookup, base_name) && demangle(&lookup) ? 0 : -ENOMEM;
}
