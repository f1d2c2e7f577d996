/* The Python walker on made-up memory, through to names and lines. */
#include <stdio.h>

#include "runtimes/python/definitions.h"
#include "runtimes/walk_thread.h"
#include "tests/unit/runtimes/python_memory.h"
#include "tests/unit/unit.h"

static struct {
	struct process process;
	struct builder builder;
	struct op_methods methods;
	struct op_functions functions;
	struct op_interpreted_stack stack;
	struct op_text text;
} rig;

static int set_up(void **state UNUSED)
{
	return op_symbolizer_new(&rig.methods.symbolizer, NULL);
}

static int tear_down(void **state UNUSED)
{
	op_functions_free(&rig.functions);
	op_methods_free(&rig.methods);
	op_symbolizer_free(rig.methods.symbolizer);
	op_text_free(&rig.text);
	return 0;
}

static struct builder *start(uint32_t minor, bool free_threaded)
{
	memset(&rig.process, 0, sizeof(rig.process));
	describe(&rig.process.target, op_python_layout(minor, free_threaded));
	build_start(&rig.builder, &rig.process.target);
	return &rig.builder;
}

static struct op_section walk(void)
{
	return walk_made_up(&rig.process, rig.builder.bytes, MEMORY_BYTES);
}

/* Returns the frames, innermost first, as "name:line", with a bar after each entry. */
static const char *frames(void)
{
	static struct op_name names[OP_MAX_DEPTH + 1];
	AUTO_ARENA struct op_arena strings = { 0 };

	op_functions_resolve(&rig.functions, &rig.methods, python(), walk(), NULL, &rig.stack);
	assert_int_equal(op_symbolize(rig.methods.symbolizer, rig.stack.frames, rig.stack.count,
	                              OP_NAMES_AND_LINES, names, &strings),
	                 0);
	rig.text.size = 0;
	for (uint32_t i = 0, entry = 0; i < rig.stack.count; i++) {
		const bool ends = rig.stack.entries[entry].end == i + 1;

		op_text_printf(&rig.text, "%s:%u%s", names[i].real.function, names[i].real.line,
		               ends ? "|" : ",");
		entry += ends;
	}
	return op_text_string(&rig.text);
}

static uint64_t code_in(struct builder *builder, const char *name, const char *file, uint32_t line)
{
	return new_code(builder, new_ascii(builder, name), new_ascii(builder, file), line);
}

static void every_layout_gives_names_lines_and_entries(void **state UNUSED)
{
	for (uint32_t version = 8; version <= 18; version++) {
		struct builder *builder = start(version > 15 ? version - 3 : version, version > 15);
		char wanted[80];

		assert_string_equal(frames(), "");
		assert_int_equal(rig.stack.cut, OP_CAUSE_NONE);
		call(builder, code_in(builder, "<module>", "/a/pkg/__init__.py", 1), 1, true);
		call(builder, code_in(builder, "f", "/a/b.py", 10), 0, false);
		call(builder, code_in(builder, "<lambda>", "/a/b.py", 20), 1, true);
		snprintf(wanted, sizeof(wanted), "%s|f (b.py):10%c%s|", "<lambda> (b.py:20):22",
		         version > 10 ? ',' : '|', "<module> (pkg/__init__.py):3");
		assert_string_equal(frames(), wanted);
		assert_int_equal(rig.stack.cut, OP_CAUSE_NONE);
	}
}

static void names_of_every_width_become_utf8(void **state UNUSED)
{
	struct builder *builder = start(12, false);
	const uint64_t file =
		new_string(builder, (uint16_t[]){ 0xdcff, '.', 'p', 'y' }, 4, 2, false);

	call(builder, new_code(builder, new_string(builder, "\xf6\0", 2, 1, false), file, 1), 0,
	     true);
	call(builder,
	     new_code(builder, new_string(builder, &(uint16_t){ 0x8ba1 }, 1, 2, false), file, 1), 0,
	     false);
	call(builder,
	     new_code(builder, new_string(builder, &(uint32_t){ 0x20bb7 }, 1, 4, false), file, 1),
	     0, false);
	assert_string_equal(frames(), "𠮷 (\xff.py):1,计 (\xff.py):1,ö\xef\xbf\xbd (\xff.py):1|");
}

static void a_reused_address_has_its_new_name_and_lines(void **state UNUSED)
{
	for (uint32_t turn = 0; turn < 5; turn++) {
		struct builder *builder = &rig.builder;
		char name[8], wanted[32];

		if (turn)
			build_start(builder, &rig.process.target);
		else
			start(11, false);
		snprintf(name, sizeof(name), "f%u", turn);
		snprintf(wanted, sizeof(wanted), "%s (<string>):3|", name);
		call(builder, code_in(builder, name, "<string>", 1), 1, true);
		assert_string_equal(frames(), wanted);
	}
}

static void a_line_table_that_changes_in_place_gives_its_new_lines(void **state UNUSED)
{
	static const uint32_t lengths[] = { 1, 16, 31, 32, 479, 480, 481, 3999 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct builder *builder = start(10, false);
		const uint64_t code = code_in(builder, "f", "a", 1);
		const uint32_t last = lengths[i];
		const uint64_t lines = new_object(builder, 34 + 2 * last);
		const uint64_t table = lines + builder->at[OP_PY_BYTES_DATA];
		char wanted[16];

		put(builder, code + builder->at[OP_PY_CODE_LINES], lines, 8);
		put(builder, lines + builder->at[OP_PY_OBJECT_SIZE], 2 + 2 * last, 8);
		for (uint32_t row = 0; row <= last; row++)
			put(builder, table + 2 * row, 2, 1);
		call(builder, code, last, true);
		for (uint32_t step = 0; step < 5; step++) {
			put(builder, table + 2 * last + 1, step, 1);
			snprintf(wanted, sizeof(wanted), "f (a):%u|", 1 + step);
			assert_string_equal(frames(), wanted);
		}
	}
}

static void line_tables_stop_coming_and_lines_do_not(void **state UNUSED)
{
	struct builder *builder = start(13, false);

	call(builder, code_in(builder, "g", "c.py", 5), 1, true);

	const size_t first = walk().size;

	for (int i = 0; i < 5; i++)
		assert_string_equal(frames(), "g (c.py):7|");
	assert_true(walk().size < first);
}

static void a_broken_chain_gives_no_frames(void **state UNUSED)
{
	for (uint32_t version = 10; version <= 15; version++) {
		struct builder *builder = start(version, false);
		const uint64_t code = code_in(builder, "f", "a.py", 1);

		call(builder, code, 0, true);
		call(builder, code, 0, false);

		const uint64_t field = builder->frame + builder->at[OP_PY_FRAME_PREVIOUS];

		call(builder, code, 0, false);

		const uint64_t damage[] = { builder->frame, 8, version > 10 ? 0 : code };

		for (size_t i = 0; i < ARRAY_SIZE(damage); i++) {
			put(builder, field, damage[i], 8);
			assert_string_equal(frames(), "");
			assert_int_equal(rig.stack.cut, OP_CAUSE_INTERPRETER_TORN);
		}
	}
}

static void generators_that_a_throw_passes_join_the_one_that_it_resumes(void **state UNUSED)
{
	for (uint32_t version = 10; version <= 15; version++) {
		struct builder *builder = start(version, false);

		call(builder, code_in(builder, "f", "a", 1), 0, true);
		enter_generator(builder, code_in(builder, "g", "a", 2), false);
		enter_generator(builder, code_in(builder, "h", "a", 3), false);
		assert_string_equal(frames(), "f (a):1|");
		enter_generator(builder, code_in(builder, "i", "a", 4), true);
		assert_string_equal(frames(), "i (a):4,h (a):3,g (a):2|f (a):1|");
		assert_int_equal(rig.stack.entries[0].stack_address > 0, version > 10);
		assert_int_equal(rig.stack.cut, OP_CAUSE_NONE);
	}
}

static void a_generator_with_no_link_to_its_thrower_cuts_the_stack(void **state UNUSED)
{
	struct builder *builder = start(9, false);

	enter_generator(builder, code_in(builder, "g", "a", 2), false);
	enter_generator(builder, code_in(builder, "h", "a", 3), true);
	assert_string_equal(frames(), "h (a):3,g (a):2|");
	assert_int_equal(rig.stack.cut, OP_CAUSE_INTERPRETER_UNLINKED);
}

static void nested_interpreters_have_all_frames_where_their_order_is_sure(void **state UNUSED)
{
	for (uint32_t version = 8; version <= 15; version++) {
		struct builder *builder = start(version, false);

		call(builder, code_in(builder, "f", "a", 1), 0, true);
		enter_interpreter(builder, THREAD_POINTER);
		assert_string_equal(frames(), "f (a):1|");
		call(builder, code_in(builder, "g", "a", 2), 0, true);
		assert_string_equal(frames(), version > 10 ? "g (a):2|f (a):1|" : "");
		assert_int_equal(rig.stack.cut,
		                 version > 10 ? OP_CAUSE_NONE : OP_CAUSE_SUBINTERPRETER);
		/* The newest interpreter is the outermost. */
		enter_interpreter(builder, THREAD_POINTER);
		builder->stack_pointer += 256;
		call(builder, code_in(builder, "h", "a", 3), 0, true);
		assert_string_equal(frames(), "");
		assert_int_not_equal(rig.stack.cut, OP_CAUSE_NONE);
	}
}

/* Until a new thread starts, its state has the id of its maker, and comes first in the list. */
static void a_state_that_runs_nothing_hides_no_other(void **state UNUSED)
{
	for (uint32_t version = 13; version <= 15; version++) {
		struct builder *builder = start(version, false);
		const uint64_t maker = builder->thread;

		call(builder, code_in(builder, "f", "a", 1), 0, true);
		new_thread(builder, THREAD_POINTER);
		put(builder, builder->thread + builder->at[OP_PY_THREAD_NEXT], maker, 8);
		put(builder, builder->interpreter + builder->at[OP_PY_INTERPRETER_THREADS],
		    builder->thread, 8);
		assert_string_equal(frames(), "f (a):1|");
	}
}

static void a_borrowed_thread_state_is_that_of_the_stack_that_runs_it(void **state UNUSED)
{
	for (uint32_t version = 11; version <= 12; version++) {
		struct builder *builder = start(version, false);

		call(builder, code_in(builder, "f", "a", 1), 0, true);
		enter_interpreter(builder, 2 * (uint64_t)THREAD_POINTER);
		call(builder, code_in(builder, "g", "a", 2), 0, true);
		assert_string_equal(frames(), "g (a):2|f (a):1|");
		enter_interpreter(builder, THREAD_POINTER);
		builder->stack_pointer -= 36 * KIB;
		call(builder, code_in(builder, "h", "a", 3), 0, true);
		assert_string_equal(frames(), "g (a):2|f (a):1|");
		assert_true(rig.stack.gaps);
	}
}

static void limits_cut_the_outer_frames(void **state UNUSED)
{
	struct builder *builder = start(12, false);
	char name[900] = "";

	memset(name, 'x', sizeof(name) - 1);
	for (int i = 0; i < 25; i++)
		call(builder, code_in(builder, name, "a.py", 1), 0, !i);
	frames();
	assert_in_range(rig.stack.count, 10, 24);
	assert_int_equal(rig.stack.cut, OP_CAUSE_INTERPRETER_DEEP);
	rig.process.target.max_frames = 2;
	frames();
	assert_int_equal(rig.stack.count, 2);
	assert_int_equal(rig.stack.cut, OP_CAUSE_DEPTH);
}

static void names_past_the_budget_are_unknown_until_there_is_room(void **state UNUSED)
{
	struct builder *builder = start(12, false);

	call(builder, code_in(builder, "first", "first.py", 1), 0, true);
	frames();
	call(builder, code_in(builder, "second", "second.py", 1), 0, false);
	op_symbolizer_set_max_bytes(rig.methods.symbolizer, 8);
	assert_string_equal(frames(), "[unknown]:0,first (first.py):1|");
	assert_int_equal(rig.stack.frames[0].cause, OP_CAUSE_METHOD_BUDGET);
	assert_true(op_methods_trim(&rig.methods));
	op_symbolizer_set_max_bytes(rig.methods.symbolizer, MIB);
	assert_string_equal(frames(), "second (second.py):1,first (first.py):1|");
}

static void a_reader_finds_its_thread_before_any_symbol_is_known(void **state UNUSED)
{
	struct builder *builder = start(11, false);
	const uint64_t pthread = new_object(builder, OP_GLIBC_SPECIFIC_POINTER + 8);
	struct op_walk *reader = &rig.process.walk;

	call(builder, code_in(builder, "f", "/a/b.py", 10), 0, true);
	put(builder, builder->thread + builder->at[OP_PY_THREAD_ID], pthread, 8);
	put(builder, pthread + OP_GLIBC_TID, 77, 4);
	put(builder, pthread + OP_GLIBC_SPECIFIC + 24, builder->thread, 8);
	rig.process.target.addresses[OP_PY_RUNTIME] = 0;
	assert_string_equal(frames(), "");
	reader->thread_pointer = 0;
	reader->tid = 77;
	reader->robust_list = pthread + OP_GLIBC_ROBUST_LIST;
	python()->walk(reader);
	assert_int_equal(rig.process.state.frames, 1);
	assert_int_equal(rig.process.state.end, OP_CAPTURED_WHOLE);
}

static void assert_defines(uint32_t minor, const char *source, const char *const *wanted)
{
	struct op_name_hashes names = { 0 };
	size_t count = 0;

	assert_true(
		op_python_list_definitions(minor, op_cursor_over(source, strlen(source)), &names));
	for (; wanted[count]; count++) {
		assert_true(count < names.hashes.count);
		assert_int_equal(names.hashes.items[count],
		                 op_hash_bytes(wanted[count], strlen(wanted[count])));
	}
	assert_int_equal(names.hashes.count, count);
	free(names.hashes.items);
}

static void a_source_has_the_names_of_its_code_objects(void **state UNUSED)
{
	static const char source[] = "\xef\xbb\xbf"
				     "class Box[T]:\r\n"
				     "\t\"\"\"It's \\\"\"\" still\r\ndef in_text():\"\"\"\r\n"
				     "\r\n"
				     "# def in_comment(:\n"
				     "\t@typing.overload\n"
				     "\t@staticmethod\n"
				     "\tdef size(a): ...\n"
				     "\tasync  def size(self, text=')',\n"
				     "default=''):\n"
				     "\t\tx = 1 + \\\r\n2\n"
				     "\t\tif x:\n"
				     "\t\t\tdef größe(): pass\n"
				     "define = classes\n"
				     "def last";

	assert_defines(
		11, source,
		(const char *[]){ "Box", "Box.size", "Box.size.<locals>.größe", "last", NULL });
	assert_defines(10, source, (const char *[]){ "Box", "size", "größe", "last", NULL });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_layout_gives_names_lines_and_entries),
		cmocka_unit_test(names_of_every_width_become_utf8),
		cmocka_unit_test(a_reused_address_has_its_new_name_and_lines),
		cmocka_unit_test(a_line_table_that_changes_in_place_gives_its_new_lines),
		cmocka_unit_test(line_tables_stop_coming_and_lines_do_not),
		cmocka_unit_test(a_broken_chain_gives_no_frames),
		cmocka_unit_test(generators_that_a_throw_passes_join_the_one_that_it_resumes),
		cmocka_unit_test(a_generator_with_no_link_to_its_thrower_cuts_the_stack),
		cmocka_unit_test(nested_interpreters_have_all_frames_where_their_order_is_sure),
		cmocka_unit_test(a_state_that_runs_nothing_hides_no_other),
		cmocka_unit_test(a_borrowed_thread_state_is_that_of_the_stack_that_runs_it),
		cmocka_unit_test(a_source_has_the_names_of_its_code_objects),
		cmocka_unit_test(a_reader_finds_its_thread_before_any_symbol_is_known),
		cmocka_unit_test(limits_cut_the_outer_frames),
		cmocka_unit_test(names_past_the_budget_are_unknown_until_there_is_room),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
