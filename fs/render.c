/* What the generated files hold. All of this runs in jobs. */
#include <inttypes.h>

#include "fs/kinds.h"
#include "profiler/confine.h"
#include "profiler/reader.h"
#include "profiler/run/plan.h"
#include "profiler/stacks/stacks.h"

/* With no run, the interval stays empty. */
static int copy_interval(const struct op_render *render, uint32_t counters,
                         struct op_interval *interval, struct op_error *err)
{
	if (!render->run)
		return 0;
	if (render->view != OP_VIEW_PREVIOUS)
		op_run_refresh(render->run);

	return op_results_copy(op_run_results(render->run), render->view, counters, interval)
	               ? 0
	               : op_fail_memory(err);
}

static int take_input(const struct op_render *render, uint32_t needs, struct op_interval *interval,
                      struct op_report_input *input, struct op_error *err)
{
	const uint32_t counters =
		(render->view == OP_VIEW_RUN ? OP_COPY_ALL_COUNTERS : 1U << render->counter) |
		(needs & OP_NEEDS_TIME ? OP_COPY_TIMELINES : 0);
	const int result = copy_interval(render, counters, interval, err);

	*input = (struct op_report_input){
		.symbolizer = render->machine->symbolizer,
		.stats = &interval->stats,
		.counter = render->counter,
		.saved = render->counter || render->view == OP_VIEW_PREVIOUS
		                 ? NULL
		                 : render->machine->saved,
		.real_functions_only = !render->config.system.inline_frames,
		.narrowing = render->narrowing,
		.field =
			(render->machine->saved ? &render->machine->saved->stats : &interval->stats)
				->counters[render->counter]
				.format.fields[render->field]
				.name,
		.source_reader = render->source_reader,
	};
	for (size_t counter = 0; counter < OP_COUNTERS; counter++)
		input->profiles[counter] = interval->profiles[counter];
	return result;
}

int op_render_report(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	CLEANUP(op_interval_close) struct op_interval interval = { 0 };
	CLEANUP(op_interval_close) struct op_interval previous = { 0 };
	const uint32_t needs = op_report_needs(render->file->report, render->narrowing);
	const bool has_base = (needs & OP_NEEDS_BASE) && render->view == OP_VIEW_CURRENT;
	struct op_render before = *render;
	struct op_report_input input;
	struct op_report_input base;
	int result;

	/* The base comes first, so that a rotate in between cannot make both the same interval. */
	before.view = OP_VIEW_PREVIOUS;
	if ((has_base && (result = take_input(&before, needs, &previous, &base, err)) < 0) ||
	    (result = take_input(render, needs, &interval, &input, err)) < 0)
		return result;
	input.base = has_base ? &base : NULL;
	return op_report_render(render->file->report, &input, text, err);
}

int op_render_snapshot(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	if (!render->run)
		return 0;
	struct op_encoder *encoder = op_encoder_for(render->run, render->format,
	                                            render->machine->symbolizer, render->cookies);
	const int result = encoder ? op_reader_snapshot(render->run, encoder, text) : -ENOMEM;

	if (encoder)
		encoder->ops->free(encoder);
	return result < 0 ? op_fail_memory(err) : 0;
}

int op_render_stacks(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	if (!op_machine_replays(render->machine))
		return op_stacks_render(render->stacks, text, err);
	op_text_add(text, "# A recording has no threads to look at; mount without replay=.\n");
	return 0;
}

int op_render_value(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	struct op_interval interval = { 0 };
	const struct op_counter_stats *counter = &interval.stats.counters[render->counter];
	const int result = copy_interval(render, 0, &interval, err);

	if (op_counter_never_ran(counter))
		op_text_add(text, "not counted\n");
	else
		op_text_printf(text, "%" PRIu64 "\n", counter->value);
	return result;
}

int op_render_throttled(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	struct op_interval interval = { 0 };
	const int result = copy_interval(render, 0, &interval, err);
	uint64_t times = 0;

	for (size_t counter = 0; counter < OP_COUNTERS; counter++)
		times += interval.stats.counters[counter].throttled;
	op_text_printf(text, "%" PRIu64 "\n", times);
	return result;
}

/* `resolved` tells an evsel that the kernel refuses from settings that resolve to none. */
static int check_counter(const struct op_render *render, struct op_evsel *evsel, bool *resolved,
                         struct op_error *problem)
{
	const struct op_machine *machine = render->machine;
	int result = op_plan_evsel(machine, &render->config, &render->limits, render->counter,
	                           evsel, problem);

	*resolved = result == 0;
	if (result == 0)
		result = op_confine_rate(&render->limits, op_evsel_known_rate(evsel), problem);
	if (result < 0 || machine->recording)
		return result;
	result = op_pmu_probe(machine->pmu, evsel, problem);
	return result < 0 ? result
	                  : op_pmu_probe_member(machine->pmu, &render->config, evsel, problem);
}

/* A failure of the daemon itself says nothing about the settings. */
static bool is_our_own(int result)
{
	return result == -ENOMEM || result == -EMFILE || result == -ENFILE;
}

int op_render_valid(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	struct op_evsel evsel;
	bool resolved;
	const int result = check_counter(render, &evsel, &resolved, err);

	op_text_printf(text, "%d\n", result == 0);
	return is_our_own(result) ? result : 0;
}

int op_render_attr(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	struct op_evsel evsel;
	bool resolved;
	const int result = check_counter(render, &evsel, &resolved, err);

	if (resolved)
		op_pmu_describe(render->machine->pmu, &evsel, text);
	if (result < 0) {
		op_text_add(text, "problem=");
		op_text_escaped(text, err->text, "");
		op_text_char(text, '\n');
	}
	return is_our_own(result) ? result : 0;
}

int op_render_events(const struct op_render *render, struct op_text *text, struct op_error *err)
{
	return op_pmu_list_events(render->machine->pmu, op_confine_classes(&render->limits), text,
	                          err);
}
