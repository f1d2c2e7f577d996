/* Names from indexes of files that are built here, symbol by symbol. */
#include <fcntl.h>
#include <lzma.h>
#include <zlib.h>

#include "tests/unit/elf/indexing.h"

#define GLOBAL STT_FUNC, STB_GLOBAL
#define LOCAL STT_FUNC, STB_LOCAL
#define WEAK STT_FUNC, STB_WEAK
#define SYMBOLS(...)                                                                               \
	.symbols = (const struct test_symbol[])                                                    \
	{                                                                                          \
		__VA_ARGS__,                                                                       \
		{                                                                                  \
			0                                                                          \
		}                                                                                  \
	}

static void expect_kind(struct op_indexer *indexer, const struct op_index *index,
                        struct op_frame frame, const char *wanted)
{
	AUTO_ARENA struct op_arena strings = { 0 };
	struct op_name name;

	assert_int_equal(op_index_name(indexer, index, "file", &frame, 1, &name, &strings), 0);
	assert_string_equal(name.real.function, wanted);
	assert_int_equal(name.quality, strcmp(wanted, "[unknown]") == 0 ? OP_NAME_UNKNOWN
	                               : wanted[0] == '['               ? OP_NAME_FUNCTION
	                                                                : OP_NAME_SYMBOL);
	assert_int_equal(name.cause != OP_CAUSE_NONE, name.quality != OP_NAME_SYMBOL);
}

#define expect_as(how, at, wanted)                                                                 \
	expect_kind(*state, index, (struct op_frame){ .offset = (at), .role = (how) }, wanted)
#define expect(at, wanted) expect_as(OP_FRAME_EXACT, at, wanted)

static void a_name_covers_its_bytes_and_no_more(void **state)
{
	const struct test_elf elf = { SYMBOLS(
		{ "outer", 0x1100, 0x100, GLOBAL }, { "inner", 0x1140, 0x10, LOCAL },
		{ "loop", 0x1180, 0, STT_NOTYPE }, { "label", 0x1300, 0, STT_NOTYPE },
		{ "$x", 0x1310, 0, STT_NOTYPE }, { "next", 0x1340, 0x10, LOCAL },
		{ "last", 0x1ff0, 0, GLOBAL }) };
	AUTO_INDEX struct op_index *index = index_elf(*state, &elf);

	expect(0x10ff, "[unknown]");
	expect(0x1100, "outer");
	expect(0x114f, "inner");
	expect(0x1150, "outer");
	expect(0x11ff, "outer");
	expect(0x1200, "[unknown]");
	expect_as(OP_FRAME_RETURN, 0x1200, "outer");
	expect_as(OP_FRAME_RETURN, 0, "[unknown]");
	expect(0x133f, "label");
	expect(0x1350, "[unknown]");
	expect(0x1fff, "last");
	expect(0x2000, "[unknown]");
}

static void the_alias_that_a_programmer_wrote_wins(void **state)
{
	const struct test_elf elf = { SYMBOLS(
		{ "__GI___libc_read", 0x1100, 8, LOCAL }, { "__read", 0x1100, 8, GLOBAL },
		{ "read", 0x1100, 8, WEAK }, { "old@V1", 0x1200, 8, GLOBAL },
		{ "current@@V2", 0x1200, 8, GLOBAL }, { "a", 0x1300, 0, STT_NOTYPE, STB_GLOBAL },
		{ "function", 0x1300, 8, LOCAL }, { "two", 0x1400, 8, GLOBAL },
		{ "one", 0x1400, 8, GLOBAL }) };
	AUTO_INDEX struct op_index *index = index_elf(*state, &elf);

	expect(0x1100, "read");
	expect(0x1200, "current");
	expect(0x1300, "function");
	expect(0x1400, "one | two");
}

#define SOURCE(name)                                                                               \
	{                                                                                          \
		name, 0, 0, STT_FILE, STB_LOCAL                                                    \
	}

struct named {
	struct test_symbol symbol;
	const char *shown; /* NULL where it is not looked at */
};

static void expect_all(void **state, const struct named *cases, size_t count)
{
	struct test_symbol symbols[64] = { 0 };

	for (size_t i = 0; i < count; i++)
		symbols[i] = cases[i].symbol;
	AUTO_INDEX struct op_index *index =
		index_elf(*state, &(struct test_elf){ .symbols = symbols });

	for (size_t i = 0; i < count; i++)
		if (cases[i].shown)
			expect(symbols[i].offset, cases[i].shown);
}

static void namesakes_are_told_apart(void **state)
{
	static const struct named cases[] = {
		{ SOURCE("a.c") },
		{ { "step", 0x1000, 8, LOCAL }, "step (a.c)" },
		{ { "twin", 0x1008, 8, LOCAL }, "twin (+0x1008)" },
		{ { "_ZL4helpv", 0x1010, 8, LOCAL }, "help (a.c)" },
		{ { "_ZL4helpv.cold", 0x1018, 8, LOCAL }, "help (a.c)" },
		{ { "_Z6encodei.cold", 0x1020, 8, LOCAL }, "encode(int)" },
		{ SOURCE("src/b.c") },
		{ { "step", 0x1028, 8, LOCAL }, "step (b.c)" },
		{ { "_ZL4helpv.isra.0", 0x1030, 8, LOCAL }, "help (b.c)" },
		{ SOURCE("a.c") },
		{ { "twin", 0x1038, 8, LOCAL }, "twin (+0x1038)" },
		{ { "step", 0x1040, 8, GLOBAL }, "step" },
		{ { "_Z6encodei", 0x1048, 8, GLOBAL }, "encode(int)" },
		{ { "_Z6encode3Foo", 0x1050, 8, GLOBAL }, "encode(Foo)" },
		{ { "encode", 0x1058, 8, GLOBAL }, "encode" },
		{ { "_ZN3BoxIiE3getEv", 0x1060, 8, GLOBAL }, "Box<int>::get()" },
		{ { "_ZNK3BoxIiE3getEv", 0x1068, 8, GLOBAL }, "Box<int>::get() const" },
		{ { "_ZNK3BoxIlE3getEv", 0x1070, 8, GLOBAL }, "Box<long>::get" },
		{ { "_ZN3FooD0Ev", 0x1078, 8, GLOBAL }, "Foo::~Foo" },
		{ { "_ZN3FooD1Ev", 0x1080, 8, GLOBAL }, "Foo::~Foo" },
		{ { "_ZN3FooD2Ev", 0x1080, 8, GLOBAL } },
		{ { "_Z3putIiEvT_", 0x1088, 8, GLOBAL }, "put<int>(int)" },
		{ { "_Z3putIiEvT_b", 0x1090, 8, GLOBAL }, "put<int>(int, bool)" },
		{ { "_ZZ4mainEN1S1fEv", 0x1098, 8, GLOBAL }, "main::S::f (+0x1098)" },
		{ { "_ZZ4mainEN1S1fE_0v", 0x10a0, 8, GLOBAL }, "main::S::f (+0x10a0)" },
		{ { "_ZN1r1f17h0123456789abcdefE", 0x10a8, 8, GLOBAL }, "r::f (+0x10a8)" },
		{ { "_ZN1r1f17h1123456789abcdefE", 0x10b0, 8, GLOBAL }, "r::f (+0x10b0)" },
		{ { "_RNvCs1_4rand3gen", 0x10b8, 8, GLOBAL }, "rand::gen (+0x10b8)" },
		{ { "_RNvCs2_4rand3gen", 0x10c0, 8, GLOBAL }, "rand::gen (+0x10c0)" },
		{ { "_D3app4stepFiZv", 0x10c8, 8, GLOBAL }, "app.step(int)" },
		{ { "_D3app4stepFdZv", 0x10d0, 8, GLOBAL }, "app.step(double)" },
		{ { "pkg__step", 0x10d8, 8, GLOBAL }, "pkg__step" },
		{ { "pkg__step__2", 0x10e0, 8, GLOBAL }, "pkg__step__2" },
		{ { "__grid_MOD_step", 0x10e8, 8, GLOBAL }, "__grid_MOD_step" },
		{ { "$s3app4stepyySiF", 0x10f0, 8, GLOBAL }, "$s3app4stepyySiF" },
		{ { "wait@V1", 0x10f8, 8, GLOBAL }, "wait (+0x10f8)" },
		{ { "wait@@V2", 0x1100, 8, GLOBAL }, "wait" },
	};

	expect_all(state, cases, ARRAY_SIZE(cases));
}

static void a_folded_body_has_all_its_names(void **state)
{
	static const struct named cases[] = {
		{ { "called", 0x1000, 8, LOCAL }, "never | called" },
		{ { "never", 0x1000, 8, GLOBAL } },
		{ { "never.localalias", 0x1000, 8, LOCAL } },
		{ { "_Z1fi", 0x1008, 8, GLOBAL }, "g | f(int) | f(unsigned int)" },
		{ { "_Z1fj", 0x1008, 8, GLOBAL } },
		{ { "g", 0x1008, 8, GLOBAL } },
		{ { "open", 0x1010, 8, WEAK }, "open" },
		{ { "open64", 0x1010, 8, WEAK } },
		{ { "__libc_open64", 0x1010, 8, LOCAL } },
		{ { "__start_main", 0x1018, 8, GLOBAL }, "__start_main" },
		{ { "__start_main_impl", 0x1018, 8, LOCAL } },
	};

	expect_all(state, cases, ARRAY_SIZE(cases));
}

static void stripped_code_is_grouped_by_unwind_entry(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };

	add_cie(&frames, EM_X86_64);
	add_fde(&frames, 0x1200, 0x80, BYTES(DW_CFA_nop));
	add_fde(&frames, 0x1100, 0x40, BYTES(DW_CFA_nop));
	AUTO_INDEX struct op_index *index =
		index_elf(*state, &(struct test_elf){ .eh_frame = &frames });

	assert_false(op_index_info(index)->has_symtab);
	expect(0x113f, "[file+0x1100]");
	expect(0x1140, "[unknown]");
	expect(0x1234, "[file+0x1200]");
}

static void data_is_named_into_bss(void **state)
{
	const struct test_elf elf = { SYMBOLS(
		{ "set", DATA_AT + 8, 8, STT_OBJECT },
		{ "_ZN2ns5tableE", DATA_AT + 0x800, 0x8000, STT_OBJECT }) };
	AUTO_INDEX struct op_index *index = index_elf(*state, &elf);

	expect_as(OP_FRAME_DATA, DATA_AT + 15, "set");
	expect_as(OP_FRAME_DATA, DATA_AT + 16, "[unknown]");
	expect_as(OP_FRAME_DATA, DATA_AT + 0x87ff, "ns::table");
	expect(DATA_AT + 8, "[unknown]");
	assert_int_equal(op_index_info(index)->data_end, DATA_AT + DATA_SIZE + BSS_SIZE);
}

static void names_are_demangled(void **state)
{
	static const char *const pairs[][2] = {
		{ "_ZN4shop4CartIiE3addERKi", "shop::Cart<int>::add" },
		{ "_ZN4shop5totalEv.cold", "shop::total" },
		{ "_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total" },
		{ "_ZN4shop13Cart$LT$T$GT$3add17h0123456789abcdefE.llvm.123",
		  "shop::Cart<T>::add" },
		{ "_RNvNtCs1234_4shop4cart5total", "shop::cart::total" },
		{ "_Z9", "_Z9" },
		{ "_Read", "_Read" },
		{ "a\x01<&\"\n", "a\x01<&\"\n" },
	};
	struct test_symbol symbols[ARRAY_SIZE(pairs) + 1] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		symbols[i] = (struct test_symbol){ pairs[i][0], CODE_AT + i, 1, GLOBAL };
	AUTO_INDEX struct op_index *index =
		index_elf(*state, &(struct test_elf){ .symbols = symbols });

	for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++)
		expect(CODE_AT + i / 2, pairs[i / 2][1]);
}

static void a_long_name_is_demangled(void **state)
{
	AUTO_TEXT struct op_text mangled = { 0 };
	AUTO_TEXT struct op_text plain = { 0 };

	op_text_printf(&mangled, "_ZN2ns4000a%03999dEv", 0);
	op_text_printf(&plain, "ns::a%03999d", 0);
	AUTO_INDEX struct op_index *index = index_elf(
		*state,
		&(struct test_elf){ SYMBOLS({ op_text_string(&mangled), 0x1100, 1, GLOBAL }) });

	expect(0x1100, op_text_string(&plain));
}

static void names_cannot_grow_without_end(void **state)
{
	AUTO_TEXT struct op_text bomb = { 0 };
	AUTO_TEXT struct op_text long_name = { 0 };

	/* Each template argument holds the one before it twice. */
	op_text_add(&bomb, "_Z1fI1AIiiE");
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		op_text_printf(&bomb, "S0_IS%c_S%c_E", *digit, *digit);
	op_text_add(&bomb, "Evv");
	op_text_printf(&long_name, "%0*d", 10 * OP_INDEX_NAME_MAX, 0);
	const struct test_elf elf = { SYMBOLS({ op_text_string(&bomb), 0x1100, 1, GLOBAL },
		                              { op_text_string(&long_name), 0x1200, 1, GLOBAL }) };
	AUTO_INDEX struct op_index *index = index_elf(*state, &elf);

	expect(0x1100, op_text_string(&bomb));
	long_name.size = OP_INDEX_NAME_MAX - strlen("@plt");
	expect(0x1200, op_text_string(&long_name));
}

struct own_file {
	struct op_source_opener opener;
	int fd;
};

static enum op_cause open_own(struct op_source_opener *opener, struct op_index_files *files)
{
	*files = (struct op_index_files){ CONTAINER_OF(opener, struct own_file, opener)->fd, -1 };
	return OP_CAUSE_NONE;
}

/* Symbolizes the start of one of this program's functions. */
static struct op_name line_of(void **state, struct op_indexer *indexer,
                              const struct op_index *index, const char *function,
                              struct op_arena *strings)
{
	AUTO_CLOSE int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct own_file own = { { open_own }, file };
	struct op_frame frame = { 0 };
	struct op_name name;

	assert_int_equal(op_index_find_function(*state, file, function, &frame.offset, NULL), 0);
	assert_int_equal(op_index_name(indexer, index, "file", &frame, 1, &name, strings), 0);
	assert_int_equal(op_index_locate(indexer, index, &own.opener, &frame, 1, &name, strings),
	                 0);
	assert_string_equal(name.real.function, function);
	return name;
}

static bool charge_if(void *allowed, size_t bytes UNUSED)
{
	return *(bool *)allowed;
}

static void lines_are_kept_with_the_index_if_there_is_room(void **state)
{
	AUTO_CLOSE int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	AUTO_INDEX struct op_index *index = index_files(*state, file, -1);
	AUTO_ARENA struct op_arena strings = { 0 };
	struct op_indexer *no_workers;
	bool allowed = false;

	assert_int_equal(op_indexer_new(&no_workers, NULL), 0);
	op_indexer_cancel(no_workers);
	op_index_set_meter(index, (struct op_index_meter){ charge_if, &allowed });
	const uint32_t line = line_of(state, *state, index, "main", &strings).real.line;

	assert_true(line > __LINE__);
	struct op_name name = line_of(state, no_workers, index, "main", &strings);

	assert_null(name.real.file);
	assert_int_not_equal(name.line_cause, OP_CAUSE_NONE);

	allowed = true;
	line_of(state, *state, index, "main", &strings);
	line_of(state, *state, index, "_start", &strings);
	op_arena_free(&strings);
	name = line_of(state, no_workers, index, "main", &strings);
	assert_int_equal(name.real.line, line);
	assert_contains(name.real.file, "tests/unit/elf/index.c");
	/* That an address has no line is kept too. */
	assert_int_equal(line_of(state, no_workers, index, "_start", &strings).line_cause,
	                 OP_CAUSE_NONE);
	op_indexer_free(no_workers);
}

static void expect_debug(void **state, struct test_elf image, int debug, bool matches)
{
	AUTO_CLOSE int file = elf_file(&image);
	AUTO_INDEX struct op_index *index = index_files(*state, file, debug);

	assert_int_equal(op_index_info(index)->debug_matched, matches);
	expect(0x1100, matches ? "hidden" : "[unknown]");
}

static void a_debug_file_counts_only_if_it_matches(void **state)
{
	AUTO_TEXT struct op_text bytes = { 0 };
	AUTO_CLOSE int zeroes = open("/dev/zero", O_RDONLY | O_CLOEXEC);

	write_elf(&bytes,
	          &(struct test_elf){ SYMBOLS({ "hidden", 0x1100, 8, LOCAL }), .build_id = 7 });
	AUTO_CLOSE int debug = file_of(&bytes);
	const uint32_t sum = (uint32_t)crc32_z(0, (const uint8_t *)bytes.data, bytes.size);

	expect_debug(state, (struct test_elf){ .build_id = 7 }, debug, true);
	expect_debug(state, (struct test_elf){ .build_id = 7 }, zeroes, false);
	expect_debug(state, (struct test_elf){ .build_id = 8, .debug_link = "d", sum }, debug,
	             false);
	expect_debug(state, (struct test_elf){ .debug_link = "abcd", sum }, debug, true);
	expect_debug(state, (struct test_elf){ .debug_link = "abcd", sum + 1 }, debug, false);
	expect_debug(state, (struct test_elf){ 0 }, debug, false);
}

static void a_debug_link_is_only_ever_a_file_name(void **state)
{
	static const char *const links[] = { "x.debug", "../x.debug", "/etc/x", "..", "" };

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		AUTO_INDEX struct op_index *index = index_elf(
			*state, &(struct test_elf){ .build_id = 9, .debug_link = links[i] });
		const struct op_index_info *info = op_index_info(index);

		assert_string_equal(info->debug_link ? info->debug_link : "none",
		                    i ? "none" : links[i]);
		assert_int_equal(info->build_id.size, 20);
		assert_int_equal(info->build_id.bytes[19], 9);
	}
}

static void mini_debug_info_is_read(void **state)
{
	AUTO_TEXT struct op_text inner = { 0 };
	AUTO_TEXT struct op_text packed = { 0 };

	write_elf(&inner, &(struct test_elf){ SYMBOLS({ "hidden", 0x1100, 8, LOCAL }) });
	assert_int_equal(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, NULL,
	                                         (const uint8_t *)inner.data, inner.size,
	                                         (uint8_t *)op_text_room(&packed, inner.size),
	                                         &packed.size, inner.size),
	                 LZMA_OK);
	for (int damaged = 0; damaged < 2; damaged++, packed.size--) {
		AUTO_INDEX struct op_index *index =
			index_elf(*state, &(struct test_elf){ .debug_data = &packed });

		expect(0x1100, damaged ? "[unknown]" : "hidden");
	}
}

static void a_function_is_found_only_if_its_name_is_clear(void **state)
{
	static const struct {
		const char *name;
		int64_t result;
		const char *reason;
	} cases[] = {
		{ "plain", 0x1100 },
		{ "shadowed", 0x1210 },
		{ "versioned", 0x1410 },
		{ "ns::one", 0x1600 },
		{ "_ZN2ns3twoEi", 0x1700 },
		{ "ns::two", -EINVAL, "several" },
		{ "twice", -EINVAL, "several" },
		{ "chosen", -EINVAL, "ifunc" },
		{ "plai", -ENOENT, "no function 'plai'" },
		{ "variable", -ENOENT, "no function" },
	};
	AUTO_CLOSE int file = elf_file(&(struct test_elf){ SYMBOLS(
		{ "plain", 0x1100, 8, LOCAL }, { "shadowed", 0x1200, 8, LOCAL },
		{ "shadowed", 0x1210, 8, GLOBAL }, { "twice", 0x1300, 8, LOCAL },
		{ "twice", 0x1310, 8, LOCAL }, { "versioned@V1", 0x1400, 8, GLOBAL },
		{ "versioned@@V2", 0x1410, 8, GLOBAL }, { "chosen", 0x1500, 8, STT_GNU_IFUNC },
		{ "_ZN2ns3oneEv", 0x1600, 8, LOCAL }, { "_ZN2ns3oneEv.cold", 0x1610, 8, LOCAL },
		{ "_ZN2ns3twoEi", 0x1700, 8, GLOBAL }, { "_ZN2ns3twoEl", 0x1710, 8, GLOBAL },
		{ "variable", DATA_AT, 8, STT_OBJECT }) });

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct op_error err;
		uint64_t offset = 0;
		const int result =
			op_index_find_function(*state, file, cases[i].name, &offset, &err);

		assert_int_equal(result < 0 ? result : (int64_t)offset, cases[i].result);
		if (result < 0)
			assert_contains(err.text, cases[i].reason);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_covers_its_bytes_and_no_more),
		cmocka_unit_test(the_alias_that_a_programmer_wrote_wins),
		cmocka_unit_test(namesakes_are_told_apart),
		cmocka_unit_test(a_folded_body_has_all_its_names),
		cmocka_unit_test(stripped_code_is_grouped_by_unwind_entry),
		cmocka_unit_test(data_is_named_into_bss),
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(a_long_name_is_demangled),
		cmocka_unit_test(names_cannot_grow_without_end),
		cmocka_unit_test(lines_are_kept_with_the_index_if_there_is_room),
		cmocka_unit_test(a_debug_file_counts_only_if_it_matches),
		cmocka_unit_test(a_debug_link_is_only_ever_a_file_name),
		cmocka_unit_test(mini_debug_info_is_read),
		cmocka_unit_test(a_function_is_found_only_if_its_name_is_clear),
	};

	return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
