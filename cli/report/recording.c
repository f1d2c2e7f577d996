#include "cli/report/recording.h"

#include <fcntl.h>

#include "base/file.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/files.h"
#include "cli/opfs/instance.h"
#include "cli/opfs/private_mount.h"
#include "report/pprof/read.h"

#define MAGIC "PERFILE"

bool opfs_is_recording(const char *path)
{
	char start[sizeof(MAGIC)] = "";

	return op_peek_file(path, start, strlen(MAGIC)) && strcmp(start, MAGIC) == 0;
}

static int mount_recording(struct opfs_instance *instance, const char *path, struct op_error *err)
{
	AUTO_TEXT struct op_text option = { 0 };

	op_text_add(&option, "replay=");
	for (const char *at = path; *at; at++) {
		if (*at == ',' || *at == '\\')
			op_text_char(&option, '\\');
		op_text_char(&option, *at);
	}
	if (option.failed)
		return op_fail_memory(err);
	const int dir = opfs_private_mount(op_text_string(&option), NULL, &instance->daemon, err);

	if (dir < 0)
		return op_fail(err, -dir,
		               "%s: a recording is read through FUSE, and no mount could be made: "
		               "%s",
		               path, strerror(-dir));
	instance->dir = dir;
	/* The daemon has then printed the cause. */
	if (opfs_set(dir, "buffer_size", "0", err) < 0)
		return op_fail(err, EBADMSG, "%s cannot be replayed", path);
	return opfs_set(dir, "backtrace_depth", "1024", err);
}

/* Returns the event's counter, or -errno. */
static int choose_counter(int dir, const char *path, const char *event, struct op_error *err)
{
	AUTO_TEXT struct op_text names = { 0 };
	AUTO_TEXT struct op_text name = { 0 };
	int count = 0;
	int first = 0;

	for (int i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		int idle = opfs_holds(dir, OPFS_PATH("%d/enabled", i), "0", err);

		if (idle == 0)
			idle = opfs_holds(dir, OPFS_PATH("%d/count", i), "0", err);
		if (idle == 0)
			idle = opfs_get(dir, OPFS_PATH("%d/event", i), &name, err);
		if (idle < 0)
			return idle;
		if (idle)
			continue;
		if (event && strcmp(event, op_text_string(&name)) == 0)
			return i;
		first = count ? first : i;
		op_text_printf(&names, "%s%s", count++ ? ", " : "", op_text_string(&name));
	}
	if (event)
		return op_fail(err, ENOENT, "%s has no event '%s'; it has %s", path, event,
		               op_text_string(&names));
	if (count > 1)
		opfs_say("%s has %s; this is the first, and --sample-type chooses another", path,
		         op_text_string(&names));
	return first;
}

int opfs_load_recording(struct op_symbolized_profile *profile, const char *path, const char *event,
                        struct op_error *err)
{
	CLEANUP(opfs_instance_close) struct opfs_instance instance = { .dir = -1 };
	AUTO_TEXT struct op_text saved = { 0 };
	int result = mount_recording(&instance, path, err);
	const int counter = result < 0 ? result : choose_counter(instance.dir, path, event, err);

	if (counter < 0)
		return counter;
	if ((result = opfs_start(instance.dir, err)) == 0 &&
	    (result = opfs_set(instance.dir, "enable", "0", err)) == 0 &&
	    (result = opfs_read(instance.dir, OPFS_PATH("%d/profile/pprof", counter), &saved,
	                        err)) == 0)
		result = op_pprof_read(profile, op_cursor_over(saved.data, saved.size), NULL, err);
	if (result < 0)
		op_error_prefix(err, "%s", path);
	return result;
}
