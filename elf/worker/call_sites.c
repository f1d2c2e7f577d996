#include "elf/worker/call_sites.h"

#include "elf/worker/x86_usual.h"

enum {
	LITTLE_CODE = 64 * KIB,
	BYTES_PER_STEP = 16, /* with a derived rule for so many, a quarter of the code has them */
	DIRECT_CALL = 0xe8,
	GROUP_5 = 0xff, /* with a 2 in the middle of the next byte, an indirect call */
	X86_LENGTH_MAX = 15,
};

#define IN_EVERY_BYTE UINT64_C(0x0101010101010101)

/* A search through one segment of x86-64 code. */
struct search {
	struct op_calls *calls;
	const GElf_Phdr *segment;
	/*
	 * Calls are found in the order of their starts, so the last few wait here, by their ends.
	 */
	struct pending_call {
		uint32_t after;
		uint32_t callee;
	} pending[X86_LENGTH_MAX];
	uint32_t count;
};

static void add_site(struct op_calls *calls, uint32_t after, uint32_t callee)
{
	calls->callees.failed |= !op_offset_list_add(&calls->sites, after, callee);
}

/* Adds the pending calls that end at or before an offset. */
static void settle(struct search *search, uint64_t offset)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < search->count; i++) {
		const struct pending_call call = search->pending[i];

		if (call.after <= offset)
			add_site(search->calls, call.after, call.callee);
		else
			search->pending[kept++] = call;
	}
	search->count = kept;
}

static void add_pending(struct search *search, struct pending_call call)
{
	struct pending_call *pending = search->pending;
	uint32_t at = search->count;

	while (at && pending[at - 1].after > call.after)
		at--;
	if (at && pending[at - 1].after == call.after) {
		pending[at - 1].callee = OP_CALLEE_UNKNOWN;
		return;
	}
	for (uint32_t i = search->count++; i > at; i--)
		pending[i] = pending[i - 1];
	pending[at] = call;
}

/* `code` is that of the segment, and has the opcode of a call `at` bytes in. */
static void add_x86_call(struct search *search, const struct op_cursor *code, size_t at)
{
	const GElf_Phdr *segment = search->segment;
	struct op_callees *callees = &search->calls->callees;
	const bool is_direct = code->at[at] == DIRECT_CALL;
	struct op_instruction call;
	uint64_t target = 0;

	if (!op_x86_decode_quickly(code->at + at, code->left - at, &call) ||
	    (is_direct &&
	     !op_elf_code_offset(callees->image,
	                         segment->p_vaddr + at + call.length + (uint64_t)call.displacement,
	                         &target)))
		return;
	settle(search, segment->p_offset + at);
	add_pending(search, (struct pending_call){ (uint32_t)(segment->p_offset + at + call.length),
	                                           is_direct ? op_callee_at(callees, target)
	                                                     : OP_CALLEE_UNKNOWN });
}

/* Returns the top bit of each byte that is 0. */
static uint64_t zero_bytes(uint64_t word)
{
	const uint64_t low = 0x7f * IN_EVERY_BYTE;

	return ~(((word & low) + low) | word | low);
}

/* Returns the top bit of each of the first eight bytes that may start a call. */
static uint64_t find_opcodes(struct op_cursor code)
{
	uint8_t last[2 * sizeof(uint64_t)] = { 0 };
	const uint8_t *bytes =
		code.left > sizeof(uint64_t) ? code.at : memcpy(last, code.at, code.left);
	uint64_t first, second;

	memcpy(&first, bytes, sizeof(first));
	memcpy(&second, bytes + 1, sizeof(second));
	return le64toh(zero_bytes(first ^ DIRECT_CALL * IN_EVERY_BYTE) |
	               zero_bytes((first ^ GROUP_5 * IN_EVERY_BYTE) |
	                          ((second & 0x38 * IN_EVERY_BYTE) ^ 0x10 * IN_EVERY_BYTE)));
}

/* Looks at every byte. That finds some calls that are none, but misses no real one. */
static void search_x86(struct op_calls *calls, const GElf_Phdr *segment)
{
	const struct op_elf *image = calls->callees.image;
	const struct op_cursor code = op_elf_bytes(image, segment->p_offset, segment->p_filesz);
	struct search search = { calls, segment };
	uint64_t released = 0;

	for (size_t word = 0; word < code.left; word += sizeof(uint64_t)) {
		op_elf_advance(image, &released, word);
		for (uint64_t found =
		             find_opcodes(op_cursor_over(code.at + word, code.left - word));
		     found; found &= found - 1)
			add_x86_call(&search, &code, word + (size_t)__builtin_ctzll(found) / 8);
	}
	settle(&search, UINT64_MAX);
}

static void search_arm64(struct op_calls *calls, const GElf_Phdr *segment)
{
	const struct op_elf *image = calls->callees.image;
	struct op_cursor code = op_elf_bytes(image, segment->p_offset, segment->p_filesz);

	for (uint64_t at = 0; code.left >= 4; at += 4) {
		const uint32_t word = op_cursor_u32(&code);
		uint32_t callee = OP_CALLEE_UNKNOWN;
		uint64_t target;

		if (!op_arm64_is_direct_call(word) && !op_arm64_is_indirect_call(word))
			continue;
		if (op_arm64_is_direct_call(word) &&
		    op_elf_code_offset(
			    image, segment->p_vaddr + at + (uint64_t)op_arm64_distance(word, 0, 26),
			    &target))
			callee = op_callee_at(&calls->callees, target);
		add_site(calls, (uint32_t)(segment->p_offset + at + 4), callee);
	}
}

/* Returns 0 if the calls cannot be listed. */
static uint64_t code_bytes(const struct op_elf *image)
{
	struct op_instruction nop;
	uint64_t bytes = 0;
	uint64_t end = 0;

	/* Without the decoder, the list would lack the indirect calls. */
	if (image->header.e_machine == EM_X86_64
	            ? op_x86_decode(op_cursor_over("\x90", 1), true, &nop) < 0
	            : image->header.e_machine != EM_AARCH64)
		return 0;
	for (uint32_t i = 0; i < image->segment_count; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (!(segment->p_flags & PF_X))
			continue;
		if (segment->p_offset < end || segment->p_offset > UINT32_MAX ||
		    segment->p_filesz > UINT32_MAX - segment->p_offset)
			return 0;
		bytes += segment->p_filesz;
		end = segment->p_offset + segment->p_filesz;
	}
	return bytes;
}

bool op_call_sites_can_wait(const struct op_elf *image, const struct op_x86_frames *derived)
{
	return code_bytes(image) >
	       MAX(LITTLE_CODE, (uint64_t)derived->listing.count * BYTES_PER_STEP);
}

bool op_calls_find(struct op_calls *calls)
{
	const struct op_elf *image = calls->callees.image;

	if (!code_bytes(image))
		return true;
	op_callees_prepare(&calls->callees);
	for (uint32_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_flags & PF_X)
			(image->header.e_machine == EM_X86_64 ? search_x86 : search_arm64)(
				calls, &image->segments[i]);
	return !calls->callees.failed;
}

void op_calls_free(struct op_calls *calls)
{
	op_callees_free(&calls->callees);
	op_offset_list_free(&calls->sites);
}
