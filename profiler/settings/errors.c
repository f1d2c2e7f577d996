#include "profiler/settings/errors.h"

#include <stdio.h>

enum {
	MOST_LINES = 256,
	SHOWN_VALUE = 60,
};

static void remove_line(struct op_refusals *refusals, size_t at)
{
	char **lines = refusals->lines.items;

	free(lines[at]);
	memmove(lines + at, lines + at + 1, (--refusals->lines.count - at) * sizeof(*lines));
}

static void add_path(struct op_text *line, const char *path)
{
	op_text_escaped(line, path, "");
	op_text_add(line, ": ");
}

void op_refusals_clear(struct op_refusals *refusals, const char *path)
{
	AUTO_TEXT struct op_text start = { 0 };

	if (refusals->lines.count)
		add_path(&start, path);
	for (size_t i = refusals->lines.count; i > 0 && !start.failed; i--)
		if (strncmp(refusals->lines.items[i - 1], op_text_string(&start), start.size) == 0)
			remove_line(refusals, i - 1);
}

void op_refusals_set(struct op_refusals *refusals, const char *path, const char *value,
                     const struct op_error *cause)
{
	AUTO_TEXT struct op_text line = { 0 };
	char shown[SHOWN_VALUE + 1];

	op_refusals_clear(refusals, path);
	if (refusals->lines.count == MOST_LINES)
		remove_line(refusals, 0);
	add_path(&line, path);
	if (value) {
		snprintf(shown, sizeof(shown), "%.*s", SHOWN_VALUE, value);
		op_text_char(&line, '\'');
		op_text_escaped(&line, shown, "");
		op_text_add(&line, strlen(value) > SHOWN_VALUE ? "...': " : "': ");
	}
	op_text_escaped(&line, cause->text, "");
	op_text_string(&line);
	if (!line.failed && OP_VECTOR_PUSH(&refusals->lines, line.data))
		line.data = NULL;
}

void op_refusals_show(const struct op_refusals *refusals, struct op_text *text)
{
	for (size_t i = 0; i < refusals->lines.count; i++)
		op_text_printf(text, "%s\n", refusals->lines.items[i]);
}

void op_refusals_free(struct op_refusals *refusals)
{
	for (size_t i = 0; i < refusals->lines.count; i++)
		free(refusals->lines.items[i]);
	free(refusals->lines.items);
	*refusals = (struct op_refusals){ 0 };
}
