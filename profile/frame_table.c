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

static bool same_functions(const struct op_name *a, const struct op_name *b)
{
	if (op_name_count(a) != op_name_count(b))
		return false;
	for (uint32_t i = 0; i < op_name_count(a); i++)
		if (strcmp(op_name_location(a, i)->function, op_name_location(b, i)->function) != 0)
			return false;
	return true;
}

/* Moves the locations of a name without lines into `strings`. */
static bool copy_functions(struct op_name *name, struct op_arena *strings)
{
	struct op_location *inlined = NULL;

	if (name->inlined_count &&
	    !(inlined = op_arena_copy(strings, name->inlined,
	                              name->inlined_count * sizeof(*inlined))))
		return false;
	for (uint32_t i = 0; i < name->inlined_count; i++)
		if (!(inlined[i].function = op_arena_string(strings, inlined[i].function)))
			return false;
	name->inlined = inlined;
	name->real.function = op_arena_string(strings, name->real.function);
	return name->real.function;
}

bool op_frame_table_refresh(struct op_frame_table *table, struct op_symbolizer *symbolizer,
                            const uint32_t *indexes, size_t count)
{
	if (!count)
		return true;
	AUTO_FREE struct op_frame *frames = calloc(count, sizeof(*frames));
	AUTO_FREE struct op_name *names = calloc(count, sizeof(*names));
	AUTO_ARENA struct op_arena strings = { 0 };

	if (!frames || !names)
		return false;
	for (size_t i = 0; i < count; i++)
		frames[i] = table->frames.items[indexes[i]];
	if (op_symbolize(symbolizer, frames, count, OP_NAMES_ONLY, names, &strings) < 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct op_name *old = &table->names.items[indexes[i]];

		if (same_functions(old, &names[i])) {
			names[i].real = old->real;
			names[i].inlined = old->inlined;
		} else if (!copy_functions(&names[i], &table->strings)) {
			return false;
		}
		*old = names[i];
	}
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
	case OP_FRAME_BLOCKED:
		return "[blocked]";
	default:
		return "[unknown]";
	}
}
