#include "cli/opfs/cli.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/file.h"

enum {
	MESSAGE_MAX = 2048,
};

void opfs_say(const char *format, ...)
{
	char message[MESSAGE_MAX];
	char shown[4 * MESSAGE_MAX];
	char *end = shown;
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	for (const uint8_t *at = (const uint8_t *)message; *at; at++) {
		if (*at < ' ' || *at == 0x7f)
			end += snprintf(end, sizeof("\\xNN"), "\\x%02x", *at);
		else
			*end++ = (char)*at;
	}
	*end = '\0';
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, shown);
}

int opfs_failed(const struct op_error *err)
{
	opfs_say("%s", err->text);
	return EXIT_FAILURE;
}

int opfs_misused(const char *command, const char *format, ...)
{
	char complaint[MESSAGE_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(complaint, sizeof(complaint), format, args);
	va_end(args);
	opfs_say("%s (see '%s %s%s--help')", complaint, program_invocation_short_name, command,
	         *command ? " " : "");
	return OPFS_EXIT_USAGE;
}

int opfs_bad_option(const char *command, int option, char *const *argv)
{
	const char *word = argv[optind - 1];

	if (option == ':')
		return opfs_misused(command, "%s needs a value", word);
	if (optopt > ' ' && optopt < 0x7f && strncmp(word, "--", 2) != 0)
		return opfs_misused(command, "unknown option -%c", optopt);
	/* What follows = may be a secret. */
	return opfs_misused(command, "unknown option %.*s", (int)strcspn(word, "="), word);
}

int opfs_take_mount_option(int argc, char **argv, const char *usage, const char **mount)
{
	static const struct option names[] = {
		{ "mount", required_argument, NULL, 'm' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":h", names, NULL)) == 'm')
		*mount = optarg;
	if (option == -1)
		return -1;
	return option == 'h' ? opfs_print(usage) : opfs_bad_option(argv[0], option, argv);
}

int opfs_print(const char *text)
{
	const int result = op_write_all(STDOUT_FILENO, text, strlen(text));

	return result < 0 ? opfs_failed_system(-result, "cannot write to standard output")
	                  : EXIT_SUCCESS;
}

bool opfs_is_name(const char *name, const char *characters)
{
	const size_t length = strspn(name, characters);

	return length && length <= 64 && !name[length] && !strchr(".-", name[0]);
}

bool opfs_fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && errno == EBADF &&
		    open("/dev/null", O_RDONLY | O_CLOEXEC) != fd)
			return false;
	return true;
}
