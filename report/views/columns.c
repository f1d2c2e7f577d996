#include "report/views/columns.h"

#include "report/format.h"
#include "report/notes.h"

enum {
	IMAGE_WIDTH_MAX = 24,
};

void op_format_heading(struct op_text *text, const struct op_symbolized_profile *profile)
{
	op_text_add(text, "# ");
	op_format_title(text, profile);
	op_text_char(text, '\n');
	op_format_notes(text, "# ", profile);
}

int op_image_column_width(const struct op_symbolized_profile *profile)
{
	size_t width = strlen("image");

	for (size_t i = 0; i < profile->mappings.count; i++) {
		const size_t length = strlen(op_short_image(profile->mappings.items[i].path));

		if (length <= IMAGE_WIDTH_MAX)
			width = MAX(width, length);
	}
	return (int)width;
}

void op_format_image_cell(struct op_text *text, const char *path, int width)
{
	const size_t start = text->size;

	op_format_name(text, op_short_image(path), " ");
	const size_t used = text->size - start;

	op_text_printf(text, "%*s", used < (size_t)width ? width - (int)used : 0, "");
}
