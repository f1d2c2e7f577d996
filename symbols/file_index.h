/* A file's indexes: built by a job when they are first wanted. None of these blocks on a disk. */
#pragma once

#include "symbols/file.h"

/* Returns NULL until the index is ready. Takes no lock. */
static inline const struct op_index *op_file_index_get(const struct op_file_index *file_index)
{
	return atomic_load_explicit(&file_index->state, memory_order_acquire) == OP_FILE_INDEX_READY
	               ? file_index->index
	               : NULL;
}

/* Queues the index's build if needed. `map_origin`, unless NULL, is where the file is mapped. */
void op_file_index_want(struct op_file *file, enum op_index_kind kind,
                        const struct op_map_origin *map_origin);
/* If the file's indexes wait for their turn, ends that. It takes no lock. */
void op_file_index_hurry(const struct op_file *file);
/* Returns the index by the deadline, or NULL. `cause` says why it or its debug file is absent. */
const struct op_index *op_file_index_wait(struct op_file *file, enum op_index_kind kind,
                                          uint64_t deadline, enum op_cause *cause);

/*
 * Queues another search for the debug file, if the symbols are ready and have none. A match
 * replaces the index and changes op_image_names_version. Returns whether a search is now under way.
 */
bool op_file_index_search_again(struct op_file *file);

/*
 * For a report: searches again if the file has no DWARF and the last search is not recent, and
 * waits a little for a search that is under way. Returns whether a download still is.
 */
bool op_file_index_await_debug(struct op_file *file, uint64_t deadline);
