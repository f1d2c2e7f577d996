#include "profile/frame_table.h"

bool op_frame_table_symbolize(struct op_frame_table *table, struct op_symbolizer *symbolizer,
                              enum op_symbolize_detail detail)
{
	const size_t first = table->names.count;

	if (first == table->frames.count)
		return true;
	if (!OP_VECTOR_RESERVE(&table->names, table->frames.count) ||
	    op_symbolize(symbolizer, table->frames.items + first, table->frames.count - first,
	                 detail, table->names.items + first, &table->strings) < 0)
		return false;
	table->names.count = table->frames.count;
	return true;
}

void op_frame_table_free(struct op_frame_table *table)
{
	op_id_map_free(&table->index);
	free(table->frames.items);
	free(table->names.items);
	op_arena_free(&table->strings);
	*table = (struct op_frame_table){ 0 };
}

const char *op_frame_image(const struct op_frame *frame)
{
	if (frame->image)
		return op_image_path(frame->image);
	switch (frame->role) {
	case OP_FRAME_CUT:
		return "[cut]";
	case OP_FRAME_OVER_LIMIT:
		return "[over limit]";
	case OP_FRAME_KERNEL:
		return "[kernel]";
	case OP_FRAME_RUNNABLE:
		return "[runnable]";
	default:
		return "[unknown]";
	}
}
