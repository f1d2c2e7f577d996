/*
 * The distinct frames of one stack store that a report or an encoder shows, each with its
 * locations. Frames are indexed from 0, in the order of their addition. Start from { 0 }.
 */
#pragma once

#include "base/id_map.h"
#include "profile/stack_store.h"
#include "symbols/symbolizer.h"

struct op_frame_table {
	struct op_id_map index;            /* by frame id: one more than the frame's index */
	OP_VECTOR(struct op_frame) frames; /* their images are borrowed from the store */
	OP_VECTOR(struct op_name) names;   /* of the frames that have been symbolized so far */
	struct op_arena strings;
};

#define AUTO_FRAME_TABLE CLEANUP(op_frame_table_free)

/* Adds a frame of the store, unless it is there. Returns false when out of memory. */
static inline bool op_frame_table_add(struct op_frame_table *table,
                                      const struct op_stack_store *store, uint32_t id)
{
	uint32_t *number = op_id_map_at(&table->index, id);

	if (!number || *number)
		return number != NULL;
	if (!OP_VECTOR_PUSH(&table->frames, *op_stack_store_frame(store, id)))
		return false;
	*number = (uint32_t)table->frames.count;
	return true;
}

static inline bool op_frame_table_has(const struct op_frame_table *table, uint32_t id)
{
	return op_id_map_get(&table->index, id);
}

/* Returns the index of a frame that has been added. */
static inline uint32_t op_frame_table_index(const struct op_frame_table *table, uint32_t id)
{
	return table->index.values[id] - 1;
}

/*
 * Symbolizes the frames added since the last call, and may wait as op_symbolize does. Returns false
 * when out of memory.
 */
bool op_frame_table_symbolize(struct op_frame_table *table, struct op_symbolizer *symbolizer,
                              enum op_symbolize_detail detail);

/*
 * Symbolizes the frames at `indexes` once more, without lines: an index or a perf map may have come
 * since. The table grows only by names that have changed. Returns false when out of memory.
 */
bool op_frame_table_refresh(struct op_frame_table *table, struct op_symbolizer *symbolizer,
                            const uint32_t *indexes, size_t count);

/* Leaves the table empty, and fit for another store. */
void op_frame_table_free(struct op_frame_table *table);

/* Returns a frame's image path, or the marker that stands for one. Not escaped. */
const char *op_frame_image(const struct op_frame *frame);
