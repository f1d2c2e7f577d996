#include "cli/push/split.h"
#include "base/gzip.h"
#include "base/protobuf.h"
#include "tests/unit/unit.h"

#define MINUTE_NS (60 * NS_PER_SEC)
#define START_NS (1000000 * NS_PER_SEC)
enum {
	STRING_THREAD = 3,
	FIXED_STRINGS = 4,
};

/* Row i has a function and a thread of its own, named after `first + i`, and samples. */
struct shape {
	uint32_t rows;
	uint32_t first;
	int name_bytes;
	uint8_t samples; /* of each row; 0 is 1 */
};

static void put_string(struct op_text *plain, const char *string)
{
	op_protobuf_bytes(plain, PROFILE_STRING, string, strlen(string));
}

static void put_row(struct op_text *plain, struct shape shape, uint32_t id)
{
	AUTO_TEXT struct op_text name = { 0 };
	AUTO_TEXT struct op_text outer = { 0 };
	AUTO_TEXT struct op_text inner = { 0 };
	const uint8_t values[] = { MAX(shape.samples, 1), 1 };

	op_text_printf(&name, "%0*u", shape.name_bytes, shape.first + id - 1);
	put_string(plain, op_text_string(&name));
	op_protobuf_number(&outer, FUNCTION_ID, id);
	op_protobuf_number(&outer, 2, FIXED_STRINGS + id - 1);
	op_protobuf_nest(plain, PROFILE_FUNCTION, &outer);
	op_protobuf_number(&outer, LOCATION_ID, id);
	op_protobuf_number(&inner, LINE_FUNCTION, id);
	op_protobuf_nest(&outer, LOCATION_LINE, &inner);
	op_protobuf_nest(plain, PROFILE_LOCATION, &outer);
	op_protobuf_number(&outer, SAMPLE_LOCATIONS, id);
	op_protobuf_bytes(&outer, SAMPLE_VALUES, values, sizeof(values));
	op_protobuf_number(&inner, LABEL_KEY, STRING_THREAD);
	op_protobuf_number(&inner, LABEL_STRING, FIXED_STRINGS + id - 1);
	op_protobuf_nest(&outer, SAMPLE_LABEL, &inner);
	op_protobuf_nest(plain, PROFILE_SAMPLE, &outer);
}

static void put_profile(struct op_text *plain, struct shape shape)
{
	static const char *const strings[FIXED_STRINGS] = { "", "samples", "cpu", "thread" };
	AUTO_TEXT struct op_text type = { 0 };

	for (size_t i = 0; i < FIXED_STRINGS; i++)
		put_string(plain, strings[i]);
	for (uint32_t name = 1; name <= 2; name++) {
		op_protobuf_number(&type, 1, name);
		op_protobuf_nest(plain, PROFILE_SAMPLE_TYPE, &type);
	}
	op_protobuf_number(plain, PROFILE_TIME, START_NS);
	for (uint32_t id = 1; id <= shape.rows; id++)
		put_row(plain, shape, id);
}

static int split_plain(struct push_splitter *splitter, const struct op_text *plain, uint64_t now,
                       struct push_parts *parts)
{
	AUTO_TEXT struct op_text gzipped = { 0 };

	assert_true(op_gzip(plain, &gzipped));
	return push_split(splitter, &gzipped, NULL, now, parts, NULL);
}

static struct push_parts split(struct push_splitter *splitter, struct shape shape, uint64_t now)
{
	AUTO_TEXT struct op_text plain = { 0 };
	struct push_parts parts = { 0 };

	put_profile(&plain, shape);
	assert_int_equal(split_plain(splitter, &plain, now, &parts), 0);
	return parts;
}

static uint64_t relabelled(struct push_splitter *splitter, struct shape shape, uint64_t now)
{
	CLEANUP(push_parts_free) struct push_parts parts = split(splitter, shape, now);

	return parts.relabelled;
}

static void keeps_each_part_within_the_size(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = 100000 };
	CLEANUP(push_parts_free)
	struct push_parts parts = split(&splitter, (struct shape){ 3000, .name_bytes = 1000 }, 0);

	assert_int_equal(parts.list.count, 3);
	for (size_t i = 0; i < parts.list.count; i++)
		assert_in_range(parts.list.items[i].plain_bytes, PUSH_PART_BYTES * 9 / 10,
		                PUSH_PART_BYTES);
	push_series_free(&splitter.series);
}

static void sends_a_row_alone_that_no_part_can_hold(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = 500 };
	CLEANUP(push_parts_free)
	struct push_parts parts = split(&splitter, (struct shape){ 2, .name_bytes = 1100000 }, 0);

	assert_int_equal(parts.list.count, 2);
	push_series_free(&splitter.series);
}

static void gives_each_profile_a_millisecond_of_its_own(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = 500 };

	for (uint64_t i = 0; i < 3; i++) {
		CLEANUP(push_parts_free)
		struct push_parts parts = split(&splitter, (struct shape){ 0 }, 0);
		CLEANUP(push_pprof_free) struct push_pprof read = { 0 };

		assert_int_equal(parts.list.count, 1);
		assert_int_equal(push_pprof_read(&read, &parts.list.items[0].gzipped, NULL), 0);
		assert_int_equal(read.time_ns, START_NS + i * NS_PER_MS);
	}
	push_series_free(&splitter.series);
}

static void frees_series_only_once_the_server_has(UNUSED void **state)
{
	/* Light threads may take half of the 400 series, and each takes two. */
	struct push_splitter splitter = { .series.limit = PUSH_RESERVED_SERIES + 400 };

	assert_int_equal(relabelled(&splitter, (struct shape){ 300 }, 0), 200);
	assert_int_equal(relabelled(&splitter, (struct shape){ 300 }, MINUTE_NS), 200);
	/* That profile may have been on its way until now. */
	assert_int_equal(relabelled(&splitter, (struct shape){ 300, 1000 }, 20 * MINUTE_NS), 300);
	assert_int_equal(relabelled(&splitter, (struct shape){ 300, 1000 }, 31 * MINUTE_NS), 300);
	assert_int_equal(relabelled(&splitter, (struct shape){ 300, 1000 }, 32 * MINUTE_NS), 201);
	push_series_free(&splitter.series);
}

static void has_room_for_a_heavy_newcomer_up_to_the_limit(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = PUSH_RESERVED_SERIES + 400 };

	assert_int_equal(relabelled(&splitter, (struct shape){ 300 }, 0), 200);
	assert_int_equal(relabelled(&splitter, (struct shape){ 50, 1000, .samples = 10 }, 0), 0);
	assert_int_equal(relabelled(&splitter, (struct shape){ 60, 2000, .samples = 10 }, 0), 11);
	assert_int_equal(splitter.series.count, 400);
	push_series_free(&splitter.series);
}

static void a_trickle_of_thread_names_takes_only_its_share(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = PUSH_RESERVED_SERIES + 400 };

	for (uint32_t i = 0; i < 10; i++)
		assert_int_equal(relabelled(&splitter, (struct shape){ 50, 50 * i }, 0),
		                 i < 2 ? 0 : 50);
	assert_int_equal(splitter.series.count, 202);
	push_series_free(&splitter.series);
}

static void heavy_threads_leave_a_series_for_their_process(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = PUSH_RESERVED_SERIES + 400 };

	/* Of the 200 sets that fit, the last is the process's. */
	for (uint32_t i = 0; i < 4; i++)
		assert_int_equal(
			relabelled(&splitter, (struct shape){ 50, 50 * i, .samples = 10 }, 0),
			i == 3);
	assert_int_equal(splitter.series.count, 400);
	push_series_free(&splitter.series);
}

static void refuses_or_splits_a_damaged_profile(UNUSED void **state)
{
	struct push_splitter splitter = { .series.limit = 500 };
	AUTO_TEXT struct op_text plain = { 0 };
	size_t refused = 0;

	put_profile(&plain, (struct shape){ 3 });
	for (size_t bit = 0; bit < 8 * plain.size; bit++) {
		CLEANUP(push_parts_free) struct push_parts parts = { 0 };
		uint8_t *byte = (uint8_t *)plain.data + bit / 8;

		*byte ^= (uint8_t)(1 << bit % 8);
		const int result = split_plain(&splitter, &plain, 0, &parts);

		*byte ^= (uint8_t)(1 << bit % 8);
		assert_true(result == 0 || result == -EBADMSG);
		assert_int_equal(parts.list.count, result == 0);
		refused += result < 0;
	}
	assert_true(refused > plain.size);
	push_series_free(&splitter.series);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_each_part_within_the_size),
		cmocka_unit_test(sends_a_row_alone_that_no_part_can_hold),
		cmocka_unit_test(gives_each_profile_a_millisecond_of_its_own),
		cmocka_unit_test(frees_series_only_once_the_server_has),
		cmocka_unit_test(has_room_for_a_heavy_newcomer_up_to_the_limit),
		cmocka_unit_test(a_trickle_of_thread_names_takes_only_its_share),
		cmocka_unit_test(heavy_threads_leave_a_series_for_their_process),
		cmocka_unit_test(refuses_or_splits_a_damaged_profile),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
