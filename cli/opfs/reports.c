#include "cli/opfs/reports.h"

#include "base/file.h"
#include "base/parse.h"
#include "cli/opfs/cli.h"

enum {
	TERMINAL_ROWS = 30,
};

const char *opfs_field_of(const char *report)
{
	const char *field = op_starts_with(report, "fields/") ? report + strlen("fields/") : "";

	return opfs_is_name(field, OPFS_NAME_CHARACTERS) ? field : NULL;
}

int opfs_choose_report(const char **report, const char *name, struct op_error *err)
{
	static const char *const reports[] = { "top",      "tree",      "callers", "source",
		                               "timeline", "processes", "threads", "images",
		                               "cgroups",  "lines",     "memory",  "folded",
		                               "summary",  "branches",  NULL };
	const int index = op_parse_keyword(name, reports, err);

	if (opfs_field_of(name)) {
		*report = name;
		return 0;
	}
	if (index < 0) {
		op_error_prefix(err, "--report %s", name);
		return index;
	}
	*report = reports[index];
	return 0;
}

int opfs_add_only(struct op_text *path, const char *term, struct op_error *err)
{
	if (!strchr(term, '='))
		return op_fail(err, EINVAL, "--only %s: give KEY=VALUE, such as function=%s", term,
		               term);
	if (path->size)
		op_text_char(path, '/');
	for (; *term; term++)
		if (*term == '/')
			op_text_add(path, "\\x2f");
		else
			op_text_char(path, *term);
	return path->failed ? op_fail_memory(err) : 0;
}

size_t opfs_rows_for(const char *report, int fd)
{
	/* These are not in order of weight, so their first rows are not those that matter. */
	static const char *const whole[] = { "tree",     "callers", "source",
		                             "timeline", "summary", NULL };

	return isatty(fd) && op_parse_keyword(report, whole, NULL) < 0 ? TERMINAL_ROWS : SIZE_MAX;
}

void opfs_add_table(struct op_text *text, const char *table, size_t max)
{
	size_t rows = 0;

	while (*table) {
		const char *end = strchrnul(table, '\n');

		end += *end != '\0';
		const bool names_columns = op_starts_with(table, "# self%");

		if (*table == '#' ? max || !names_columns : rows++ < max)
			op_text_bytes(text, table, (size_t)(end - table));
		table = end;
	}
	if (max && rows > max)
		op_text_printf(text, "# %zu more rows: '-o FILE.txt' or '-o -' has them all\n",
		               rows - max);
}

int opfs_print_report(int fd, const struct op_text *text, struct op_error *err)
{
	const int result = op_write_all(fd, text->data, text->size);

	return result < 0 && result != -EPIPE
	               ? op_fail_system(err, -result, "cannot print the report")
	               : 0;
}
