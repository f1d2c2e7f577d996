#include "base/arena.h"
#include "base/segments.h"
#include "base/table.h"
#include "base/vector.h"
#include "tests/unit/unit.h"

enum {
	KEYS = 500
};

static void a_map_agrees_with_an_array(void **state UNUSED)
{
	CLEANUP(op_map_free) struct op_map map = { 0 };
	char *model[KEYS] = { 0 };
	char values[7];
	size_t count = 0;

	for (uint64_t seed = 1, round = 0; round < 100000; round++) {
		const uint32_t index = random_below(&seed, KEYS);
		const uint64_t key = (uint64_t)index << 40;
		/* It fills and empties in turn, so that removals meet long runs and short. */
		const bool adding = random_below(&seed, 10) < (round / 5000 % 2 ? 2 : 8);

		assert_ptr_equal(op_map_get(&map, key), model[index]);
		count -= model[index] != NULL;
		if (adding) {
			model[index] = &values[round % sizeof(values)];
			assert_true(op_map_put(&map, key, model[index]));
			count++;
		} else {
			assert_ptr_equal(op_map_remove(&map, key), model[index]);
			model[index] = NULL;
		}
		assert_int_equal(map.count, count);
	}
	assert_int_not_equal(count, 0);
	for (size_t at = 0; op_map_next(&map, &at);)
		count--;
	assert_int_equal(count, 0);
}

static void a_table_offers_every_id_of_a_hash_and_no_other(void **state UNUSED)
{
	CLEANUP(op_table_free) struct op_table table = { 0 };
	uint32_t hashes[KEYS * 4 + 1];
	uint32_t wanted[KEYS] = { 0 };
	uint64_t seed = 2;

	for (uint32_t id = 1; id < ARRAY_SIZE(hashes); id++) {
		hashes[id] = random_below(&seed, KEYS);
		wanted[hashes[id]]++;
		/* These collide at the table's end, so that probes wrap. */
		assert_true(op_table_add(&table, ~hashes[id], id));
	}
	for (uint32_t hash = 0; hash < KEYS; hash++) {
		struct op_probe probe = op_table_probe(&table, ~hash);
		uint32_t found = 0;

		for (uint32_t id; (id = op_table_next(&table, &probe)); found++)
			assert_int_equal(hashes[id], hash);
		assert_int_equal(found, wanted[hash]);
	}
}

static void items_of_segments_never_move(void **state UNUSED)
{
	CLEANUP(op_segments_free) struct op_segments array = { .item_size = sizeof(uint32_t) };
	uint32_t *places[5000];

	for (uint32_t i = 0; i < ARRAY_SIZE(places); i++) {
		places[i] = op_segments_add(&array);
		assert_non_null(places[i]);
		*places[i] = i;
	}
	for (uint32_t i = 0; i < ARRAY_SIZE(places); i++) {
		assert_ptr_equal(op_segments_at(&array, i), places[i]);
		assert_int_equal(*places[i], i);
	}
}

static void allocations_of_an_arena_are_aligned_and_apart(void **state UNUSED)
{
	AUTO_ARENA struct op_arena arena = { 0 };
	uint8_t *places[KEYS];
	size_t sizes[KEYS];
	uint64_t seed = 3;

	for (int i = 0; i < KEYS; i++) {
		sizes[i] = random_below(&seed, i % 50 ? 100 : 100000);
		places[i] = op_arena_alloc(&arena, sizes[i]);
		assert_non_null(places[i]);
		assert_int_equal((uintptr_t)places[i] % 8, 0);
		memset(places[i], i, sizes[i]);
	}
	for (int i = 0; i < KEYS; i++)
		for (size_t at = 0; at < sizes[i]; at++)
			assert_int_equal(places[i][at], (uint8_t)i);
	assert_null(op_arena_alloc(&arena, SIZE_MAX));
	assert_string_equal(op_arena_string(&arena, "kept"), "kept");
}

static void a_vector_keeps_its_items_as_it_grows(void **state UNUSED)
{
	OP_VECTOR(size_t) numbers = { 0 };

	for (size_t i = 0; i < KEYS; i++)
		assert_true(OP_VECTOR_PUSH(&numbers, i * i));
	assert_int_equal(numbers.count, KEYS);
	for (size_t i = 0; i < numbers.count; i++)
		assert_int_equal(numbers.items[i], i * i);
	free(numbers.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_agrees_with_an_array),
		cmocka_unit_test(a_table_offers_every_id_of_a_hash_and_no_other),
		cmocka_unit_test(items_of_segments_never_move),
		cmocka_unit_test(allocations_of_an_arena_are_aligned_and_apart),
		cmocka_unit_test(a_vector_keeps_its_items_as_it_grows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
