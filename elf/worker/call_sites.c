/* Calls are searched for byte by byte. That finds some that are none, but misses no real one. */
#include "elf/worker/call_sites.h"

#include "elf/worker/x86_decoder.h"

/* The search reads all of a file's code. It goes further where many rules have been derived. */
#define CODE_MAX (512 * KIB)
#define DERIVED_CODE_MAX (4 * MIB)

enum {
	MANY_STEPS = 256,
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

static bool search(struct op_call_list *calls, const struct op_elf *image, const GElf_Phdr *segment,
                   const struct op_x86_frames *derived)
{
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
			const uint32_t callee = op_x86_listing_find(&derived->listing, target);

			if (callee != OP_X86_ELSEWHERE) {
				call.first = derived->facts[callee].first;
				call.end = derived->facts[callee].end;
			}
		}
		if (!add_call(calls, call))
			return false;
	}
	return true;
}

bool op_call_sites_find(struct op_call_list *calls, const struct op_elf *image,
                        const struct op_x86_frames *derived)
{
	const uint64_t max = derived->listing.count < MANY_STEPS ? CODE_MAX : DERIVED_CODE_MAX;
	struct op_instruction nop;
	uint64_t bytes = 0;
	uint64_t end = 0;

	/* Without the decoder, the list would lack the indirect calls. */
	if (op_x86_decode(op_cursor_over("\x90", 1), true, &nop) < 0)
		return true;
	for (uint32_t i = 0; i < image->segment_count; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (!(segment->p_flags & PF_X))
			continue;
		if (segment->p_offset < end || segment->p_offset > INT32_MAX ||
		    segment->p_filesz > max - bytes)
			return true;
		bytes += segment->p_filesz;
		end = segment->p_offset + segment->p_filesz;
	}
	for (uint32_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_flags & PF_X &&
		    !search(calls, image, &image->segments[i], derived))
			return false;
	return true;
}
