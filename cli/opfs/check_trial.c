/* A trial of opfs check: one run over a child, and the reading of its samples. */
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#include "base/file.h"
#include "cli/opfs/check.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/files.h"
#include "cli/opfs/instance.h"

static int apply(int dir, char *settings, struct op_error *err)
{
	int result = opfs_set(dir, "reset", "1", err);

	for (char *value; result == 0 && (value = strsep(&settings, "\n"));) {
		const char *path = strsep(&value, "=");

		result = opfs_set(dir, path, value, err);
	}
	return result < 0 ? result : opfs_set(dir, "0/enabled", "1", err);
}

/* Each CPU would leave a period unfinished. */
static void stay_on_this_cpu(void)
{
	const int cpu = sched_getcpu();
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET((size_t)MAX(cpu, 0), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

/* The byte may lie between two variables. */
__attribute__((no_sanitize("address"))) static void touch_byte(uintptr_t address)
{
	(void)*(const volatile char *)address;
}

/*
 * A fork marks the child's pages as unused. Where the CPU cannot undo that by itself, as on
 * Armv8.0, a sample's copy of the stack ends at the first page that the child has not touched
 * since.
 */
static void touch_callers(void)
{
	const uintptr_t page = (uintptr_t)getpagesize();
	const uintptr_t top = getauxval(AT_RANDOM); /* above the first frame */

	for (uintptr_t at = (uintptr_t)__builtin_frame_address(0) & -page; at < top; at += page)
		touch_byte(at);
}

static int profile_child(int dir, void (*work)(void), struct op_error *err)
{
	int gate[2];
	int status = 0;
	char go = 1;

	if (pipe2(gate, O_CLOEXEC) < 0)
		return op_fail_errno(err, "cannot make a pipe");
	const pid_t child = fork();

	if (child == 0) {
		close(gate[1]);
		stay_on_this_cpu();
		touch_callers();
		if (read(gate[0], &go, 1) == 1)
			work();
		_exit(EXIT_SUCCESS);
	}
	int result = child < 0 ? op_fail_errno(err, "cannot start a process")
	                       : opfs_set(dir, "pids", OPFS_PATH("%d", child), err);

	if (result == 0 && (result = opfs_start(dir, err)) == 0 && write(gate[1], &go, 1) < 0)
		result = op_fail_errno(err, "cannot release a process");
	close(gate[0]);
	close(gate[1]);
	if (child > 0 && waitpid(child, &status, 0) == child && status && result == 0)
		result = op_fail(err, ECHILD, "the process to be profiled ended with status %#x",
		                 status);
	return result < 0 ? result : opfs_set(dir, "enable", "0", err);
}

bool opfs_trial(struct opfs_check *check, void (*work)(void), const char *settings, ...)
{
	char lines[2 * OP_ERROR_MAX];
	va_list args;

	va_start(args, settings);
	vsnprintf(lines, sizeof(lines), settings, args);
	va_end(args);
	if (apply(check->dir, lines, &check->said) < 0 ||
	    profile_child(check->dir, work, &check->said) < 0 ||
	    opfs_read(check->dir, "buffer", &check->samples, &check->said) < 0)
		return false;
	check->next = *op_text_string(&check->samples) ? check->samples.data : NULL;
	return true;
}

uint64_t opfs_trial_value(struct opfs_check *check, uint32_t counter)
{
	AUTO_TEXT struct op_text value = { 0 };

	opfs_get(check->dir, OPFS_PATH("%u/value", counter), &value, NULL);
	return strtoull(op_text_string(&value), NULL, 10);
}

const char *opfs_trial_sample(struct opfs_check *check)
{
	for (const char *line; (line = strsep(&check->next, "\n"));)
		if (*line && *line != '#')
			return line;
	return NULL;
}

uint64_t opfs_sample_pc(const char *line)
{
	const char *pc = strstr(line, "\t0x");

	return pc ? strtoull(pc, NULL, 16) : 0;
}

const char *opfs_sample_text(const char *line, const char *key)
{
	const char *found = strstr(line, OPFS_PATH("\t%s", key));

	return found ? found + 1 + strlen(key) : "";
}

uint64_t opfs_sample_number(const char *line, const char *key)
{
	return strtoull(opfs_sample_text(line, key), NULL, 0);
}
