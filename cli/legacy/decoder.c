#include "cli/legacy/decoder.h"

#include <inttypes.h>

#include "base/oprofile_abi.h"

enum {
	COUNTERS_MAX = 32, /* the most that any original driver had */
	INCOMPLETE = 1,
	/* The bit of `known` for any of the three modes. */
	KNOWN_MODE = 1 << OP_OPROFILE_CODE_KERNEL,
};

static void format_image(struct op_decoder *decoder, uint64_t mode, uint64_t cookie,
                         struct op_text *out)
{
	if (mode != OP_OPROFILE_CODE_USER)
		op_text_add(out, mode == OP_OPROFILE_CODE_XEN ? "[xen]" : "[kernel]");
	else if (cookie == OP_NO_COOKIE)
		op_text_add(out, "[anon]");
	else if (cookie == OP_INVALID_COOKIE)
		op_text_add(out, "[unknown]");
	else
		decoder->name(decoder, cookie, out);
}

static void format_sample(struct op_decoder *decoder, const struct op_decoder_context *context,
                          uint64_t counter, uint64_t address, struct op_text *out)
{
	const uint64_t numbers[] = { context->cpu, counter, context->pid, context->tid };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		op_text_decimal(out, numbers[i]);
		op_text_char(out, '\t');
	}
	op_text_add(out, context->mode == OP_OPROFILE_CODE_USER ? "user\t" : "kernel\t");
	op_text_hex(out, address);
	op_text_char(out, '\t');
	if (context->exe == OP_NO_COOKIE)
		op_text_add(out, "[none]");
	else
		format_image(decoder, OP_OPROFILE_CODE_USER, context->exe, out);
	op_text_char(out, '\t');
	format_image(decoder, context->mode, context->cookie, out);
}

static void format_trace(struct op_decoder *decoder, struct op_text *out)
{
	if (!decoder->depth)
		return;
	format_sample(decoder, &decoder->leaf_context, decoder->counter, decoder->frames[0].address,
	              out);
	op_text_add(out, "\tstack=");
	while (decoder->depth) {
		const struct op_decoder_frame *frame = &decoder->frames[--decoder->depth];

		format_image(decoder, frame->mode, frame->cookie, out);
		op_text_char(out, '+');
		op_text_hex(out, frame->address);
		op_text_char(out, decoder->depth ? ';' : '\n');
	}
}

static int check_context(const struct op_decoder *decoder, struct op_error *err)
{
	const uint32_t needed =
		1 << OP_OPROFILE_CODE_CPU | KNOWN_MODE | 1 << OP_OPROFILE_CODE_TASK |
		(decoder->context.mode == OP_OPROFILE_CODE_USER ? 1 << OP_OPROFILE_CODE_COOKIE : 0);

	if ((decoder->known & needed) != needed)
		return op_fail(err, EINVAL,
		               "a sample comes before its CPU, mode, task and file are stated; "
		               "is this the start of a stream with buffer_format=oprofile?");
	return 0;
}

static int take_sample(struct op_decoder *decoder, uint64_t address, uint64_t counter,
                       struct op_text *out, struct op_error *err)
{
	const struct op_decoder_context *context = &decoder->context;

	if (check_context(decoder, err) < 0)
		return -EINVAL;
	if (counter >= COUNTERS_MAX)
		return op_fail(err, EINVAL,
		               "there is no counter %" PRIu64
		               "; if IBS op records have branch targets, pass --branch-target",
		               counter);
	if (!decoder->tracing) {
		format_sample(decoder, context, counter, address, out);
		op_text_char(out, '\n');
		return 0;
	}
	if (decoder->depth == ARRAY_SIZE(decoder->frames))
		return op_fail(err, EINVAL, "a trace has more than %d callers", OP_MAX_DEPTH);
	if (!decoder->depth) {
		decoder->leaf_context = *context;
		decoder->counter = counter;
	}
	decoder->frames[decoder->depth++] =
		(struct op_decoder_frame){ address, context->cookie, context->mode };
	return 0;
}

static int take_ibs(struct op_decoder *decoder, bool fetch, struct op_cursor *bytes,
                    struct op_text *out, struct op_error *err)
{
	static const char *const fetch_keys[OP_IBS_REGISTERS_MAX] = { "fetch_linear", "fetch_ctl",
		                                                      "fetch_phys" };
	static const char *const op_keys[] = { "op_rip",    "op_data", "op_data2",     "op_data3",
		                               "dc_linear", "dc_phys", "branch_target" };
	const uint64_t address = op_cursor_u64(bytes);
	uint32_t count = fetch ? OP_IBS_FETCH_REGISTERS : OP_IBS_OP_REGISTERS;
	uint64_t registers[OP_IBS_REGISTERS_MAX];
	uint64_t halves = 0;

	for (uint32_t i = 0; i < count; i++) {
		const uint64_t low = op_cursor_u64(bytes);
		const uint64_t high = op_cursor_u64(bytes);

		registers[i] = high << 32 | low;
		halves |= low | high;
	}
	if (!fetch && decoder->branch_target)
		registers[count++] = op_cursor_u64(bytes);
	if (bytes->failed)
		return INCOMPLETE;
	if (halves > UINT32_MAX)
		return op_fail(err, EINVAL, "half of an IBS register has more than 32 bits");
	if (check_context(decoder, err) < 0)
		return -EINVAL;
	format_trace(decoder, out);
	format_sample(decoder, &decoder->context, fetch ? OP_COUNTER_IBS_FETCH : OP_COUNTER_IBS_OP,
	              address, out);
	for (uint32_t i = 0; i < count; i++)
		op_text_printf(out, "\tibs_%s=0x%" PRIx64, fetch ? fetch_keys[i] : op_keys[i],
		               registers[i]);
	op_text_char(out, '\n');
	return 0;
}

static int take_task(struct op_decoder *decoder, struct op_cursor *bytes, struct op_error *err)
{
	const uint64_t tid = op_cursor_u64(bytes);
	const uint64_t exe = op_cursor_u64(bytes);
	const uint64_t escape = op_cursor_u64(bytes);
	const uint64_t code = op_cursor_u64(bytes);
	const uint64_t pid = op_cursor_u64(bytes);

	if (bytes->failed)
		return INCOMPLETE;
	if (escape != OP_ESCAPE || code != OP_OPROFILE_CODE_TGID)
		return op_fail(err, EINVAL, "a task switch is not followed by its thread group");
	decoder->context.tid = tid;
	decoder->context.exe = exe;
	decoder->context.pid = pid;
	decoder->known |= 1 << OP_OPROFILE_CODE_TASK;
	return 0;
}

static int take_switch(struct op_decoder *decoder, enum op_oprofile_code code, uint64_t *field,
                       struct op_cursor *bytes)
{
	const uint64_t operand = op_cursor_u64(bytes);

	if (bytes->failed)
		return INCOMPLETE;
	*field = operand;
	decoder->known |= 1U << code;
	return 0;
}

/* Changes nothing but `bytes` unless it returns 0. */
static int take_record(struct op_decoder *decoder, struct op_cursor *bytes, struct op_text *out,
                       struct op_error *err)
{
	const uint64_t first = op_cursor_u64(bytes);
	const uint64_t second = op_cursor_u64(bytes);

	if (bytes->failed)
		return INCOMPLETE;
	if (first != OP_ESCAPE)
		return take_sample(decoder, first, second, out, err);
	switch (second) {
	case OP_OPROFILE_CODE_TASK:
		return take_task(decoder, bytes, err);
	case OP_OPROFILE_CODE_CPU:
		return take_switch(decoder, OP_OPROFILE_CODE_CPU, &decoder->context.cpu, bytes);
	case OP_OPROFILE_CODE_COOKIE:
		return take_switch(decoder, OP_OPROFILE_CODE_COOKIE, &decoder->context.cookie,
		                   bytes);
	case OP_OPROFILE_CODE_KERNEL:
	case OP_OPROFILE_CODE_USER:
	case OP_OPROFILE_CODE_XEN:
		decoder->context.mode = second;
		decoder->known |= KNOWN_MODE;
		return 0;
	case OP_OPROFILE_CODE_MODULE:
		return 0;
	case OP_OPROFILE_CODE_TRACE:
		format_trace(decoder, out);
		decoder->tracing = true;
		return 0;
	case OP_OPROFILE_CODE_IBS_FETCH:
	case OP_OPROFILE_CODE_IBS_OP:
		return take_ibs(decoder, second == OP_OPROFILE_CODE_IBS_FETCH, bytes, out, err);
	default:
		return op_fail(err, EINVAL, "no record starts with code %" PRIu64, second);
	}
}

int op_decoder_feed(struct op_decoder *decoder, struct op_cursor *bytes, struct op_text *out,
                    struct op_error *err)
{
	for (;;) {
		struct op_cursor rest = *bytes;
		const int result = take_record(decoder, &rest, out, err);

		if (out->failed)
			return op_fail_memory(err);
		if (result == INCOMPLETE)
			return 0;
		if (result < 0) {
			op_error_prefix(err, "word %" PRIu64, decoder->words);
			return result;
		}
		decoder->words += (bytes->left - rest.left) / OP_WORD_BYTES;
		*bytes = rest;
	}
}

int op_decoder_finish(struct op_decoder *decoder, size_t left, struct op_text *out,
                      struct op_error *err)
{
	format_trace(decoder, out);
	if (out->failed)
		return op_fail_memory(err);
	if (left)
		return op_fail(err, EINVAL, "word %" PRIu64 ": the stream ends inside a record",
		               decoder->words);
	return 0;
}
