/*
 * Saved settings: one `path=value` a line. Blank lines and lines that start with # are passed over,
 * and so are blanks round the path and the value, CR and a byte order mark.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#define OP_SETTINGS_FILE_MAX MIB

struct op_setting {
	const char *path;  /* relative, with no empty, `.` or `..` part */
	const char *value; /* may be empty */
	uint32_t line;     /* from 1 */
};

/* Start from { 0 }, and free it after a failure too. No path comes twice. */
struct op_settings_file {
	OP_VECTOR(struct op_setting) settings; /* in the file's order */
	char *strings;
};

#define AUTO_SETTINGS_FILE CLEANUP(op_settings_file_free)

/* Cuts one `path=value` up in place. */
int op_setting_parse(char *text, struct op_setting *setting, struct op_error *err);

/* Errors start with "line N: ". */
int op_settings_file_parse(struct op_settings_file *file, const char *bytes, size_t size,
                           struct op_error *err);
/* Errors start with the path. */
int op_settings_file_read(struct op_settings_file *file, const char *path, struct op_error *err);
void op_settings_file_free(struct op_settings_file *file);
