/*
 * Stacks are written innermost first, a character a frame. Of the native ones, E is the evaluator,
 * c a part of it that lies elsewhere, i other code of the interpreter, and the rest are libraries'.
 */
#include "runtimes/placement.h"

#include "tests/unit/unit.h"

struct example {
	const char *native;      /* ends in ~ if it is cut */
	const char *interpreted; /* a bar ends each entry; ends in ~ if it is cut */
	/*
	 * For each entry, the index of the native frame that has its address; NULL if none has one.
	 */
	const char *holders;
	enum op_replacement replacement;
	const char *wanted;
	bool reenters;
	bool based; /* `wanted` then ends in ~ if the stack stays cut */
	bool gaps;  /* an unknown frame is a ? */
};

static void check(struct example example)
{
	static struct op_native_stack native;
	static struct op_interpreted_stack interpreted;
	struct op_frame frames[32];
	uint64_t sps[32] = { 0x1000 };
	char got[32] = "";

	native = (struct op_native_stack){ (uint32_t)strcspn(example.native, "~"),
		                           !strchr(example.native, '~'), .stack_pointers = sps };
	for (uint32_t i = 0; i < ARRAY_SIZE(sps) - 1; i++) {
		const char name = (char)(i < native.count ? example.native[i] : '?');

		native.frames[i].offset = (uint64_t)name;
		native.parts[i] = name == 'E'          ? OP_NATIVE_EVALUATOR
		                  : strchr("ci", name) ? OP_NATIVE_INTERPRETER
		                                       : OP_NATIVE_OTHER;
		sps[i + 1] = sps[i] + (strchr("Ec", name) ? 0x100 : 0x20);
	}
	interpreted = (struct op_interpreted_stack){ .gaps = example.gaps };
	for (const char *at = example.interpreted; *at; at++) {
		const uint32_t entry = interpreted.entry_count;

		if (*at == '~')
			interpreted.cut = OP_CAUSE_DEPTH;
		else if (*at != '|')
			interpreted.frames[interpreted.count++].offset = (uint64_t)*at;
		else
			interpreted.entries[interpreted.entry_count++] =
				(struct op_interpreter_entry){
					example.holders ? sps[example.holders[entry] - '0'] + 8 : 0,
					interpreted.count
				};
	}
	if (example.reenters)
		op_discount_reentries(&native, interpreted.entry_count);

	const bool cut = example.based && !op_end_at_base(&native, interpreted.entry_count);
	const uint32_t count =
		op_place_frames(&native, &interpreted, example.replacement, frames, 31);

	for (uint32_t i = 0; i < count; i++)
		got[i] = (char)(frames[i].role == OP_FRAME_UNKNOWN ? '?' : frames[i].offset);
	got[count] = cut ? '~' : '\0';
	assert_string_equal(got, example.wanted);
}

static void entries_go_by_their_addresses(void **state UNUSED)
{
	check((struct example){ "iExiEis", "12|3|", "14", OP_REPLACE_INTERPRETER, "12x3s" });
	check((struct example){ "iExiEis", "12|3|", "14", OP_REPLACE_EVALUATORS, "i12xi3is" });
	check((struct example){ "iExiEis", "12|3|", "14", OP_REPLACE_NONE, "i12Exi3Eis" });
	check((struct example){ "Eisi", "1|", "0", OP_REPLACE_INTERPRETER, "1si" });
	/* The innermost evaluator has no frame yet, and the next is in its other part. */
	check((struct example){ "ExcyEs", "1|2|", "24", OP_REPLACE_INTERPRETER, "x1y2s" });
}

static void entries_without_addresses_are_counted(void **state UNUSED)
{
	check((struct example){ "ExEyEs", "1|2|", NULL, OP_REPLACE_INTERPRETER, "x1y2s" });
	check((struct example){ "ExcyEs", "1|2|3|", NULL, OP_REPLACE_INTERPRETER, "1x2y3s" });
	/* Frame pointers led from JIT code past the evaluator. */
	check((struct example){ "isi", "12|", NULL, OP_REPLACE_INTERPRETER, "12si" });
	check((struct example){ "ExEy~", "1|2|3|", NULL, OP_REPLACE_INTERPRETER, "1x2y3" });
	check((struct example){ "xEys", "1|2|", NULL, OP_REPLACE_INTERPRETER, "x12ys" });
}

static void a_cut_in_either_stack_ends_the_native_frames(void **state UNUSED)
{
	check((struct example){ "xEi~", "1|23|", "17", OP_REPLACE_INTERPRETER, "x123" });
	check((struct example){ "xEyEs", "12|~", NULL, OP_REPLACE_INTERPRETER, "x12" });
	check((struct example){ "i~", "1|~", NULL, OP_REPLACE_INTERPRETER, "1" });
	check((struct example){ "x~", "1|~", NULL, OP_REPLACE_INTERPRETER, "x1" });
}

static void an_evaluator_that_calls_itself_takes_no_entry(void **state UNUSED)
{
	const enum op_replacement all = OP_REPLACE_INTERPRETER;

	check((struct example){ "EyEiExEs", "1|2|3|", NULL, all, "1y2x3s", .reenters = true });
	check((struct example){ "EyEiExEs", "1|2|3|4|", NULL, all, "1y23x4s", .reenters = true });
}

static void a_fiber_is_whole_once_its_outermost_evaluator_is_reached(void **state UNUSED)
{
	const enum op_replacement all = OP_REPLACE_INTERPRETER;

	check((struct example){ "ExEii~", "1|2|", NULL, all, "1x2", .based = true });
	check((struct example){ "Eii~", "1|2|", NULL, all, "12~", .based = true });
	check((struct example){ "Eixi~", "1|", NULL, all, "1x~", .based = true });
}

static void evaluators_of_another_interpreter_are_unknown(void **state UNUSED)
{
	const enum op_replacement all = OP_REPLACE_INTERPRETER;

	check((struct example){ "EixEs", "1|", NULL, all, "?x1s", .gaps = true });
	check((struct example){ "EiExEs", "1|", "4", all, "?x1s", .gaps = true });
	check((struct example){ "ExEs", "1|", "0", all, "1x?s", .gaps = true });
	check((struct example){ "xEiEs", "1|", "3", all, "x1s", .gaps = true });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_go_by_their_addresses),
		cmocka_unit_test(entries_without_addresses_are_counted),
		cmocka_unit_test(a_cut_in_either_stack_ends_the_native_frames),
		cmocka_unit_test(an_evaluator_that_calls_itself_takes_no_entry),
		cmocka_unit_test(a_fiber_is_whole_once_its_outermost_evaluator_is_reached),
		cmocka_unit_test(evaluators_of_another_interpreter_are_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
