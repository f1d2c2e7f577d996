/* The stack store and the profile: ids, ownership and the cap. */
#include "profile/profile.h"
#include "tests/unit/report/fake_symbolizer.h"

static void random_trace(struct op_stack_trace *trace, struct op_image images[2], uint64_t seed,
                         uint32_t leaves)
{
	trace->count = 1 + random_below(&seed, 12);
	for (uint32_t i = 0; i < trace->count; i++)
		trace->frames[i] = (struct op_frame){ &images[random_below(&seed, 2)],
			                              random_below(&seed, i ? 1000 : leaves),
			                              i ? OP_FRAME_RETURN : OP_FRAME_EXACT };
}

static void assert_frame(const struct op_stack_store *store, uint32_t id,
                         const struct op_frame *frame)
{
	const struct op_frame *kept = op_stack_store_frame(store, id);

	assert_ptr_equal(kept->image, frame->image);
	assert_int_equal(kept->offset, frame->offset);
	assert_int_equal(kept->role, frame->role);
}

static void stacks_come_back_and_keep_their_ids(void **state UNUSED)
{
	struct op_image images[2] = { 0 };
	struct op_stack_store *store = op_stack_store_new(64 * MIB);
	struct op_stack_trace trace;
	uint32_t ids[5000];

	for (uint64_t round = 0; round < 2; round++) {
		for (uint64_t i = 0; i < ARRAY_SIZE(ids); i++) {
			random_trace(&trace, images, i << 8, 1000);
			const uint32_t id = op_stack_store_add_stack(store, &trace);
			const struct op_stack stack = op_stack_store_stack(store, id);

			assert_true(!round || id == ids[i]);
			ids[i] = id;
			assert_int_equal(stack.count, trace.count);
			for (uint32_t at = 0; at < stack.count; at++)
				assert_frame(store, stack.frames[at], &trace.frames[at]);
		}
	}
	assert_true(images[0].owners > 0);
	op_ref_put(op_stack_store_ref(store));
	assert_int_equal(images[0].owners, 0);
	assert_int_equal(images[1].owners, 0);
}

static void task_infos_differ_by_every_field(void **state UNUSED)
{
	struct op_image exe = { 0 };
	const struct op_task_info task_infos[] = {
		{ "a", "p", "/c", &exe, 1 }, { "b", "p", "/c", &exe, 1 },
		{ "a", "q", "/c", &exe, 1 }, { "a", "p", "/d", &exe, 1 },
		{ "a", "p", NULL, &exe, 1 }, { "a", "p", "/c", NULL, 1 },
		{ "a", "p", "/c", &exe, 2 },
	};
	struct op_stack_store *store = op_stack_store_new(MIB);
	char comm[] = "a";

	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(task_infos); i++)
		assert_int_equal(op_stack_store_add_task_info(
					 store, &task_infos[i % ARRAY_SIZE(task_infos)]),
		                 1 + i % ARRAY_SIZE(task_infos));
	const uint32_t id =
		op_stack_store_add_task_info(store, &(struct op_task_info){ comm, comm });

	comm[0] = 'z';
	assert_string_equal(op_stack_store_task_info(store, id)->comm, "a");
	op_ref_put(op_stack_store_ref(store));
	assert_int_equal(exe.owners, 0);
}

static void mapping_sets_come_back(void **state UNUSED)
{
	struct op_image image = { 0 };
	struct op_stack_store *store = op_stack_store_new(MIB);
	struct op_stack_trace trace = { .mapping_count = 1,
		                        .mappings = { { &image, 0x1000, 0x2000 } } };
	const uint32_t first = op_stack_store_add_mapping_set(store, &trace);

	trace.mappings[0].offset = 0x3000;
	assert_int_not_equal(op_stack_store_add_mapping_set(store, &trace), first);
	trace.mappings[0].offset = 0;
	assert_int_equal(op_stack_store_add_mapping_set(store, &trace), first);
	assert_int_equal(op_stack_store_mapping_set(store, first).mappings[0].end, 0x2000);
	trace.mapping_count = 0;
	assert_int_equal(op_stack_store_add_mapping_set(store, &trace), 0);
	op_ref_put(op_stack_store_ref(store));
	assert_int_equal(image.owners, 0);
}

/* Returns the samples that lost their leaf, out of 20,000 with distinct stacks. */
static uint64_t fill_past_cap(size_t cap, uint32_t leaves)
{
	struct op_image images[2] = { 0 };
	struct op_stack_store *store = op_stack_store_new(cap);
	struct op_profile *profile = op_profile_new(store);
	const uint32_t task_info =
		op_stack_store_add_task_info(store, &(struct op_task_info){ "a", "a" });
	uint64_t weight = 0, callerless = 0, leafless = 0;
	struct op_stack_trace trace;

	for (uint64_t i = 0; i < 20000; i++) {
		random_trace(&trace, images, i << 8, leaves);
		const uint32_t id = op_stack_store_add_stack(store, &trace);

		if (id != OP_OVER_LIMIT)
			assert_frame(store, op_stack_store_stack(store, id).frames[0],
			             trace.frames);
		op_profile_add(profile, &(struct op_profile_entry){ task_info, id, 1, 3 });
		assert_true(op_stack_store_bytes(store) <= cap);
	}
	const struct op_sums sums = op_profile_sums(profile);

	for (const struct op_profile_entry *entry = sums.entries;
	     entry < sums.entries + sums.entry_count; entry++) {
		const struct op_stack stack = op_stack_store_stack(store, entry->stack);

		weight += entry->weight;
		leafless += stack.frames[0] == OP_OVER_LIMIT ? entry->samples : 0;
		callerless += stack.frames[stack.count - 1] == OP_OVER_LIMIT ? entry->samples : 0;
	}
	assert_int_equal(weight, 3 * 20000);
	assert_true(callerless > 10000);
	op_ref_put(op_stack_store_ref(store));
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
	struct op_stack_store *store = op_stack_store_new(MIB);
	struct op_profile *profile = op_profile_new(store);

	assert_int_equal(op_profile_sums(profile).entry_count, 0);
	op_profile_add(profile, &(struct op_profile_entry){ 0, 0, 1, 5 });
	struct op_profile *copy = op_profile_blank(0);

	assert_true(op_profile_copy(copy, profile));
	op_profile_add(profile, &(struct op_profile_entry){ 0, 0, 1, 7 });
	assert_int_equal(op_profile_sums(profile).entries[0].weight, 12);
	op_profile_free(profile);
	op_ref_put(op_stack_store_ref(store));
	assert_int_equal(op_profile_sums(copy).entry_count, 1);
	assert_int_equal(op_profile_sums(copy).entries[0].weight, 5);
	op_profile_free(copy);
}

static void scattered_data_addresses_take_bounded_room(void **state UNUSED)
{
	struct op_image heap = { .kind = OP_IMAGE_ANON };
	struct op_image file = { .kind = OP_IMAGE_FILE };
	struct op_stack_store *store = op_stack_store_new(64 * MIB);
	struct op_profile *profile = op_profile_new(store);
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
	op_ref_put(op_stack_store_ref(store));
}

static void processes_with_one_pid_and_name_keep_their_own_lines(void **state UNUSED)
{
	struct op_stack_store *store = op_stack_store_new(MIB);
	struct op_task_info first = { "t", "p", .pid = 7, .invocation = op_invocation_new() };
	struct op_task_info second = { "t", "p", .pid = 7, .invocation = op_invocation_new() };
	const uint32_t id = op_stack_store_add_task_info(store, &first);

	assert_int_not_equal(op_stack_store_add_task_info(store, &second), id);
	assert_int_equal(op_stack_store_add_task_info(store, &first), id);
	assert_ptr_equal(op_stack_store_task_info(store, id)->invocation, first.invocation);
	op_invocation_drop(&first.invocation);
	op_invocation_drop(&second.invocation);
	op_ref_put(op_stack_store_ref(store));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_come_back_and_keep_their_ids),
		cmocka_unit_test(task_infos_differ_by_every_field),
		cmocka_unit_test(processes_with_one_pid_and_name_keep_their_own_lines),
		cmocka_unit_test(mapping_sets_come_back),
		cmocka_unit_test(past_the_cap_callers_go_first_and_no_weight_is_lost),
		cmocka_unit_test(a_copy_stands_still),
		cmocka_unit_test(scattered_data_addresses_take_bounded_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
