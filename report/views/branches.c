/* `branches`: the taken branches of all branch stacks, by source and target. */
#include <inttypes.h>

#include "report/format.h"
#include "report/group_keys.h"
#include "report/views/columns.h"
#include "report/views/views.h"

struct row {
	uint32_t from; /* locations */
	uint32_t to;
	uint32_t order;
	uint64_t taken;
	uint64_t judged; /* those of which the CPU tells whether it predicted them */
	uint64_t missed;
};

struct table {
	struct op_group_keys ends;  /* by image, address and function */
	struct op_group_keys pairs; /* by two ids of `ends`; each has a row */
	OP_VECTOR(struct row) rows;
	uint64_t taken;
};

static void table_free(struct table *table)
{
	op_group_keys_free(&table->ends);
	op_group_keys_free(&table->pairs);
	free(table->rows.items);
}

static const struct op_symbolized_line *line_of(const struct op_symbolized_profile *profile,
                                                uint32_t id)
{
	return &profile->lines.items[op_symbolized_location(profile, id)->first_line];
}

static uint64_t add_end(struct table *table, const struct op_symbolized_profile *profile,
                        uint32_t id)
{
	const struct op_symbolized_location *location = op_symbolized_location(profile, id);

	return op_group_keys_add(
		&table->ends,
		(struct op_group_key){
			op_symbolized_function(profile, line_of(profile, id)->function)->name,
			op_symbolized_mapping(profile, location->mapping)->path,
			.number = location->address });
}

static bool add_branch(struct table *table, const struct op_symbolized_profile *profile,
                       const struct op_symbolized_extra *branch)
{
	const struct op_symbolized_stack ends = op_symbolized_stack(profile, branch->branch);
	const struct row empty = { ends.locations[0], ends.locations[ends.count - 1],
		                   (uint32_t)table->rows.count };
	const uint64_t from = add_end(table, profile, empty.from);
	const uint64_t to = add_end(table, profile, empty.to);
	const uint32_t id = op_group_keys_add(&table->pairs,
	                                      (struct op_group_key){ .number = from << 32 | to });

	if (!from || !to || !id || (id > table->rows.count && !OP_VECTOR_PUSH(&table->rows, empty)))
		return false;
	struct row *row = &table->rows.items[id - 1];

	row->taken += branch->count;
	row->judged += branch->has_prediction ? branch->count : 0;
	row->missed += branch->missed;
	table->taken += branch->count;
	return true;
}

static int most_taken_first(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;

	if (a->taken != b->taken)
		return a->taken < b->taken ? 1 : -1;
	return a->order < b->order ? -1 : 1;
}

static void format_place(struct op_text *text, const struct op_symbolized_profile *profile,
                         uint32_t id, size_t width)
{
	const struct op_symbolized_location *location = op_symbolized_location(profile, id);
	const size_t start = text->size;

	op_format_name(
		text, op_short_image(op_symbolized_mapping(profile, location->mapping)->path), " ");
	if (location->address)
		op_text_printf(text, "+%#" PRIx64, location->address);
	op_text_printf(text, "%*s  ", (int)(width - MIN(width, text->size - start)), "");
}

static void format_function(struct op_text *text, const struct op_symbolized_profile *profile,
                            uint32_t id)
{
	const struct op_symbolized_line *line = line_of(profile, id);
	const struct op_symbolized_function *function =
		op_symbolized_function(profile, line->function);

	op_format_name(text, function->name, "");
	if (!function->file || !line->line)
		return;
	op_text_char(text, ' ');
	op_format_name(text, op_short_image(function->file), "");
	op_text_printf(text, ":%u", line->line);
}

static void format_rows(struct op_text *text, const struct op_symbolized_profile *profile,
                        const struct table *table)
{
	const int width = op_image_column_width(profile) + (int)strlen("+0x1234567");

	op_text_printf(text, "# self%% missed%% %10s  %-*s  %-*s  functions\n", "taken", width,
	               "from", width, "to");
	for (const struct row *row = table->rows.items; row < table->rows.items + table->rows.count;
	     row++) {
		op_text_printf(text, "%6.2f%% ", op_percent(row->taken, table->taken));
		if (row->judged)
			op_text_printf(text, "%6.2f%%", op_percent(row->missed, row->judged));
		else
			op_text_printf(text, "%7s", "-");
		op_text_printf(text, " %10" PRIu64 "  ", row->taken);
		format_place(text, profile, row->from, (size_t)width);
		format_place(text, profile, row->to, (size_t)width);
		format_function(text, profile, row->from);
		op_text_add(text, " -> ");
		format_function(text, profile, row->to);
		op_text_char(text, '\n');
	}
}

bool op_render_branches(const struct op_symbolized_profile *profile, struct op_text *text)
{
	CLEANUP(table_free) struct table table = { 0 };

	for (size_t i = 0; i < profile->extras.count; i++)
		if (profile->extras.items[i].branch &&
		    !add_branch(&table, profile, &profile->extras.items[i]))
			return false;
	op_format_heading(text, profile);
	if (profile->has_unplaced_branches && profile->narrowed_to)
		op_text_add(
			text,
			"# Over limit: some branches had no room beside their samples, and only "
			"the whole profile has them; raise profile_memory.\n");
	if (!table.rows.count) {
		if (profile->total.samples)
			op_text_printf(text,
			               "# No branches: no sample has a branch stack; write any to "
			               "%s/branches of a hardware event, or give opfs -b.\n",
			               op_counter_name(profile->counter_number));
		return true;
	}
	qsort(table.rows.items, table.rows.count, sizeof(struct row), most_taken_first);
	format_rows(text, profile, &table);
	return true;
}
