#include "profiler/run/warnings.h"

#include <stdarg.h>
#include <stdio.h>

void op_warn(struct op_run_stats *stats, const char *format, ...)
{
	va_list args;

	if (stats->warning_count == OP_WARNINGS_MAX)
		return;
	va_start(args, format);
	vsnprintf(stats->warnings[stats->warning_count++], sizeof(stats->warnings[0]), format,
	          args);
	va_end(args);
}
