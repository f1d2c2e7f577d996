/* The word encoder against sequences worked out from the original driver's rules; and cookies. */
#include "report/stream/oprofile.h"
#include "profile/stack_store.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/report/fake_symbolizer.h"

#define ESC UINT64_MAX
#define KERNEL_PC UINT64_C(0xffffffff81234560)
#define FRAMES(...)                                                                                \
	(const struct op_frame[]){ __VA_ARGS__ },                                                  \
		ARRAY_SIZE(((const struct op_frame[]){ __VA_ARGS__ }))
#define EXPECT(rig, ...)                                                                           \
	expect(rig, (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))
#define LEAF(image, offset) ((struct op_frame){ &(image), offset, OP_FRAME_EXACT })
#define CALLER(image, offset) ((struct op_frame){ &(image), offset, OP_FRAME_RETURN })
#define MARK(role) ((struct op_frame){ NULL, 0, role })

static struct op_image app = { "/bin/app", OP_IMAGE_FILE };
static struct op_image libc = { "/lib/libc.so.6", OP_IMAGE_FILE };
static struct op_image kernel = { "[kernel]", OP_IMAGE_KERNEL };
static struct op_image anon = { "[anon]", OP_IMAGE_ANON };
static struct op_image vdso = { "[vdso]", OP_IMAGE_VDSO };

struct rig {
	struct op_cookies *cookies;
	struct op_stack_store *store;
	struct op_encoder *encoder;
	struct op_text out;
	uint64_t app; /* cookies */
	uint64_t libc;
	/* Of the next sample. */
	const struct op_sections *sections;
	struct op_image *exe;
	struct op_buffered_sample buffered;
};

static void free_rig(struct rig *rig)
{
	rig->encoder->ops->free(rig->encoder);
	op_ref_put(op_stack_store_ref(rig->store));
	assert_int_equal(app.owners + libc.owners + kernel.owners, 0);
	op_cookies_free(rig->cookies);
	op_text_free(&rig->out);
}

#define RIG(name, ...)                                                                             \
	CLEANUP(free_rig) struct rig name = new_rig(&(struct op_run_stats){ __VA_ARGS__ })

static struct rig new_rig(const struct op_run_stats *stats)
{
	struct rig rig = { .cookies = op_cookies_new(MIB),
		           .store = op_stack_store_new(16 * MIB),
		           .buffered = { .cpu = 1, .pid = 10, .tid = 11 },
		           .exe = &app };

	rig.encoder = op_oprofile_encoder_new(rig.cookies, stats);
	rig.app = op_cookies_add(rig.cookies, app.path);
	rig.libc = op_cookies_add(rig.cookies, libc.path);
	rig.encoder->ops->begin(rig.encoder, &rig.out);
	return rig;
}

static void sample(struct rig *rig, const struct op_frame *frames, size_t count)
{
	const struct op_task_info task_info = { "app", "app", NULL, rig->exe, rig->buffered.pid };
	const struct op_span span = { .store = op_stack_store_ref(rig->store) };
	AUTO_FREE struct op_buffered_sample *buffered =
		malloc(sizeof(*buffered) + op_sections_size(rig->sections));
	struct op_stack_trace trace = { .count = (uint32_t)count,
		                        .mapping_count = 1,
		                        .mappings = { { &vdso, 0x7fff0000, 0x7fff2000, 0 } } };

	memcpy(trace.frames, frames, count * sizeof(*frames));
	*buffered = rig->buffered;
	op_sections_copy(buffered + 1, rig->sections);
	buffered->task_info = op_stack_store_add_task_info(rig->store, &task_info);
	buffered->stack = op_stack_store_add_stack(rig->store, &trace);
	buffered->mapping_set = op_stack_store_add_mapping_set(rig->store, &trace);
	assert_int_equal(rig->encoder->ops->prepare(rig->encoder, &span), 0);
	rig->encoder->ops->buffered(rig->encoder, buffered, &rig->out);
}

static void expect(struct rig *rig, const uint64_t *words, size_t size)
{
	assert_int_equal(rig->out.size, size);
	assert_memory_equal(rig->out.data, words, size);
	rig->out.size = 0;
}

static void context_is_stated_only_when_it_changes(void **state UNUSED)
{
	RIG(rig, .depth = 0);

	sample(&rig, FRAMES(LEAF(app, 0x1130)));
	EXPECT(&rig, ESC, 2, 1, ESC, 5, ESC, 1, 11, rig.app, ESC, 7, 10, ESC, 3, rig.app, 0x1130,
	       0);
	rig.buffered.counter = 3;
	sample(&rig, FRAMES(LEAF(app, 0x1140)));
	sample(&rig, FRAMES(LEAF(libc, 0x9000)));
	EXPECT(&rig, 0x1140, 3, ESC, 3, rig.libc, 0x9000, 3);
	sample(&rig, FRAMES(LEAF(kernel, KERNEL_PC)));
	sample(&rig, FRAMES(LEAF(libc, 0x9008)));
	EXPECT(&rig, ESC, 4, KERNEL_PC, 3, ESC, 5, 0x9008, 3);
	rig.buffered.tid = 12;
	sample(&rig, FRAMES(LEAF(libc, 0x9010)));
	EXPECT(&rig, ESC, 1, 12, rig.app, ESC, 7, 10, 0x9010, 3);
	rig.exe = &libc; /* exec */
	sample(&rig, FRAMES(LEAF(libc, 0x9018)));
	EXPECT(&rig, ESC, 1, 12, rig.libc, ESC, 7, 10, 0x9018, 3);
}

static void a_new_cpu_or_read_restates_everything(void **state UNUSED)
{
	RIG(rig, .depth = 0);

	sample(&rig, FRAMES(LEAF(app, 0x10)));
	rig.out.size = 0;
	rig.buffered.cpu = 0;
	for (int i = 0; i < 2; i++) {
		sample(&rig, FRAMES(LEAF(app, 0x10)));
		EXPECT(&rig, ESC, 2, 0, ESC, 5, ESC, 1, 11, rig.app, ESC, 7, 10, ESC, 3, rig.app,
		       0x10, 0);
		rig.encoder->ops->begin(rig.encoder, &rig.out);
	}
}

static void what_is_no_file_goes_by_address(void **state UNUSED)
{
	RIG(rig, .depth = 0);

	rig.exe = NULL;
	sample(&rig, FRAMES(LEAF(kernel, KERNEL_PC)));
	EXPECT(&rig, ESC, 2, 1, ESC, 4, ESC, 1, 11, 0, ESC, 7, 10, KERNEL_PC, 0);
	sample(&rig, FRAMES(LEAF(anon, 0x7f0010)));
	rig.buffered.pc = 0x7fff0a00;
	sample(&rig, FRAMES(LEAF(vdso, 0xa00)));
	EXPECT(&rig, ESC, 5, ESC, 3, 0, 0x7f0010, 0, 0x7fff0a00, 0);
}

static void what_cannot_be_said_is_dropped_whole(void **state UNUSED)
{
	RIG(rig, .depth = 8);

	sample(&rig, FRAMES(MARK(OP_FRAME_UNKNOWN), CALLER(app, 0x20)));
	sample(&rig, FRAMES(LEAF(kernel, ESC)));
	rig.encoder->ops->lost(rig.encoder, 5, &rig.out);
	assert_int_equal(rig.out.size, 0);
	/* No statistic counts these, so they stay, in no known file. */
	rig.buffered.pc = 0x5000;
	sample(&rig, FRAMES(MARK(OP_FRAME_OVER_LIMIT)));
	EXPECT(&rig, ESC, 2, 1, ESC, 8, ESC, 5, ESC, 1, 11, rig.app, ESC, 7, 10, ESC, 3, ESC,
	       0x5000, 0);
}

static void traces_run_innermost_first(void **state UNUSED)
{
	RIG(rig, .depth = 8);

	rig.buffered.counter = 2;
	sample(&rig, FRAMES(LEAF(libc, 0x90), CALLER(libc, 0xa0), CALLER(vdso, 0x40),
	                    CALLER(app, 0x20), MARK(OP_FRAME_CUT)));
	EXPECT(&rig, ESC, 2, 1, ESC, 8, ESC, 5, ESC, 1, 11, rig.app, ESC, 7, 10, ESC, 3, rig.libc,
	       0x90, 2, 0xa0, 0, ESC, 3, 0, 0x7fff0040, 0, ESC, 3, rig.app, 0x20, 0);
	/* A sample with no callers still ends the trace before it. */
	sample(&rig, FRAMES(LEAF(app, 0x30)));
	EXPECT(&rig, ESC, 8, 0x30, 2);
	sample(&rig, FRAMES(LEAF(app, 0x30), MARK(OP_FRAME_UNKNOWN), CALLER(app, 0x20)));
	EXPECT(&rig, ESC, 8, 0x30, 2);
	sample(&rig, FRAMES(MARK(OP_FRAME_RUNNABLE), LEAF(kernel, KERNEL_PC),
	                    CALLER(kernel, KERNEL_PC + 64), LEAF(libc, 0x90)));
	EXPECT(&rig, ESC, 8, ESC, 4, KERNEL_PC, 2, KERNEL_PC + 64, 0);
}

static void ibs_registers_are_split_low_first(void **state UNUSED)
{
	const uint64_t registers[] = { 0x200000001, 0x400000003, 0x600000005, 0x800000007,
		                       0xa00000009, 0xc0000000b, 0xe0000000d };
	RIG(rig, .depth = 0);

	sample(&rig, FRAMES(LEAF(app, 0x10)));
	rig.buffered.flags = OP_SAMPLE_SECTIONS;
	/* In their own slots, and in a counter's, as a recording has them. */
	for (int recorded = 0; recorded < 2; recorded++) {
		rig.out.size = 0;
		rig.buffered.counter = recorded ? 0 : OP_COUNTER_IBS_FETCH;
		rig.sections = with_ibs(no_sections(), registers, 3);
		sample(&rig, FRAMES(LEAF(app, 0x10)));
		EXPECT(&rig, ESC, 13, 0x10, 1, 2, 3, 4, 5, 6);
		rig.buffered.counter = recorded ? 0 : OP_COUNTER_IBS_OP;
		rig.sections = with_ibs(no_sections(), registers, 6);
		sample(&rig, FRAMES(LEAF(app, 0x10)));
		EXPECT(&rig, ESC, 14, 0x10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
		rig.sections = with_ibs(no_sections(), registers, 7);
		sample(&rig, FRAMES(LEAF(app, 0x10)));
		EXPECT(&rig, ESC, 14, 0x10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0xe0000000d);
	}
}

static void ibs_ends_a_trace_and_has_none(void **state UNUSED)
{
	RIG(rig, .depth = 8);

	sample(&rig, FRAMES(LEAF(app, 0x10)));
	rig.out.size = 0;
	rig.buffered.flags = OP_SAMPLE_SECTIONS;
	rig.buffered.counter = OP_COUNTER_IBS_FETCH;
	rig.sections = with_ibs(no_sections(), (uint64_t[]){ 1, 2, 3 }, 3);
	sample(&rig, FRAMES(LEAF(app, 0x10), CALLER(app, 0x20)));
	EXPECT(&rig, ESC, 8, ESC, 13, 0x10, 1, 0, 2, 0, 3, 0);
}

static void a_confined_stream_holds_only_file_offsets(void **state UNUSED)
{
	RIG(rig, .depth = 8, .hide_addresses = true);

	rig.buffered.pc = 0x7fff0a00;
	sample(&rig, FRAMES(LEAF(vdso, 0xa00), CALLER(anon, 0x7f0010), CALLER(app, 0x20)));
	EXPECT(&rig, ESC, 2, 1, ESC, 8, ESC, 5, ESC, 1, 11, rig.app, ESC, 7, 10, ESC, 3, 0, 0, 0, 0,
	       0, ESC, 3, rig.app, 0x20, 0);
	rig.buffered.flags = OP_SAMPLE_KERNEL;
	sample(&rig, FRAMES(LEAF(kernel, KERNEL_PC), CALLER(kernel, KERNEL_PC + 64)));
	sample(&rig, FRAMES(MARK(OP_FRAME_KERNEL), LEAF(app, 0x20)));
	EXPECT(&rig, ESC, 8, ESC, 4, 0, 0, 0, 0, ESC, 8, 0, 0);
}

static void cookies_are_stable_spaced_and_capped(void **state UNUSED)
{
	struct op_cookies *cookies = op_cookies_new(300);
	AUTO_TEXT struct op_text path = { 0 };
	const uint64_t first = op_cookies_add(cookies, "/a");
	const uint64_t second = op_cookies_add(cookies, "/b");

	assert_true(first && second && first != second && first % 128 == 0 && second % 128 == 0);
	assert_int_equal(op_cookies_add(cookies, "/c"), OP_INVALID_COOKIE);
	assert_int_equal(op_cookies_add(cookies, "/a"), first);
	assert_int_equal(op_cookies_find(cookies, second), 1);
	assert_int_equal(op_cookies_at(cookies, 1, &path), second);
	assert_string_equal(op_text_string(&path), "/b");
	assert_int_equal(op_cookies_at(cookies, 2, NULL), OP_NO_COOKIE);
	/* An old cookie never comes to name another file. */
	op_cookies_clear(cookies);
	assert_int_equal(op_cookies_add(cookies, "/b"), second);
	assert_int_equal(op_cookies_find(cookies, first), -ENOENT);
	op_cookies_free(cookies);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(context_is_stated_only_when_it_changes),
		cmocka_unit_test(a_new_cpu_or_read_restates_everything),
		cmocka_unit_test(what_is_no_file_goes_by_address),
		cmocka_unit_test(what_cannot_be_said_is_dropped_whole),
		cmocka_unit_test(traces_run_innermost_first),
		cmocka_unit_test(ibs_registers_are_split_low_first),
		cmocka_unit_test(ibs_ends_a_trace_and_has_none),
		cmocka_unit_test(a_confined_stream_holds_only_file_offsets),
		cmocka_unit_test(cookies_are_stable_spaced_and_capped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
