/* Lines and inlined functions, as a worker that was taken over might send them. */
#include "elf/index_internal.h"
#include "tests/fuzz/fuzz.h"

static struct op_answer sent;

/* These three stand in for the workers and their answers. */
int op_indexer_run(struct op_indexer *indexer UNUSED, const struct op_worker_call *call UNUSED,
                   struct op_answer *answer, struct op_error *err UNUSED)
{
	*answer = sent;
	return 0;
}

void op_answer_free(struct op_answer *answer UNUSED)
{
}

uint64_t op_indexer_serial(struct op_indexer *indexer UNUSED)
{
	return 1;
}

static enum op_cause open_nothing(struct op_source_opener *opener UNUSED,
                                  struct op_index_files *files UNUSED)
{
	return OP_CAUSE_NONE;
}

static void read_paths(struct op_source_opener *opener UNUSED, struct op_cursor paths,
                       struct op_index_files *files UNUSED)
{
	fuzz_touch(paths.at, paths.left);
}

void fuzz_make_seeds(void)
{
	const struct {
		struct op_locate_answer header;
		char strings[8];
		struct op_locate_record record;
		uint32_t locations[10];
	} seed = { { .string_bytes = 8 },
		   "\0f\0a.c",
		   { 1, 2, .lacks_scope = 1 },
		   { 1, 3, 7, 16, 0, 0, 3, 9 } };

	fuzz_seed(&seed, sizeof(seed));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_frame frames[] = { { .offset = 1 },
		                                  { .offset = 2 },
		                                  { .offset = 2 } };
	static const struct {
		char strings[8];
		struct op_index_trailer trailer;
	} empty = { "", { OP_INDEX_MAGIC, .flags = OP_INDEX_HAS_SOURCE, .string_bytes = 8 } };
	struct op_source_opener opener = { open_nothing, read_paths, UINT64_MAX };
	struct op_index *index;

	sent = (struct op_answer){ data, size };
	FUZZ_CHECK(op_index_load((const uint8_t *)&empty, sizeof(empty), 1, &index, NULL) == 0);
	/* The second round reads what the first has kept. */
	for (int round = 0; round < 2; round++) {
		AUTO_ARENA struct op_arena strings = { 0 };
		struct op_name names[ARRAY_SIZE(frames)] = { 0 };

		FUZZ_CHECK(op_index_locate(NULL, index, &opener, frames, ARRAY_SIZE(frames), names,
		                           &strings) == 0);
		for (const struct op_name *name = names; name < names + ARRAY_SIZE(names); name++) {
			FUZZ_CHECK(op_name_count(name) <= OP_LOCATIONS_MAX);
			FUZZ_CHECK(strlen(name->real.file ?: "") <= OP_INDEX_NAME_MAX);
			for (uint32_t i = 0; i < name->inlined_count; i++)
				FUZZ_CHECK(strlen(name->inlined[i].function) <= OP_INDEX_NAME_MAX);
		}
	}
	op_index_free(index);
	return 0;
}
