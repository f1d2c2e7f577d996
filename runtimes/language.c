#include "runtimes/language.h"

void op_name_add_file(struct op_text *text, const char *file,
                      const struct op_function_texts *function)
{
	if (function->ambiguous)
		op_text_printf(text, " (%s:%u)", file, function->first_line);
	else
		op_text_printf(text, " (%s)", file);
}

uint32_t op_line_at(const struct op_line_rows *lines, uint32_t position)
{
	size_t low = 0;

	for (size_t high = lines->rows.count; low < high;) {
		const size_t middle = (low + high) / 2;

		if (lines->rows.items[middle].end <= position)
			low = middle + 1;
		else
			high = middle;
	}
	return low < lines->rows.count ? lines->rows.items[low].line : 0;
}
