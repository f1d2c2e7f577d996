/*
 * Checks that a file offset is the start of an instruction. The kernel writes a uprobe's breakpoint
 * wherever it is told to, and anywhere else that changes what the program computes.
 */
#include <inttypes.h>

#include "elf/worker/eh_frame.h"
#include "elf/worker/jobs.h"
#include "elf/worker/symtab.h"
#include "elf/worker/x86_decoder.h"

#define MAX_FUNCTION_BYTES (16 * MIB)
#define POWER_PREFIX_OPCODE 1
#define X86_LOCK_PREFIX 0xf0

/* The innermost function around the offset. */
struct function {
	uint64_t start; /* a file offset */
	uint64_t size;
	bool found;
};

static void consider(struct function *function, uint64_t start, uint64_t size, uint64_t offset)
{
	if ((start == offset || (start < offset && offset - start < size)) &&
	    (!function->found || start > function->start))
		*function = (struct function){ start, size, true };
}

/* arm64 marks where code ($x) and data ($d) begin within a section. */
static bool is_mapping_symbol(const char *name)
{
	return name[0] == '$' && (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.');
}

static int search_symbols(const struct op_input *input, uint64_t offset, struct function *function,
                          struct op_error *err)
{
	struct op_symbol_walk symbols = { 0 };
	struct op_symbol symbol;
	uint64_t marked_at = 0;
	bool is_data = false;
	uint64_t start;
	const int result = op_symbol_walk_begin(&symbols, input, err);

	if (result < 0)
		return result;
	while (op_symbol_walk_next(&symbols, &symbol)) {
		if (!op_elf_code_offset(&input->image, symbol.address, &start) || start > offset)
			continue;
		if (op_symbol_is_function(&symbol)) {
			consider(function, start, symbol.size, offset);
		} else if (is_mapping_symbol(symbol.name) && start >= marked_at) {
			marked_at = start;
			is_data = symbol.name[1] == 'd';
		}
	}
	if (is_data && marked_at >= function->start)
		return op_fail(err, EINVAL, "it is data among the code; probe an instruction");
	return 0;
}

/* A stripped file still tells where its functions are, in its unwind tables. */
static int search_unwind_tables(const struct op_input *input, uint64_t offset,
                                struct function *function, struct op_error *err)
{
	AUTO_EH_FRAME struct op_eh_frame frames = { 0 };

	if (!op_eh_frame_read(&frames, input))
		return op_fail_memory(err);
	for (size_t i = 0; i < frames.fdes.count; i++) {
		const struct op_fde *fde = &frames.fdes.items[i];

		/* A signal trampoline's entry starts a byte before its code. */
		if (!frames.cies.items[fde->cie].signal)
			consider(function, fde->offset, fde->size, offset);
	}
	return 0;
}

static int refuse_inside(uint64_t start, uint64_t length, struct op_error *err)
{
	return op_fail(err, EINVAL,
	               "it is inside an instruction, which a probe would corrupt; write 0x%" PRIx64
	               " or 0x%" PRIx64,
	               start, start + length);
}

/* Instructions are 4 bytes long, except that POWER10 can put a prefix of 4 more before one. */
static int check_fixed_width(const struct op_elf *image, struct op_cursor code, uint64_t start,
                             uint64_t offset, struct op_error *err)
{
	for (uint64_t at = start, length; at < offset; at += length) {
		const bool is_prefix = op_cursor_u32(&code) >> 26 == POWER_PREFIX_OPCODE &&
		                       image->header.e_machine == EM_PPC64;

		length = is_prefix ? 8 : 4;
		if (offset < at + length)
			return refuse_inside(at, length, err);
		op_cursor_take(&code, length - 4);
	}
	return 0;
}

/*
 * Sets a byte of `targets` for each of the function's jump targets. Returns true if it may have
 * more.
 */
static bool mark_jump_targets(struct op_cursor code, bool is_64_bit, uint8_t *targets)
{
	const size_t size = code.left;
	struct op_instruction next;
	bool has_indirect_jump = false;

	while (op_x86_decode(code, is_64_bit, &next) == 0) {
		op_cursor_take(&code, next.length);

		const uint64_t target = size - code.left + (uint64_t)next.displacement;

		if ((next.flow == OP_FLOW_BRANCH || next.flow == OP_FLOW_JUMP) && target < size)
			targets[target] = 1;
		has_indirect_jump |= next.flow == OP_FLOW_INDIRECT_JUMP;
	}
	return has_indirect_jump;
}

/* glibc jumps over a lock prefix in programs of one thread, to the rest of the same instruction. */
static bool is_jumped_into(const uint8_t *instruction, size_t length, const uint8_t *targets)
{
	const size_t first = instruction[0] == X86_LOCK_PREFIX ? 2 : 1;

	return first < length && memchr(targets + first, 1, length - first);
}

/*
 * Decodes from the function's start. Data among the instructions would lead that astray, so the
 * function's own jumps must agree with the result, and something must lead to the offset.
 */
static int check_x86(const struct op_elf *image, struct op_cursor code, uint64_t start,
                     uint64_t offset, struct op_error *err)
{
	const bool is_64_bit = image->header.e_machine == EM_X86_64;
	AUTO_FREE uint8_t *targets = calloc(code.left, 1);
	struct op_instruction next;
	bool reached = true;

	if (!targets)
		return op_fail_memory(err);
	const bool has_indirect_jump = mark_jump_targets(code, is_64_bit, targets);

	for (uint64_t at = start; at <= offset; at += next.length) {
		const int result = op_x86_decode(code, is_64_bit, &next);

		if (result == -ENOSYS)
			return op_fail(err, EOPNOTSUPP,
			               "checking it needs Zydis 4, both to build oprofilefs and to "
			               "run it; install that, or probe the function's start, "
			               "0x%" PRIx64,
			               start);
		if (result < 0 || is_jumped_into(code.at, next.length, &targets[at - start]))
			return op_fail(err, EINVAL,
			               "its function cannot be decoded from 0x%" PRIx64
			               " on, and may hold data; probe its start, 0x%" PRIx64,
			               at, start);
		reached |= targets[at - start] || has_indirect_jump;
		if (at < offset && offset < at + next.length)
			return refuse_inside(at, next.length, err);
		if (at < offset && next.flow != OP_FLOW_NEXT && next.flow != OP_FLOW_BRANCH)
			reached = false;
		op_cursor_take(&code, next.length);
	}
	if (!reached)
		return op_fail(err, EINVAL,
		               "nothing in its function leads there, so it may be padding or data; "
		               "probe the function's start, 0x%" PRIx64,
		               start);
	return 0;
}

static int check_offset(const struct op_input *input, uint64_t offset, struct op_error *err)
{
	const struct op_elf *image = &input->image;
	struct function function = { 0 };
	uint64_t address;
	int result;

	if (!op_elf_code_address(image, offset, &address))
		return op_fail(err, EINVAL,
		               "it is not in the file's code; write a file offset, not an address");
	if ((result = search_symbols(input, offset, &function, err)) < 0 ||
	    (!function.found && (result = search_unwind_tables(input, offset, &function, err)) < 0))
		return result;
	if (!function.found)
		return op_fail(err, EINVAL,
		               "no symbol or unwind table puts it in a function, so it may not "
		               "start an instruction; probe a function by its name");
	if (function.start == offset)
		return 0;

	const struct op_cursor code = op_elf_bytes(image, function.start, function.size);

	if (code.failed || function.size > MAX_FUNCTION_BYTES)
		return op_fail(err, EFBIG,
		               "its function runs past the file's end, or the limit of %zu MiB; "
		               "probe its start, 0x%" PRIx64,
		               MAX_FUNCTION_BYTES / MIB, function.start);
	switch (image->header.e_machine) {
	case EM_X86_64:
	case EM_386:
		return check_x86(image, code, function.start, offset, err);
	case EM_AARCH64:
	case EM_PPC64:
		return check_fixed_width(image, code, function.start, offset, err);
	default:
		return op_fail(err, EOPNOTSUPP,
		               "this architecture's instructions cannot be decoded; probe the "
		               "function's start, 0x%" PRIx64,
		               function.start);
	}
}

int op_worker_check_offset(struct op_input *input, struct op_cursor args, struct op_text *answer,
                           struct op_error *err)
{
	const uint64_t offset = op_cursor_u64(&args);

	op_input_open_mini(input);
	const int result = check_offset(input, offset, err);

	if (result < 0)
		op_error_prefix(err, "offset 0x%" PRIx64, offset);
	else
		op_text_bytes(answer, &offset, sizeof(offset));
	return result;
}
