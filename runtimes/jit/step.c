#include "runtimes/jit/step.h"

#include "elf/arch.h"
#include "runtimes/jit/capture.h"
#include "runtimes/jit/reader_internal.h"

/* The runtime's note of where it left its code is this close to where native code returns. */
#define SP_SLACK 256
/* Of answers for samples that are not due yet. */
#define MAX_ANSWER_BYTES (4 * MIB)

static const enum op_cause causes[OP_JIT_OUTCOMES] = {
	[OP_JIT_TOO_DEEP] = OP_CAUSE_DEPTH,          [OP_JIT_UNPROVEN] = OP_CAUSE_JIT_UNPROVEN,
	[OP_JIT_BAD_FRAME] = OP_CAUSE_JIT_BAD_FRAME, [OP_JIT_NO_FRAME_POINTER] = OP_CAUSE_JIT_CHAIN,
	[OP_JIT_IN_HEAP] = OP_CAUSE_JIT_IN_HEAP,     [OP_JIT_EXITED] = OP_CAUSE_JIT_EXITED,
	[OP_JIT_NO_ROOM] = OP_CAUSE_METHOD_BUDGET,   [OP_JIT_LATE] = OP_CAUSE_JIT_LATE,
};

static bool has_range(const struct op_jit_reader *reader, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < OP_JIT_RANGES; i++)
		if (start < reader->ranges[i].end && reader->ranges[i].start < end)
			return true;
	return false;
}

bool op_jit_is_copy(const struct op_jit_reader *reader, const struct op_mapping *mapping)
{
	const uint64_t original = reader->image + mapping->offset;

	return original != mapping->start &&
	       has_range(reader, original, original + (mapping->end - mapping->start)) &&
	       op_jit_kind_of(op_image_path(mapping->image)) == reader->kind;
}

bool op_jit_has_code(const struct op_jit_reader *reader, const struct op_mapping *mapping)
{
	return reader && mapping &&
	       (reader->phase != OP_READER_FAILED || !TAILQ_EMPTY(&reader->answered)) &&
	       (op_image_kind(mapping->image) == OP_IMAGE_ANON ||
	        has_range(reader, mapping->start, mapping->end) || op_jit_is_copy(reader, mapping));
}

/* Returns false if it has to be asked in a later round. */
static bool ask(struct op_jit_reader *reader, const struct op_jit_key *key,
                const struct op_sample *sample, const struct op_unwind_position *position,
                uint32_t max_frames)
{
	const struct op_capture *capture = &sample->capture;
	const struct op_section frozen = op_jit_frozen_of(sample);
	const size_t skipped = position->known
	                               ? MIN(key->sp - position->stack_base, capture->stack_size)
	                               : capture->stack_size;
	struct op_jit_question question = {
		.time = key->time,
		.pc = key->pc,
		.known = position->known,
		.stack_base = key->sp,
		.stack_size =
			(uint32_t)MIN(capture->stack_size - skipped, OP_JIT_QUESTION_BYTES / 2),
		.frozen_size = (uint32_t)frozen.size,
		.max_frames = (uint16_t)max_frames,
		.exact = position->exact,
		.on_main = sample->tid == sample->pid,
	};
	const size_t size = op_jit_question_bytes(&question);

	if (reader->phase != OP_READER_FREE ||
	    (!reader->open && !(reader->open = calloc(1, sizeof(*reader->open)))) ||
	    size > OP_JIT_QUESTION_BYTES - reader->open->question_bytes ||
	    !op_jit_exchange_ask(reader->open, key))
		return false;
	uint8_t *at = reader->child->shared + reader->open->question_bytes;

	if (position->known)
		memcpy(question.regs, position->regs, sizeof(question.regs));
	memcpy(at, &question, sizeof(question));
	if (question.stack_size)
		memcpy(at + sizeof(question), capture->stack + skipped, question.stack_size);
	if (frozen.size)
		memcpy(at + sizeof(question) + question.stack_size, frozen.data, frozen.size);
	reader->open->question_bytes += size;
	return true;
}

static bool find_answer(const struct op_jit_reader *reader, const struct op_jit_key *key,
                        struct op_jit_walk *walk)
{
	for (const struct op_jit_exchange *exchange = TAILQ_FIRST(&reader->answered); exchange;
	     exchange = TAILQ_NEXT(exchange, link)) {
		const struct op_jit_asked *asked = op_jit_exchange_find(exchange, key);

		if (asked) {
			walk->exchange = exchange;
			walk->next = asked->first;
			walk->end = asked->first + asked->count;
			return true;
		}
	}
	return false;
}

/* Whether the walk has come through native frames to the next segment of its last answer. */
static bool has_next_segment(const struct op_jit_walk *walk, uint64_t sp)
{
	if (walk->next == walk->end)
		return false;
	const struct op_jit_answer *next = &walk->exchange->answers.items[walk->next];

	return sp > next[-1].segment.sp && next->segment.first_sp - sp <= SP_SLACK;
}

static struct op_frame frame_of(const struct op_jit_reader *reader,
                                const struct op_jit_exchange *exchange, struct op_jit_frame frame)
{
	struct op_methods *methods = reader->readers->methods;

	if (!frame.function)
		return (struct op_frame){ .role = OP_FRAME_UNKNOWN,
			                  .cause = (uint16_t)(causes[frame.line]
			                                              ?: OP_CAUSE_JIT_UNPROVEN) };
	struct op_jit_function *function = &exchange->functions->list.items[frame.function - 1];

	if (!function->frame.image || function->epoch != methods->epoch) {
		const struct op_jit_kind_info *kind = &op_jit_kinds[reader->kind];
		const char *file = function->file[0] ? function->file : NULL;
		const struct op_method method = { file && kind->image_is_file ? file : kind->image,
			                          function->name, file };

		function->frame = op_methods_add(methods, &method);
		function->epoch = methods->epoch;
	}
	return op_method_at_line(function->frame, frame.line);
}

static enum op_runtime_step cut(struct op_jit_walk *walk, enum op_cause cause, bool had_frames,
                                struct op_stack_trace *trace)
{
	if (!had_frames) {
		walk->at_leaf |= !trace->count;
		trace->frames[trace->count++] =
			(struct op_frame){ .role = OP_FRAME_UNKNOWN, .cause = (uint16_t)cause };
	}
	trace->cut = cause;
	return OP_RUNTIME_CUT;
}

static enum op_runtime_step follow(const struct op_jit_reader *reader, struct op_jit_walk *walk,
                                   struct op_unwind_position *position, uint32_t max,
                                   struct op_stack_trace *trace)
{
	const struct op_arch *machine = op_arch_find(op_arch_native());
	const struct op_jit_answer *answer = &walk->exchange->answers.items[walk->next++];
	const struct op_jit_segment *segment = &answer->segment;
	const struct op_jit_frame *frames = walk->exchange->frames.items + answer->frames;
	const uint32_t count = MIN(segment->count, max - trace->count);

	if (segment->end == OP_JIT_DECLINED)
		return OP_RUNTIME_DECLINED;
	walk->at_leaf |= count && !trace->count;
	for (uint32_t i = 0; i < count; i++)
		trace->frames[trace->count++] =
			walk->ahead ? (struct op_frame){ 0 }
				    : frame_of(reader, walk->exchange, frames[i]);
	if (count < segment->count)
		return cut(walk, OP_CAUSE_DEPTH, true, trace);
	if (segment->end == OP_JIT_COPY_ENDED) {
		position->missed = segment->missed;
		return cut(walk, OP_CAUSE_COPY_ENDED, count || trace->count, trace);
	}
	/* A step must make headway, whatever the reader says. */
	if (segment->end != OP_JIT_CALLER || (!count && !trace->count) ||
	    (position->known && segment->sp <= position->regs[machine->sp]))
		return cut(walk, causes[segment->end] ?: OP_CAUSE_JIT_BAD_FRAME, count, trace);
	if (position->known) {
		position->pc = segment->pc;
		position->regs[machine->sp] = segment->sp;
		position->regs[machine->fp] = segment->fp;
		position->regs[machine->spare] = segment->spare;
		position->known = UINT64_C(1) << machine->sp | UINT64_C(1) << machine->fp |
		                  (uint64_t)(segment->spare != 0) << machine->spare;
	}
	return OP_RUNTIME_STEPPED;
}

enum op_runtime_step op_jit_step(struct op_jit_reader *reader, struct op_jit_walk *walk,
                                 const struct op_sample *sample,
                                 struct op_unwind_position *position, uint32_t max,
                                 struct op_stack_trace *trace)
{
	struct op_jit_readers *readers = reader->readers;
	const uint64_t sp =
		position->known ? position->regs[op_arch_find(op_arch_native())->sp] : 0;
	const struct op_jit_key key = { sample->time, position->pc, sp, sample->tid };

	if (walk->in_file && !has_range(reader, key.pc, key.pc + 1))
		return OP_RUNTIME_DECLINED;
	walk->asked = true;
	if ((sp && has_next_segment(walk, sp)) || find_answer(reader, &key, walk))
		return follow(reader, walk, position, max, trace);
	if (reader->phase == OP_READER_FAILED || reader->phase == OP_READER_NONE)
		return OP_RUNTIME_DECLINED;
	if (op_jit_reader_is_late(reader))
		return cut(walk, OP_CAUSE_JIT_LATE, false, trace);
	walk->waiting = true;
	if (!reader->open || !op_jit_exchange_find(reader->open, &key)) {
		readers->missed |= !walk->ahead;
		readers->refused |= (walk->ahead && readers->answer_bytes > MAX_ANSWER_BYTES) ||
		                    !ask(reader, &key, sample, position, max - trace->count);
	}
	/*
	 * On the kernel's chain the next pc is known already, and is asked about in the same round.
	 */
	const enum op_runtime_step result = cut(walk, OP_CAUSE_JIT_LATE, false, trace);

	return walk->ahead && !position->known ? OP_RUNTIME_STEPPED : result;
}
