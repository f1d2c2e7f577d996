#include "report/views/table.h"

#include <inttypes.h>

#include "report/format.h"
#include "report/notes.h"
#include "report/views/columns.h"

enum {
	COLUMNS_MAX = OP_GROUP_COLUMNS_MAX + 5,
	/* A longer cell pushes its own row out of line, and not the whole table. */
	WIDTH_MAX = 40,
};

static void format_state(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	op_text_add(text, row->state ?: "-");
}

static int heaviest_first(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;

	if (a->self != b->self)
		return a->self < b->self ? 1 : -1;
	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return op_group_key_compare(a->key, b->key) ?: strcmp(a->state ?: "", b->state ?: "");
}

/* Renders a cell, or the title if there is no row, and returns its width in characters. */
static size_t make_cell(struct op_text *cell, const struct column *column, const struct row *row)
{
	size_t width = 0;

	cell->size = 0;
	if (row && column->group)
		op_format_group_cell(cell, column->group, row->counts);
	else if (row)
		column->format(cell, row, column[1].title ? " " : "");
	else
		op_text_add(cell, column->title);
	for (size_t i = 0; i < cell->size; i++)
		width += (cell->data[i] & 0xc0) != 0x80;
	return width;
}

static void format_cells(struct op_text *text, struct op_text *cell, const struct column *columns,
                         const size_t *widths, const struct row *row)
{
	for (size_t i = 0; columns[i].title; i++) {
		const size_t width = make_cell(cell, &columns[i], row);
		const int padding = widths[i] > width ? (int)(widths[i] - width) : 0;

		op_text_printf(text, "  %*s%s%*s", columns[i].right ? padding : 0, "",
		               op_text_string(cell), columns[i].right ? 0 : padding, "");
	}
	op_text_char(text, '\n');
}

/* `columns` ends with an empty one. */
static bool format_rows(struct op_text *text, const struct op_symbolized_profile *profile,
                        struct table *table, const struct column *columns)
{
	struct row *rows = table->rows + 1;
	const size_t count = table->count;
	AUTO_TEXT struct op_text cell = { 0 };
	size_t widths[COLUMNS_MAX] = { 0 };
	int digits = 8;

	op_format_heading(text, profile);
	if (table->shows_threads)
		op_format_time_note(text, "# ", profile);
	if (!count)
		return true;
	qsort(rows, count, sizeof(*rows), heaviest_first);
	for (uint64_t rest = profile->total.samples / 100000000; rest; rest /= 10)
		digits++;
	for (size_t i = 0; columns[i + 1].title; i++) {
		widths[i] = strlen(columns[i].title);
		for (size_t at = 0; at < count; at++) {
			const size_t width = make_cell(&cell, &columns[i], &rows[at]);

			if (width <= WIDTH_MAX)
				widths[i] = MAX(widths[i], width);
		}
	}
	op_text_printf(text, "# self%%  total%% %*s", digits, "samples");
	format_cells(text, &cell, columns, widths, NULL);
	for (const struct row *row = rows; row < rows + count; row++) {
		op_text_printf(text, "%6.2f%% %6.2f%% %*" PRIu64,
		               op_percent(row->self, profile->total.weight),
		               op_percent(row->total, profile->total.weight), digits, row->samples);
		format_cells(text, &cell, columns, widths, row);
	}
	return !cell.failed;
}

bool op_format_table(struct op_text *text, const struct op_symbolized_profile *profile,
                     struct table *table, const struct column *columns)
{
	struct op_group_column group[OP_GROUP_COLUMNS_MAX];
	struct column all[COLUMNS_MAX + 1] = { 0 };
	size_t count = table->lacks_counts
	                       ? 0
	                       : op_group_columns(group, &profile->stats, profile->counter_number);

	for (size_t i = 0; i < count; i++)
		all[i] = (struct column){ group[i].title, .right = true, .group = &group[i] };
	if (table->shows_states)
		all[count++] = (struct column){ "state", format_state };
	while (columns->title)
		all[count++] = *columns++;
	return format_rows(text, profile, table, all);
}
