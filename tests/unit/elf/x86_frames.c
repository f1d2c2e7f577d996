/* Unwind rules derived from instructions, against the compiler's own. */
#include "elf/worker/x86_frames.h"

#include <fcntl.h>

#include "elf/worker/cfi.h"
#include "elf/worker/x86_decoder.h"
#include "tests/unit/elf/indexing.h"

struct score {
	uint32_t right;
	uint32_t wrong;
	uint32_t unknown;
};

static void need_decoder(void)
{
	struct op_x86_effect effect;

	op_x86_decoder_load();
	if (!op_x86_decode_effect(op_cursor_over("\xc3", 1), &effect)) {
		print_message("needs Zydis\n");
		skip();
	}
}

/* A register that is still in place and one that was saved as well are both right. */
static bool agree(struct op_reg_rule ours, struct op_reg_rule theirs)
{
	return ours.kind != OP_REG_RULE_AT_CFA || theirs.kind != OP_REG_RULE_AT_CFA ||
	       ours.offset == theirs.offset;
}

static void judge(struct score *score, const struct op_x86_frames *derived, size_t index,
                  const struct op_unwind_rule *theirs)
{
	const struct op_unwind_rule ours = op_x86_frames_rule(derived, index);
	const struct op_x86_step *step = &derived->listing.items[index];

	if (step->effect.action == OP_X86_PADDING || theirs->cfa.kind != OP_REG_RULE_REGISTER)
		return;
	if (ours.cfa.kind == OP_REG_RULE_LOST && !(ours.flags & OP_UNWIND_RULE_ROOT))
		score->unknown++;
	else if (ours.cfa.kind == OP_REG_RULE_LOST ||
	         (ours.cfa.reg == theirs->cfa.reg && ours.cfa.offset != theirs->cfa.offset) ||
	         !agree(ours.fp, theirs->fp) || !agree(ours.spare, theirs->spare))
		score->wrong++;
	else
		score->right += ours.cfa.reg == theirs->cfa.reg;
}

static struct score score_of(const struct op_x86_frames *derived, const struct op_eh_frame *frames)
{
	struct op_cfi cfi = { op_arch_find(EM_X86_64) };
	struct score score = { 0 };

	for (size_t i = 0; i < frames->fdes.count; i++) {
		const struct op_fde *fde = &frames->fdes.items[i];
		size_t step = op_x86_listing_find(&derived->listing, fde->offset);
		const struct op_unwind_rule *rule;

		op_cfi_begin(&cfi, &frames->cies.items[fde->cie], fde);
		for (uint32_t at; (rule = op_cfi_next(&cfi, &at));)
			for (; step < derived->listing.count &&
			       derived->listing.items[step].offset < fde->offset + cfi.at;
			     step++)
				judge(&score, derived, step, rule);
	}
	return score;
}

/* These files are stripped, and their call frame programs are kept from the derivation. */
static void agrees_with_the_compiler(void **state)
{
	need_decoder();
	if (op_arch_native() != EM_X86_64 || access(*state, R_OK) < 0) {
		print_message("needs x86-64, and %s\n", (const char *)*state);
		skip();
	}
	AUTO_TEXT struct op_text file = { 0 };
	AUTO_INPUT struct op_input input = { 0 };
	AUTO_EH_FRAME struct op_eh_frame frames = { 0 };
	CLEANUP(op_x86_frames_free) struct op_x86_frames derived = { 0 };
	struct op_symbol_walk symbols = { 0 };
	struct op_gaps gaps = { 0 };

	assert_int_equal(op_read_file(AT_FDCWD, *state, 16 * MIB, &file), 0);
	assert_int_equal(op_input_open(&input, op_cursor_over(file.data, file.size),
	                               (struct op_cursor){ 0 }, NULL),
	                 0);
	assert_int_equal(op_symbol_walk_begin(&symbols, &input, NULL), 0);
	assert_true(op_gaps_find(&gaps, &input.image, &frames));
	gaps.in_full = true;
	assert_true(op_x86_listing_make(&derived.listing, &input.image, &frames, &gaps, symbols) &&
	            op_x86_frames_derive(&derived) && op_eh_frame_read(&frames, &input));
	free(gaps.items);
	const struct score score = score_of(&derived, &frames);

	print_message("%u instructions right, %u wrong, %u unknown\n", score.right, score.wrong,
	              score.unknown);
	assert_in_range(score.wrong, 0, score.right / 200);
	assert_in_range(score.unknown, 0, score.right / 10);
	assert_true(score.right > 5000);
}

#define FILE_TEST(path)                                                                            \
	{                                                                                          \
		"agrees_with_the_compiler " path, agrees_with_the_compiler,                        \
			.initial_state = (void *)(path)                                            \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FILE_TEST("/bin/bash"),
		FILE_TEST("/bin/gzip"),
		FILE_TEST("/usr/lib/x86_64-linux-gnu/libstdc++.so.6"),
		FILE_TEST("/bin/tar"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
