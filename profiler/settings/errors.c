#include "profiler/settings/errors.h"

#include <stdio.h>

enum {
	MAX_LINES = 256,
	SHOWN_VALUE = 60,
};

static void remove_line(struct op_error_log *error_log, size_t at)
{
	char **lines = error_log->lines.items;

	free(lines[at]);
	memmove(lines + at, lines + at + 1, (--error_log->lines.count - at) * sizeof(*lines));
}

static void add_path(struct op_text *line, const char *path)
{
	op_text_escaped(line, path, "");
	op_text_add(line, ": ");
}

void op_error_log_clear(struct op_error_log *error_log, const char *path)
{
	AUTO_TEXT struct op_text start = { 0 };

	if (error_log->lines.count)
		add_path(&start, path);
	for (size_t i = error_log->lines.count; i > 0 && !start.failed; i--)
		if (strncmp(error_log->lines.items[i - 1], op_text_string(&start), start.size) == 0)
			remove_line(error_log, i - 1);
}

void op_error_log_set(struct op_error_log *error_log, const char *path, const char *value,
                      const struct op_error *cause)
{
	AUTO_TEXT struct op_text line = { 0 };
	char shown[SHOWN_VALUE + 1];

	op_error_log_clear(error_log, path);
	if (error_log->lines.count == MAX_LINES)
		remove_line(error_log, 0);
	add_path(&line, path);
	if (value) {
		snprintf(shown, sizeof(shown), "%.*s", SHOWN_VALUE, value);
		op_text_char(&line, '\'');
		op_text_escaped(&line, shown, "");
		op_text_add(&line, strlen(value) > SHOWN_VALUE ? "...': " : "': ");
	}
	op_text_escaped(&line, cause->text, "");
	op_text_string(&line);
	if (!line.failed && OP_VECTOR_PUSH(&error_log->lines, line.data))
		line.data = NULL;
}

void op_error_log_format(const struct op_error_log *error_log, struct op_text *text)
{
	for (size_t i = 0; i < error_log->lines.count; i++)
		op_text_printf(text, "%s\n", error_log->lines.items[i]);
}

void op_error_log_free(struct op_error_log *error_log)
{
	for (size_t i = 0; i < error_log->lines.count; i++)
		free(error_log->lines.items[i]);
	free(error_log->lines.items);
	*error_log = (struct op_error_log){ 0 };
}
