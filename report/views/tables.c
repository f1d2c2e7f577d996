/* The blank-aligned reports: top, processes, threads, images, cgroups, lines and memory. */
#include <inttypes.h>

#include "report/format.h"
#include "report/group_keys.h"
#include "report/notes.h"
#include "report/sample_fields.h"
#include "report/views/columns.h"
#include "report/views/group_columns.h"
#include "report/views/views.h"
#include "report/waits.h"

enum {
	COLUMNS_MAX = OP_GROUP_COLUMNS_MAX + 5,
	/* A longer cell pushes its own row out of line, and not the whole table. */
	WIDTH_MAX = 40,
};

struct row {
	const struct op_group_key *key;
	uint64_t self;
	uint64_t total;
	uint64_t samples;
	uint64_t timed; /* these two as in struct op_symbolized_access */
	uint64_t latency;
	uint64_t counts[OP_NUMBERED_COUNTERS]; /* of the group's events, as `self` is of its own */
	const char *state;  /* of its self time, in a profile with waits; NULL if it has none */
	uint32_t next;      /* the same key's row for another state, or 0 */
	size_t last_sample; /* the last to add to `total`, from 1, so that recursion counts once */
};

struct table {
	struct op_group_keys keys;
	struct row *rows; /* by key id, and then those for a key's further states */
	size_t count;
	size_t capacity;
	bool shows_states;
	bool shows_threads;
	bool lacks_counts;
};

/* Only the last column may hold blanks, so that splitting at blanks always works. */
struct column {
	const char *title;
	void (*format)(struct op_text *text, const struct row *row, const char *also);
	bool right;
	const struct op_group_column *group; /* in place of `format` */
};

#define AUTO_TABLE CLEANUP(table_free)

static void table_free(struct table *table)
{
	op_group_keys_free(&table->keys);
	free(table->rows);
}

/* Called once every key has been added. */
static bool table_open(struct table *table)
{
	table->count = table->keys.list.count;
	table->capacity = table->count + 1;
	table->rows = calloc(table->capacity, sizeof(*table->rows));
	for (uint32_t id = 1; table->rows && id <= table->keys.list.count; id++)
		table->rows[id].key = op_group_keys_at(&table->keys, id);
	return table->rows != NULL;
}

static void add_self(struct row *row, const struct op_symbolized_profile *profile,
                     const struct op_symbolized_sample *sample)
{
	const struct op_symbolized_extra *extra = op_symbolized_extra_of(profile, sample);

	row->samples += sample->samples;
	row->self += sample->weight;
	if (extra && !extra->branch)
		row->counts[extra->counter] += extra->count;
}

static void format_name(struct op_text *text, const struct row *row, const char *also)
{
	op_format_name(text, row->key->name, also);
}

static void format_image(struct op_text *text, const struct row *row, const char *also)
{
	op_format_name(text, op_short_image(row->key->image), also);
}

static void format_state(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	op_text_add(text, row->state ?: "-");
}

static void format_number(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	op_text_decimal(text, row->key->number);
}

static void format_source(struct op_text *text, const struct row *row, const char *also)
{
	op_format_name(text, row->key->file ? row->key->file : "[unknown]", also);
	if (row->key->file) {
		op_text_char(text, ':');
		op_text_decimal(text, row->key->number);
	}
}

static void format_level(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	op_format_data_src(text, row->key->number);
}

static void format_latency(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	if (row->timed)
		op_text_printf(text, "%.1f", (double)row->latency / (double)row->timed);
	else
		op_text_char(text, '-');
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

/* The same, with the columns of the counter's group before them. */
static bool format_table(struct op_text *text, const struct op_symbolized_profile *profile,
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

/* Returns a key's row for one state of its self time, or NULL when out of memory. */
static struct row *row_in_state(struct table *table, uint32_t id, const char *state)
{
	while (table->rows[id].state && table->rows[id].state != state && table->rows[id].next)
		id = table->rows[id].next;
	if (table->rows[id].state && table->rows[id].state != state) {
		struct row *rows =
			table->count + 1 < table->capacity
				? table->rows
				: op_vector_grow(table->rows, &table->capacity, 0, sizeof(*rows));

		if (!rows)
			return NULL;
		table->rows = rows;
		rows[++table->count] = (struct row){ rows[id].key };
		id = rows[id].next = (uint32_t)table->count;
	}
	table->rows[id].state = state;
	return &table->rows[id];
}

static bool add_stack(struct table *table, const struct op_waits *waits, const uint32_t *by_line,
                      size_t index)
{
	const struct op_symbolized_profile *profile = waits->profile;
	const struct op_symbolized_sample *sample = &profile->samples.items[index];
	const struct op_symbolized_stack stack = op_symbolized_stack(profile, sample->stack);

	if (!stack.count)
		return true;
	const struct op_self self = op_self_of(waits, stack);
	struct row *own = row_in_state(table, by_line[self.line],
	                               table->shows_states ? op_wait_kind_name(self.kind) : NULL);

	if (!own)
		return false;
	add_self(own, profile, sample);
	for (uint32_t at = 0; at < stack.count; at++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(profile, stack.locations[at]);
		const uint32_t *ids = &by_line[location->first_line];

		for (uint32_t i = 0; i < location->line_count; i++) {
			struct row *row = &table->rows[ids[i]];

			row->total += row->last_sample == index + 1 ? 0 : sample->weight;
			row->last_sample = index + 1;
		}
	}
	return true;
}

static bool render_by_frame(const struct op_symbolized_profile *profile, struct op_text *text,
                            op_frame_key *key, const struct column *columns)
{
	AUTO_TABLE struct table table = { 0 };
	AUTO_FREE uint32_t *by_line = op_group_frames(&table.keys, profile, key);
	AUTO_WAITS struct op_waits waits = { 0 };

	if (!by_line || !table_open(&table) || !op_waits_open(&waits, profile))
		return false;
	table.shows_states = waits.frames;
	for (size_t i = 0; i < profile->samples.count; i++)
		if (!add_stack(&table, &waits, by_line, i))
			return false;
	for (size_t id = 1; id <= table.count; id++)
		if (table.rows[id].next)
			table.rows[table.rows[id].next].total = table.rows[id].total;
	return format_table(text, profile, &table, columns);
}

static struct op_group_key by_function(const struct op_symbolized_mapping *mapping,
                                       const struct op_symbolized_function *function,
                                       uint32_t line UNUSED)
{
	return (struct op_group_key){ function->name, mapping->path };
}

bool op_render_top(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_image },
		                                 { "symbol", format_name },
		                                 { 0 } };

	return render_by_frame(profile, text, by_function, columns);
}

static struct op_group_key by_image(const struct op_symbolized_mapping *mapping,
                                    const struct op_symbolized_function *function UNUSED,
                                    uint32_t line UNUSED)
{
	return (struct op_group_key){ mapping->path };
}

bool op_render_images(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_name }, { 0 } };

	return render_by_frame(profile, text, by_image, columns);
}

static struct op_group_key by_source(const struct op_symbolized_mapping *mapping,
                                     const struct op_symbolized_function *function, uint32_t line)
{
	return (struct op_group_key){ function->name, mapping->path, function->file, line };
}

bool op_render_lines(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_image },
		                                 { "line", format_source },
		                                 { "symbol", format_name },
		                                 { 0 } };

	return render_by_frame(profile, text, by_source, columns);
}

static bool sum_by_task(const struct op_symbolized_profile *profile, struct table *table,
                        struct op_group_key (*key)(const struct op_symbolized_task *task))
{
	AUTO_FREE uint32_t *by_task = calloc(profile->tasks.count + 1, sizeof(*by_task));

	if (!by_task)
		return false;
	for (uint32_t id = 1; id <= profile->tasks.count; id++) {
		by_task[id] = op_group_keys_add(&table->keys, key(op_symbolized_task(profile, id)));
		if (!by_task[id])
			return false;
	}
	if (!table_open(table))
		return false;
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		struct row *row = &table->rows[by_task[sample->task]];

		add_self(row, profile, sample);
		row->total = row->self;
	}
	return true;
}

static struct op_group_key by_process(const struct op_symbolized_task *task)
{
	return (struct op_group_key){ task->process_comm, .file = task->command,
		                      .number = task->pid };
}

static void format_command(struct op_text *text, const struct row *row, const char *also)
{
	op_format_name(text, row->key->file ?: "-", also);
}

bool op_render_processes(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "pid", format_number, true },
		                                 { "comm", format_name },
		                                 { "command", format_command },
		                                 { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_task(profile, &table, by_process) &&
	       format_table(text, profile, &table, columns);
}

/* A thread's `number` is its pid, and below that its id. */
static void format_thread_pid(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	op_text_decimal(text, row->key->number >> 32);
}

static void format_tid(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	if ((uint32_t)row->key->number)
		op_text_decimal(text, (uint32_t)row->key->number);
	else
		op_text_char(text, '-');
}

static struct op_group_key by_thread(const struct op_symbolized_profile *profile,
                                     const struct op_symbolized_sample *sample)
{
	const struct op_symbolized_task *task = op_symbolized_task(profile, sample->task);

	return (struct op_group_key){ task->comm,
		                      .number = (uint64_t)task->pid << 32 | sample->tid };
}

bool op_render_threads(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "tid", format_tid, true },
		                                 { "pid", format_thread_pid, true },
		                                 { "comm", format_name },
		                                 { 0 } };
	const struct op_symbolized_sample *samples = profile->samples.items;
	AUTO_TABLE struct table table = { .shows_threads = true };

	for (size_t i = 0; i < profile->samples.count; i++)
		if (!op_group_keys_add(&table.keys, by_thread(profile, &samples[i])))
			return false;
	if (!table_open(&table))
		return false;
	for (size_t i = 0; i < profile->samples.count; i++) {
		struct row *row = &table.rows[op_group_keys_find(&table.keys,
		                                                 by_thread(profile, &samples[i]))];

		add_self(row, profile, &samples[i]);
		row->total = row->self;
	}
	return format_table(text, profile, &table, columns);
}

static struct op_group_key by_cgroup(const struct op_symbolized_task *task)
{
	return (struct op_group_key){ task->cgroup ? task->cgroup : "[unknown]" };
}

/* Adds each cgroup's own weight to the total of those above it that have a row. */
static bool sum_subtrees(struct table *table)
{
	for (uint32_t id = 1; id <= table->keys.list.count; id++) {
		AUTO_FREE char *path = strdup(table->rows[id].key->name);

		if (!path)
			return false;
		for (char *slash; (slash = strrchr(path, '/')) && path[1];) {
			slash[slash == path] = '\0';
			/* Row 0 takes what belongs to none, and is not shown. */
			table->rows[op_group_keys_find(&table->keys, (struct op_group_key){ path })]
				.total += table->rows[id].self;
		}
	}
	return true;
}

bool op_render_cgroups(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "cgroup", format_name }, { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_task(profile, &table, by_cgroup) && sum_subtrees(&table) &&
	       format_table(text, profile, &table, columns);
}

/* Returns the key of a variable, or with a data source that of its row. */
static struct op_group_key by_variable(const struct op_symbolized_profile *profile,
                                       const struct op_symbolized_access *access, uint64_t data_src)
{
	const struct op_symbolized_location *location =
		op_symbolized_location(profile, access->location);
	const uint32_t variable = profile->lines.items[location->first_line].function;

	return (struct op_group_key){ op_symbolized_function(profile, variable)->name,
		                      op_symbolized_mapping(profile, location->mapping)->path,
		                      .number = data_src };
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
	const struct op_symbolized_access *accesses = profile->accesses.items;
	const size_t count = profile->accesses.count;
	AUTO_TABLE struct table table = { .lacks_counts = true };
	AUTO_TABLE struct table variables = { 0 };

	for (size_t i = 0; i < count; i++)
		if (!op_group_keys_add(&table.keys,
		                       by_variable(profile, &accesses[i], accesses[i].data_src)) ||
		    !op_group_keys_add(&variables.keys, by_variable(profile, &accesses[i], 0)))
			return false;
	if (!table_open(&table) || !table_open(&variables))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct op_symbolized_access *access = &accesses[i];
		struct row *row = &table.rows[op_group_keys_find(
			&table.keys, by_variable(profile, access, access->data_src))];

		row->samples += access->samples;
		row->self += access->weight;
		row->timed += access->timed;
		row->latency += access->latency;
		variables.rows[op_group_keys_find(&variables.keys, by_variable(profile, access, 0))]
			.total += access->weight;
	}
	for (uint32_t id = 1; id <= table.keys.list.count; id++) {
		struct op_group_key variable = *op_group_keys_at(&table.keys, id);

		variable.number = 0;
		table.rows[id].total =
			variables.rows[op_group_keys_find(&variables.keys, variable)].total;
	}
	return format_table(text, profile, &table, columns);
}
