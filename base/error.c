#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

void op_error_set(struct op_error *err, int code, const char *format, ...)
{
	va_list args;

	if (!err)
		return;
	err->code = code;
	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
}

void op_error_set_system(struct op_error *err, int code, const char *format, ...)
{
	char what[OP_ERROR_MAX];
	char scratch[128];
	struct rlimit files;
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	if (code == EMFILE && getrlimit(RLIMIT_NOFILE, &files) == 0)
		op_error_set(err, code,
		             "%s: out of descriptors; raise RLIMIT_NOFILE (ulimit -n), now %llu",
		             what, (unsigned long long)files.rlim_cur);
	else if (code == ENFILE)
		op_error_set(err, code, "%s: the machine is out of descriptors; raise fs.file-max",
		             what);
	else
		op_error_set(err, code, "%s: %s", what, strerror_r(code, scratch, sizeof(scratch)));
}

void op_error_prefix(struct op_error *err, const char *format, ...)
{
	char prefix[OP_ERROR_MAX];
	va_list args;

	if (!err)
		return;
	const struct op_error cause = *err;

	va_start(args, format);
	vsnprintf(prefix, sizeof(prefix), format, args);
	va_end(args);
	op_error_set(err, cause.code, "%s: %s", prefix, cause.text);
}
