/* The blank-aligned reports: top, processes, images, cgroups, lines and memory. */
#include <inttypes.h>

#include "report/format.h"
#include "report/notes.h"
#include "report/sample_fields.h"
#include "report/views/views.h"

enum {
	COLUMNS_MAX = 4,
	/* A longer cell pushes its own line out of true, and not the whole table. */
	WIDTH_MAX = 40,
};

struct line {
	const struct op_label *label;
	uint64_t self;
	uint64_t total;
	uint64_t samples;
	uint64_t timed; /* these two as in struct op_access */
	uint64_t latency;
	size_t last_row; /* the last to add to `total`, from 1, so that recursion counts once */
};

struct table {
	struct op_labels labels;
	struct line *lines; /* by label id */
};

/* Only the last column may hold blanks, so that splitting at blanks always works. */
struct column {
	const char *title;
	void (*show)(struct op_text *text, const struct line *line, const char *also);
	bool right;
};

#define AUTO_TABLE CLEANUP(table_free)

static void table_free(struct table *table)
{
	op_labels_free(&table->labels);
	free(table->lines);
}

/* Called once every label is in. */
static bool table_open(struct table *table)
{
	table->lines = calloc(table->labels.list.count + 1, sizeof(*table->lines));
	for (uint32_t id = 1; table->lines && id <= table->labels.list.count; id++)
		table->lines[id].label = op_labels_at(&table->labels, id);
	return table->lines != NULL;
}

static void add_self(struct line *line, uint64_t samples, uint64_t weight)
{
	line->samples += samples;
	line->self += weight;
}

static void show_name(struct op_text *text, const struct line *line, const char *also)
{
	op_show_name(text, line->label->name, also);
}

static void show_image(struct op_text *text, const struct line *line, const char *also)
{
	op_show_name(text, op_short_image(line->label->image), also);
}

static void show_number(struct op_text *text, const struct line *line, const char *also UNUSED)
{
	op_text_decimal(text, line->label->number);
}

static void show_source(struct op_text *text, const struct line *line, const char *also)
{
	op_show_name(text, line->label->file ? line->label->file : "[unknown]", also);
	if (line->label->file) {
		op_text_char(text, ':');
		op_text_decimal(text, line->label->number);
	}
}

static void show_level(struct op_text *text, const struct line *line, const char *also UNUSED)
{
	op_show_data_src(text, line->label->number);
}

static void show_latency(struct op_text *text, const struct line *line, const char *also UNUSED)
{
	if (line->timed)
		op_text_printf(text, "%.1f", (double)line->latency / (double)line->timed);
	else
		op_text_char(text, '-');
}

static int heaviest_first(const void *left, const void *right)
{
	const struct line *a = left;
	const struct line *b = right;

	if (a->self != b->self)
		return a->self < b->self ? 1 : -1;
	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return op_label_compare(a->label, b->label);
}

/* Renders a cell, or the title if there is no line, and gives its width in characters. */
static size_t make_cell(struct op_text *cell, const struct column *column, const struct line *line)
{
	size_t width = 0;

	cell->size = 0;
	if (line)
		column->show(cell, line, column[1].title ? " " : "");
	else
		op_text_add(cell, column->title);
	for (size_t i = 0; i < cell->size; i++)
		width += (cell->data[i] & 0xc0) != 0x80;
	return width;
}

static void show_cells(struct op_text *text, struct op_text *cell, const struct column *columns,
                       const size_t *widths, const struct line *line)
{
	for (size_t i = 0; columns[i].title; i++) {
		const size_t width = make_cell(cell, &columns[i], line);
		const int padding = widths[i] > width ? (int)(widths[i] - width) : 0;

		op_text_printf(text, "  %*s%s%*s", columns[i].right ? padding : 0, "",
		               op_text_string(cell), columns[i].right ? 0 : padding, "");
	}
	op_text_char(text, '\n');
}

/* `columns` ends with an empty one. */
static bool show_table(struct op_text *text, const struct op_digest *digest, struct table *table,
                       const struct column *columns)
{
	struct line *lines = table->lines + 1;
	const size_t count = table->labels.list.count;
	AUTO_TEXT struct op_text cell = { 0 };
	size_t widths[COLUMNS_MAX] = { 0 };
	int digits = 8;

	op_text_add(text, "# ");
	op_show_title(text, digest);
	op_text_char(text, '\n');
	op_show_notes(text, "# ", digest);
	if (!count)
		return true;
	qsort(lines, count, sizeof(*lines), heaviest_first);
	for (uint64_t rest = digest->samples / 100000000; rest; rest /= 10)
		digits++;
	for (size_t i = 0; columns[i + 1].title; i++) {
		widths[i] = strlen(columns[i].title);
		for (size_t at = 0; at < count; at++) {
			const size_t width = make_cell(&cell, &columns[i], &lines[at]);

			if (width <= WIDTH_MAX)
				widths[i] = MAX(widths[i], width);
		}
	}
	op_text_printf(text, "# self%%  total%% %*s", digits, "samples");
	show_cells(text, &cell, columns, widths, NULL);
	for (const struct line *line = lines; line < lines + count; line++) {
		op_text_printf(text, "%6.2f%% %6.2f%% %*" PRIu64,
		               op_percent(line->self, digest->weight),
		               op_percent(line->total, digest->weight), digits, line->samples);
		show_cells(text, &cell, columns, widths, line);
	}
	return !cell.failed;
}

static bool render_by_frame(const struct op_digest *digest, struct op_text *text,
                            op_frame_label *label, const struct column *columns)
{
	AUTO_TABLE struct table table = { 0 };
	AUTO_IDS struct op_ids by_frame = { 0 };

	if (!op_digest_label(digest, label, &table.labels, &by_frame) || !table_open(&table))
		return false;
	for (size_t i = 0; i < digest->sums.row_count; i++) {
		const struct op_row *row = &digest->sums.rows[i];
		const struct op_stack stack = op_catalog_stack(digest->sums.catalog, row->stack);

		add_self(&table.lines[by_frame.values[stack.frames[0]]], row->samples, row->weight);
		for (uint32_t at = 0; at < stack.count; at++) {
			struct line *line = &table.lines[by_frame.values[stack.frames[at]]];

			line->total += line->last_row == i + 1 ? 0 : row->weight;
			line->last_row = i + 1;
		}
	}
	return show_table(text, digest, &table, columns);
}

static struct op_label by_function(const struct op_frame *frame, const struct op_name *name)
{
	return (struct op_label){ name->symbol, op_frame_image(frame) };
}

bool op_render_top(const struct op_digest *digest, struct op_text *text)
{
	static const struct column columns[] = { { "image", show_image },
		                                 { "symbol", show_name },
		                                 { 0 } };

	return render_by_frame(digest, text, by_function, columns);
}

static struct op_label by_image(const struct op_frame *frame, const struct op_name *name UNUSED)
{
	return (struct op_label){ op_frame_image(frame) };
}

bool op_render_images(const struct op_digest *digest, struct op_text *text)
{
	static const struct column columns[] = { { "image", show_name }, { 0 } };

	return render_by_frame(digest, text, by_image, columns);
}

static struct op_label by_line(const struct op_frame *frame, const struct op_name *name)
{
	return (struct op_label){ name->symbol, op_frame_image(frame), name->file,
		                  name->file ? name->line : 0 };
}

bool op_render_lines(const struct op_digest *digest, struct op_text *text)
{
	static const struct column columns[] = {
		{ "image", show_image }, { "line", show_source }, { "symbol", show_name }, { 0 }
	};

	return render_by_frame(digest, text, by_line, columns);
}

static bool sum_by_context(const struct op_digest *digest, struct table *table,
                           struct op_label (*label)(const struct op_context *context))
{
	AUTO_IDS struct op_ids by_context = { 0 };
	const struct op_row *rows = digest->sums.rows;

	for (size_t i = 0; i < digest->sums.row_count; i++) {
		uint32_t *id = op_ids_at(&by_context, rows[i].context);

		if (id && !*id)
			*id = op_labels_add(
				&table->labels,
				label(op_catalog_context(digest->sums.catalog, rows[i].context)));
		if (!id || !*id)
			return false;
	}
	if (!table_open(table))
		return false;
	for (size_t i = 0; i < digest->sums.row_count; i++) {
		struct line *line = &table->lines[by_context.values[rows[i].context]];

		add_self(line, rows[i].samples, rows[i].weight);
		line->total = line->self;
	}
	return true;
}

static struct op_label by_process(const struct op_context *context)
{
	return (struct op_label){ context->process_comm, .number = context->pid };
}

bool op_render_processes(const struct op_digest *digest, struct op_text *text)
{
	static const struct column columns[] = { { "pid", show_number, true },
		                                 { "comm", show_name },
		                                 { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_context(digest, &table, by_process) &&
	       show_table(text, digest, &table, columns);
}

static struct op_label by_cgroup(const struct op_context *context)
{
	return (struct op_label){ context->cgroup ? context->cgroup : "[unknown]" };
}

/* Adds each cgroup's own weight to the total of those above it that have a line. */
static bool sum_subtrees(struct table *table)
{
	for (uint32_t id = 1; id <= table->labels.list.count; id++) {
		AUTO_FREE char *path = strdup(table->lines[id].label->name);

		if (!path)
			return false;
		for (char *slash; (slash = strrchr(path, '/')) && path[1];) {
			slash[slash == path] = '\0';
			/* Line 0 takes what belongs to none, and is not shown. */
			table->lines[op_labels_find(&table->labels, (struct op_label){ path })]
				.total += table->lines[id].self;
		}
	}
	return true;
}

bool op_render_cgroups(const struct op_digest *digest, struct op_text *text)
{
	static const struct column columns[] = { { "cgroup", show_name }, { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_context(digest, &table, by_cgroup) && sum_subtrees(&table) &&
	       show_table(text, digest, &table, columns);
}

/* A variable's label, or with a data source that of its line. Without a name, it is the mapping. */
static struct op_label by_variable(const struct op_digest *digest, const struct op_access *access,
                                   uint64_t data_src)
{
	const uint32_t index = digest->places.values[access->frame] - 1;
	const struct op_frame *frame = &digest->frames.items[index];
	const bool named =
		frame->offset != OP_ANYWHERE && digest->names[index].quality == OP_NAME_SYMBOL;
	const char *nameless = op_data_is_over_limit(frame) ? "[over limit]" : "[unknown]";

	return (struct op_label){ named ? digest->names[index].symbol : nameless,
		                  op_frame_image(frame), .number = data_src };
}

bool op_render_memory(const struct op_digest *digest, struct op_text *text)
{
	static const struct column columns[] = {
		{ "latency", show_latency, true },
		{ "level", show_level },
		{ "image", show_image },
		{ "variable", show_name },
		{ 0 },
	};
	const struct op_access *accesses = digest->sums.accesses;
	const size_t count = digest->sums.access_count;
	AUTO_TABLE struct table table = { 0 };
	AUTO_TABLE struct table variables = { 0 };

	for (size_t i = 0; i < count; i++)
		if (!op_labels_add(&table.labels,
		                   by_variable(digest, &accesses[i], accesses[i].data_src)) ||
		    !op_labels_add(&variables.labels, by_variable(digest, &accesses[i], 0)))
			return false;
	if (!table_open(&table) || !table_open(&variables))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct op_access *access = &accesses[i];
		struct line *line = &table.lines[op_labels_find(
			&table.labels, by_variable(digest, access, access->data_src))];

		add_self(line, access->samples, access->weight);
		line->timed += access->timed;
		line->latency += access->latency;
		variables.lines[op_labels_find(&variables.labels, by_variable(digest, access, 0))]
			.total += access->weight;
	}
	for (uint32_t id = 1; id <= table.labels.list.count; id++) {
		struct op_label variable = *op_labels_at(&table.labels, id);

		variable.number = 0;
		table.lines[id].total =
			variables.lines[op_labels_find(&variables.labels, variable)].total;
	}
	return show_table(text, digest, &table, columns);
}
