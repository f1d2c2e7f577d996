/* The search for V8's tables, in a file that is built by hand. */
#include "runtimes/v8/builtins.h"
#include "tests/unit/unit.h"

enum {
	BUILTIN_COUNT = 1200,
	BUILTIN_BYTES = 64,
	ROW_BYTES = 12,
	FUNCTIONS = 1000,
	TRAP = 0xcc,

	/* Offsets in the file. */
	CODE = 0x1000,
	OTHER_CODE = 0x20000,
	NAMES = 0x31008,
	FIRST_NAME = 0x32000,
	BLOB_DATA = 0x100000,
	SIZES = 0x180003,
	DATA = 0x1e0000,
	BSS = 0x1f0000,
	VARIABLES = BSS + 8 * FUNCTIONS + 256,
	FILE_BYTES = 0x200000,
};

struct node {
	struct op_memory memory;
	struct op_v8_layout layout;
	uint64_t base;
	size_t reads;
	size_t bytes_read;
	uint8_t file[FILE_BYTES];
};

static bool read_node(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	struct node *node = CONTAINER_OF(memory, struct node, memory);
	const uint64_t offset = address - node->base;

	node->reads++;
	node->bytes_read += size;
	if (offset > FILE_BYTES || size > FILE_BYTES - offset)
		return false;
	memcpy(into, node->file + offset, size);
	return true;
}

static void put_tables(struct node *node)
{
	static const char first_name[] = "DeoptimizationEntry_Eager";
	static const uint8_t plain[] = { 1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6 };
	static const uint8_t wide[] = { 1, 1, 1, 1, 1, 3, 5, 7, 9, 7, 9 };
	const uint64_t names[] = { node->base + FIRST_NAME, 5, 0, node->base + FIRST_NAME, 5, 0 };
	const uint64_t variables[] = { node->base + BLOB_DATA, 0, node->base + CODE };

	for (uint32_t i = 0; i < BUILTIN_COUNT; i++) {
		const uint32_t row[] = { i * BUILTIN_BYTES, BUILTIN_BYTES - 1 };

		memcpy(node->file + BLOB_DATA + 24 + (size_t)i * ROW_BYTES, row, sizeof(row));
		node->file[CODE + row[0] + row[1]] = TRAP;
	}
	for (uint64_t i = 0; i < FUNCTIONS; i++)
		memcpy(node->file + BSS + 8 * i, &(uint64_t){ node->base + OTHER_CODE + 32 * i },
		       8);
	memcpy(node->file + FIRST_NAME, first_name, sizeof(first_name));
	memcpy(node->file + NAMES, names, sizeof(names));
	memcpy(node->file + VARIABLES, variables, sizeof(variables));
	memcpy(node->file + SIZES, plain, sizeof(plain));
	memcpy(node->file + SIZES + 200, wide, sizeof(wide));
}

static struct node *node_at(uint64_t base)
{
	struct node *node = calloc(1, sizeof(*node));

	assert_non_null(node);
	node->memory.read = read_node;
	node->base = base;
	node->layout.at.builtin_row_size = ROW_BYTES;
	node->layout.file = (struct op_v8_segments){ .all = { base, base + FILE_BYTES },
		                                     .text = { base + CODE, base + NAMES },
		                                     .data = { base + DATA, base + BSS },
		                                     .bss = { base + BSS, base + FILE_BYTES } };
	put_tables(node);
	return node;
}

/* Checks that all is found where it is, and returns the hints for the next reader. */
static struct op_jit_hints find_all(struct node *node, struct op_jit_hints hints)
{
	CLEANUP(op_v8_builtins_free) struct op_v8_builtins builtins = { .hints = hints };

	assert_true(op_v8_builtins_find(&builtins, &node->memory, &node->layout));
	assert_int_equal(builtins.code, node->base + CODE);
	assert_int_equal(builtins.names, node->base + NAMES);
	assert_int_equal(builtins.count, BUILTIN_COUNT);
	assert_int_equal(op_v8_bytecode_sizes(&builtins, &node->memory, &node->layout)->of[1][8],
	                 9);
	return builtins.hints;
}

static void a_table_of_functions_costs_one_read_a_word(void **state UNUSED)
{
	AUTO_FREE struct node *node = node_at(0x400000);

	find_all(node, (struct op_jit_hints){ 0 });
	assert_in_range(node->reads, FUNCTIONS, FUNCTIONS + 100);
}

static void hints_spare_another_process_the_search(void **state UNUSED)
{
	AUTO_FREE struct node *first = node_at(0x400000);
	AUTO_FREE struct node *second = node_at(0x7f1234567000);

	find_all(second, find_all(first, (struct op_jit_hints){ 0 }));
	assert_true(first->bytes_read > MIB);
	assert_true(second->bytes_read < 32 * KIB);
}

static void wrong_hints_change_nothing(void **state UNUSED)
{
	static const uint64_t wrong[] = { 1,          BSS,       VARIABLES + 8,
		                          NAMES + 8,  SIZES + 8, FILE_BYTES - 1,
		                          FILE_BYTES, UINT64_MAX };
	AUTO_FREE struct node *node = node_at(0x400000);
	const struct op_jit_hints right = find_all(node, (struct op_jit_hints){ 0 });

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		const struct op_jit_hints hints =
			find_all(node, (struct op_jit_hints){ { wrong[i], wrong[i], wrong[i] } });

		assert_memory_equal(&hints, &right, sizeof(right));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_table_of_functions_costs_one_read_a_word),
		cmocka_unit_test(hints_spare_another_process_the_search),
		cmocka_unit_test(wrong_hints_change_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
