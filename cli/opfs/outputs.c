#include "cli/opfs/outputs.h"

#include <fcntl.h>
#include <strings.h>

#include "base/sample.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/files.h"
#include "cli/opfs/reports.h"

struct opfs_format {
	const char *ending;
	enum {
		REPORT,  /* the chosen report, of every counter */
		WHOLE,   /* a file of the instance */
		PROFILE, /* a file of each counter's profile */
		SAMPLES, /* `buffer`; the name is its format */
	} kind;
	const char *name;
};

static const struct opfs_format formats[] = {
	{ ".txt", REPORT, NULL },
	{ ".svg", PROFILE, "flamegraph.svg" },
	{ ".pb.gz", PROFILE, "pprof" },
	{ ".pprof", PROFILE, "pprof" },
	{ ".folded", PROFILE, "folded" },
	{ ".prom", WHOLE, "metrics" },
	{ ".html", PROFILE, "report.html" },
	{ ".tsv", SAMPLES, "text" },
	{ ".data", SAMPLES, "perf" },
};

static bool is_standard_output(const char *path)
{
	return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

static const struct opfs_format *format_of(const char *path)
{
	const size_t length = strlen(path);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		const size_t ending = strlen(formats[i].ending);

		if (length >= ending && strcasecmp(path + length - ending, formats[i].ending) == 0)
			return &formats[i];
	}
	return is_standard_output(path) || strcmp(path, "/dev/null") == 0 ? &formats[0] : NULL;
}

int opfs_outputs_add(struct opfs_outputs *outputs, const char *path, struct op_error *err)
{
	const struct opfs_format *format = format_of(path);

	if (outputs->counts_only && format && (format->kind == PROFILE || format->kind == SAMPLES))
		return op_fail(err, EINVAL, "-o %s: that format needs samples; use 'opfs run'",
		               path);
	if (!format && !outputs->counts_only)
		return op_fail(err, EINVAL,
		               "-o %s: the ending names the format; use .html, .svg, .pb.gz, "
		               ".folded, .txt, "
		               ".prom, .tsv or .data",
		               path);
	if (format && format->kind == SAMPLES) {
		const size_t stream =
			strcmp(format->name, "perf") == 0 ? OP_PAIRED_PERF : OP_PAIRED_TEXT;

		if (outputs->samples[stream])
			return op_fail(err, EINVAL, "-o %s: only one %s file can take the samples",
			               path, format->ending);
		outputs->samples[stream] = path;
		return 0;
	}
	if (outputs->count == OPFS_OUTPUTS_MAX)
		return op_fail(err, E2BIG, "-o may be given at most %d times", OPFS_OUTPUTS_MAX);
	outputs->files[outputs->count++] = (struct opfs_output){ path, format ? format : formats };
	return 0;
}

int opfs_outputs_check(const struct opfs_outputs *outputs, struct op_error *err)
{
	int result = 0;

	for (uint32_t i = 0; i < outputs->count && outputs->repeats; i++)
		if (outputs->files[i].format->kind == WHOLE)
			return op_fail(err, EINVAL, "-o %s: metrics are of one run; leave out -r",
			               outputs->files[i].path);
	for (size_t i = 0; i < OP_PAIRED_STREAMS && result == 0; i++)
		if (outputs->samples[i])
			result = opfs_check_writable(outputs->samples[i], err);
	for (uint32_t i = 0; i < outputs->count && result == 0; i++)
		if (!is_standard_output(outputs->files[i].path))
			result = opfs_check_writable(outputs->files[i].path, err);
	return result;
}

/* Leaves the path of a file in a counter's profile, narrowed as asked. */
static int make_path(const struct opfs_outputs *outputs, uint32_t counter, const char *name,
                     struct op_text *path, struct op_error *err)
{
	op_text_printf(path, "%u/profile/%s%s%s", counter, outputs->only ?: "",
	               outputs->only ? "/" : "", name);
	return path->failed ? op_fail_memory(err) : 0;
}

int opfs_outputs_check_only(const struct opfs_outputs *outputs, int dir, struct op_error *err)
{
	AUTO_TEXT struct op_text path = { 0 };
	const int result = outputs->only ? make_path(outputs, 0, "", &path, err) : 0;

	if (!path.size || result < 0 ||
	    faccessat(dir, op_text_string(&path), F_OK, AT_EACCESS) == 0)
		return result;
	const int refusal = opfs_fail_refused(dir, "profile", errno, err);

	op_error_prefix(err, "--only");
	return refusal;
}

static int read_profile(const struct opfs_outputs *outputs, int dir, uint32_t counter,
                        const char *name, struct op_text *text, struct op_error *err)
{
	AUTO_TEXT struct op_text path = { 0 };
	int result = make_path(outputs, counter, name, &path, err);

	if (result == 0)
		result = opfs_read(dir, op_text_string(&path), text, err);
	/* `error` has a file's line under the name that it has in the whole profile. */
	return result < 0 && outputs->only
	               ? opfs_fail_refused(dir, OPFS_PATH("%u/profile/%s", counter, name), -result,
	                                   err)
	               : result;
}

/* Leaves those of `counters` that have the report's field, if it is of one. */
static int keep_with_field(const char *report, int dir, uint32_t *counters, struct op_error *err)
{
	const char *field = opfs_field_of(report);

	for (uint32_t i = 0; field && i < OP_NUMBERED_COUNTERS; i++)
		if (*counters >> i & 1 &&
		    faccessat(dir, OPFS_PATH("%u/profile/%s", i, report), F_OK, AT_EACCESS) < 0 &&
		    errno == ENOENT)
			*counters &= ~(1U << i);
	if (*counters)
		return 0;
	return op_fail(err, ENOENT,
	               "no event has a field '%s'; '-o FILE.tsv' shows a tracepoint's fields",
	               field);
}

static int gather_report(const struct opfs_outputs *outputs, const char *report, int dir,
                         uint32_t counters, size_t rows, struct op_text *text, struct op_error *err)
{
	AUTO_TEXT struct op_text table = { 0 };

	if (outputs->summary) {
		op_text_add(text, outputs->summary);
		return text->failed ? op_fail_memory(err) : 0;
	}
	if (!counters || strcmp(report, "summary") == 0)
		return opfs_read(dir, "summary", text, err);
	if (keep_with_field(report, dir, &counters, err) < 0)
		return -ENOENT;
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		if (!(counters >> i & 1))
			continue;
		/* Folded stacks run to megabytes, and need no second copy. */
		const bool as_it_is = rows == SIZE_MAX && !text->size;
		const int result =
			read_profile(outputs, dir, i, report, as_it_is ? text : &table, err);

		if (result < 0)
			return result;
		if (as_it_is)
			continue;
		if (text->size)
			op_text_char(text, '\n');
		opfs_add_table(text, op_text_string(&table), rows);
	}
	return text->failed ? op_fail_memory(err) : 0;
}

static int print_report(const struct opfs_outputs *outputs, const char *report, int dir,
                        uint32_t counters, int fd, size_t rows, struct op_error *err)
{
	AUTO_TEXT struct op_text text = { 0 };
	const int result = gather_report(outputs, report, dir, counters, rows, &text, err);

	return result < 0 ? result : opfs_print_report(fd, &text, err);
}

static int store(const struct opfs_outputs *outputs, const char *path, const struct op_text *text,
                 struct op_error *err)
{
	const int result = opfs_write_file(path, text, err);

	if (result == 0 && !outputs->quiet)
		opfs_say("wrote %s", path);
	return result;
}

/* The first counter gets the name as given, and the others their number before its ending. */
static int write_profiles(const struct opfs_outputs *outputs, const struct opfs_output *file,
                          int dir, uint32_t counters, struct op_error *err)
{
	const size_t stem = strlen(file->path) - strlen(file->format->ending);
	AUTO_TEXT struct op_text text = { 0 };
	int result = 0;

	if (!counters)
		return op_fail(err, ENODATA, "no %s: with a count of 0 there are no samples",
		               file->path);
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS && result == 0; i++) {
		AUTO_TEXT struct op_text path = { 0 };

		if (!(counters >> i & 1))
			continue;
		op_text_bytes(&path, file->path, stem);
		if (counters & ((1U << i) - 1))
			op_text_printf(&path, ".%u", i);
		op_text_add(&path, file->path + stem);
		if (path.failed)
			return op_fail_memory(err);
		result = read_profile(outputs, dir, i, file->format->name, &text, err);
		if (result == 0)
			result = store(outputs, op_text_string(&path), &text, err);
	}
	return result;
}

static int write_output(const struct opfs_outputs *outputs, const struct opfs_output *file, int dir,
                        uint32_t counters, struct op_error *err)
{
	AUTO_TEXT struct op_text text = { 0 };

	if (file->format->kind == PROFILE)
		return write_profiles(outputs, file, dir, counters, err);
	if (is_standard_output(file->path))
		return print_report(outputs, outputs->report, dir, counters, STDOUT_FILENO,
		                    SIZE_MAX, err);
	const int result = file->format->kind == WHOLE
	                           ? opfs_read(dir, file->format->name, &text, err)
	                           : gather_report(outputs, outputs->report, dir, counters,
	                                           SIZE_MAX, &text, err);

	return result < 0 ? result : store(outputs, file->path, &text, err);
}

static bool prints_report(const struct opfs_outputs *outputs)
{
	for (uint32_t i = 0; i < outputs->count; i++)
		if (is_standard_output(outputs->files[i].path))
			return true;
	return false;
}

bool opfs_outputs_write(const struct opfs_outputs *outputs, int dir, uint32_t counters)
{
	struct op_error err;
	bool good = true;

	for (uint32_t i = 0; i < outputs->count; i++) {
		if (write_output(outputs, &outputs->files[i], dir, counters, &err) < 0) {
			opfs_failed(&err);
			good = false;
		}
	}
	for (size_t i = 0; i < OP_PAIRED_STREAMS; i++)
		if (outputs->samples[i] && !outputs->quiet)
			opfs_say("wrote %s", outputs->samples[i]);
	/* After a failure the report is printed, so that the run was not for nothing. */
	const bool stored = good && (outputs->count || outputs->samples[OP_PAIRED_TEXT] ||
	                             outputs->samples[OP_PAIRED_PERF]);
	const int fd = good && !stored ? outputs->print_to : STDERR_FILENO;
	const size_t rows = opfs_rows_for(outputs->report, fd);

	if (stored && (outputs->quiet || !counters || prints_report(outputs)))
		return true;
	/* Beside files, the header of `top` tells what they miss. */
	if (print_report(outputs, stored ? "top" : outputs->report, dir, counters, fd,
	                 stored ? 0 : rows, &err) == 0)
		return good;
	if (good)
		opfs_failed(&err);
	return false;
}
