#include "report/pprof/extras.h"

#include <stdio.h>

#include "base/protobuf.h"
#include "report/pprof/schema.h"

enum {
	EVENT_COUNTER = 1,
	EVENT_TYPE,
	EVENT_CONFIG,
	EVENT_UNIT,
	EVENT_KERNEL,
	EVENT_USER,
	EVENT_NAME,
	EVENT_FIELDS,
};

enum {
	EXTRA_SLICE = 1,
	EXTRA_COUNTER,
	EXTRA_COUNT,
	EXTRA_MISSED,
	EXTRA_HAS_PREDICTION,
	EXTRA_FROM, /* a location; only a branch has these two */
	EXTRA_TO,
	EXTRA_FIELDS,
};

/* A saved profile's own counter is 0, so the leader and that one change places. */
static uint32_t saved_number(const struct op_symbolized_profile *profile, uint32_t counter)
{
	if (counter == profile->counter_number)
		return 0;
	return counter ? counter : profile->counter_number;
}

void op_pprof_write_group(struct op_text *heading, uint32_t number,
                          const struct op_symbolized_profile *profile)
{
	AUTO_TEXT struct op_text message = { 0 };

	for (uint32_t i = 0; profile->extras.count && i < OP_NUMBERED_COUNTERS; i++) {
		const struct op_counter_stats *counter = &profile->stats.counters[i];

		if (!(op_symbolized_counter(profile)->reads >> i & 1))
			continue;
		op_protobuf_number(&message, EVENT_COUNTER, saved_number(profile, i));
		op_protobuf_number(&message, EVENT_TYPE, counter->type);
		op_protobuf_number(&message, EVENT_CONFIG, counter->config);
		op_protobuf_number(&message, EVENT_UNIT, counter->unit);
		op_protobuf_number(&message, EVENT_KERNEL, counter->kernel);
		op_protobuf_number(&message, EVENT_USER, counter->user);
		op_protobuf_bytes(&message, EVENT_NAME, counter->event, strlen(counter->event));
		op_protobuf_nest(heading, number, &message);
	}
}

bool op_pprof_read_group_event(struct op_run_stats *stats, struct op_cursor message)
{
	struct op_protobuf_field fields[EVENT_FIELDS];

	if (!op_protobuf_fields(message, fields, EVENT_FIELDS) ||
	    fields[EVENT_COUNTER].value >= OP_NUMBERED_COUNTERS ||
	    fields[EVENT_UNIT].value > OP_UNIT_CPU_NS)
		return false;
	struct op_counter_stats *counter = &stats->counters[fields[EVENT_COUNTER].value];
	const struct op_cursor name = fields[EVENT_NAME].bytes;

	stats->counters[0].reads |= 1U << fields[EVENT_COUNTER].value;
	counter->enabled = true;
	counter->type = (uint32_t)fields[EVENT_TYPE].value;
	counter->config = fields[EVENT_CONFIG].value;
	counter->unit = (enum op_unit)fields[EVENT_UNIT].value;
	counter->kernel = fields[EVENT_KERNEL].value;
	counter->user = fields[EVENT_USER].value;
	snprintf(counter->event, sizeof(counter->event), "%.*s",
	         (int)MIN(name.left, sizeof(counter->event) - 1),
	         name.left ? (const char *)name.at : "");
	return true;
}

void op_pprof_write_extra(struct op_text *message, const struct op_symbolized_profile *profile,
                          const struct op_symbolized_sample *sample,
                          const struct op_id_map *locations)
{
	const struct op_symbolized_extra *extra = op_symbolized_extra_of(profile, sample);
	const struct op_symbolized_stack ends = op_symbolized_stack(profile, extra->branch);
	AUTO_TEXT struct op_text part = { 0 };

	op_protobuf_number(&part, EXTRA_SLICE, sample->slice);
	op_protobuf_number(&part, EXTRA_COUNT, extra->count);
	if (ends.count) {
		op_protobuf_number(&part, EXTRA_MISSED, extra->missed);
		op_protobuf_number(&part, EXTRA_HAS_PREDICTION, extra->has_prediction);
		op_protobuf_number(&part, EXTRA_FROM, op_id_map_get(locations, ends.locations[0]));
		op_protobuf_number(&part, EXTRA_TO,
		                   op_id_map_get(locations, ends.locations[ends.count - 1]));
	} else {
		op_protobuf_number(&part, EXTRA_COUNTER, saved_number(profile, extra->counter));
	}
	op_protobuf_nest(message, SAMPLE_EXTRA, &part);
}

bool op_pprof_read_extra(struct op_pprof_reader *reader, struct op_cursor message,
                         struct op_symbolized_sample *sample)
{
	struct op_symbolized_profile *profile = reader->profile;
	const uint64_t slice_ns = profile->slice_ns;
	struct op_protobuf_field fields[EXTRA_FIELDS];
	uint32_t ends[2];

	if (!op_protobuf_fields(message, fields, EXTRA_FIELDS) ||
	    fields[EXTRA_COUNTER].value >= OP_NUMBERED_COUNTERS ||
	    fields[EXTRA_SLICE].value > (slice_ns ? MIN(UINT32_MAX, INT64_MAX / slice_ns - 1) : 0))
		return op_pprof_refuse(reader, EBADMSG, "a group's count or a branch is not whole");
	struct op_symbolized_extra extra = {
		.counter = (uint32_t)fields[EXTRA_COUNTER].value,
		.count = fields[EXTRA_COUNT].value,
		.missed = fields[EXTRA_MISSED].value,
		.has_prediction = fields[EXTRA_HAS_PREDICTION].value,
	};

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		ends[i] = (uint32_t)(uintptr_t)op_map_get(&reader->locations,
		                                          fields[EXTRA_FROM + i].value);
	if (fields[EXTRA_FROM].value && !(extra.branch = op_symbolized_add_stack(profile, ends, 2)))
		return op_pprof_refuse(reader, EBADMSG, "it refers to a location that it lacks");
	sample->slice = (uint32_t)fields[EXTRA_SLICE].value;
	sample->samples = sample->weight = 0;
	sample->extra = op_symbolized_add_extra(profile, &extra);
	return op_pprof_check_memory(reader, sample->extra);
}

void op_pprof_read_field(struct op_pprof_reader *reader, struct op_text *labels, const char *name,
                         const char *value)
{
	static const char identifier[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
	struct op_trace_format *format = &reader->profile->stats.counters[0].format;
	const size_t length = strspn(name, identifier);
	uint32_t index = 0;

	while (index < format->count && strcmp(format->fields[index].name, name) != 0)
		index++;
	if (!length || name[length] || length >= OP_TRACE_NAME_MAX || index == OP_TRACE_FIELDS_MAX)
		return;
	memcpy(format->fields[index].name, name, length + 1);
	format->count = MAX(format->count, index + 1);
	op_text_printf(labels, "%s%s=", labels->size ? "\t" : "", name);
	op_text_escaped(labels, value, "");
}
