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
	const struct op_group_key *key;
	uint64_t self;
	uint64_t total;
	uint64_t samples;
	uint64_t timed; /* these two as in struct op_access */
	uint64_t latency;
	size_t last_row; /* the last to add to `total`, from 1, so that recursion counts once */
};

struct table {
	struct op_group_keys keys;
	struct line *lines; /* by label id */
};

/* Only the last column may hold blanks, so that splitting at blanks always works. */
struct column {
	const char *title;
	void (*format)(struct op_text *text, const struct line *line, const char *also);
	bool right;
};

#define AUTO_TABLE CLEANUP(table_free)

static void table_free(struct table *table)
{
	op_group_keys_free(&table->keys);
	free(table->lines);
}

/* Called once every label is in. */
static bool table_open(struct table *table)
{
	table->lines = calloc(table->keys.list.count + 1, sizeof(*table->lines));
	for (uint32_t id = 1; table->lines && id <= table->keys.list.count; id++)
		table->lines[id].key = op_group_keys_at(&table->keys, id);
	return table->lines != NULL;
}

static void add_self(struct line *line, uint64_t samples, uint64_t weight)
{
	line->samples += samples;
	line->self += weight;
}

static void format_name(struct op_text *text, const struct line *line, const char *also)
{
	op_format_name(text, line->key->name, also);
}

static void format_image(struct op_text *text, const struct line *line, const char *also)
{
	op_format_name(text, op_short_image(line->key->image), also);
}

static void format_number(struct op_text *text, const struct line *line, const char *also UNUSED)
{
	op_text_decimal(text, line->key->number);
}

static void format_source(struct op_text *text, const struct line *line, const char *also)
{
	op_format_name(text, line->key->file ? line->key->file : "[unknown]", also);
	if (line->key->file) {
		op_text_char(text, ':');
		op_text_decimal(text, line->key->number);
	}
}

static void format_level(struct op_text *text, const struct line *line, const char *also UNUSED)
{
	op_format_data_src(text, line->key->number);
}

static void format_latency(struct op_text *text, const struct line *line, const char *also UNUSED)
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
	return op_group_key_compare(a->key, b->key);
}

/* Renders a cell, or the title if there is no line, and gives its width in characters. */
static size_t make_cell(struct op_text *cell, const struct column *column, const struct line *line)
{
	size_t width = 0;

	cell->size = 0;
	if (line)
		column->format(cell, line, column[1].title ? " " : "");
	else
		op_text_add(cell, column->title);
	for (size_t i = 0; i < cell->size; i++)
		width += (cell->data[i] & 0xc0) != 0x80;
	return width;
}

static void format_cells(struct op_text *text, struct op_text *cell, const struct column *columns,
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
static bool format_table(struct op_text *text, const struct op_symbolized_profile *profile,
                         struct table *table, const struct column *columns)
{
	struct line *lines = table->lines + 1;
	const size_t count = table->keys.list.count;
	AUTO_TEXT struct op_text cell = { 0 };
	size_t widths[COLUMNS_MAX] = { 0 };
	int digits = 8;

	op_text_add(text, "# ");
	op_format_title(text, profile);
	op_text_char(text, '\n');
	op_format_notes(text, "# ", profile);
	if (!count)
		return true;
	qsort(lines, count, sizeof(*lines), heaviest_first);
	for (uint64_t rest = profile->samples / 100000000; rest; rest /= 10)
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
	format_cells(text, &cell, columns, widths, NULL);
	for (const struct line *line = lines; line < lines + count; line++) {
		op_text_printf(text, "%6.2f%% %6.2f%% %*" PRIu64,
		               op_percent(line->self, profile->weight),
		               op_percent(line->total, profile->weight), digits, line->samples);
		format_cells(text, &cell, columns, widths, line);
	}
	return !cell.failed;
}

static bool render_by_frame(const struct op_symbolized_profile *profile, struct op_text *text,
                            op_frame_key *key, const struct column *columns)
{
	AUTO_TABLE struct table table = { 0 };
	AUTO_ID_MAP struct op_id_map by_frame = { 0 };

	if (!op_symbolized_group(profile, key, &table.keys, &by_frame) || !table_open(&table))
		return false;
	for (size_t i = 0; i < profile->sums.row_count; i++) {
		const struct op_profile_entry *row = &profile->sums.rows[i];
		const struct op_stack stack = op_stack_store_stack(profile->sums.store, row->stack);

		add_self(&table.lines[by_frame.values[stack.frames[0]]], row->samples, row->weight);
		for (uint32_t at = 0; at < stack.count; at++) {
			struct line *line = &table.lines[by_frame.values[stack.frames[at]]];

			line->total += line->last_row == i + 1 ? 0 : row->weight;
			line->last_row = i + 1;
		}
	}
	return format_table(text, profile, &table, columns);
}

static struct op_group_key by_function(const struct op_frame *frame, const struct op_name *name)
{
	return (struct op_group_key){ name->real.function, op_frame_image(frame) };
}

bool op_render_top(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_image },
		                                 { "symbol", format_name },
		                                 { 0 } };

	return render_by_frame(profile, text, by_function, columns);
}

static struct op_group_key by_image(const struct op_frame *frame, const struct op_name *name UNUSED)
{
	return (struct op_group_key){ op_frame_image(frame) };
}

bool op_render_images(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_name }, { 0 } };

	return render_by_frame(profile, text, by_image, columns);
}

static struct op_group_key by_line(const struct op_frame *frame, const struct op_name *name)
{
	return (struct op_group_key){ name->real.function, op_frame_image(frame), name->real.file,
		                      name->real.file ? name->real.line : 0 };
}

bool op_render_lines(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_image },
		                                 { "line", format_source },
		                                 { "symbol", format_name },
		                                 { 0 } };

	return render_by_frame(profile, text, by_line, columns);
}

static bool sum_by_task_info(const struct op_symbolized_profile *profile, struct table *table,
                             struct op_group_key (*key)(const struct op_task_info *task_info))
{
	AUTO_ID_MAP struct op_id_map by_task_info = { 0 };
	const struct op_profile_entry *rows = profile->sums.rows;

	for (size_t i = 0; i < profile->sums.row_count; i++) {
		uint32_t *id = op_id_map_at(&by_task_info, rows[i].task_info);

		if (id && !*id)
			*id = op_group_keys_add(&table->keys,
			                        key(op_stack_store_task_info(profile->sums.store,
			                                                     rows[i].task_info)));
		if (!id || !*id)
			return false;
	}
	if (!table_open(table))
		return false;
	for (size_t i = 0; i < profile->sums.row_count; i++) {
		struct line *line = &table->lines[by_task_info.values[rows[i].task_info]];

		add_self(line, rows[i].samples, rows[i].weight);
		line->total = line->self;
	}
	return true;
}

static struct op_group_key by_process(const struct op_task_info *task_info)
{
	return (struct op_group_key){ task_info->process_comm, .number = task_info->pid };
}

bool op_render_processes(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "pid", format_number, true },
		                                 { "comm", format_name },
		                                 { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_task_info(profile, &table, by_process) &&
	       format_table(text, profile, &table, columns);
}

static struct op_group_key by_cgroup(const struct op_task_info *task_info)
{
	return (struct op_group_key){ task_info->cgroup ? task_info->cgroup : "[unknown]" };
}

/* Adds each cgroup's own weight to the total of those above it that have a line. */
static bool sum_subtrees(struct table *table)
{
	for (uint32_t id = 1; id <= table->keys.list.count; id++) {
		AUTO_FREE char *path = strdup(table->lines[id].key->name);

		if (!path)
			return false;
		for (char *slash; (slash = strrchr(path, '/')) && path[1];) {
			slash[slash == path] = '\0';
			/* Line 0 takes what belongs to none, and is not shown. */
			table->lines[op_group_keys_find(&table->keys,
			                                (struct op_group_key){ path })]
				.total += table->lines[id].self;
		}
	}
	return true;
}

bool op_render_cgroups(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "cgroup", format_name }, { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_task_info(profile, &table, by_cgroup) && sum_subtrees(&table) &&
	       format_table(text, profile, &table, columns);
}

/* A variable's label, or with a data source that of its line. Without a name, it is the mapping. */
static struct op_group_key by_variable(const struct op_symbolized_profile *profile,
                                       const struct op_access *access, uint64_t data_src)
{
	const uint32_t index = op_frame_table_index(&profile->table, access->frame);
	const struct op_frame *frame = &profile->table.frames.items[index];
	const bool named = frame->offset != OP_ANYWHERE &&
	                   profile->table.names.items[index].quality == OP_NAME_SYMBOL;
	const char *nameless = op_data_is_over_limit(frame) ? "[over limit]" : "[unknown]";

	return (struct op_group_key){ named ? profile->table.names.items[index].real.function
		                            : nameless,
		                      op_frame_image(frame), .number = data_src };
}

bool op_render_memory(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = {
		{ "latency", format_latency, true },
		{ "level", format_level },
		{ "image", format_image },
		{ "variable", format_name },
		{ 0 },
	};
	const struct op_access *accesses = profile->sums.accesses;
	const size_t count = profile->sums.access_count;
	AUTO_TABLE struct table table = { 0 };
	AUTO_TABLE struct table variables = { 0 };

	for (size_t i = 0; i < count; i++)
		if (!op_group_keys_add(&table.keys,
		                       by_variable(profile, &accesses[i], accesses[i].data_src)) ||
		    !op_group_keys_add(&variables.keys, by_variable(profile, &accesses[i], 0)))
			return false;
	if (!table_open(&table) || !table_open(&variables))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct op_access *access = &accesses[i];
		struct line *line = &table.lines[op_group_keys_find(
			&table.keys, by_variable(profile, access, access->data_src))];

		add_self(line, access->samples, access->weight);
		line->timed += access->timed;
		line->latency += access->latency;
		variables
			.lines[op_group_keys_find(&variables.keys, by_variable(profile, access, 0))]
			.total += access->weight;
	}
	for (uint32_t id = 1; id <= table.keys.list.count; id++) {
		struct op_group_key variable = *op_group_keys_at(&table.keys, id);

		variable.number = 0;
		table.lines[id].total =
			variables.lines[op_group_keys_find(&variables.keys, variable)].total;
	}
	return format_table(text, profile, &table, columns);
}
