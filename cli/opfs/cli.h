/* Messages and exit statuses. */
#pragma once

#include "base/error.h"

enum {
	OPFS_EXIT_USAGE = 2,
};

/* One line on standard error, after the program's name. Control characters are shown as \xNN. */
void opfs_say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints the error, and returns EXIT_FAILURE. */
int opfs_failed(const struct op_error *err);

/* The same, for an error made as op_error_set_system would. */
#define opfs_failed_system(code, ...)                                                              \
	({                                                                                         \
		struct op_error failure_to_print;                                                  \
		op_error_set_system(&failure_to_print, code, __VA_ARGS__);                         \
		opfs_failed(&failure_to_print);                                                    \
	})

/* Prints a usage error and how to get help, and returns OPFS_EXIT_USAGE. */
int opfs_misused(const char *command, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same for getopt_long's '?' or ':'. The option string must start with ":" or "+:". */
int opfs_bad_option(const char *command, int option, char *const *argv);

/* For a command with no option but --mount and --help. Returns -1 to go on, or the exit status. */
int opfs_take_mount_option(int argc, char **argv, const char *usage, const char **mount);

/* Prints on standard output, and returns the exit status. */
int opfs_print(const char *text);

/* Names that need no quoting as a file, in a shell or in a label. */
#define OPFS_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
/* Whether it is 1 to 64 of `characters`, and starts with neither '.' nor '-'. */
bool opfs_is_name(const char *name, const char *characters);
#define OPFS_NAME_RULE(also)                                                                       \
	"a name is 1 to 64 letters, digits, " also "'_', '.' and '-', and starts with neither "    \
	"of the last two"

/*
 * Keeps our own files off the numbers of closed standard descriptors, where messages would land in
 * them. A command that we run finds those descriptors closed, as we did.
 */
bool opfs_fill_standard_descriptors(void);
