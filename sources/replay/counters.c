/* A recording's events, as the programs that would have made them. */
#include <inttypes.h>
#include <stdio.h>

#include "pmu/event.h"
#include "sources/replay/recording.h"

/* The others only carry records of tasks, or count. */
static bool samples(const struct op_recorded_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const bool dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;

	return event->samples || (attr->sample_period && !dummy);
}

/* "" for any other event. */
static const char *ibs_unit(const struct op_header *header, const struct perf_event_attr *attr)
{
	if (attr->type < PERF_TYPE_MAX)
		return "";
	if (attr->type == header->ibs_fetch_type)
		return "ibs_fetch";
	return attr->type == header->ibs_op_type ? "ibs_op" : "";
}

static enum op_event_class classify(const struct op_header *header,
                                    const struct op_recorded_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	/* Ours, and that of perf record --off-cpu: each sample's period is the time away. */
	if (strcmp(event->name, "off-cpu") == 0 || strcmp(event->name, "offcpu-time") == 0 ||
	    op_event_is_wall(event->name))
		return OP_EVENT_OFF_CPU;
	switch (attr->type) {
	case PERF_TYPE_SOFTWARE:
		return attr->config <= PERF_COUNT_SW_TASK_CLOCK ? OP_EVENT_CLOCK
		                                                : OP_EVENT_SOFTWARE;
	case PERF_TYPE_TRACEPOINT:
		return OP_EVENT_TRACEPOINT;
	case PERF_TYPE_BREAKPOINT:
		return OP_EVENT_BREAKPOINT;
	default:
		return *ibs_unit(header, attr) ? OP_EVENT_IBS : OP_EVENT_HARDWARE;
	}
}

/* For a recording that does not name its events. */
static void name_by_number(struct op_text *text, const struct perf_event_attr *attr)
{
	struct op_perf_name known;

	for (size_t i = 0; op_perf_name_at(i, &known); i++) {
		if (known.type == attr->type && known.config == attr->config &&
		    known.class != OP_EVENT_OFF_CPU) {
			op_text_add(text, known.name);
			return;
		}
	}
	if (attr->type == PERF_TYPE_RAW)
		op_text_printf(text, "r%" PRIx64, (uint64_t)attr->config);
	else
		op_text_printf(text, "type=%" PRIu32 ",config=0x%" PRIx64, attr->type,
		               (uint64_t)attr->config);
}

static int name_evsel(struct op_evsel *evsel, const struct op_recorded_event *event,
                      struct op_error *err)
{
	AUTO_TEXT struct op_text name = { 0 };

	if (event->name[0])
		op_text_escaped(&name, event->name, "");
	else
		name_by_number(&name, &event->attr);
	snprintf(evsel->name, sizeof(evsel->name), "%s", op_text_string(&name));
	return name.failed ? op_fail_memory(err) : 0;
}

static int add_evsel(struct op_recording *recording, struct op_recorded_event *event,
                     struct op_error *err)
{
	struct op_recording_info *info = &recording->info;
	struct op_evsel *evsel = &recording->evsels[info->evsel_count];
	const struct perf_event_attr *attr = &event->attr;

	event->counter = evsel->counter = info->evsel_count++;
	evsel->class = classify(&recording->header, event);
	evsel->count.kind = attr->freq ? OP_COUNT_RATE : OP_COUNT_PERIOD;
	evsel->count.value = MAX(attr->sample_period, 1);
	if (!samples(event))
		evsel->count = (struct op_count){ OP_COUNT_ONLY };
	else
		evsel->format = event->format;
	evsel->kernel = !attr->exclude_kernel;
	evsel->user = !attr->exclude_user;
	evsel->attr_count = 1;
	evsel->attrs[0].attr = *attr;
	snprintf(evsel->attrs[0].device, sizeof(evsel->attrs[0].device), "%s",
	         ibs_unit(&recording->header, attr));
	if (attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER))
		info->has_stacks = true;
	if (attr->sample_type & PERF_SAMPLE_REGS_USER && !recording->header.foreign &&
	    !info->regs_mask)
		info->regs_mask = attr->sample_regs_user;
	return name_evsel(evsel, event, err);
}

int op_recording_assign_counters(struct op_recording *recording, struct op_error *err)
{
	struct op_header *header = &recording->header;
	uint32_t count = 0;
	int status = 0;

	for (uint32_t i = 0; i < header->event_count; i++)
		count += samples(&header->events[i]);
	if (!count)
		return op_fail(
			err, EINVAL,
			"the recording has no event that samples; make one with perf record, "
			"or with buffer_format=perf");
	if (count > OP_NUMBERED_COUNTERS)
		return op_fail(err, E2BIG,
		               "the recording has %" PRIu32
		               " events, and there are %d counters; record fewer",
		               count, OP_NUMBERED_COUNTERS);
	recording->info.evsels = recording->evsels;
	for (uint32_t i = 0; status == 0 && i < header->event_count; i++) {
		header->events[i].counter = OP_COUNTERS;
		/* Members that are only read take the counters that are left. */
		if (samples(&header->events[i]) ||
		    (header->events[i].is_read && count++ < OP_NUMBERED_COUNTERS))
			status = add_evsel(recording, &header->events[i], err);
	}
	if (status == 0)
		op_recording_link_groups(recording);
	return status;
}
