/* Joins the frames that a walker captured to the native frames of their sample. */
#include "runtimes/placement.h"
#include "tasks/absent_pages.h"
#include "tasks/internal.h"

struct op_interpreter_scratch {
	struct op_functions functions;
	struct op_source_scanner *scanner;
	struct op_absent_pages absent_pages;
	struct op_interpreted_stack interpreted;
	struct op_native_stack native;
	uint64_t stack_pointers[OP_MAX_DEPTH + 3]; /* all 0 between samples */
};

void op_interpreter_scratch_free(struct op_interpreter_scratch *scratch)
{
	if (!scratch)
		return;
	op_functions_free(&scratch->functions);
	op_source_scanner_put(scratch->scanner);
	op_absent_pages_free(&scratch->absent_pages);
	free(scratch);
}

uint64_t *op_interpreters_stack_pointers(struct op_tasks *tasks)
{
	struct op_interpreters *interpreters = &tasks->interpreters;

	if (!interpreters->scratch)
		interpreters->scratch = calloc(1, sizeof(*interpreters->scratch));
	return interpreters->scratch ? interpreters->scratch->stack_pointers : NULL;
}

static enum op_native_part part_of(const struct op_interpreter *interpreter,
                                   const struct op_frame *frame)
{
	const struct op_file_image *elf = op_file_image_of(frame->image);
	const uint64_t offset = frame->offset - (frame->role == OP_FRAME_RETURN);

	if (frame->type == OP_FRAME_TYPE_JIT && interpreter->build.language->has_jit)
		return OP_NATIVE_INTERPRETER;
	if (!elf || !op_file_image_is_resolved(elf) ||
	    elf->file != op_file_image_of(interpreter->mapping.image)->file)
		return OP_NATIVE_OTHER;
	return offset - interpreter->build.evaluator_offset < interpreter->build.evaluator_size
	               ? OP_NATIVE_EVALUATOR
	               : OP_NATIVE_INTERPRETER;
}

/* Returns whether one of the frames is the evaluator's. */
static bool take_native(const struct op_interpreter *interpreter,
                        const struct op_stack_trace *trace, uint32_t first,
                        struct op_native_stack *native)
{
	bool evaluates = false;

	native->count = MIN(trace->count - first, (uint32_t)ARRAY_SIZE(native->frames));
	for (uint32_t i = 0; i < native->count; i++) {
		native->frames[i] = trace->frames[first + i];
		native->parts[i] = (uint8_t)part_of(interpreter, &native->frames[i]);
		evaluates |= native->parts[i] == OP_NATIVE_EVALUATOR;
	}
	return evaluates;
}

/* A walk with a target that was presumed, or is from before an exec, may be of anything. */
static bool is_of(const struct op_interpreter *interpreter, struct op_section captured)
{
	const struct op_captured_stack *header = captured.data;

	return captured.size >= sizeof(*header) &&
	       (!header->cookie || header->cookie == interpreter->build.target.cookie) &&
	       header->layout == interpreter->build.target.layout;
}

static bool is_captured(const struct op_tasks *tasks, const struct op_interpreter *interpreter,
                        const struct op_sample *sample)
{
	const struct op_walkers *walkers = tasks->interpreters.walkers;

	return interpreter->means &&
	       (interpreter->means == OP_CAPTURE_BPF ? walkers->counters
	                                             : walkers->reader_counters) >>
	                       sample->counter &
	               1;
}

/*
 * For a stack that runs the language's code and came without its frames. Where no sample of the
 * process has any, a warning says so instead.
 */
static enum op_cause why_missing(struct op_tasks *tasks, const struct op_interpreter *interpreter,
                                 const struct op_sample *sample)
{
	const bool by_bpf = interpreter->means == OP_CAPTURE_BPF;

	if (!interpreter->means)
		return OP_CAUSE_NONE;
	if (is_captured(tasks, interpreter, sample))
		return by_bpf ? OP_CAUSE_INTERPRETER_UNREAD : OP_CAUSE_INTERPRETER_LATE;
	op_runtime_note(
		&tasks->runtime_notes, "%s has native frames only at counter %u: %s.",
		interpreter->build.language->name, (unsigned)sample->counter,
		by_bpf ? tasks->interpreters.walkers->why_not(tasks->interpreters.walkers,
	                                                      sample->counter)
		       : "without BPF frames are read only at a fixed rate of up to 10000hz");
	return tasks->options.depth ? OP_CAUSE_INTERPRETER_UNREAD : OP_CAUSE_NONE;
}

/* Without the callers, only a walk can tell that the interpreter's code serves no function. */
static bool may_evaluate(const struct op_interpreter *interpreter,
                         const struct op_native_stack *native)
{
	bool within = false;

	for (uint32_t i = 0; i < native->count && !native->whole && !interpreter->embedded; i++)
		within |= native->parts[i] == OP_NATIVE_INTERPRETER;
	return within;
}

static enum op_replacement replacement_of(const struct op_tasks *tasks,
                                          const struct op_interpreter *interpreter)
{
	if (tasks->options.runtime_frames == OP_RUNTIME_FRAMES_ALL)
		return OP_REPLACE_NONE;
	return interpreter->embedded ? OP_REPLACE_EVALUATORS : OP_REPLACE_INTERPRETER;
}

static void resolve(struct op_tasks *tasks, const struct op_interpreter *interpreter,
                    const struct op_sample *sample, struct op_section captured)
{
	struct op_interpreter_scratch *scratch = tasks->interpreters.scratch;
	const struct op_language *language = interpreter->build.language;

	if (language->list_definitions && !scratch->scanner)
		scratch->scanner = op_source_scanner_new();
	const struct op_source_origin origin = {
		{ sample->pid, sample->time, interpreter->mapping.start, interpreter->mapping.end },
		interpreter->rights,
		scratch->scanner,
		language,
		interpreter->build.target.layout,
	};

	op_functions_resolve(&scratch->functions, &tasks->methods, language, captured,
	                     language->list_definitions && scratch->scanner ? &origin : NULL,
	                     &scratch->interpreted);
}

/* Whether the innermost frame of the runtime is seen to be the interpreter's, and not generated. */
static bool is_interpreting(const struct op_native_stack *native)
{
	for (uint32_t i = 0; i < native->count; i++)
		if (native->parts[i] != OP_NATIVE_OTHER)
			return native->frames[i].type != OP_FRAME_TYPE_JIT;
	return false;
}

enum op_cause op_interpreter_add_frames(struct op_tasks *tasks,
                                        const struct op_interpreter *interpreter,
                                        const struct op_sample *sample, uint32_t first,
                                        enum op_cause cut, struct op_stack_trace *trace)
{
	struct op_interpreter_scratch *scratch = tasks->interpreters.scratch;
	struct op_interpreted_stack *interpreted = &scratch->interpreted;
	struct op_native_stack *native = &scratch->native;
	const struct op_section captured =
		op_sections_find(sample->sections, OP_SECTION_INTERPRETED);
	const uint32_t max = MIN(tasks->options.depth, OP_MAX_DEPTH) + 1;
	const size_t unwound = MIN(trace->count + 1, ARRAY_SIZE(scratch->stack_pointers));
	const bool evaluates = take_native(interpreter, trace, first, native);

	native->whole = tasks->options.depth && !cut;
	native->stack_pointers = scratch->stack_pointers + first;
	interpreted->count = 0;
	interpreted->cut = OP_CAUSE_NONE;
	if (is_of(interpreter, captured) && first < max)
		resolve(tasks, interpreter, sample, captured);
	for (uint32_t i = 0; interpreted->count && interpreter->means == OP_CAPTURE_BPF &&
	                     i < interpreted->absent_count;
	     i++)
		op_absent_pages_request(&scratch->absent_pages, tasks->symbolizer, interpreter->pid,
		                        interpreted->absent[i]);
	if (interpreted->count && interpreter->build.language->line_in_register &&
	    !is_interpreting(native))
		interpreted->frames[0] = op_method_at_line(interpreted->frames[0], 0);
	if (interpreted->count && !interpreter->build.evaluator_size)
		op_mark_evaluators(native, interpreted);
	if (interpreted->count && interpreter->build.language->reenters)
		op_discount_reentries(native, interpreted->entry_count);
	if (interpreted->count && interpreted->based && cut &&
	    replacement_of(tasks, interpreter) == OP_REPLACE_INTERPRETER &&
	    op_end_at_base(native, interpreted->entry_count))
		cut = OP_CAUSE_NONE;
	if (interpreted->count)
		trace->count = first + op_place_frames(native, interpreted,
		                                       replacement_of(tasks, interpreter),
		                                       trace->frames + first, max - first);
	else if (!interpreted->cut && (evaluates || (!is_of(interpreter, captured) &&
	                                             may_evaluate(interpreter, native))))
		interpreted->cut = why_missing(tasks, interpreter, sample);
	memset(scratch->stack_pointers, 0, unwound * sizeof(uint64_t));
	/* With no callers, all that can be lost is the function in place of the interpreter's. */
	if (!tasks->options.depth) {
		trace->count = 1;
		return !interpreted->count && native->count && native->parts[0] != OP_NATIVE_OTHER
		               ? interpreted->cut
		               : OP_CAUSE_NONE;
	}
	if (trace->count <= max)
		return interpreted->cut ?: cut;
	trace->count = max;
	return interpreted->cut && !interpreted->count ? interpreted->cut : OP_CAUSE_DEPTH;
}
