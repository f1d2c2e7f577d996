#include "sources/live/ring.h"

#include "tests/unit/unit.h"

static void a_ring_is_released_up_to_the_oldest_byte_that_is_held(void **state UNUSED)
{
	static const uint8_t data[1024];
	struct perf_event_mmap_page page = { .data_head = 3172, .data_tail = 2500 };
	struct op_ring ring = { -1, &page, data, sizeof(data), 3172, 3172 };

	/* The tail is 100 bytes past the ring's end. */
	assert_true(op_ring_hold(&ring, data + 1000));
	assert_true(op_ring_hold(&ring, data + 8));
	assert_false(op_ring_hold(&ring, data + 800));
	assert_false(op_ring_hold(&ring, data + 108));
	assert_false(op_ring_hold(&ring, data + sizeof(data)));
	op_ring_end(&ring);
	assert_int_equal(page.data_tail, 2048 + 1000);
	op_ring_end(&ring);
	assert_int_equal(page.data_tail, 3172);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_ring_is_released_up_to_the_oldest_byte_that_is_held),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
