#include "report/source_files.h"

#include "report/group_keys.h"
#include "report/waits.h"

struct candidate {
	const char *path;
	uint64_t self; /* where it has a line with self time */
	uint64_t total;
	uint64_t built_ns;  /* when the oldest program that names it was made; 0 if unknown */
	uint64_t loaded_ns; /* of a script: when the oldest process that runs it started; or 0 */
	struct op_process_user named_by;
};

struct wanted {
	struct op_source_file files[OP_SOURCE_MAX_FILES];
	const struct candidate *candidates[OP_SOURCE_MAX_FILES];
	size_t count;
};

static struct op_group_key by_file(const struct op_symbolized_mapping *mapping UNUSED,
                                   const struct op_symbolized_function *function, uint32_t line)
{
	return (struct op_group_key){ line ? function->file : NULL };
}

/* A time of 0 is not known. */
static uint64_t earlier(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : a ?: b;
}

static void add_location(struct candidate *candidates, const uint32_t *by_line,
                         const struct op_symbolized_profile *profile, uint32_t id, bool is_self,
                         const struct op_symbolized_sample *sample)
{
	const struct op_symbolized_task *task = op_symbolized_task(profile, sample->task);
	const struct op_process_user *user = &task->user;
	const struct op_symbolized_location *location = op_symbolized_location(profile, id);
	const uint64_t modified_ns = op_symbolized_mapping(profile, location->mapping)->modified_ns;
	/* A script is its own program. A saved profile knows only when its run began. */
	const uint64_t built_ns = modified_ns ?: profile->stats.start_epoch_ns;
	const uint64_t loaded_ns = modified_ns ? 0 : task->started_ns;

	for (uint32_t i = 0; i < location->line_count; i++) {
		struct candidate *candidate = &candidates[by_line[location->first_line + i]];

		candidate->self += is_self ? sample->weight : 0;
		candidate->total += sample->weight;
		/* Of several who name a file, root is the likeliest to have the right to. */
		if (user->root_inode && (!candidate->named_by.root_inode || !user->uid))
			candidate->named_by = *user;
		candidate->built_ns = earlier(candidate->built_ns, built_ns);
		candidate->loaded_ns = earlier(candidate->loaded_ns, loaded_ns);
	}
}

static int heaviest_first(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	if (a->self != b->self)
		return a->self < b->self ? 1 : -1;
	return (a->total < b->total) - (a->total > b->total);
}

/* Returns them sorted, for the caller to free; NULL when out of memory. */
static struct candidate *find_candidates(const struct op_symbolized_profile *profile, size_t *count)
{
	CLEANUP(op_group_keys_free) struct op_group_keys keys = { 0 };
	AUTO_FREE uint32_t *by_line = op_group_frames(&keys, profile, by_file);
	AUTO_WAITS struct op_waits waits = { 0 };
	struct candidate *candidates = by_line && op_waits_open(&waits, profile)
	                                       ? calloc(keys.list.count + 1, sizeof(*candidates))
	                                       : NULL;

	if (!candidates)
		return NULL;
	for (uint32_t id = 1; id <= keys.list.count; id++)
		candidates[id].path = op_group_keys_at(&keys, id)->name;
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		const struct op_symbolized_stack stack =
			op_symbolized_stack(profile, sample->stack);
		const uint32_t self = stack.count ? op_self_of(&waits, stack).location : 0;

		for (uint32_t at = 0; at < stack.count; at++)
			add_location(candidates, by_line, profile, stack.locations[at], at == self,
			             sample);
	}
	/* The files of the function that was asked for come before all others. */
	for (size_t i = 0; i < profile->lines.count; i++)
		if (by_line[i] &&
		    op_symbolized_function(profile, profile->lines.items[i].function)->is_focus)
			candidates[by_line[i]].self = UINT64_MAX;
	*count = keys.list.count + 1;
	qsort(candidates, *count, sizeof(*candidates), heaviest_first);
	return candidates;
}

static bool add_file(struct op_symbolized_profile *profile, struct op_source_file *file,
                     const struct candidate *candidate)
{
	struct op_symbolized_source source = { file->path, .problem = file->problem };

	if (!source.problem && file->text.size && memchr(file->text.data, 0, file->text.size))
		source.problem = "is not text";
	if (!source.problem)
		source.text = op_text_string(&file->text);
	if (source.text && candidate->built_ns && file->modified_ns > candidate->built_ns)
		source.problem = "is newer than the program, so its lines may have moved";
	else if (source.text && candidate->loaded_ns && file->changed_ns > candidate->loaded_ns)
		source.problem =
			"was touched after its process started, so its lines may have moved";
	return op_symbolized_add_source(profile, source);
}

bool op_add_source_files(struct op_symbolized_profile *profile,
                         const struct op_symbolized_profile *saved, struct op_source_reader *reader)
{
	size_t count = 0;
	AUTO_FREE struct candidate *candidates = find_candidates(profile, &count);
	AUTO_FREE struct wanted *wanted = calloc(1, sizeof(*wanted));
	bool done = candidates && wanted;

	for (size_t i = 0;
	     done && i < count && profile->sources.count + wanted->count < OP_SOURCE_MAX_FILES;
	     i++) {
		const char *path = candidates[i].path;
		const struct op_symbolized_source *kept =
			path && saved ? op_symbolized_source(saved, path) : NULL;

		if (kept && kept->text) {
			done = op_symbolized_add_source(profile, *kept);
		} else if (path && reader) {
			wanted->candidates[wanted->count] = &candidates[i];
			wanted->files[wanted->count++] =
				(struct op_source_file){ path, candidates[i].named_by };
		}
	}
	if (!done || !wanted->count)
		return done;
	done = reader->read(reader, wanted->files, wanted->count);
	for (size_t i = 0; i < wanted->count; i++) {
		done = done && add_file(profile, &wanted->files[i], wanted->candidates[i]);
		op_text_free(&wanted->files[i].text);
	}
	return done;
}
