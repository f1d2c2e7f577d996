#include "elf/worker/landing.h"

#include <dwarf.h>

#include "elf/worker/cfi.h"
#include "elf/worker/extent.h"

enum {
	FUNCTION_MAX = 4096, /* bytes; libgcc's have under 1000 */
	PROGRAM_MIN = 24,    /* bytes; these functions save every register that a call keeps */
	HOOK_MAX = 16,
	CALLS_APART_MAX = 64,
};

struct function {
	const struct op_elf *image;
	const struct op_eh_frame *frames;
	const struct op_fde *fde;
	struct op_cursor code;
	bool arm;
	const struct op_fde *callees[2]; /* of its landing, once that is found */
	bool landing[FUNCTION_MAX + 1];  /* for each byte */
};

/* Only for __builtin_eh_return does a compiler save the registers that hand over an exception. */
static bool saves_exception_registers(struct op_cfi *cfi, const struct op_eh_frame *frames,
                                      const struct op_fde *fde)
{
	const struct op_cie *cie = &frames->cies.items[fde->cie];
	const uint64_t both = 3; /* rax and rdx, or x0 and x1 */

	if (fde->program_size < PROGRAM_MIN || fde->size > FUNCTION_MAX || cie->go ||
	    !memchr(fde->program, DW_CFA_offset | 1, fde->program_size) ||
	    !memchr(fde->program, DW_CFA_offset | 0, fde->program_size))
		return false;
	op_cfi_begin(cfi, cie, fde);
	cfi->saved = 0;
	for (uint32_t at; op_cfi_next(cfi, &at);)
		;
	return (cfi->saved & both) == both;
}

/* Returns the function whose first instruction a call that ends at `end` leads to, or NULL. */
static const struct op_fde *callee_before(const struct function *function, uint32_t end)
{
	const uint32_t length = function->arm ? 4 : 5;

	if (end < length || (function->arm && end % 4))
		return NULL;
	const uint64_t target =
		op_call_target(function->image->header.e_machine,
	                       op_cursor_over(function->code.at + end - length, length),
	                       function->fde->offset + end - length);
	const struct op_fde *callee = target ? op_eh_frame_from(function->frames, target) : NULL;

	return callee && callee->offset == target ? callee : NULL;
}

/* Whether a function is too short to do anything, as _Unwind_DebugHook is. */
static bool is_hook(const struct op_fde *callee)
{
	return callee && callee->size <= HOOK_MAX;
}

/* Marks the instructions that follow from the one at `at`. */
static void follow(struct function *function, uint64_t at)
{
	const size_t size = function->code.left;
	struct op_instruction next;

	while (at < size && !function->landing[at]) {
		if (!op_decode_instruction(function->image,
		                           op_cursor_over(function->code.at + at, size - at),
		                           &next)) {
			memset(function->landing + at, true, size - at);
			return;
		}
		memset(function->landing + at, true, next.length);
		at += next.length;
		if (next.flow == OP_FLOW_BRANCH)
			follow(function, at + (uint64_t)next.displacement);
		else if (next.flow == OP_FLOW_JUMP)
			at += (uint64_t)next.displacement;
		else if (next.flow != OP_FLOW_NEXT)
			return;
	}
}

/*
 * A landing begins in the call of uw_install_context_1, which is the last before that of the hook.
 * A return address is looked up at the last byte of its call.
 */
static void find_landings(struct function *function)
{
	uint32_t last = 0;

	for (uint32_t end = 0; end <= function->code.left; end++) {
		const struct op_fde *callee = callee_before(function, end);

		if (is_hook(callee) && last && end - last <= CALLS_APART_MAX) {
			function->landing[last - 1] = true;
			follow(function, last);
			function->callees[0] = callee_before(function, last);
			function->callees[1] = callee;
		} else if (callee) {
			last = end;
		}
	}
}

static bool add_landings(struct op_special_frames *special_frames, const struct function *function)
{
	struct op_special_frame frame = { .rule.flags = OP_UNWIND_RULE_LANDING };

	for (uint32_t at = 0; at < function->code.left; at++) {
		if (!function->landing[at])
			continue;
		frame.offset = function->fde->offset + at;
		while (function->landing[at])
			at++;
		frame.end = function->fde->offset + at;
		if (!OP_VECTOR_PUSH(special_frames, frame))
			return false;
	}
	frame.rule.flags = OP_UNWIND_RULE_IN_LANDING;
	for (size_t i = 0; i < ARRAY_SIZE(function->callees) && function->callees[i]; i++) {
		frame.offset = function->callees[i]->offset;
		frame.end = frame.offset + function->callees[i]->size;
		if (!OP_VECTOR_PUSH(special_frames, frame))
			return false;
	}
	return true;
}

bool op_landings_find(struct op_special_frames *special_frames, const struct op_elf *image,
                      const struct op_eh_frame *frames)
{
	struct op_cfi cfi = { op_arch_find(image->header.e_machine) };

	for (size_t i = 0; cfi.machine && cfi.machine->pc && i < frames->fdes.count; i++) {
		const struct op_fde *fde = &frames->fdes.items[i];

		if (!saves_exception_registers(&cfi, frames, fde))
			continue;
		struct function function = { image, frames, fde,
			                     op_elf_bytes(image, fde->offset, fde->size),
			                     image->header.e_machine == EM_AARCH64 };

		find_landings(&function);
		if (!add_landings(special_frames, &function))
			return false;
	}
	return true;
}
