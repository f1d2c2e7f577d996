#include "elf/worker/call_sites.h"

#include "elf/worker/callee_extent.h"
#include "elf/worker/x86_decoder.h"

enum {
	LITTLE_CODE = 64 * KIB,
	BYTES_PER_STEP = 16, /* with a derived rule for so many, a quarter of the code has them */
	DIRECT_CALL = 0xe8,
	GROUP_5 = 0xff, /* with a 2 in the middle of the next byte, an indirect call */
};

/* Calls come in the order of their starts, which differs from that of their ends only nearby. */
static bool add_call(struct op_call_list *calls, struct op_call_site call)
{
	size_t at = calls->count;

	while (at && calls->items[at - 1].after > call.after)
		at--;
	if (at && calls->items[at - 1].after == call.after) {
		calls->items[at - 1] = (struct op_call_site){ call.after };
		return true;
	}
	if (!OP_VECTOR_PUSH(calls, call))
		return false;
	memmove(&calls->items[at + 1], &calls->items[at], (calls->count - 1 - at) * sizeof(call));
	calls->items[at] = call;
	return true;
}

/* Goes byte by byte. That finds some calls that are none, but misses no real one. */
static bool search_x86(struct op_call_list *calls, struct op_callees *callees,
                       const GElf_Phdr *segment)
{
	const struct op_elf *image = callees->image;
	const struct op_cursor all = op_elf_bytes(image, segment->p_offset, segment->p_filesz);

	for (size_t at = 0; at + 1 < all.left; at++) {
		if (all.at[at] != DIRECT_CALL &&
		    (all.at[at] != GROUP_5 || (all.at[at + 1] & 0x38) != 0x10))
			continue;
		struct op_cursor code = op_cursor_over(all.at + at, all.left - at);
		struct op_call_site call = { (uint32_t)(segment->p_offset + at) };
		struct op_instruction indirect;
		uint64_t target;

		if (all.at[at] == GROUP_5) {
			if (op_x86_decode(code, true, &indirect) < 0)
				continue;
			call.after += indirect.length;
		} else {
			op_cursor_u8(&code);
			call.after += 5;
			if (!op_elf_code_offset(image,
			                        segment->p_vaddr + at + 5 +
			                                (uint64_t)(int32_t)op_cursor_u32(&code),
			                        &target))
				continue;
			op_callee_extent(callees, target, &call);
		}
		if (!add_call(calls, call))
			return false;
	}
	return true;
}

static bool search_arm64(struct op_call_list *calls, struct op_callees *callees,
                         const GElf_Phdr *segment)
{
	struct op_cursor code = op_elf_bytes(callees->image, segment->p_offset, segment->p_filesz);

	for (uint64_t at = 0; code.left >= 4; at += 4) {
		const uint32_t word = op_cursor_u32(&code);
		struct op_call_site call = { (uint32_t)(segment->p_offset + at + 4) };
		uint64_t target;

		if (!op_arm64_is_direct_call(word) && !op_arm64_is_indirect_call(word))
			continue;
		if (op_arm64_is_direct_call(word) &&
		    op_elf_code_offset(callees->image,
		                       segment->p_vaddr + at +
		                               (uint64_t)op_arm64_distance(word, 0, 26),
		                       &target))
			op_callee_extent(callees, target, &call);
		if (!OP_VECTOR_PUSH(calls, call))
			return false;
	}
	return true;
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

bool op_call_sites_find(struct op_call_list *calls, const struct op_elf *image,
                        const struct op_eh_frame *frames, const struct op_x86_frames *derived)
{
	struct op_callees callees = { image, frames, derived };
	const uint32_t count = code_bytes(image) ? image->segment_count : 0;
	bool ok = true;

	for (uint32_t i = 0; ok && i < count; i++)
		if (image->segments[i].p_flags & PF_X)
			ok = image->header.e_machine == EM_X86_64
			             ? search_x86(calls, &callees, &image->segments[i])
			             : search_arm64(calls, &callees, &image->segments[i]);
	op_map_free(&callees.ends);
	return ok && !callees.failed;
}
