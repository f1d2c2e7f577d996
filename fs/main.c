/* The daemon. */
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>

#include "fs/config.h"
#include "fs/daemon.h"
#include "fs/kinds.h"
#include "fs/loop.h"
#include "fs/mount.h"

enum {
	EXIT_USAGE = 2
};

/* A run on processes takes a descriptor for each thread, CPU and event. */
static void raise_descriptor_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

/* Otherwise a file of ours could get the number that errors are written to. */
static void fill_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		fcntl(fd, F_SETFD, 0);
	op_close(&fd);
}

/*
 * By default, glibc gives each new thread an arena that keeps its peak size, and stops mapping
 * large blocks once one has been freed. Threads here are brief and seldom allocate.
 */
static void bound_the_heap(void)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 512 * KIB);
	mallopt(M_TRIM_THRESHOLD, 4 * MIB);
}

static int serve(struct op_fs *fs, const struct op_options *options, int parent,
                 struct op_error *err)
{
	AUTO_CLOSE int signals = op_daemon_signals(err);
	struct op_loop loop = { .fs = fs, .signals = signals };
	int result = MIN(signals, 0);

	if (result == 0 && options->config)
		result = op_config_apply(fs, options->config, err);
	if (result < 0 || (result = op_mount(fs, options->dir, &loop.session, err)) < 0)
		return result;
	result = chdir("/") < 0 ? op_fail_errno(err, "cannot change to /")
	                        : op_loop_await_init(&loop, err);
	if (result == 0 && fs->answering)
		op_daemon_ready(options, parent);
	if (result == 0)
		result = op_loop_serve(&loop, err);
	op_loop_free(&loop);
	op_unmount(loop.session, options->dir);
	return result;
}

static int print_reference(struct op_fs *fs, struct op_error *err)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_format_reference(fs, &text);
	fputs(op_text_string(&text), stdout);
	return text.failed ? op_fail_memory(err) : 0;
}

static int run(const struct op_options *options)
{
	const bool mounts = options->asked == OP_ASKED_MOUNT;
	struct op_fs *fs = NULL;
	struct op_error err;
	int parent = -1;
	int result = 0;

	fill_standard_descriptors();
	raise_descriptor_limit();
	bound_the_heap();
	if (mounts && !options->foreground)
		result = parent = op_daemon_detach(options, &err);
	if (result >= 0)
		result = op_fs_new(&fs, options->personality, options->pmu, options->replay, &err);
	if (result == 0)
		result = mounts ? serve(fs, options, parent, &err) : print_reference(fs, &err);
	if (result < 0)
		fprintf(stderr, "oprofilefs: %s\n", err.text);
	if (!op_fs_free(fs))
		_exit(result < 0);
	return result < 0;
}

int main(int argc, char **argv)
{
	struct op_options options;
	struct op_error err;

	if (op_options_parse(&options, argc, argv, &err) < 0) {
		fprintf(stderr, "oprofilefs: %s\n%s", err.text, op_usage);
		return EXIT_USAGE;
	}
	if (options.asked == OP_ASKED_HELP)
		return fputs(op_usage, stdout) < 0;
	if (options.asked == OP_ASKED_VERSION)
		return puts("oprofilefs " OP_VERSION) < 0;
	return run(&options);
}
