/* The blank-aligned reports: top, processes, threads, images, cgroups, lines and memory. */
#include "report/format.h"
#include "report/group_keys.h"
#include "report/sample_fields.h"
#include "report/views/columns.h"
#include "report/views/table.h"
#include "report/views/views.h"
#include "report/waits.h"

#define AUTO_TABLE CLEANUP(table_free)
#define NO_PID UINT32_MAX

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
	return op_format_table(text, profile, &table, columns);
}

bool op_render_top(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "image", format_image },
		                                 { "symbol", format_name },
		                                 { 0 } };

	return render_by_frame(profile, text, op_key_by_function, columns);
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

/* A task's `number` is its pid, and below that its thread's id. */
static uint64_t number_of(const struct op_symbolized_task *task, uint32_t tid)
{
	return (uint64_t)(task->pid || op_symbolized_is_idle(task) ? task->pid : NO_PID) << 32 |
	       tid;
}

static void format_pid(struct op_text *text, const struct row *row, const char *also UNUSED)
{
	if (row->key->number >> 32 != NO_PID)
		op_text_decimal(text, row->key->number >> 32);
	else
		op_text_char(text, '-');
}

static struct op_group_key by_process(const struct op_symbolized_task *task)
{
	return (struct op_group_key){ task->process_comm, .file = task->command,
		                      .number = number_of(task, 0) };
}

static void format_command(struct op_text *text, const struct row *row, const char *also)
{
	op_format_name(text, row->key->file ?: "-", also);
}

bool op_render_processes(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "pid", format_pid, true },
		                                 { "comm", format_name },
		                                 { "command", format_command },
		                                 { 0 } };
	AUTO_TABLE struct table table = { 0 };

	return sum_by_task(profile, &table, by_process) &&
	       op_format_table(text, profile, &table, columns);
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

	return (struct op_group_key){ task->comm, .number = number_of(task, sample->tid) };
}

bool op_render_threads(const struct op_symbolized_profile *profile, struct op_text *text)
{
	static const struct column columns[] = { { "tid", format_tid, true },
		                                 { "pid", format_pid, true },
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
	return op_format_table(text, profile, &table, columns);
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
	       op_format_table(text, profile, &table, columns);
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
	return op_format_table(text, profile, &table, columns);
}
