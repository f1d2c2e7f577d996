#include "elf/worker/call_sites.h"

#include "elf/worker/callee_extent.h"
#include "elf/worker/x86_usual.h"

enum {
	LITTLE_CODE = 64 * KIB,
	BYTES_PER_STEP = 16, /* with a derived rule for so many, a quarter of the code has them */
	DIRECT_CALL = 0xe8,
	GROUP_5 = 0xff, /* with a 2 in the middle of the next byte, an indirect call */
	BATCH = 4096,
	NEARBY = 16, /* more than an instruction has bytes */
};

#define IN_EVERY_BYTE UINT64_C(0x0101010101010101)

/* The calls that are not written yet. */
struct search {
	struct op_index_writer *writer;
	struct op_callees callees;
	uint32_t written;
	uint32_t count;
	struct op_call_site calls[BATCH];
};

/* Calls come in the order of their starts, which differs from that of their ends only nearby. */
static void add_call(struct search *search, struct op_call_site call)
{
	struct op_call_site *calls = search->calls;

	if (search->count == BATCH) {
		op_index_write(search->writer, calls, (BATCH - NEARBY) * sizeof(call));
		memcpy(calls, calls + BATCH - NEARBY, NEARBY * sizeof(call));
		search->written += BATCH - NEARBY;
		search->count = NEARBY;
	}
	uint32_t at = search->count;

	while (at && calls[at - 1].after > call.after)
		at--;
	if (at && calls[at - 1].after == call.after) {
		calls[at - 1] = (struct op_call_site){ call.after };
		return;
	}
	for (uint32_t i = search->count++; i > at; i--)
		calls[i] = calls[i - 1];
	calls[at] = call;
}

/* `code` starts with the opcode of a call, `at` bytes into the segment. */
static void add_x86_call(struct search *search, const GElf_Phdr *segment, size_t at,
                         struct op_cursor code)
{
	struct op_call_site call = { (uint32_t)(segment->p_offset + at) };
	struct op_instruction instruction;
	uint64_t target;

	if (!op_x86_decode_quickly(code.at, code.left, &instruction))
		return;
	call.after += instruction.length;
	if (*code.at == DIRECT_CALL) {
		if (!op_elf_code_offset(search->callees.image,
		                        segment->p_vaddr + at + instruction.length +
		                                (uint64_t)instruction.displacement,
		                        &target))
			return;
		op_callee_extent(&search->callees, target, &call);
	}
	add_call(search, call);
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
static void search_x86(struct search *search, const GElf_Phdr *segment)
{
	const struct op_elf *image = search->callees.image;
	const struct op_cursor all = op_elf_bytes(image, segment->p_offset, segment->p_filesz);
	uint64_t released = 0;

	for (size_t word = 0; word < all.left; word += sizeof(uint64_t)) {
		op_elf_advance(image, &released, word);
		for (uint64_t found = find_opcodes(op_cursor_over(all.at + word, all.left - word));
		     found; found &= found - 1) {
			const size_t at = word + (size_t)__builtin_ctzll(found) / 8;

			add_x86_call(search, segment, at,
			             op_cursor_over(all.at + at, all.left - at));
		}
	}
}

static void search_arm64(struct search *search, const GElf_Phdr *segment)
{
	const struct op_elf *image = search->callees.image;
	struct op_cursor code = op_elf_bytes(image, segment->p_offset, segment->p_filesz);

	for (uint64_t at = 0; code.left >= 4; at += 4) {
		const uint32_t word = op_cursor_u32(&code);
		struct op_call_site call = { (uint32_t)(segment->p_offset + at + 4) };
		uint64_t target;

		if (!op_arm64_is_direct_call(word) && !op_arm64_is_indirect_call(word))
			continue;
		if (op_arm64_is_direct_call(word) &&
		    op_elf_code_offset(
			    image, segment->p_vaddr + at + (uint64_t)op_arm64_distance(word, 0, 26),
			    &target))
			op_callee_extent(&search->callees, target, &call);
		add_call(search, call);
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

bool op_call_sites_write(struct op_index_writer *writer, uint32_t *count,
                         const struct op_elf *image, const struct op_eh_frame *frames,
                         const struct op_x86_frames *derived)
{
	if (!code_bytes(image))
		return true;
	AUTO_FREE struct search *search = malloc(sizeof(*search));

	if (!search)
		return false;
	search->writer = writer;
	search->callees = (struct op_callees){ image, frames, derived };
	search->written = search->count = 0;
	op_callees_prepare(&search->callees);
	for (uint32_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_flags & PF_X)
			(image->header.e_machine == EM_X86_64 ? search_x86 : search_arm64)(
				search, &image->segments[i]);
	op_index_write_last(writer, search->calls, search->count * sizeof(*search->calls));
	*count = search->written + search->count;
	op_callees_free(&search->callees);
	return !search->callees.failed;
}
