#include "runtimes/language.h"

void op_name_add_file(struct op_text *text, const char *file,
                      const struct op_function_texts *function)
{
	if (function->ambiguous)
		op_text_printf(text, " (%s:%u)", file, function->first_line);
	else
		op_text_printf(text, " (%s)", file);
}
