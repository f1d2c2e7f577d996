#include "tasks/address_space.h"
#include "symbols/fixed_image.h"
#include "symbols/image_ops.h"
#include "tests/unit/unit.h"

enum {
	ADDRESSES = 96,
	IMAGES = 5,
	SPACES = 3,
	STEPS = 6000,
};

struct cell {
	const struct op_image *image;
	uint64_t offset;
};

struct world {
	struct op_address_space *spaces[SPACES];
	struct cell cells[SPACES][ADDRESSES];
};

/* With `exact` false a mapping may have been forgotten, but never be a wrong one. */
static void compare(struct world *world, bool exact)
{
	for (size_t i = 0; i < SPACES; i++) {
		for (uint64_t address = 0; address < ADDRESSES; address++) {
			const struct op_vma *vma = op_address_space_find(world->spaces[i], address);
			const struct cell *cell = &world->cells[i][address];

			if (vma || exact)
				assert_ptr_equal(vma ? vma->mapping.image : NULL, cell->image);
			if (vma)
				assert_int_equal(address - vma->mapping.start + vma->mapping.offset,
				                 cell->offset);
		}
	}
}

static void shuffle(size_t bytes, bool exact)
{
	struct op_budget budget = { bytes };
	struct op_symbolizer *symbolizer;
	struct op_image *images[IMAGES] = { NULL };
	struct world world = { 0 };
	uint64_t seed = bytes;

	assert_int_equal(op_symbolizer_new(&symbolizer, NULL), 0);
	for (size_t i = 1; i < IMAGES; i++)
		images[i] = op_fixed_image_new(symbolizer, OP_IMAGE_FILE, "/file", "function");
	for (int step = 0; step < STEPS; step++) {
		const uint32_t to = random_below(&seed, SPACES);
		const uint32_t from = (to + 1) % SPACES;
		const uint64_t start = random_below(&seed, ADDRESSES);
		const uint64_t size = random_below(&seed, step % 16 ? 8 : ADDRESSES);
		const uint64_t end = MIN(start + size, ADDRESSES);
		const uint64_t offset = random_below(&seed, 1000);
		struct op_image *image = images[random_below(&seed, IMAGES)];

		if (!random_below(&seed, 20)) {
			op_address_space_drop(&world.spaces[to]);
			world.spaces[to] = op_address_space_share(world.spaces[from]);
			memcpy(world.cells[to], world.cells[from], sizeof(world.cells[to]));
		}
		op_address_space_map(&world.spaces[to], &budget,
		                     (struct op_vma){ { op_image_get(image), start, end, offset },
		                                      .weight = 7 });
		for (uint64_t address = start; address < end; address++)
			world.cells[to][address] = (struct cell){ image, offset + address - start };
		compare(&world, exact);
	}
	for (size_t i = 0; i < SPACES; i++)
		op_address_space_drop(&world.spaces[i]);
	assert_int_equal(budget.left, bytes);
	for (size_t i = 1; i < IMAGES; i++) {
		assert_int_equal(images[i]->ref.owners, 1);
		op_image_put(images[i]);
	}
	op_symbolizer_free(symbolizer);
}

static void later_mappings_replace_earlier_ones(void **state UNUSED)
{
	shuffle(MIB, true);
}

static void past_the_cap_nothing_stale_is_kept(void **state UNUSED)
{
	shuffle(2 * KIB, false);
	shuffle(200, false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(later_mappings_replace_earlier_ones),
		cmocka_unit_test(past_the_cap_nothing_stale_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
