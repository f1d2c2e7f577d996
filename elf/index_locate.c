/*
 * Lines and inlined functions. A worker finds them only for the offsets that are asked for, and the
 * index's memo keeps its answers.
 */
#include "base/cursor.h"
#include "base/sort.h"
#include "base/vector.h"
#include "elf/index_internal.h"

/* What the memo has for an offset. The last location has no function. */
struct located {
	uint32_t count;
	bool is_partial;
	bool may_change;
	bool lacks_scope;
	bool lacks_go_calls;
	struct op_location items[];
};

/* A frame that the memo has no answer for. */
struct missing {
	uint64_t offset;
	struct op_name *name;
};

struct missing_list {
	struct missing *items;
	size_t count;
	size_t capacity;
};

/* An inlined function that also has a copy of its own, at this offset. */
struct body {
	uint64_t offset;
	const char **function;
};

typedef OP_VECTOR(struct body) body_list;

/* One call of op_index_locate. */
struct lookup {
	struct op_indexer *indexer;
	const struct op_index *index;
	struct op_source_opener *opener;
	struct op_arena *strings;
	struct op_index_files files;
	bool is_final; /* no file is absent for a passing reason, so answers may be kept */
};

static void free_missing(struct missing_list *list)
{
	free(list->items);
}

static void free_bodies(body_list *list)
{
	free(list->items);
}

static void set_locations(struct op_name *name, const struct located *located)
{
	name->line_cause = located->is_partial       ? OP_CAUSE_DWARF_PARTIAL
	                   : located->lacks_go_calls ? OP_CAUSE_GO_CALLS
	                                             : OP_CAUSE_NONE;
	if (!located->count)
		return;
	name->lacks_scope = located->lacks_scope;
	name->inlined = located->items;
	name->inlined_count = located->count - 1;
	name->real.file = located->items[located->count - 1].file;
	name->real.line = located->items[located->count - 1].line;
}

static void set_cause(const struct missing *frames, size_t count, enum op_cause cause)
{
	for (size_t i = 0; i < count; i++)
		frames[i].name->line_cause = cause;
}

static size_t located_size(uint32_t count)
{
	return sizeof(struct located) + count * sizeof(struct op_location);
}

/* Replaces a string by the memo's one copy. Returns false if there is no room for that. */
static bool intern(struct op_index_memo *memo, const char **string)
{
	if (!*string)
		return true;
	const size_t size = strlen(*string) + 1;
	const uint64_t hash = op_hash_bytes(*string, size);
	const char *known = op_map_get(&memo->source_strings, hash);

	if (!known || strcmp(known, *string) != 0)
		known = op_memo_put(memo, &memo->source_strings, hash, &memo->source_values,
		                    *string, size);
	*string = known ?: *string;
	return known;
}

/* Keeps it if there is room. If not, the worker is asked again next time. */
static void remember(struct op_index_memo *memo, uint64_t offset, struct located *located)
{
	LOCKED(&memo->lock);

	if (op_map_get(&memo->locations, offset))
		return;
	for (uint32_t i = 0; i < located->count; i++)
		if (!intern(memo, &located->items[i].function) ||
		    !intern(memo, &located->items[i].file))
			return;
	op_memo_put(memo, &memo->locations, offset, &memo->source_values, located,
	            located_size(located->count));
}

static void remember_census(struct op_index_memo *memo, struct op_cursor census)
{
	LOCKED(&memo->lock);

	if (memo->has_census || census.left > OP_INDEX_MEMO_MAX ||
	    (memo->meter.charge && !memo->meter.charge(memo->meter.context, census.left)))
		return;
	if (census.left &&
	    !(memo->census = op_arena_copy(&memo->source_values, census.at, census.left)))
		return;
	memo->census_count = (uint32_t)(census.left / sizeof(uint64_t));
	memo->has_census = true;
}

/* Returns NULL for the empty string, and for one that is out of bounds or too long. */
static const char *string_at(struct op_cursor strings, uint32_t offset)
{
	op_cursor_take(&strings, offset);
	strings.left = MIN(strings.left, OP_INDEX_NAME_MAX + 1);
	const char *string = op_cursor_string(&strings);

	return *string ? string : NULL;
}

/* Returns NULL when out of memory. */
static struct located *read_located(struct op_cursor *answer, const struct op_locate_record *record,
                                    struct op_cursor strings, struct op_arena *arena,
                                    body_list *bodies)
{
	struct located *located = op_arena_alloc(arena, located_size(record->count));

	if (!located)
		return NULL;
	*located = (struct located){ record->count, record->is_partial, record->may_change,
		                     record->lacks_scope, record->lacks_go_calls };
	for (struct op_location *at = located->items; at < located->items + record->count; at++) {
		at->function = string_at(strings, op_cursor_u32(answer));
		at->file = string_at(strings, op_cursor_u32(answer));
		at->line = op_cursor_u32(answer);
		if (!at->function && at + 1 < located->items + record->count)
			at->function = "[unknown]";
		const struct body body = { op_cursor_u64(answer), &at->function };

		if (body.offset && !OP_VECTOR_PUSH(bodies, body))
			return NULL;
	}
	return located;
}

/*
 * DWARF spells types otherwise than a demangler, so a function that is both inlined and called
 * takes its symbol's name, unless that is of several. Returns false when out of memory.
 */
static bool name_after_bodies(const struct lookup *lookup, const body_list *bodies)
{
	AUTO_FREE struct op_frame *frames = calloc(bodies->count + 1, sizeof(*frames));
	AUTO_FREE struct op_name *names = calloc(bodies->count + 1, sizeof(*names));

	if (!frames || !names)
		return false;
	for (size_t i = 0; i < bodies->count; i++)
		frames[i].offset = bodies->items[i].offset;
	if (op_index_name(lookup->indexer, lookup->index, "", frames, bodies->count, names,
	                  lookup->strings) < 0)
		return false;
	for (size_t i = 0; i < bodies->count; i++)
		if (names[i].quality == OP_NAME_SYMBOL &&
		    !strstr(names[i].real.function, OP_ALIAS_SEPARATOR))
			*bodies->items[i].function = names[i].real.function;
	return true;
}

/* Returns 0, -ENOMEM, or -EPROTO for a malformed answer. */
static int read_answer(const struct lookup *lookup, const struct op_locate_answer *header,
                       struct op_cursor answer, const struct missing *frames, size_t count)
{
	struct op_index_memo *memo = lookup->index->memo;
	const struct op_cursor census =
		op_cursor_split(&answer, header->census_count * sizeof(uint64_t));
	struct op_cursor strings = op_cursor_split(&answer, header->string_bytes);
	AUTO_FREE struct located **found = calloc(count, sizeof(struct located *));
	CLEANUP(free_bodies) body_list bodies = { 0 };
	struct located nothing = { 0 };

	if (header->wants_files || !strings.left)
		return -EPROTO;
	if (!found || !(strings.at = op_arena_copy(lookup->strings, strings.at, strings.left)))
		return -ENOMEM;
	while (answer.left) {
		struct op_locate_record record;

		op_cursor_copy(&answer, &record, sizeof(record));
		if (record.position >= count || found[record.position] ||
		    record.count > OP_LOCATIONS_MAX)
			return -EPROTO;
		found[record.position] =
			read_located(&answer, &record, strings, lookup->strings, &bodies);
		if (!found[record.position])
			return -ENOMEM;
	}
	if (answer.failed)
		return -EPROTO;
	if (!name_after_bodies(lookup, &bodies))
		return -ENOMEM;
	if (header->has_census && lookup->is_final)
		remember_census(memo, census);
	for (size_t i = 0; i < count; i++) {
		struct located *located = found[i] ?: &nothing;

		if (lookup->is_final && !located->may_change)
			remember(memo, frames[i].offset, located);
		set_locations(frames[i].name, located);
	}
	return 0;
}

static int call_worker(const struct lookup *lookup, const struct missing *frames, size_t count,
                       bool has_supplements, struct op_answer *answer)
{
	struct op_index_memo *memo = lookup->index->memo;
	AUTO_TEXT struct op_text args = { 0 };
	const struct op_worker_call call = { .kind = OP_WORKER_LOCATE,
		                             .files = lookup->files,
		                             .args = &args };

	{
		LOCKED(&memo->lock);
		const struct op_locate_args header = { memo->census_count, memo->has_census,
			                               has_supplements };

		op_text_bytes(&args, &header, sizeof(header));
		op_text_bytes(&args, memo->census, memo->census_count * sizeof(uint64_t));
	}
	for (size_t i = 0; i < count; i++)
		op_text_bytes(&args, &frames[i].offset, sizeof(frames[i].offset));
	return op_memo_call(lookup->indexer, memo, &call, answer);
}

/* Returns false when out of memory. With `wants`, it may leave there a list of files instead. */
static bool ask(const struct lookup *lookup, const struct missing *frames, size_t count,
                struct op_answer *answer, struct op_cursor *wants)
{
	struct op_locate_answer header;
	int result = call_worker(lookup, frames, count, !wants, answer);

	if (result < 0) {
		set_cause(frames, count, op_cause_of_worker(result));
		return true;
	}
	struct op_cursor bytes = op_cursor_over(answer->bytes, answer->size);

	op_cursor_copy(&bytes, &header, sizeof(header));
	if (header.wants_files && wants) {
		*wants = bytes;
		return true;
	}
	result = read_answer(lookup, &header, bytes, frames, count);
	if (result == -EPROTO)
		set_cause(frames, count, op_cause_of_worker(result));
	return result != -ENOMEM;
}

/* Opens each list of files that a worker wants, and asks again about that list's frames. */
static bool ask_with_supplements(struct lookup *lookup, const struct missing *frames, size_t count,
                                 struct op_cursor wants)
{
	set_cause(frames, count, OP_CAUSE_DWARF_PARTIAL);
	for (size_t first = 0, end; wants.left && op_now() < lookup->opener->deadline;
	     first = end) {
		AUTO_ANSWER struct op_answer answer = { 0 };
		struct op_cursor paths = wants;

		while (*op_cursor_string(&wants))
			continue;
		paths.left -= wants.left;
		end = op_cursor_u32(&wants);
		if (end <= first || end > count)
			break;
		lookup->opener->open_supplements(lookup->opener, paths, &lookup->files);
		if (!ask(lookup, frames + first, end - first, &answer, NULL))
			return false;
	}
	return true;
}

static bool recall(struct op_index_memo *memo, const struct op_frame *frames, size_t count,
                   struct op_name *names, struct missing_list *missing)
{
	LOCKED(&memo->lock);

	for (size_t i = 0; i < count; i++) {
		if (frames[i].role == OP_FRAME_DATA)
			continue;
		const uint64_t offset = op_frame_code_offset(&frames[i]);
		const struct located *known = op_map_get(&memo->locations, offset);

		if (known)
			set_locations(&names[i], known);
		else if (!OP_VECTOR_PUSH(missing, (struct missing){ offset, &names[i] }))
			return false;
	}
	return true;
}

int op_index_locate(struct op_indexer *indexer, const struct op_index *index,
                    struct op_source_opener *opener, const struct op_frame *frames, size_t count,
                    struct op_name *names, struct op_arena *strings)
{
	CLEANUP(free_missing) struct missing_list missing = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	struct lookup lookup = { indexer, index, opener, strings };
	struct op_cursor wants = { 0 };

	if (!index->info.has_source)
		return 0;
	if (!recall(index->memo, frames, count, names, &missing))
		return -ENOMEM;
	if (!missing.count)
		return 0;
	if (!op_sort_by_key(missing.items, missing.count, sizeof(*missing.items)))
		return -ENOMEM;
	const enum op_cause cause = opener->open(opener, &lookup.files);

	if (cause) {
		set_cause(missing.items, missing.count, cause);
		return 0;
	}
	lookup.is_final = lookup.files.debug >= 0 || !index->info.debug_matched;
	if (!ask(&lookup, missing.items, missing.count, &answer, &wants) ||
	    (wants.left && !ask_with_supplements(&lookup, missing.items, missing.count, wants)))
		return -ENOMEM;
	for (size_t i = 0; !lookup.is_final && i < missing.count; i++)
		if (!missing.items[i].name->real.file && !missing.items[i].name->line_cause)
			missing.items[i].name->line_cause = OP_CAUSE_DWARF_PARTIAL;
	return 0;
}
