/* The catalog and the profile: ids, ownership and the cap. */
#include "profile/profile.h"
#include "tests/unit/report/fake_symbolizer.h"

static void random_trace(struct op_trace *trace, struct op_image images[2], uint64_t seed,
                         uint32_t leaves)
{
	trace->count = 1 + random_below(&seed, 12);
	for (uint32_t i = 0; i < trace->count; i++)
		trace->frames[i] = (struct op_frame){ &images[random_below(&seed, 2)],
			                              random_below(&seed, i ? 1000 : leaves),
			                              i ? OP_FRAME_RETURN : OP_FRAME_EXACT };
}

static void assert_frame(const struct op_catalog *catalog, uint32_t id,
                         const struct op_frame *frame)
{
	const struct op_frame *kept = op_catalog_frame(catalog, id);

	assert_ptr_equal(kept->image, frame->image);
	assert_int_equal(kept->offset, frame->offset);
	assert_int_equal(kept->kind, frame->kind);
}

static void stacks_come_back_and_keep_their_ids(void **state UNUSED)
{
	struct op_image images[2] = { 0 };
	struct op_catalog *catalog = op_catalog_new(64 * MIB);
	struct op_trace trace;
	uint32_t ids[5000];

	for (uint64_t round = 0; round < 2; round++) {
		for (uint64_t i = 0; i < ARRAY_SIZE(ids); i++) {
			random_trace(&trace, images, i << 8, 1000);
			const uint32_t id = op_catalog_add_stack(catalog, &trace);
			const struct op_stack stack = op_catalog_stack(catalog, id);

			assert_true(!round || id == ids[i]);
			ids[i] = id;
			assert_int_equal(stack.count, trace.count);
			for (uint32_t at = 0; at < stack.count; at++)
				assert_frame(catalog, stack.frames[at], &trace.frames[at]);
		}
	}
	assert_true(images[0].owners > 0);
	op_ref_put(op_catalog_ref(catalog));
	assert_int_equal(images[0].owners, 0);
	assert_int_equal(images[1].owners, 0);
}

static void contexts_differ_by_every_field(void **state UNUSED)
{
	struct op_image program = { 0 };
	const struct op_context contexts[] = {
		{ "a", "p", "/c", &program, 1 }, { "b", "p", "/c", &program, 1 },
		{ "a", "q", "/c", &program, 1 }, { "a", "p", "/d", &program, 1 },
		{ "a", "p", NULL, &program, 1 }, { "a", "p", "/c", NULL, 1 },
		{ "a", "p", "/c", &program, 2 },
	};
	struct op_catalog *catalog = op_catalog_new(MIB);
	char comm[] = "a";

	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(contexts); i++)
		assert_int_equal(
			op_catalog_add_context(catalog, &contexts[i % ARRAY_SIZE(contexts)]),
			1 + i % ARRAY_SIZE(contexts));
	const uint32_t id = op_catalog_add_context(catalog, &(struct op_context){ comm, comm });

	comm[0] = 'z';
	assert_string_equal(op_catalog_context(catalog, id)->comm, "a");
	op_ref_put(op_catalog_ref(catalog));
	assert_int_equal(program.owners, 0);
}

static void layouts_come_back(void **state UNUSED)
{
	struct op_image image = { 0 };
	struct op_catalog *catalog = op_catalog_new(MIB);
	struct op_trace trace = { .mapping_count = 1, .mappings = { { &image, 0x1000, 0x2000 } } };
	const uint32_t first = op_catalog_add_layout(catalog, &trace);

	trace.mappings[0].offset = 0x3000;
	assert_int_not_equal(op_catalog_add_layout(catalog, &trace), first);
	trace.mappings[0].offset = 0;
	assert_int_equal(op_catalog_add_layout(catalog, &trace), first);
	assert_int_equal(op_catalog_layout(catalog, first).mappings[0].end, 0x2000);
	trace.mapping_count = 0;
	assert_int_equal(op_catalog_add_layout(catalog, &trace), 0);
	op_ref_put(op_catalog_ref(catalog));
	assert_int_equal(image.owners, 0);
}

/* Gives the samples that lost their leaf, out of 20,000 with distinct stacks. */
static uint64_t fill_past_cap(size_t cap, uint32_t leaves)
{
	struct op_image images[2] = { 0 };
	struct op_catalog *catalog = op_catalog_new(cap);
	struct op_profile *profile = op_profile_new(catalog);
	const uint32_t context = op_catalog_add_context(catalog, &(struct op_context){ "a", "a" });
	uint64_t weight = 0, callerless = 0, leafless = 0;
	struct op_trace trace;

	for (uint64_t i = 0; i < 20000; i++) {
		random_trace(&trace, images, i << 8, leaves);
		const uint32_t id = op_catalog_add_stack(catalog, &trace);

		if (id != OP_OVER_LIMIT)
			assert_frame(catalog, op_catalog_stack(catalog, id).frames[0],
			             trace.frames);
		op_profile_add_row(profile, &(struct op_row){ context, id, 1, 3 });
		assert_true(op_catalog_bytes(catalog) <= cap);
	}
	const struct op_sums sums = op_profile_sums(profile);

	for (const struct op_row *row = sums.rows; row < sums.rows + sums.row_count; row++) {
		const struct op_stack stack = op_catalog_stack(catalog, row->stack);

		weight += row->weight;
		leafless += stack.frames[0] == OP_OVER_LIMIT ? row->samples : 0;
		callerless += stack.frames[stack.count - 1] == OP_OVER_LIMIT ? row->samples : 0;
	}
	assert_int_equal(weight, 3 * 20000);
	assert_true(callerless > 10000);
	op_ref_put(op_catalog_ref(catalog));
	op_profile_free(profile);
	assert_int_equal(images[0].owners + images[1].owners, 0);
	return leafless;
}

static void past_the_cap_callers_go_first_and_no_weight_is_lost(void **state UNUSED)
{
	assert_int_equal(fill_past_cap(256 * KIB, 50), 0);
	assert_true(fill_past_cap(256 * KIB, 1000000) > 0);
	assert_int_equal(fill_past_cap(0, 50), 20000);
}

static void a_copy_stands_still(void **state UNUSED)
{
	struct op_catalog *catalog = op_catalog_new(MIB);
	struct op_profile *profile = op_profile_new(catalog);

	assert_int_equal(op_profile_sums(profile).row_count, 0);
	op_profile_add_row(profile, &(struct op_row){ 0, 0, 1, 5 });
	struct op_profile *copy = op_profile_blank(0);

	assert_true(op_profile_copy(copy, profile));
	op_profile_add_row(profile, &(struct op_row){ 0, 0, 1, 7 });
	assert_int_equal(op_profile_sums(profile).rows[0].weight, 12);
	op_profile_free(profile);
	op_ref_put(op_catalog_ref(catalog));
	assert_int_equal(op_profile_sums(copy).row_count, 1);
	assert_int_equal(op_profile_sums(copy).rows[0].weight, 5);
	op_profile_free(copy);
}

static void scattered_data_addresses_take_bounded_room(void **state UNUSED)
{
	struct op_image heap = { .kind = OP_IMAGE_ANON };
	struct op_image file = { .kind = OP_IMAGE_FILE };
	struct op_catalog *catalog = op_catalog_new(64 * MIB);
	struct op_profile *profile = op_profile_new(catalog);
	const struct op_sample sample = { .period = 1 };

	for (uint64_t i = 0; i < 100000; i++)
		op_profile_add_access(profile, &(struct op_frame){ &heap, i, OP_FRAME_DATA },
		                      &sample);
	assert_int_equal(op_profile_sums(profile).access_count, 1);
	for (uint64_t i = 0; i < 100000; i++)
		op_profile_add_access(profile, &(struct op_frame){ &file, i, OP_FRAME_DATA },
		                      &sample);
	assert_int_equal(op_profile_sums(profile).access_count, 65536);
	op_profile_free(profile);
	op_ref_put(op_catalog_ref(catalog));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_come_back_and_keep_their_ids),
		cmocka_unit_test(contexts_differ_by_every_field),
		cmocka_unit_test(layouts_come_back),
		cmocka_unit_test(past_the_cap_callers_go_first_and_no_weight_is_lost),
		cmocka_unit_test(a_copy_stands_still),
		cmocka_unit_test(scattered_data_addresses_take_bounded_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
