/*
 * Writes the page that join.py made, and after it the profile as JSON, in the shape that
 * profile.js describes. Names are only ever JSON strings, in which no `<` can end the element.
 */
#include "report/page/page.h"

#include <inttypes.h>

#include "base/id_map.h"
#include "report/format.h"
#include "report/group_keys.h"
#include "report/notes.h"
#include "report/stolen.h"
#include "report/waits.h"

enum {
	CONTEXT_LINES = 3, /* of source, around each line that has samples */
	SOURCE_LINE_MAX = 400,
};

static const unsigned char page[] = {
#include "report/page.inc"
};

/* A stack as the page has it: below the name of its process. */
struct page_stack {
	uint32_t process; /* a frame */
	uint32_t stack;   /* of the profile */
	uint32_t id;      /* in `stacks` */
};

/* The JSON numbers everything from 0: one less than its id here. */
struct writer {
	const struct op_symbolized_profile *profile;
	struct op_text *text;
	struct op_text scratch;
	struct op_group_keys paths;
	struct op_group_keys functions; /* `file` is the kind */
	struct op_group_keys frames;    /* `number` is made by add_frame */
	struct op_group_keys stacks;    /* `number` is the process's frame, then the stack */
	struct op_group_keys threads;   /* `image` is the process; `number` the pid, then the tid */
	uint32_t *frame_of_line;
	struct op_id_map process_of_task;
	struct op_id_map place_of_stack; /* in the order written */
};

static void writer_free(struct writer *writer)
{
	op_text_free(&writer->scratch);
	op_group_keys_free(&writer->paths);
	op_group_keys_free(&writer->functions);
	op_group_keys_free(&writer->frames);
	op_group_keys_free(&writer->stacks);
	op_group_keys_free(&writer->threads);
	free(writer->frame_of_line);
	op_id_map_free(&writer->process_of_task);
	op_id_map_free(&writer->place_of_stack);
}

/* `escaped` has no control characters, and is valid UTF-8. */
static void add_string(struct op_text *text, const char *escaped)
{
	op_text_char(text, '"');
	for (; *escaped; escaped++) {
		if (*escaped == '"' || *escaped == '\\')
			op_text_char(text, '\\');
		if (*escaped == '<')
			op_text_add(text, "\\u003c");
		else
			op_text_char(text, *escaped);
	}
	op_text_add(text, "\",");
}

/* Writes NULL as an empty string. */
static void add_name(struct writer *writer, const char *name)
{
	writer->scratch.size = 0;
	if (name)
		op_format_name(&writer->scratch, name, "");
	add_string(writer->text, op_text_string(&writer->scratch));
}

static void add_number(struct op_text *text, uint64_t number)
{
	op_text_decimal(text, number);
	op_text_char(text, ',');
}

/* Every value is written with a comma after it, which the last of an array must lose. */
static void end_array(struct op_text *text)
{
	if (!text->failed && text->data[text->size - 1] == ',')
		text->size--;
	op_text_add(text, "],");
}

static void add_path(struct writer *writer, const char *path)
{
	const uint32_t id = op_group_keys_add(&writer->paths, (struct op_group_key){ path });

	writer->text->failed |= !id;
	add_number(writer->text, id - 1);
}

/* As colours.js knows them. */
static const char *kind_of(const struct op_symbolized_mapping *mapping)
{
	switch (mapping->kind) {
	case OP_MAPPING_USER:
		return "user";
	case OP_MAPPING_KERNEL:
		return "kernel";
	case OP_MAPPING_JIT:
		return "jit";
	case OP_MAPPING_RUNTIME:
		return "runtime";
	case OP_MAPPING_NONE:
		break;
	}
	return "marker";
}

/* Returns 0 when out of memory. */
static uint32_t add_frame(struct writer *writer, struct op_group_key function, const char *file,
                          uint32_t line, bool inlined)
{
	const uint64_t id = op_group_keys_add(&writer->functions, function);
	const struct op_group_key frame = { .file = file,
		                            .number = id << 33 | (uint64_t)inlined << 32 | line };

	return id ? op_group_keys_add(&writer->frames, frame) : 0;
}

static bool number_frames(struct writer *writer)
{
	const struct op_symbolized_profile *profile = writer->profile;

	writer->frame_of_line = calloc(profile->lines.count + 1, sizeof(uint32_t));
	for (size_t i = 0; writer->frame_of_line && i < profile->locations.count; i++) {
		const struct op_symbolized_location *location = &profile->locations.items[i];
		const struct op_symbolized_mapping *mapping =
			op_symbolized_mapping(profile, location->mapping);
		const uint32_t end = location->first_line + location->line_count;

		for (uint32_t at = location->first_line; at < end; at++) {
			const struct op_symbolized_line line = profile->lines.items[at];
			const struct op_symbolized_function *function =
				op_symbolized_function(profile, line.function);
			const struct op_group_key key = { function->name,
				                          mapping->is_marker ? NULL : mapping->path,
				                          kind_of(mapping) };

			writer->frame_of_line[at] =
				add_frame(writer, key, function->file, line.line, at + 1 < end);
			if (!writer->frame_of_line[at])
				return false;
		}
	}
	return writer->frame_of_line != NULL;
}

/* Returns the id of a sample's stack, or 0 when out of memory. */
static uint32_t stack_of(struct writer *writer, const struct op_symbolized_sample *sample)
{
	const char *name = op_symbolized_task(writer->profile, sample->task)->process_comm;
	uint32_t *process = op_id_map_at(&writer->process_of_task, sample->task);

	if (process && !*process)
		*process = add_frame(writer, (struct op_group_key){ name ?: "", .file = "process" },
		                     NULL, 0, false);
	if (!process || !*process)
		return 0;
	return op_group_keys_add(
		&writer->stacks,
		(struct op_group_key){ .number = (uint64_t)*process << 32 | sample->stack });
}

static int from_the_root(const void *left, const void *right, void *profile)
{
	const struct page_stack *a = left;
	const struct page_stack *b = right;
	struct op_symbolized_stack first = op_symbolized_stack(profile, a->stack);
	struct op_symbolized_stack second = op_symbolized_stack(profile, b->stack);

	if (a->process != b->process)
		return a->process < b->process ? -1 : 1;
	while (first.count && second.count) {
		const uint32_t one = first.locations[--first.count];
		const uint32_t other = second.locations[--second.count];

		if (one != other)
			return one < other ? -1 : 1;
	}
	return (first.count > 0) - (second.count > 0);
}

/* Writes over the frames of the stack before, of which there are `*count`. */
static void add_stack(struct writer *writer, const struct page_stack *entry, uint32_t *frames,
                      uint32_t *count)
{
	struct op_symbolized_stack stack = op_symbolized_stack(writer->profile, entry->stack);
	uint32_t shared = *count && frames[0] == entry->process;
	uint32_t depth = 1;

	frames[0] = entry->process;
	while (stack.count) {
		const struct op_symbolized_location *location =
			op_symbolized_location(writer->profile, stack.locations[--stack.count]);

		for (uint32_t line = location->line_count; line--; depth++) {
			const uint32_t frame = writer->frame_of_line[location->first_line + line];

			shared += shared == depth && depth < *count && frames[depth] == frame;
			frames[depth] = frame;
		}
	}
	*count = depth;
	add_number(writer->text, shared);
	add_number(writer->text, depth - shared);
	for (uint32_t i = shared; i < depth; i++)
		add_number(writer->text, frames[i] - 1);
}

/*
 * For each stack of a profile with waits: how far below its leaf the self time lies, and its kind.
 */
static bool add_waiters(struct writer *writer, const struct page_stack *sorted, uint32_t count)
{
	AUTO_WAITS struct op_waits waits = { 0 };

	if (!op_waits_open(&waits, writer->profile))
		return false;
	op_text_add(writer->text, "\n\"states\":[");
	for (enum op_wait_kind kind = 0; waits.frames && kind <= OP_WAIT_KINDS; kind++)
		add_string(writer->text, op_wait_kind_name(kind));
	end_array(writer->text);
	op_text_add(writer->text, "\n\"waiters\":[");
	for (uint32_t i = 0; waits.frames && i < count; i++) {
		const struct op_symbolized_stack stack =
			op_symbolized_stack(writer->profile, sorted[i].stack);
		const struct op_self self = stack.count ? op_self_of(&waits, stack)
		                                        : (struct op_self){ .kind = OP_WAIT_KINDS };

		add_number(writer->text, self.depth);
		add_number(writer->text, self.kind);
	}
	end_array(writer->text);
	return true;
}

/* Sorted, most of a stack is the same as the one before. */
static bool add_stacks(struct writer *writer)
{
	const struct op_symbolized_profile *profile = writer->profile;
	uint32_t frames[OP_SYMBOLIZED_MAX_DEPTH + 1];
	uint32_t depth = 0;

	for (size_t i = 0; i < profile->samples.count; i++)
		if (!stack_of(writer, &profile->samples.items[i]))
			return false;
	const uint32_t count = (uint32_t)writer->stacks.list.count;
	AUTO_FREE struct page_stack *sorted = calloc(count + 1, sizeof(*sorted));

	if (!sorted)
		return false;
	for (uint32_t id = 1; id <= count; id++) {
		const uint64_t key = op_group_keys_at(&writer->stacks, id)->number;

		sorted[id - 1] = (struct page_stack){ (uint32_t)(key >> 32), (uint32_t)key, id };
	}
	qsort_r(sorted, count, sizeof(*sorted), from_the_root, (void *)profile);
	op_text_add(writer->text, "\n\"stacks\":[");
	for (uint32_t i = 0; i < count; i++) {
		uint32_t *place = op_id_map_at(&writer->place_of_stack, sorted[i].id);

		if (!place)
			return false;
		*place = i;
		add_stack(writer, &sorted[i], frames, &depth);
	}
	end_array(writer->text);
	return add_waiters(writer, sorted, count);
}

static bool add_sums(struct writer *writer)
{
	const struct op_symbolized_profile *profile = writer->profile;
	const uint64_t period = profile->total.weight / MAX(profile->total.samples, 1);
	struct op_text *text = writer->text;

	op_text_printf(text, "\n\"period\":%" PRIu64 ",\"sums\":[", period);
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		const struct op_symbolized_task *task = op_symbolized_task(profile, sample->task);

		if (!sample->samples && !sample->weight)
			continue;
		const uint32_t stack = stack_of(writer, sample);
		const uint32_t thread = op_group_keys_add(
			&writer->threads,
			(struct op_group_key){ task->comm, task->command ?: task->process_comm,
		                               .number = (uint64_t)task->pid << 32 | sample->tid });

		if (!stack || !thread)
			return false;
		add_number(text, op_id_map_get(&writer->place_of_stack, stack));
		add_number(text, thread - 1);
		add_number(text, sample->slice);
		add_number(text, sample->samples);
		if (sample->weight == sample->samples * period)
			op_text_add(text, "-1,");
		else
			add_number(text, sample->weight);
	}
	end_array(text);
	return true;
}

static void add_thread_row(struct writer *writer, const struct op_group_key *key)
{
	add_number(writer->text, key->number >> 32);
	add_number(writer->text, (uint32_t)key->number);
	add_name(writer, key->name);
	add_name(writer, key->image);
}

static void add_function_row(struct writer *writer, const struct op_group_key *key)
{
	add_name(writer, key->name);
	add_path(writer, key->image);
	add_string(writer->text, key->file);
}

static void add_frame_row(struct writer *writer, const struct op_group_key *key)
{
	add_number(writer->text, (key->number >> 33) - 1);
	add_path(writer, key->file);
	add_number(writer->text, (uint32_t)key->number);
	add_number(writer->text, key->number >> 32 & 1);
}

static void add_rows(struct writer *writer, const char *name, const struct op_group_keys *keys,
                     void (*add_row)(struct writer *writer, const struct op_group_key *key))
{
	op_text_printf(writer->text, "\n\"%s\":[", name);
	for (size_t i = 0; i < keys->list.count; i++) {
		op_text_char(writer->text, '[');
		add_row(writer, &keys->list.items[i]);
		end_array(writer->text);
	}
	end_array(writer->text);
}

static void add_source_row(struct writer *writer, const char *path, uint32_t line, const char *text)
{
	op_text_char(writer->text, '[');
	add_path(writer, path);
	add_number(writer->text, line);
	add_name(writer, *text ? text : NULL);
	end_array(writer->text);
}

static bool add_source(struct writer *writer, const struct op_symbolized_source *source)
{
	const char *at = source->text ?: "";
	const size_t size = strlen(at);
	AUTO_ID_MAP struct op_id_map wanted = { 0 };
	char text[SOURCE_LINE_MAX + 1];

	if (source->problem)
		add_source_row(writer, source->path, 0, source->problem);
	for (size_t i = 0; i < writer->frames.list.count; i++) {
		const struct op_group_key *frame = &writer->frames.list.items[i];
		const uint32_t line = (uint32_t)frame->number;

		if (frame->file != source->path || !line || line > size)
			continue;
		if (!op_id_map_at(&wanted, line + CONTEXT_LINES))
			return false;
		for (uint32_t near = line - MIN(line, CONTEXT_LINES); near <= line + CONTEXT_LINES;
		     near++)
			wanted.values[near] = true;
	}
	for (uint32_t line = 1; *at && line < wanted.capacity; line++) {
		const size_t length = strcspn(at, "\n");

		if (wanted.values[line]) {
			*(char *)mempcpy(text, at,
			                 MIN(length - (length && at[length - 1] == '\r'),
			                     SOURCE_LINE_MAX)) = '\0';
			add_source_row(writer, source->path, line, text);
		}
		at += length + (at[length] != '\0');
	}
	return true;
}

static bool add_sources(struct writer *writer)
{
	op_text_add(writer->text, "\n\"source\":[");
	for (size_t i = 0; i < writer->profile->sources.count; i++)
		if (!add_source(writer, &writer->profile->sources.items[i]))
			return false;
	end_array(writer->text);
	return true;
}

static void add_paths(struct writer *writer)
{
	op_text_add(writer->text, "\n\"paths\":[");
	for (size_t i = 0; i < writer->paths.list.count; i++)
		add_name(writer, writer->paths.list.items[i].name);
	end_array(writer->text);
}

static void add_heading(struct writer *writer)
{
	const struct op_symbolized_profile *profile = writer->profile;
	const struct op_run_stats *stats = &profile->stats;
	const enum op_unit unit = op_symbolized_counter(profile)->unit;
	struct op_text *text = writer->text;
	size_t at = 0;

	op_text_add(text, "\n\"title\":");
	writer->scratch.size = 0;
	op_format_title(&writer->scratch, profile);
	add_string(text, op_text_string(&writer->scratch));
	op_text_add(text, "\n\"notes\":[");
	writer->scratch.size = 0;
	op_format_notes(&writer->scratch, "", profile);
	op_format_depth_note(&writer->scratch, "", profile);
	op_format_time_note(&writer->scratch, "", profile);
	for (const char *note; (note = op_next_note(&writer->scratch, &at));)
		add_string(text, note);
	end_array(text);
	op_text_add(text, "\n\"command\":");
	add_name(writer, *stats->command ? stats->command : NULL);
	op_text_add(text, "\"host\":");
	add_name(writer, *stats->host ? stats->host : NULL);
	op_text_add(text, "\"unit\":");
	add_string(text, profile->saved_unit
	                         ?: unit == OP_UNIT_EVENTS ? "events"
	                    : unit == OP_UNIT_CPU_NS       ? "cpu"
	                                                   : "time");
}

static void add_times(struct op_text *text, const struct op_symbolized_profile *profile)
{
	const struct op_run_stats *stats = &profile->stats;
	const uint64_t whole = op_symbolized_whole(profile).weight;
	const uint64_t epoch_ns =
		stats->start_epoch_ns - MIN(stats->start_epoch_ns, stats->offset_ns);

	op_text_printf(text,
	               "\n\"startMs\":%" PRIu64 ",\"fromNs\":%" PRIu64 ",\"toNs\":%" PRIu64
	               ",\"sliceNs\":%" PRIu64 ",\"own\":%.9f",
	               (uint64_t)(epoch_ns / NS_PER_MS), MAX(stats->offset_ns, profile->from_ns),
	               MIN(stats->offset_ns + stats->duration_ns, profile->to_ns ?: UINT64_MAX),
	               profile->slice_ns,
	               whole ? (double)op_own_weight(profile, whole) / (double)whole : 1);
}

bool op_render_page(const struct op_symbolized_profile *profile, struct op_text *text)
{
	CLEANUP(writer_free) struct writer writer = { .profile = profile, .text = text };

	op_text_bytes(text, page, sizeof(page));
	op_text_add(text, "<script type=\"application/json\" id=\"profile\">{");
	if (!number_frames(&writer) || !add_stacks(&writer) || !add_sums(&writer) ||
	    !add_sources(&writer))
		return false;
	add_rows(&writer, "threads", &writer.threads, add_thread_row);
	add_rows(&writer, "functions", &writer.functions, add_function_row);
	add_rows(&writer, "frames", &writer.frames, add_frame_row);
	add_paths(&writer);
	add_heading(&writer);
	add_times(text, profile);
	op_text_add(text, "}</script>\n</html>\n");
	return !writer.scratch.failed;
}
