/* Indexes files through a real worker. A test's state is its indexer. */
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "elf/index_internal.h"
#include "tests/unit/elf/elf_builder.h"
#include "tests/unit/unit.h"

#define AUTO_INDEX CLEANUP(free_index)

static inline void free_index(struct op_index **index)
{
	op_index_free(*index);
}

static inline int start_indexer(void **state)
{
	return op_indexer_new((struct op_indexer **)state, NULL);
}

static inline int stop_indexer(void **state)
{
	op_indexer_free(*state);
	return 0;
}

static inline int file_of(const struct op_text *bytes)
{
	const int file = memfd_create("test", MFD_CLOEXEC);

	assert_int_equal(op_write_all(file, bytes->data, bytes->size), 0);
	return file;
}

static inline int elf_file(const struct test_elf *elf)
{
	AUTO_TEXT struct op_text bytes = { 0 };

	write_elf(&bytes, elf);
	return file_of(&bytes);
}

static inline struct op_index *index_files(struct op_indexer *indexer, int image, int debug)
{
	struct op_index *index = NULL;
	struct op_error err;

	if (op_index_build(indexer, (struct op_index_files){ image, debug },
	                   OP_INDEX_SYMBOLS | OP_INDEX_UNWIND, &index, &err) < 0)
		fail_msg("%s", err.text);
	return index;
}

static inline struct op_index *index_elf(struct op_indexer *indexer, const struct test_elf *elf)
{
	AUTO_CLOSE int file = elf_file(elf);

	return index_files(indexer, file, -1);
}
