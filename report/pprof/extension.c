#include "report/pprof/extension.h"

#include <stdio.h>

#include "base/protobuf.h"
#include "base/source_file.h"
#include "base/spelling.h"
#include "profile/copy.h"
#include "report/notes.h"
#include "report/pprof/extras.h"
#include "report/pprof/reader.h"

enum {
	HEADING_STATE = 1,
	HEADING_UNIT,
	HEADING_RATE,
	HEADING_PERIOD,
	HEADING_CPU_NS,
	HEADING_STOLEN_NS,
	HEADING_DEPTH,
	HEADING_IS_REPLAY,
	HEADING_OFFSET_NS,
	HEADING_SLICE_NS,
	HEADING_WHOLE_SAMPLES,
	HEADING_WHOLE_WEIGHT,
	HEADING_FROM_NS,
	HEADING_TO_NS,
	/* Strings. */
	HEADING_EVENT,
	HEADING_TARGET,
	HEADING_HOST,
	HEADING_COMMAND,
	HEADING_NARROWED_TO,
	HEADING_WHY_EMPTY,
	HEADING_SAVED_UNIT,
	HEADING_NOTE,         /* repeated */
	HEADING_LACKS_PERIOD, /* a number */
	HEADING_MODES,        /* the same */
	HEADING_FIELDS,
	HEADING_GROUP_EVENT = 40, /* repeated */
};

enum {
	SOURCE_PATH = 1,
	SOURCE_TEXT,
	SOURCE_PROBLEM,
	SOURCE_FIELDS,
};

enum {
	ACCESS_VARIABLE = 1,
	ACCESS_IMAGE,
	ACCESS_DATA_SRC,
	ACCESS_SAMPLES,
	ACCESS_WEIGHT,
	ACCESS_TIMED,
	ACCESS_LATENCY,
	ACCESS_FIELDS,
};

enum {
	MAX_NOTES = 1024,
};

static void put_string(struct op_text *out, uint32_t field, const char *string)
{
	if (string)
		op_protobuf_bytes(out, field, string, strlen(string));
}

/* The notes are saved as sentences, so that a later release need not know their causes. */
static void put_notes(struct op_text *message, const struct op_symbolized_profile *profile)
{
	static const char empty[] = "Empty: ";
	AUTO_TEXT struct op_text notes = { 0 };
	size_t at = 0;

	op_format_empty_note(&notes, "", profile);
	for (const char *note; (note = op_next_note(&notes, &at));)
		if (op_starts_with(note, empty))
			put_string(message, HEADING_WHY_EMPTY, note + strlen(empty));
	op_format_counter_notes(&notes, "", profile);
	op_format_run_notes(&notes, "", &profile->stats);
	op_format_gap_notes(&notes, "", profile);
	for (const char *note; (note = op_next_note(&notes, &at));)
		put_string(message, HEADING_NOTE, note);
	message->failed |= notes.failed;
}

static void put_heading(struct op_text *message, const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const struct op_run_stats *stats = &profile->stats;
	const uint64_t numbers[] = {
		[HEADING_STATE] = counter->enabled ? stats->state : OP_RUN_NONE,
		[HEADING_UNIT] = counter->unit,
		[HEADING_RATE] = counter->rate,
		[HEADING_PERIOD] = counter->period,
		[HEADING_CPU_NS] = counter->cpu_ns,
		[HEADING_STOLEN_NS] = counter->stolen_ns,
		[HEADING_DEPTH] = stats->depth,
		[HEADING_IS_REPLAY] = stats->replay,
		[HEADING_OFFSET_NS] = stats->offset_ns,
		[HEADING_SLICE_NS] = profile->slice_ns,
		[HEADING_WHOLE_SAMPLES] = profile->whole.samples,
		[HEADING_WHOLE_WEIGHT] = profile->whole.weight,
		[HEADING_FROM_NS] = profile->from_ns,
		[HEADING_TO_NS] = profile->to_ns,
	};

	for (uint32_t field = 1; field < ARRAY_SIZE(numbers); field++)
		op_protobuf_number(message, field, numbers[field]);
	put_string(message, HEADING_EVENT, counter->event);
	put_string(message, HEADING_TARGET, stats->target);
	put_string(message, HEADING_HOST, stats->host);
	put_string(message, HEADING_COMMAND, stats->command);
	put_string(message, HEADING_NARROWED_TO, profile->narrowed_to);
	put_string(message, HEADING_SAVED_UNIT, profile->saved_unit);
	put_notes(message, profile);
	op_protobuf_number(message, HEADING_LACKS_PERIOD, profile->lacks_period);
	op_protobuf_number(message, HEADING_MODES,
	                   profile->is_saved ? profile->saved_modes
	                                     : (counter->user ? OP_MODES_USER : 0) |
	                                               (counter->kernel ? OP_MODES_KERNEL : 0));
	op_pprof_write_group(message, HEADING_GROUP_EVENT, profile);
}

static void put_access(struct op_text *message, const struct op_symbolized_profile *memory,
                       const struct op_symbolized_access *access)
{
	const struct op_symbolized_location *location =
		op_symbolized_location(memory, access->location);
	const uint32_t variable = memory->lines.items[location->first_line].function;

	put_string(message, ACCESS_VARIABLE, op_symbolized_function(memory, variable)->name);
	put_string(message, ACCESS_IMAGE, op_symbolized_mapping(memory, location->mapping)->path);
	op_protobuf_number(message, ACCESS_DATA_SRC, access->data_src);
	op_protobuf_number(message, ACCESS_SAMPLES, access->samples);
	op_protobuf_number(message, ACCESS_WEIGHT, access->weight);
	op_protobuf_number(message, ACCESS_TIMED, access->timed);
	op_protobuf_number(message, ACCESS_LATENCY, access->latency);
}

void op_pprof_write_extensions(struct op_text *out, const struct op_symbolized_profile *profile)
{
	AUTO_TEXT struct op_text message = { 0 };

	put_heading(&message, profile);
	op_protobuf_nest(out, PROFILE_HEADING, &message);
	for (size_t i = 0; i < profile->sources.count; i++) {
		const struct op_symbolized_source *source = &profile->sources.items[i];

		if (!source->text)
			continue;
		put_string(&message, SOURCE_PATH, source->path);
		put_string(&message, SOURCE_TEXT, source->text);
		put_string(&message, SOURCE_PROBLEM, source->problem);
		op_protobuf_nest(out, PROFILE_SOURCE, &message);
	}
	for (size_t i = 0; profile->memory && i < profile->memory->accesses.count; i++) {
		put_access(&message, profile->memory, &profile->memory->accesses.items[i]);
		op_protobuf_nest(out, PROFILE_ACCESS, &message);
	}
}

static void take_text(char *into, size_t size, struct op_cursor bytes)
{
	snprintf(into, size, "%.*s", (int)MIN(bytes.left, size),
	         bytes.left ? (const char *)bytes.at : "");
}

static bool take_sentence(struct op_symbolized_profile *profile, const char **into,
                          struct op_cursor bytes)
{
	return !bytes.left || (*into = op_pprof_safe_string(profile, bytes));
}

static int read_repeated(struct op_symbolized_profile *profile, struct op_cursor message)
{
	size_t count = 0;

	for (struct op_protobuf_field field; op_protobuf_next(&message, &field);) {
		if (field.number == HEADING_GROUP_EVENT &&
		    !op_pprof_read_group_event(&profile->stats, field.bytes))
			return -EBADMSG;
		if (field.number != HEADING_NOTE)
			continue;
		if (++count > MAX_NOTES)
			return -E2BIG;
		const char *note = op_pprof_safe_string(profile, field.bytes);

		if (!note || !op_symbolized_add_note(profile, note))
			return -ENOMEM;
	}
	return 0;
}

static int read_heading(struct op_symbolized_profile *profile, struct op_cursor message)
{
	struct op_run_stats *stats = &profile->stats;
	struct op_counter_stats *counter = &stats->counters[0];
	struct op_protobuf_field fields[HEADING_FIELDS];

	if (!op_protobuf_fields(message, fields, HEADING_FIELDS) ||
	    fields[HEADING_STATE].value > OP_RUN_ENDED ||
	    fields[HEADING_UNIT].value > OP_UNIT_WALL_NS ||
	    fields[HEADING_OFFSET_NS].value > INT64_MAX)
		return -EBADMSG;
	stats->state = (enum op_run_state)fields[HEADING_STATE].value;
	stats->depth = (uint32_t)fields[HEADING_DEPTH].value;
	stats->replay = fields[HEADING_IS_REPLAY].value;
	stats->offset_ns = fields[HEADING_OFFSET_NS].value;
	counter->unit = (enum op_unit)fields[HEADING_UNIT].value;
	counter->rate = fields[HEADING_RATE].value;
	counter->period = fields[HEADING_PERIOD].value;
	counter->cpu_ns = fields[HEADING_CPU_NS].value;
	counter->stolen_ns = MIN(fields[HEADING_STOLEN_NS].value, UINT64_MAX - counter->cpu_ns);
	profile->slice_ns = fields[HEADING_SLICE_NS].value;
	profile->whole.samples = fields[HEADING_WHOLE_SAMPLES].value;
	profile->whole.weight = fields[HEADING_WHOLE_WEIGHT].value;
	profile->from_ns = fields[HEADING_FROM_NS].value;
	profile->lacks_period = fields[HEADING_LACKS_PERIOD].value;
	profile->saved_modes = fields[HEADING_MODES].value & OP_MODES_BOTH;
	profile->to_ns = fields[HEADING_TO_NS].value;
	take_text(counter->event, sizeof(counter->event), fields[HEADING_EVENT].bytes);
	take_text(stats->target, sizeof(stats->target), fields[HEADING_TARGET].bytes);
	take_text(stats->host, sizeof(stats->host), fields[HEADING_HOST].bytes);
	take_text(stats->command, sizeof(stats->command), fields[HEADING_COMMAND].bytes);
	if (!take_sentence(profile, &profile->narrowed_to, fields[HEADING_NARROWED_TO].bytes) ||
	    !take_sentence(profile, &profile->why_empty, fields[HEADING_WHY_EMPTY].bytes) ||
	    !take_sentence(profile, &profile->saved_unit, fields[HEADING_SAVED_UNIT].bytes))
		return -ENOMEM;
	return read_repeated(profile, message);
}

static int read_source(struct op_symbolized_profile *profile, struct op_cursor message)
{
	struct op_protobuf_field fields[SOURCE_FIELDS];

	if (!op_protobuf_fields(message, fields, SOURCE_FIELDS))
		return -EBADMSG;
	if (profile->sources.count == OP_SOURCE_MAX_FILES)
		return -E2BIG;
	struct op_symbolized_source source = {
		.path = op_pprof_string(profile, fields[SOURCE_PATH].bytes),
		.text = op_pprof_string(profile, fields[SOURCE_TEXT].bytes),
	};

	return source.path && source.text &&
	                       take_sentence(profile, &source.problem,
	                                     fields[SOURCE_PROBLEM].bytes) &&
	                       op_symbolized_add_source(profile, source)
	               ? 0
	               : -ENOMEM;
}

static int read_access(struct op_symbolized_profile *profile, struct op_cursor message)
{
	struct op_protobuf_field fields[ACCESS_FIELDS];

	if (!op_protobuf_fields(message, fields, ACCESS_FIELDS))
		return -EBADMSG;
	if (!profile->memory && (!(profile->memory = calloc(1, sizeof(*profile->memory))) ||
	                         !op_symbolized_copy_heading(profile->memory, profile)))
		return -ENOMEM;
	struct op_symbolized_profile *memory = profile->memory;
	const struct op_symbolized_function variable = { op_pprof_string(
		memory, fields[ACCESS_VARIABLE].bytes) };
	const struct op_symbolized_mapping image = { op_pprof_string(memory,
		                                                     fields[ACCESS_IMAGE].bytes) };

	if (!variable.name || !image.path)
		return -ENOMEM;
	const struct op_symbolized_line line = { op_symbolized_add_function(memory, variable) };
	const struct op_symbolized_access access = {
		.location = op_symbolized_add_location(
			memory, op_symbolized_add_mapping(memory, image), 0, &line, 1),
		.data_src = fields[ACCESS_DATA_SRC].value,
		.samples = fields[ACCESS_SAMPLES].value,
		.weight = fields[ACCESS_WEIGHT].value,
		.timed = fields[ACCESS_TIMED].value,
		.latency = fields[ACCESS_LATENCY].value,
	};

	if (access.weight > INT64_MAX - memory->total.weight ||
	    access.samples > INT64_MAX - memory->total.samples)
		return -EBADMSG;
	return op_symbolized_add_access(memory, &access) ? 0 : -ENOMEM;
}

int op_pprof_read_extension(struct op_symbolized_profile *profile, uint32_t number,
                            struct op_cursor message)
{
	if (number == PROFILE_HEADING)
		return read_heading(profile, message);
	return number == PROFILE_SOURCE ? read_source(profile, message)
	                                : read_access(profile, message);
}
