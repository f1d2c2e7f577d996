#include "runtimes/notes.h"

#include <stdarg.h>
#include <stdio.h>

void op_runtime_note(struct op_runtime_notes *notes, const char *format, ...)
{
	va_list args;

	if (notes->count == OP_RUNTIME_NOTES_MAX)
		return;
	char *text = notes->texts[notes->count];

	va_start(args, format);
	vsnprintf(text, sizeof(notes->texts[0]), format, args);
	va_end(args);
	for (uint32_t i = 0; i < notes->count; i++)
		if (!strcmp(notes->texts[i], text))
			return;
	notes->count++;
}
