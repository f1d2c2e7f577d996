/* The tables in words: the file `README`, and the reference in the manual. */
#include <inttypes.h>

#include "fs/fs.h"
#include "fs/kinds.h"

/* What a newcomer needs beside the example; a leading 0/ means a counter's file. */
static const char *const first_files[] = {
	"0/event",         "0/count", "0/value",   "pids",    "cgroup", "duration",
	"backtrace_depth", "buffer",  "0/profile", "summary", "events", "error",
};

static void add_without_markup(struct op_text *text, const char *help)
{
	for (; *help; help++)
		if (*help != '`')
			op_text_char(text, *help);
}

void op_format_help(const struct op_node *node, struct op_text *text)
{
	const struct op_machine *machine = node->fs->machine;

	op_text_add(text, "oprofilefs: profiling as files. In this directory:\n\n");
	if (!machine->recording && !machine->kernel_permitted)
		op_text_add(text, "    echo $$ > pids\n");
	op_text_add(text, machine->recording ? "    echo 1 > enable\n"
	                                     : "    echo cpu-clock > 0/event; echo 1 > 0/enabled\n"
	                                       "    echo 1 > enable; sleep 1; echo 0 > enable\n");
	op_text_add(text, "    cat buffer\n    cat profile/top\n\n");
	for (size_t i = 0; i < ARRAY_SIZE(first_files); i++) {
		const char *slash = strchr(first_files[i], '/');
		const struct op_dir *dir =
			&node->fs->personality->standard
				 ->dirs[slash ? OP_DIR_COUNTER : OP_DIR_INSTANCE];

		for (const struct op_file_row *file = dir->files; file < dir->files + dir->count;
		     file++) {
			if (strcmp(file->name, slash ? slash + 1 : first_files[i]) != 0)
				continue;
			op_text_printf(text, "%-16s", first_files[i]);
			add_without_markup(text, file->help);
			op_text_char(text, '\n');
		}
	}
	op_text_add(text, "\nFor every file, run: oprofilefs --files\n");
}

static void add_values(struct op_text *text, const struct op_setting_def *def)
{
	for (size_t i = 0; def->words && def->words[i]; i++)
		op_text_printf(text, "%s`%s`", i ? ", " : ". One of ", def->words[i]);
	if (def->max > 3 && def->max < INT64_MAX)
		op_text_printf(text, ". From %" PRIu64 " to %" PRIu64, def->min, def->max);
}

static void add_row(struct op_text *text, const struct op_node *node)
{
	const struct op_file_row *file = node->file;
	const mode_t mode = file->ops->mode;
	AUTO_TEXT struct op_text value = { 0 };

	op_text_printf(text, "| `%s%s` | ", file->name, S_ISDIR(mode) ? "/" : "");
	if (S_ISREG(mode) && (mode & S_IWUSR))
		file->format(node, &value);
	if (value.size > 1)
		op_text_printf(text, "`%.*s` ", (int)value.size - 1, value.data);
	else if (value.size)
		op_text_add(text, "empty ");
	else if (!S_ISDIR(mode))
		op_text_add(text, S_ISLNK(mode) ? "link " : "read-only ");
	op_text_printf(text, "| %s", file->help);
	add_values(text, &file->def);
	op_text_add(text, " |\n");
	text->failed |= value.failed;
}

void op_format_reference(struct op_fs *fs, struct op_text *text)
{
	static const struct {
		const char *title;
		enum op_table_id table;
		uint32_t index;
	} sections[] = {
		{ "The top, and each instance", OP_DIR_INSTANCE },
		{ "`N/`", OP_DIR_COUNTER, 1 },
		{ "`N/profile/` and `N/previous/`", OP_DIR_PROFILE },
		{ "`stats/`", OP_DIR_STATS },
		{ "`stats/cpuN/`", OP_DIR_CPU_STATS },
		{ "`limits/NAME/`", OP_DIR_LIMITS },
		{ "`ibs_fetch/`", OP_DIR_IBS_FETCH, OP_COUNTER_IBS_FETCH },
		{ "`ibs_op/`", OP_DIR_IBS_OP, OP_COUNTER_IBS_OP },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		const struct op_dir *dir = &fs->personality->standard->dirs[sections[i].table];

		op_text_printf(text, "%s### %s\n\n| File | Default | Meaning |\n|---|---|---|\n",
		               i ? "\n" : "", sections[i].title);
		for (size_t row = 0; row < dir->count; row++)
			add_row(text, &(struct op_node){ fs, fs->top, sections[i].table,
			                                 &dir->files[row], sections[i].index });
	}
}
